"""The records as one caller meets them."""

from __future__ import annotations

from dataclasses import dataclass

from wmgym.core.jsondata import json_items
from wmgym.core.records import Json
from wmgym.envs.appworld.manual import Manual

_BRIEF = ("id", "name", "title", "email", "phone_number")


@dataclass(frozen=True)
class View:
    """A model may have written the records, so each is read with its table's defaults.

    Attributes:
        user: The id of the caller's account in the app that is called, if that needs a login.
    """

    manual: Manual
    records: Json
    user: int | None = None

    def rows(self, table: str) -> list[Json]:
        """All its records, by id."""
        keys = (key for key in json_items(self.records.get(table)) if key.isdecimal() and len(key) < 19)
        return [self.row(table, key) for key in sorted(keys, key=int)]

    def row(self, table: str, number: Json) -> Json:
        """The record with this id, or `None`."""
        if (found := json_items(self.records.get(table)).get(str(number))) is None or not str(number).isdecimal():
            return None
        return {"id": 0, **self.manual.tables[table].defaults, **json_items(found), "id": int(number)}  # noqa: F601

    def owns(self, table: str, row: Json) -> bool:
        """Whether a record names the caller, or is of a kind that names nobody."""
        owners = [row[name] for name, other in self.manual.tables[table].links.items() if other.endswith(".users")]
        named = (own == self.user or (isinstance(own, list) and self.user in own) for own in owners)
        return self.user is None or not owners or any(named)

    def brief(self, table: str, number: Json) -> Json:
        """Just what tells a record from the others."""
        if (row := self.row(table, number)) is None:
            return number
        row |= {"name": f"{row['first_name']} {row['last_name']}"} if "first_name" in row else {}
        return {name: row[name] for name in _BRIEF if name in row}

    def linked(self, table: str, row: Json) -> Json:
        """A record with a brief one for each id that it holds, other than that of the supervisor as its owner."""
        own = dict(row)
        for name, other in self.manual.tables[table].links.items():
            if isinstance(row[name], list):
                own[name] = [self.brief(other, number) for number in row[name]]
            elif name != "supervisor_id" and (name, row[name]) != ("user_id", self.user):
                own[name] = self.brief(other, row[name])
        return own
