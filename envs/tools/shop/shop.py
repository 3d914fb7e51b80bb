"""The real tools of `world.yaml`."""

from hashlib import sha256
from typing import Any

Record = dict[str, Any]


class Shop:
    """Each episode gets a new instance, with a copy of the records. An exception becomes an error reply."""

    def __init__(self, state: Record) -> None:
        self.state = state

    def login(self, user: str, password: str) -> Record:
        """Open a session."""
        if self.state["customers"].get(user, {}).get("password") != password:
            raise ValueError("wrong user or password")
        token = sha256(f"{user} {len(self.state['sessions'])}".encode()).hexdigest()[:12]
        self.state["sessions"][token] = {"user": user}
        return {"token": token}

    def search_products(self, query: str = "", kind: str = "", max_price: float | None = None, page: int = 1) -> Record:
        """Return one page of products."""
        products = [item for item in self.state["products"].values() if query.casefold() in item["name"].casefold()]
        products = [item for item in products if kind in ("", item["kind"])]
        products = [item for item in products if max_price is None or item["price"] <= max_price]
        products.sort(key=lambda item: item["price"])
        return {"total": len(products), "products": products[3 * int(page) - 3 : 3 * int(page)]}

    def show_order(self, token: str, order_id: int) -> Record:
        """Return an order."""
        self._user(token)
        return self._record("orders", order_id)

    def place_order(self, token: str, product_id: int, quantity: int) -> Record:
        """Create an order and return it."""
        user, product = self._user(token), self._record("products", product_id)
        if quantity > product["stock"]:
            raise ValueError("not enough stock")
        product["stock"] -= quantity
        number = 1 + max(order["id"] for order in self.state["orders"].values())
        order = {"id": number, "customer": user, "product_id": product_id, "quantity": quantity}
        self.state["orders"][str(number)] = order | {"total": quantity * product["price"], "status": "open", "note": ""}
        return self._record("orders", number)

    def set_note(self, token: str, order_id: int, note: str) -> Record:
        """Change an order's note and return the order."""
        order = self._open_order(token, order_id)
        order["note"] = note
        return order

    def cancel_order(self, token: str, order_id: int) -> Record:
        """Cancel an order and return it."""
        order = self._open_order(token, order_id)
        order["status"] = "cancelled"
        self._record("products", order["product_id"])["stock"] += order["quantity"]
        return order

    def _user(self, token: str) -> str:
        if token not in self.state["sessions"]:
            raise PermissionError("not logged in")
        return self.state["sessions"][token]["user"]

    def _record(self, collection: str, number: int) -> Record:
        if (record := self.state[collection].get(str(int(number)))) is None:
            raise ValueError(f"no such {collection.removesuffix('s')}")
        return record

    def _open_order(self, token: str, number: int) -> Record:
        order = self.show_order(token, number)
        if order["status"] != "open":
            raise ValueError("the order is not open")
        return order
