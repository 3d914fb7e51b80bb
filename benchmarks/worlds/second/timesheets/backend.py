"""Time tracking and billing at a consultancy."""

from typing import Any, Literal

Record = dict[str, Any]


class Timesheets:
    """Tables are lists of rows with natural keys, and a guard raises an exception."""

    def __init__(self, state: Record) -> None:
        self.state = state

    def staff_profile(self, username: str) -> Record:
        """Show a consultant and the codes of the projects that they are on."""
        person = self._row("staff", "username", username)
        return person | {"projects": sorted(p["code"] for p in self.state["projects"] if username in p["team"])}

    def find_entries(
        self, username: str = "", project: str = "", since: str = "", order: Literal["asc", "desc"] = "desc"
    ) -> Record:
        """Find time entries, sorted by day. Returns the first five, and the hours of all that match."""
        rows = [e for e in self.state["entries"] if username in ("", e["username"]) and project in ("", e["project"])]
        rows = sorted((e for e in rows if e["day"] >= since), key=lambda e: e["day"], reverse=order == "desc")
        return {"matches": len(rows), "hours": sum(e["hours"] for e in rows), "entries": rows[:5]}

    def hours_by_person(self, project: str) -> Record:
        """Add up each person's hours on a project."""
        self._row("projects", "code", project)
        totals: Record = {}
        for entry in self.state["entries"]:
            if entry["project"] == project:
                totals[entry["username"]] = totals.get(entry["username"], 0) + entry["hours"]
        return totals

    def list_invoices(self, unpaid_only: bool = False, page: int = 1) -> list[Record]:
        """List invoices with their clients, the latest first, four to a page."""
        rows = [i for i in reversed(self.state["invoices"]) if not (unpaid_only and i["paid"])]
        rows = rows[(page - 1) * 4 : page * 4]
        return [i | {"client": self._row("projects", "code", i["project"])["client"]} for i in rows]

    def log_time(self, username: str, project: str, day: str, hours: float) -> Record:
        """Log hours on a project for a member of its team. Nobody can log more than 10 hours in a day."""
        self._row("staff", "username", username)
        if username not in self._row("projects", "code", project)["team"]:
            raise PermissionError(f"{username} is not on project {project}")
        logged = sum(e["hours"] for e in self.state["entries"] if (e["username"], e["day"]) == (username, day))
        if hours <= 0 or logged + hours > 10:
            raise ValueError("hours must be positive, and at most 10 a day")
        number = max((e["entry"] for e in self.state["entries"]), default=0) + 1
        entry = {"entry": number, "username": username, "project": project, "day": day, "hours": hours, "invoice": None}
        self.state["entries"].append(entry)
        return entry

    def delete_entry(self, entry: int) -> Record:
        """Delete a time entry that has not been billed."""
        row = self._row("entries", "entry", entry)
        if row["invoice"]:
            raise ValueError(f"entry {entry} was billed on {row['invoice']}")
        self.state["entries"].remove(row)
        return {"deleted": entry}

    def add_to_team(self, project: str, username: str) -> str:
        """Put a consultant on a project."""
        row, person = self._row("projects", "code", project), self._row("staff", "username", username)
        if username in row["team"]:
            raise ValueError(f"{username} is already on project {project}")
        row["team"].append(username)
        return f"{person['full_name']} joined {project}, which now has {len(row['team'])} members."

    def bill_project(self, project: str) -> Record:
        """Invoice all of a project's unbilled hours at the project's rate."""
        rate = self._row("projects", "code", project)["rate"]
        entries = [e for e in self.state["entries"] if e["project"] == project and e["invoice"] is None]
        if not entries:
            raise ValueError("nothing to bill")
        prefix, last = self.state["invoices"][-1]["number"].rsplit("-", 1)
        number, hours = f"{prefix}-{int(last) + 1:03d}", sum(e["hours"] for e in entries)
        for entry in entries:
            entry["invoice"] = number
        self.state["invoices"].append({"number": number, "project": project, "amount": hours * rate, "paid": False})
        return {"number": number, "hours": hours, "amount": hours * rate}

    def mark_paid(self, number: str) -> str:
        """Mark an invoice as paid."""
        invoice = self._row("invoices", "number", number)
        if invoice["paid"]:
            raise ValueError("invoice is already paid")
        invoice["paid"] = True
        return "OK"

    def _row(self, table: str, column: str, value: str | int) -> Record:
        for row in self.state[table]:
            if row[column] == value:
                return row
        raise LookupError(f"no row in {table} with {column}={value!r}")
