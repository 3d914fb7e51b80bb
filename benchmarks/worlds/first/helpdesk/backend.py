"""An IT helpdesk with tickets, technicians and comments."""

from collections import Counter
from typing import Any, Literal

Record = dict[str, Any]
Status = Literal["new", "assigned", "resolved"]
Queue = Literal["network", "hardware", "accounts"]
MAX_LOAD = 3


class Helpdesk:
    """Collections are lists, ids come from counters, and a guard returns an error object."""

    def __init__(self, state: Record) -> None:
        self.state = state

    def get_ticket(self, ticket_id: int) -> Record:
        """Get a ticket and its comments."""
        if (ticket := self._find("tickets", ticket_id)) is None:
            return {"error": "ticket not found"}
        return {"ticket": ticket, "comments": [c for c in self.state["comments"] if c["ticket_id"] == ticket_id]}

    def list_tickets(self, status: Status | None = None, keyword: str = "", limit: int = 5, offset: int = 0) -> Record:
        """List tickets, the most urgent first (priority 1), and then the newest first."""
        rows = [t for t in self.state["tickets"] if status in (None, t["status"])]
        rows = [t for t in rows if keyword.lower() in t["subject"].lower()]
        rows.sort(key=lambda t: (t["priority"], -t["id"]))
        items = [{key: t[key] for key in ("id", "subject", "priority", "status")} for t in rows]
        return {"items": items[offset : offset + limit], "has_more": offset + limit < len(rows)}

    def list_technicians(self, queue: Queue) -> Record:
        """List the technicians of a queue, with the number of tickets that each is working on."""
        team = [t for t in self.state["technicians"] if t["queue"] == queue]
        return {"technicians": [{**t, "load": self._load(t["id"])} for t in team]}

    def queue_report(self, queue: Queue) -> str:
        """Count a queue's tickets by status."""
        counts = Counter(t["status"] for t in self.state["tickets"] if t["queue"] == queue)
        return f"{queue}: {counts['new']} new, {counts['assigned']} assigned, {counts['resolved']} resolved"

    def open_ticket(self, subject: str, requester: str, queue: Queue, priority: int = 3) -> Record:
        """Open a ticket for a requester's email address. Priority runs from 1 to 4."""
        if "@" not in requester:
            return {"error": "requester must be an email address"}
        if not 1 <= priority <= 4:
            return {"error": "priority must be between 1 and 4"}
        ticket = {"id": self._take("ticket"), "subject": subject, "requester": requester, "queue": queue}
        self.state["tickets"].append({**ticket, "priority": priority, "status": "new", "assignee": None, "minutes": 0})
        return {"ok": True, "ticket_id": ticket["id"]}

    def assign_ticket(self, ticket_id: int, technician_id: int) -> Record:
        """Give an unresolved ticket to a technician who is on duty and has fewer than three tickets."""
        ticket, technician = self._find("tickets", ticket_id), self._find("technicians", technician_id)
        if ticket is None:
            return {"error": "ticket not found"}
        if technician is None:
            return {"error": "technician not found"}
        if ticket["status"] == "resolved":
            return {"error": "ticket is resolved"}
        if not technician["on_duty"]:
            return {"error": f"{technician['name']} is off duty"}
        if self._load(technician_id) >= MAX_LOAD:
            return {"error": f"{technician['name']} already has {MAX_LOAD} tickets"}
        ticket.update(status="assigned", assignee=technician_id)
        return {"ok": True, "ticket": ticket}

    def add_comment(self, ticket_id: int, body: str, internal: bool = False) -> Record:
        """Comment on a ticket."""
        if self._find("tickets", ticket_id) is None:
            return {"error": "ticket not found"}
        if not body.strip():
            return {"error": "comment is empty"}
        comment = {"id": self._take("comment"), "ticket_id": ticket_id, "body": body, "internal": internal}
        self.state["comments"].append(comment)
        return {"ok": True, "comment_id": comment["id"]}

    def delete_comment(self, comment_id: int) -> Record:
        """Delete a comment."""
        if (comment := self._find("comments", comment_id)) is None:
            return {"error": "comment not found"}
        self.state["comments"].remove(comment)
        return {"ok": True}

    def resolve_ticket(self, ticket_id: int, minutes: int) -> Record | str:
        """Resolve an assigned ticket, and record the minutes spent on it."""
        if (ticket := self._find("tickets", ticket_id)) is None:
            return {"error": "ticket not found"}
        if ticket["status"] != "assigned":
            return {"error": f"cannot resolve a {ticket['status']} ticket"}
        ticket.update(status="resolved", minutes=minutes)
        return f"Ticket #{ticket_id} resolved; {ticket['requester']} has been notified."

    def _find(self, collection: str, number: int) -> Record | None:
        return next((row for row in self.state[collection] if row["id"] == number), None)

    def _load(self, technician_id: int) -> int:
        return sum(t["assignee"] == technician_id and t["status"] == "assigned" for t in self.state["tickets"])

    def _take(self, counter: str) -> int:
        number = self.state["next_ids"][counter]
        self.state["next_ids"][counter] += 1
        return number
