"""A letting agency's flats, leases and rent receipts."""

from typing import Any, Literal

Record = dict[str, Any]


def _ok(data: Any) -> Record:
    return {"success": True, "data": data}


def _fail(code: str, message: str) -> Record:
    return {"success": False, "code": code, "message": message}


class Lettings:
    """A REST-like service, with camelCase records and an envelope around its JSON replies."""

    def __init__(self, state: Record) -> None:
        self.state = state

    def get_unit(self, unit: str) -> Record:
        """Get a unit and its active lease, if it has one."""
        if unit not in self.state["units"]:
            return _fail("NOT_FOUND", f"Unit {unit} does not exist")
        lease = next((x for x in self.state["leases"].values() if x["unit"] == unit and x["active"]), None)
        return _ok({**self.state["units"][unit], "lease": lease})

    def search_vacancies(self, min_bedrooms: int = 0, max_rent: int | None = None, page: int = 1) -> Record:
        """Find vacant units, the cheapest first, three to a page."""
        found = [u for u in self.state["units"].values() if u["vacant"] and u["bedrooms"] >= min_bedrooms]
        found = sorted((u for u in found if max_rent is None or u["rent"] <= max_rent), key=lambda u: u["rent"])
        return _ok({"units": found[3 * (page - 1) : 3 * page], "totalPages": (len(found) + 2) // 3})

    def list_arrears(self, at_least: int = 1) -> Record:
        """List the leases that owe at least this much, the largest debt first."""
        owing = [x for x in self.state["leases"].values() if x["owed"] >= at_least]
        owing.sort(key=lambda x: -x["owed"])
        return _ok([{"leaseId": x["leaseId"], "tenant": x["tenant"]["name"], "owed": x["owed"]} for x in owing])

    def rent_roll(self, building: str) -> Record | str:
        """Summarise a building's occupancy and monthly rent."""
        units = [u for u in self.state["units"].values() if u["building"].lower() == building.lower()]
        if not units:
            return _fail("NOT_FOUND", f"Building {building} does not exist")
        let = [u for u in units if not u["vacant"]]
        return f"{units[0]['building']}: {len(let)} of {len(units)} units let, {sum(u['rent'] for u in let)} a month"

    def sign_lease(self, unit: str, name: str, email: str, months: int = 12) -> Record:
        """Let a vacant unit for at least six months. The first month's rent is owed at once."""
        if (flat := self.state["units"].get(unit)) is None:
            return _fail("NOT_FOUND", f"Unit {unit} does not exist")
        if not flat["vacant"]:
            return _fail("CONFLICT", f"Unit {unit} is occupied")
        if months < 6:
            return _fail("INVALID", "The minimum term is 6 months")
        key = f"lease_{len(self.state['leases']) + 1}"
        flat["vacant"] = False
        lease = {"leaseId": key, "unit": unit, "tenant": {"name": name, "email": email}, "months": months}
        self.state["leases"][key] = lease | {"deposit": 2 * flat["rent"], "owed": flat["rent"], "active": True}
        return _ok(self.state["leases"][key])

    def record_receipt(self, lease_id: str, amount: int, method: Literal["transfer", "card", "cash"]) -> Record:
        """Record a payment of rent."""
        if (lease := self.state["leases"].get(lease_id)) is None:
            return _fail("NOT_FOUND", f"Lease {lease_id} does not exist")
        if not 0 < amount <= lease["owed"]:
            return _fail("INVALID", "The amount must be positive and no more than is owed")
        number = max((r["receiptNo"] for r in self.state["receipts"]), default=0) + 1
        self.state["receipts"].append({"receiptNo": number, "leaseId": lease_id, "amount": amount, "method": method})
        lease["owed"] -= amount
        return _ok({"receiptNo": number, "stillOwed": lease["owed"]})

    def void_receipt(self, receipt_no: int) -> Record | str:
        """Delete a receipt, so that its amount is owed again."""
        for receipt in self.state["receipts"]:
            if receipt["receiptNo"] == receipt_no:
                self.state["receipts"].remove(receipt)
                self.state["leases"][receipt["leaseId"]]["owed"] += receipt["amount"]
                return f"Receipt {receipt_no} voided"
        return _fail("NOT_FOUND", f"Receipt {receipt_no} does not exist")

    def end_lease(self, lease_id: str) -> Record:
        """End a lease and free its unit. Any debt is taken from the deposit, and the rest is refunded."""
        if (lease := self.state["leases"].get(lease_id)) is None:
            return _fail("NOT_FOUND", f"Lease {lease_id} does not exist")
        if not lease["active"]:
            return _fail("CONFLICT", "The lease has already ended")
        refund = lease["deposit"] - lease["owed"]
        lease.update(active=False, deposit=0, owed=max(0, -refund))
        self.state["units"][lease["unit"]]["vacant"] = True
        return _ok({"leaseId": lease_id, "refund": max(0, refund)})

    def set_rent(self, unit: str, rent: int) -> Record:
        """Change a unit's rent. The rent of an occupied unit can rise by at most 10%."""
        if (flat := self.state["units"].get(unit)) is None:
            return _fail("NOT_FOUND", f"Unit {unit} does not exist")
        if not flat["vacant"] and rent * 10 > flat["rent"] * 11:
            return _fail("INVALID", "The increase is over the 10% cap")
        previous, flat["rent"] = flat["rent"], rent
        return _ok({"unit": unit, "previousRent": previous, "rent": rent})
