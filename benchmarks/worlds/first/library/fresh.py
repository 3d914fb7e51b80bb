"""Fresh records and plausible calls for the library."""

import random
from datetime import date, timedelta

FIRST = ["Agnes", "Basil", "Cleo", "Dmitri", "Esme", "Femi", "Greta", "Hugo", "Isla", "Jamal", "Kaori", "Leif"]
LAST = ["Ashby", "Brandt", "Costa", "Dunmore", "Eze", "Falk", "Grewal", "Holt", "Ivers", "Joshi"]
ADJECTIVES = ["Silent", "Hidden", "Last", "Northern", "Broken", "Golden", "Restless", "Salt"]
NOUNS = ["Harbour", "Orchard", "Atlas", "Winter", "Engine", "River", "Garden", "Letter"]
GENRES = ["crime", "history", "poetry", "science"]
BRANCHES = ["Central", "Eastgate", "Millfield"]


def records(seed: int) -> dict:
    """Make books, members and loans."""
    rng = random.Random(seed)
    today = date(2025, 1, 1) + timedelta(days=rng.randrange(360))
    books, members, loans = {}, {}, {}
    for title in rng.sample([f"The {a} {n}" for a in ADJECTIVES for n in NOUNS], 16):
        surname = rng.choice(LAST)
        book = {"title": title, "author": f"{rng.choice(FIRST)} {surname}", "genre": rng.choice(GENRES)}
        book |= {"year": rng.randint(1960, 2024), "on_shelf": rng.randint(0, 5)}
        books[f"{rng.randint(100, 999)}-{surname[:3].upper()}"] = book
    for number in rng.sample(range(100000, 999999), 10):
        member = {"name": f"{rng.choice(FIRST)} {rng.choice(LAST)}", "branch": rng.choice(BRANCHES)}
        members[f"C{number}"] = member | {"fines": rng.choice([0, 1, 1, 1]) * rng.randint(1, 52) / 4}
    last = rng.randint(200, 9000)
    for _ in range(16):
        last += rng.randint(1, 4)
        loan = {"card": rng.choice(list(members)), "book": rng.choice(list(books))}
        due = today + timedelta(days=rng.randint(-25, 21))
        loans[f"L{last}"] = loan | {"due": due.isoformat(), "renewals": rng.choice([0, 0, 0, 1, 2])}
    return {"desk": {"today": today.isoformat(), "last_loan": last}, "books": books, "members": members, "loans": loans}


def call(records: dict, rng: random.Random) -> tuple[str, dict]:
    """Choose a call that fits the current records."""

    def pick(collection: str, wrong: str) -> str:
        return rng.choice(list(records[collection])) if records[collection] and rng.random() < 0.87 else wrong

    card, loan_id = pick("members", f"C{rng.randint(100000, 999999)}"), pick("loans", f"L{rng.randint(200, 9000)}")
    owing = [key for key, member in records["members"].items() if member["fines"]]
    filters = {"text": rng.choice(NOUNS + LAST).lower(), "genre": rng.choice(GENRES), "available_only": True}
    calls = {
        "search_catalog": {key: value for key, value in filters.items() if rng.random() < 0.45},
        "member_account": {"card": card},
        "overdue_loans": rng.choice([{}, {"page": 1}, {"page": 2}]),
        "fines_total": {"branch": rng.choice([*BRANCHES, *BRANCHES, "Westside"])},
        "check_out": {"card": card, "call_number": pick("books", f"{rng.randint(100, 999)}-SMI")},
        "renew_loan": {"loan_id": loan_id},
        "return_book": {"loan_id": loan_id},
        "settle_fines": {"card": rng.choice(owing) if owing and rng.random() < 0.6 else card},
    }
    return rng.choice(list(calls.items()))
