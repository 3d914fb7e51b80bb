"""Fresh records and plausible calls for the veterinary clinic."""

import random

FIRST = ["Ada", "Bruno", "Carys", "Dev", "Elke", "Farid", "Gwen", "Hiro", "Ines", "Jonas", "Kemi", "Luis"]
LAST = ["Marsh", "Okafor", "Lind", "Petrov", "Quill", "Rahman", "Soto", "Tan", "Ulrich", "Vance"]
PETS = ["Biscuit", "Mango", "Pepper", "Otis", "Luna", "Ziggy", "Clover", "Nacho", "Willow", "Fig", "Rolo", "Tansy"]
SPECIES = ["dog", "cat", "rabbit", "parrot"]
FEES = {"checkup": 45, "vaccination": 30, "dental": 120, "surgery": 380}
TIMES = [f"{hour:02d}:{minute}" for hour in range(9, 17) for minute in ("00", "30")]


def records(seed: int) -> dict:
    """Make owners, pets and visits."""
    rng = random.Random(seed)
    owners, pets, visits = {}, {}, {}
    for number in sorted(rng.sample(range(1, 900), 9)):
        key, name = f"OWN-{number:04d}", f"{rng.choice(FIRST)} {rng.choice(LAST)}"
        balance = rng.choice([0, 1, 1, 1]) * rng.randrange(30, 500, 5)
        owners[key] = {"owner_id": key, "name": name, "phone": f"555-{1000 + number * 7}", "balance": balance}
    for number in sorted(rng.sample(range(1, 2000), 14)):
        key = f"PET-{number:04d}"
        pets[key] = {"pet_id": key, "owner_id": rng.choice(list(owners)), "name": rng.choice(PETS)}
        pets[key] |= {"species": rng.choice(SPECIES), "weight_kg": rng.randint(5, 150) / 10}
    month, day = rng.randint(1, 12), rng.randint(1, 24)
    slots = [(f"2025-{month:02d}-{day + offset:02d}", time) for offset in range(4) for time in TIMES]
    for number, (date, time) in enumerate(rng.sample(slots, 18), rng.randint(100, 5000)):
        key, kind = f"VIS-{number:04d}", rng.choice(list(FEES))
        visits[key] = {"visit_id": key, "pet_id": rng.choice(list(pets)), "date": date, "time": time, "kind": kind}
        visits[key] |= {"fee": FEES[kind], "status": rng.choice(["booked", "booked", "booked", "completed"])}
    return {"owners": owners, "pets": pets, "visits": visits}


def call(records: dict, rng: random.Random) -> tuple[str, dict]:
    """Choose a call that fits the current records."""

    def pick(collection: str, prefix: str) -> str:
        if rng.random() < 0.17 or not records[collection]:
            return f"{prefix}-{rng.randint(1, 9999):04d}"
        return rng.choice(list(records[collection]))

    owner_id, pet_id, visit_id = pick("owners", "OWN"), pick("pets", "PET"), pick("visits", "VIS")
    owner = records["owners"].get(owner_id, {"phone": f"555-{rng.randint(1000, 9999)}", "balance": 50})
    visit = rng.choice(list(records["visits"].values()) or [{"date": "2025-06-02", "time": "09:00"}])
    booked = [key for key, item in records["visits"].items() if item["status"] == "booked"]
    if booked and rng.random() < 0.5:
        visit_id = rng.choice(booked)
    species, time = rng.choice(SPECIES), visit["time"] if rng.random() < 0.15 else rng.choice(TIMES)
    weight = 0 if rng.random() < 0.1 else rng.randint(5, 150) / 10
    calls = {
        "get_pet": {"pet_id": pet_id},
        "find_owner": {"phone": owner["phone"]},
        "search_pets": rng.choice([{"species": species}, {"owner_id": owner_id}, {"page": rng.randint(1, 3)}, {}]),
        "day_schedule": {"date": visit["date"]},
        "register_pet": {"owner_id": owner_id, "name": rng.choice(PETS), "species": species, "weight_kg": weight},
        "book_visit": {"pet_id": pet_id, "date": visit["date"], "time": time, "kind": rng.choice(list(FEES))},
        "complete_visit": {"visit_id": visit_id},
        "cancel_visit": {"visit_id": visit_id},
        "take_payment": {"owner_id": owner_id, "amount": rng.choice([owner["balance"], 10, 20, 25, 50, 100])},
    }
    return rng.choice(list(calls.items()))
