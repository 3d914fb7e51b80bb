"""Fresh records and plausible calls for the letting agency."""

import random

BUILDINGS = ["Alder Court", "Birch House", "Canal Wharf", "Dover Mews", "Elm Lodge", "Foundry Yard", "Grove Place"]
FIRST = ["Nadia", "Oscar", "Priya", "Quentin", "Rosa", "Stefan", "Tomoko", "Umar", "Vera", "Wes"]
LAST = ["Abbott", "Bianchi", "Cruz", "Doyle", "Engel", "Fofana", "Gill", "Haddad", "Ito"]
METHODS = ["transfer", "card", "cash"]


def _tenant(rng: random.Random) -> dict:
    first, last = rng.choice(FIRST), rng.choice(LAST)
    return {"name": f"{first} {last}", "email": f"{first[0]}{last}@example.org".lower()}


def records(seed: int) -> dict:
    """Make units, leases and receipts."""
    rng = random.Random(seed)
    units, leases = {}, {}
    for building in rng.sample(BUILDINGS, 3):
        for door in sorted(rng.sample(range(101, 420), 6)):
            code, bedrooms = f"{building[0]}{door}", rng.randint(1, 4)
            rent = 300 * bedrooms + rng.randrange(300, 800, 10)
            units[code] = {"code": code, "building": building, "bedrooms": bedrooms, "rent": rent, "vacant": True}
    for number, unit in enumerate(rng.sample(list(units.values()), rng.randint(9, 12)), 1):
        unit["vacant"] = False
        lease = {"leaseId": f"lease_{number}", "unit": unit["code"], "tenant": _tenant(rng)}
        lease |= {"months": rng.choice([6, 12, 24]), "deposit": 2 * unit["rent"]}
        leases[lease["leaseId"]] = lease | {"owed": rng.choice([0, 1, 1, 2, 3]) * unit["rent"], "active": True}
    start = rng.randint(10000, 90000)
    receipts = [
        {"receiptNo": n, "leaseId": key, "amount": units[leases[key]["unit"]]["rent"], "method": rng.choice(METHODS)}
        for n, key in enumerate(rng.choices(list(leases), k=14), start)
    ]
    return {"units": units, "leases": leases, "receipts": receipts}


def call(records: dict, rng: random.Random) -> tuple[str, dict]:
    """Choose a call that fits the current records."""

    def pick(collection: str, field: str, wrong: str) -> str:
        rows, roll = records[collection], rng.random()
        fitting = [key for key, row in rows.items() if row[field]]
        return wrong if roll < 0.12 else rng.choice(fitting if fitting and roll > 0.3 else list(rows))

    no_unit, no_lease = f"Z{rng.randint(101, 420)}", f"lease_{rng.randint(90, 200)}"
    unit, debtor = pick("units", "code", no_unit), pick("leases", "owed", no_lease)
    flat = records["units"].get(unit, {"rent": 900, "building": "Harbour View"})
    amount = rng.choice([records["leases"].get(debtor, {"owed": 500})["owed"], rng.randrange(100, 1000, 50)])
    numbers = [receipt["receiptNo"] for receipt in records["receipts"]]
    filters = {"min_bedrooms": rng.randint(1, 3), "max_rent": rng.randrange(900, 2000, 100), "page": rng.randint(1, 2)}
    term = rng.choice([{}, {}, {"months": 24}, {"months": rng.choice([3, 6, 18])}])
    calls = {
        "get_unit": {"unit": unit},
        "search_vacancies": {key: value for key, value in filters.items() if rng.random() < 0.5},
        "list_arrears": rng.choice([{}, {"at_least": rng.randrange(500, 3000, 250)}]),
        "rent_roll": {"building": flat["building"]},
        "sign_lease": {"unit": pick("units", "vacant", no_unit), **_tenant(rng), **term},
        "record_receipt": {"lease_id": debtor, "amount": amount, "method": rng.choice(METHODS)},
        "void_receipt": {"receipt_no": rng.choice(numbers) if numbers and rng.random() < 0.75 else rng.randint(1, 999)},
        "end_lease": {"lease_id": pick("leases", "active", no_lease)},
        "set_rent": {"unit": unit, "rent": max(300, flat["rent"] + rng.choice([-50, -20, 25, 50, 75, 250, 300]))},
    }
    return rng.choice(list(calls.items()))
