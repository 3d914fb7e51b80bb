"""The circulation desk of a public library."""

from datetime import date, timedelta
from typing import Any, Literal

Record = dict[str, Any]
Genre = Literal["crime", "history", "poetry", "science"]


def _later(day: str, days: int) -> str:
    return (date.fromisoformat(day) + timedelta(days=days)).isoformat()


class Library:
    """Records do not repeat their keys, and a guard returns a line of text."""

    def __init__(self, state: Record) -> None:
        self.state = state

    def search_catalog(self, text: str = "", genre: Genre | None = None, available_only: bool = False) -> list[Record]:
        """Search titles and authors. Returns at most six books, the newest first."""
        hits = [
            {"call_number": key, **book}
            for key, book in self.state["books"].items()
            if (text.lower() in book["title"].lower() or text.lower() in book["author"].lower())
            and genre in (None, book["genre"])
            and (book["on_shelf"] > 0 or not available_only)
        ]
        return sorted(hits, key=lambda book: book["year"], reverse=True)[:6]

    def member_account(self, card: str) -> Record | str:
        """Show a member's fines and loans."""
        if card not in self.state["members"]:
            return f"Error: unknown card {card}"
        loans = [
            {"loan_id": key, "title": self.state["books"][loan["book"]]["title"], "due": loan["due"]}
            for key, loan in self.state["loans"].items()
            if loan["card"] == card
        ]
        return {**self.state["members"][card], "loans": loans}

    def overdue_loans(self, page: int = 1) -> str:
        """List overdue loans as text, the oldest first, four to a page."""
        late = [(key, loan) for key, loan in self.state["loans"].items() if loan["due"] < self.state["desk"]["today"]]
        late.sort(key=lambda pair: pair[1]["due"])
        lines = [
            f"{key} | {self.state['members'][loan['card']]['name']} | due {loan['due']}"
            for key, loan in late[4 * page - 4 : 4 * page]
        ]
        return "\n".join(lines) or "No overdue loans on this page."

    def fines_total(self, branch: str) -> Record | str:
        """Add up the unpaid fines of a branch's members."""
        fines = [member["fines"] for member in self.state["members"].values() if member["branch"] == branch]
        if not fines:
            return f"Error: no members at branch '{branch}'"
        return {"branch": branch, "members": len(fines), "total_fines": round(sum(fines), 2)}

    def check_out(self, card: str, call_number: str) -> Record | str:
        """Lend a book for 21 days. A member who owes more than 10.00 cannot borrow."""
        member, book = self.state["members"].get(card), self.state["books"].get(call_number)
        if member is None:
            return f"Error: unknown card {card}"
        if book is None:
            return f"Error: unknown book {call_number}"
        if member["fines"] > 10:
            return "Error: borrowing is blocked until fines are paid"
        if book["on_shelf"] == 0:
            return f"Error: all copies of '{book['title']}' are out"
        desk = self.state["desk"]
        desk["last_loan"] += 1
        book["on_shelf"] -= 1
        loan_id, due = f"L{desk['last_loan']}", _later(desk["today"], 21)
        self.state["loans"][loan_id] = {"card": card, "book": call_number, "due": due, "renewals": 0}
        return {"loan_id": loan_id, "due": due}

    def renew_loan(self, loan_id: str) -> str:
        """Extend a loan by 14 days. A loan can be renewed twice."""
        if (loan := self.state["loans"].get(loan_id)) is None:
            return f"Error: unknown loan {loan_id}"
        if loan["renewals"] >= 2:
            return "Error: renewal limit reached"
        loan["renewals"] += 1
        loan["due"] = _later(loan["due"], 14)
        return f"Renewed until {loan['due']}"

    def return_book(self, loan_id: str) -> Record | str:
        """Close a loan, and fine the member 0.25 for each day that it is late."""
        if (loan := self.state["loans"].pop(loan_id, None)) is None:
            return f"Error: unknown loan {loan_id}"
        days = max(0, (date.fromisoformat(self.state["desk"]["today"]) - date.fromisoformat(loan["due"])).days)
        self.state["books"][loan["book"]]["on_shelf"] += 1
        self.state["members"][loan["card"]]["fines"] += days * 0.25
        return {"returned": self.state["books"][loan["book"]]["title"], "days_late": days, "fine": days * 0.25}

    def settle_fines(self, card: str) -> str:
        """Record that a member has paid all their fines."""
        if (member := self.state["members"].get(card)) is None:
            return f"Error: unknown card {card}"
        if member["fines"] == 0:
            return "Error: nothing to pay"
        paid, member["fines"] = member["fines"], 0.0
        return f"{member['name']} paid {paid:.2f}"
