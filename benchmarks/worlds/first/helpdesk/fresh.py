"""Fresh records and plausible calls for the helpdesk."""

import random

NAMES = ["Amara", "Boris", "Chen", "Dalia", "Emil", "Freya", "Goran", "Hana", "Idris", "Jo", "Kit", "Lena", "Milo"]
QUEUES = ["network", "hardware", "accounts"]
THINGS = ["VPN", "Printer", "Laptop", "Wifi", "Mailbox", "Monitor", "Badge reader", "Calendar"]
FAULTS = ["is very slow", "keeps disconnecting", "will not start", "shows an error", "needs setting up"]
REMARKS = ["Asked for a screenshot.", "Restart did not help.", "Waiting for a part.", "Seen on floor 2.", "Any news?"]


def records(seed: int) -> dict:
    """Make technicians, tickets and comments."""
    rng = random.Random(seed)
    technicians = [
        {"id": number, "name": name, "queue": QUEUES[number % 3], "on_duty": rng.random() < 0.85}
        for number, name in enumerate(rng.sample(NAMES, 8), rng.randint(1, 80))
    ]
    first_ticket, first_comment, tickets = rng.randint(1000, 8000), rng.randint(100, 800), []
    for number in range(first_ticket, first_ticket + 18):
        status, technician = rng.choice(["new", "assigned", "assigned", "resolved"]), technicians[number % 8]
        ticket = {"id": number, "subject": f"{rng.choice(THINGS)} {rng.choice(FAULTS)}"}
        ticket |= {"requester": f"{rng.choice(NAMES).lower()}@example.com", "queue": technician["queue"]}
        ticket |= {"priority": rng.randint(1, 4), "status": status}
        ticket["assignee"] = None if status == "new" else technician["id"]
        tickets.append(ticket | {"minutes": rng.randrange(5, 180, 5) if status == "resolved" else 0})
    comments = [
        {"id": n, "ticket_id": rng.choice(tickets)["id"], "body": rng.choice(REMARKS), "internal": rng.random() < 0.3}
        for n in range(first_comment, first_comment + 14)
    ]
    next_ids = {"ticket": first_ticket + 18, "comment": first_comment + 14}
    return {"technicians": technicians, "tickets": tickets, "comments": comments, "next_ids": next_ids}


def call(records: dict, rng: random.Random) -> tuple[str, dict]:
    """Choose a call that fits the current records."""

    def pick(rows: list) -> int:
        return rng.choice(rows)["id"] if rows and rng.random() < 0.8 else rng.randint(1, 9999)

    def ticket_in(status: str) -> int:
        fitting = [t["id"] for t in records["tickets"] if t["status"] == status]
        return rng.choice(fitting) if fitting and rng.random() < 0.6 else pick(records["tickets"])

    filters = {"status": rng.choice(["new", "assigned", "resolved"]), "keyword": rng.choice(THINGS).lower()}
    filters |= {"limit": rng.choice([3, 5, 10]), "offset": rng.choice([0, 3, 5])}
    opening = {"subject": f"{rng.choice(THINGS)} {rng.choice(FAULTS)}", "queue": rng.choice(QUEUES)}
    opening["requester"] = rng.choice(NAMES).lower() + ("@example.com" if rng.random() < 0.8 else "")
    comment = {"ticket_id": pick(records["tickets"]), "body": rng.choice([*REMARKS, *REMARKS, ""])}
    calls = {
        "get_ticket": {"ticket_id": pick(records["tickets"])},
        "list_tickets": {key: value for key, value in filters.items() if rng.random() < 0.4},
        "list_technicians": {"queue": rng.choice(QUEUES)},
        "queue_report": {"queue": rng.choice(QUEUES)},
        "open_ticket": opening | ({"priority": rng.randint(1, 5)} if rng.random() < 0.6 else {}),
        "assign_ticket": {"ticket_id": ticket_in("new"), "technician_id": pick(records["technicians"])},
        "add_comment": comment | ({"internal": True} if rng.random() < 0.3 else {}),
        "delete_comment": {"comment_id": pick(records["comments"])},
        "resolve_ticket": {"ticket_id": ticket_in("assigned"), "minutes": rng.randrange(5, 180, 5)},
    }
    return rng.choice(list(calls.items()))
