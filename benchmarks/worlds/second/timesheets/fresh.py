"""Fresh records and plausible calls for the consultancy's timesheets."""

import random

FIRST = ["Anil", "Bea", "Colm", "Dora", "Erik", "Fay", "Gus", "Hye", "Ivo", "June", "Karl", "Lola"]
LAST = ["Moss", "Nagy", "Ortiz", "Park", "Reid", "Sato", "Toth", "Udo", "Voss", "Webb", "Yoon", "Zima"]
CLIENTS = ["Arbor", "Bexley", "Corvid", "Dunlin", "Ember", "Fathom", "Gannet", "Halden", "Isobar", "Juniper", "Kelp"]


def records(seed: int) -> dict:
    """Make staff, projects, invoices and time entries."""
    rng = random.Random(seed)
    staff = [
        {"username": (a[0] + b).lower(), "full_name": f"{a} {b}", "grade": rng.choice(["junior", "senior", "partner"])}
        for a, b in zip(rng.sample(FIRST, 10), rng.sample(LAST, 10), strict=True)
    ]
    projects = []
    for client in rng.sample(CLIENTS, 8):
        project = {"code": f"{client[:3].upper()}{rng.randint(10, 99)}", "client": f"{client} Ltd"}
        team = [person["username"] for person in rng.sample(staff, rng.randint(1, 3))]
        projects.append(project | {"rate": rng.randrange(80, 220, 10), "team": team})
    year, month, first_invoice = rng.randint(2023, 2026), rng.randint(1, 12), rng.randint(1, 300)
    entries, invoices = [], []
    for index, number in enumerate(sorted(rng.sample(range(100, 5000), 24))):
        project, hours = rng.choice(projects), rng.randint(1, 10) / 2
        invoice = f"INV-{year}-{first_invoice + index:03d}" if index < 8 else None
        entry = {"entry": number, "username": rng.choice(project["team"]), "project": project["code"]}
        entries.append(entry | {"day": f"{year}-{month:02d}-{rng.randint(1, 28):02d}", "hours": hours})
        entries[-1]["invoice"] = invoice
        if invoice:
            invoices.append({"number": invoice, "project": project["code"], "amount": hours * project["rate"]})
            invoices[-1]["paid"] = rng.random() < 0.3
    return {"staff": staff, "projects": projects, "entries": entries, "invoices": invoices}


def call(records: dict, rng: random.Random) -> tuple[str, dict]:
    """Choose a call that fits the current records."""

    def pick(table: str, column: str, wrong: str | int, unless: str = "") -> str | int:
        rows = records[table]
        if rng.random() < 0.8:
            rows = [row for row in rows if not row.get(unless)] or rows
        return rng.choice(rows)[column] if rows and rng.random() < 0.9 else wrong

    user, code = pick("staff", "username", rng.choice(FIRST).lower()), pick("projects", "code", rng.choice(CLIENTS))
    project, day = rng.choice(records["projects"]), pick("entries", "day", "2025-03-03")
    member = rng.choice(project["team"]) if rng.random() < 0.8 else user
    filters = {"username": member, "project": project["code"], "since": day, "order": rng.choice(["asc", "desc"])}
    calls = {
        "staff_profile": {"username": user},
        "find_entries": {key: value for key, value in filters.items() if rng.random() < 0.4},
        "hours_by_person": {"project": code},
        "list_invoices": rng.choice([{}, {"unpaid_only": True}, {"page": rng.randint(1, 3)}]),
        "log_time": {"username": member, "project": project["code"], "day": day, "hours": rng.randint(1, 21) / 2},
        "delete_entry": {"entry": pick("entries", "entry", rng.randint(1, 99), unless="invoice")},
        "add_to_team": {"project": code, "username": user},
        "bill_project": {"project": pick("entries", "project", code, unless="invoice")},
        "mark_paid": {"number": pick("invoices", "number", f"INV-2019-{rng.randint(100, 999)}", unless="paid")},
    }
    return rng.choice(list(calls.items()))
