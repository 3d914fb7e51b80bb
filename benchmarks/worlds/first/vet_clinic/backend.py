"""The front desk of a veterinary clinic."""

from typing import Any, Literal

Record = dict[str, Any]
Species = Literal["dog", "cat", "rabbit", "parrot"]
FEES = {"checkup": 45, "vaccination": 30, "dental": 120, "surgery": 380}


class Clinic:
    """Records are keyed by prefixed ids, and a guard raises an exception."""

    def __init__(self, state: Record) -> None:
        self.state = state

    def get_pet(self, pet_id: str) -> Record:
        """Get a pet, with its owner's name and phone number."""
        pet = self._get("pets", pet_id)
        owner = self.state["owners"][pet["owner_id"]]
        return {**pet, "owner_name": owner["name"], "owner_phone": owner["phone"]}

    def find_owner(self, phone: str) -> str:
        """Find the id of the owner who has this phone number."""
        for owner in self.state["owners"].values():
            if owner["phone"] == phone:
                return owner["owner_id"]
        raise ValueError("No owner has that phone number")

    def search_pets(self, species: Species | None = None, owner_id: str | None = None, page: int = 1) -> Record:
        """Search for pets, sorted by name, five to a page."""
        pets = [
            pet
            for pet in self.state["pets"].values()
            if species in (None, pet["species"]) and owner_id in (None, pet["owner_id"])
        ]
        pets.sort(key=lambda pet: pet["name"])
        return {"count": len(pets), "page": page, "pets": pets[(page - 1) * 5 : page * 5]}

    def day_schedule(self, date: str) -> list[Record]:
        """List the booked visits on a date (YYYY-MM-DD), the earliest first."""
        visits = [v for v in self.state["visits"].values() if v["date"] == date and v["status"] == "booked"]
        return [
            {"visit_id": v["visit_id"], "time": v["time"], "pet": self.state["pets"][v["pet_id"]]["name"]}
            for v in sorted(visits, key=lambda v: v["time"])
        ]

    def register_pet(self, owner_id: str, name: str, species: Species, weight_kg: float) -> Record:
        """Register a new pet for an owner."""
        self._get("owners", owner_id)
        if weight_kg <= 0:
            raise ValueError("Weight must be positive")
        pet_id = self._next_id("pets", "PET")
        pet = {"pet_id": pet_id, "owner_id": owner_id, "name": name, "species": species, "weight_kg": weight_kg}
        self.state["pets"][pet_id] = pet
        return pet

    def book_visit(
        self, pet_id: str, date: str, time: str, kind: Literal["checkup", "vaccination", "dental", "surgery"]
    ) -> Record:
        """Book a visit in a free slot."""
        self._get("pets", pet_id)
        if any(slot["time"] == time for slot in self.day_schedule(date)):
            raise ValueError(f"The slot at {time} on {date} is taken")
        visit_id = self._next_id("visits", "VIS")
        visit = {"visit_id": visit_id, "pet_id": pet_id, "date": date, "time": time, "kind": kind}
        self.state["visits"][visit_id] = {**visit, "fee": FEES[kind], "status": "booked"}
        return self.state["visits"][visit_id]

    def complete_visit(self, visit_id: str) -> Record:
        """Mark a visit as completed, and charge its fee to the pet's owner."""
        visit = self._booked(visit_id)
        owner = self.state["owners"][self.state["pets"][visit["pet_id"]]["owner_id"]]
        visit["status"] = "completed"
        owner["balance"] += visit["fee"]
        return {"visit_id": visit_id, "charged": visit["fee"], "owner_balance": owner["balance"]}

    def cancel_visit(self, visit_id: str) -> str:
        """Remove a booked visit from the diary."""
        visit = self._booked(visit_id)
        del self.state["visits"][visit_id]
        return f"Cancelled {visit_id} on {visit['date']} at {visit['time']}."

    def take_payment(self, owner_id: str, amount: int) -> str:
        """Take a payment, in whole dollars, towards an owner's balance."""
        owner = self._get("owners", owner_id)
        if amount <= 0:
            raise ValueError("Amount must be positive")
        if amount > owner["balance"]:
            raise ValueError(f"Payment exceeds the balance of ${owner['balance']}")
        owner["balance"] -= amount
        return f"Received ${amount} from {owner['name']}. Remaining balance: ${owner['balance']}."

    def _get(self, collection: str, key: str) -> Record:
        if key not in self.state[collection]:
            raise ValueError(f"{collection[:-1].capitalize()} {key} not found")
        return self.state[collection][key]

    def _booked(self, visit_id: str) -> Record:
        visit = self._get("visits", visit_id)
        if visit["status"] != "booked":
            raise ValueError(f"Visit is already {visit['status']}")
        return visit

    def _next_id(self, collection: str, prefix: str) -> str:
        return f"{prefix}-{max((int(key[4:]) for key in self.state[collection]), default=0) + 1:04d}"
