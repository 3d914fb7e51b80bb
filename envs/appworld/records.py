"""AppWorld's SQLite files as records: a collection for each table, by id."""

from __future__ import annotations

import json
import re
import sqlite3
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from wmgym.core.errors import DataError, reraise_as
from wmgym.core.jsondata import json_items
from wmgym.core.records import Json
from wmgym.envs.appworld.manual import Manual


@lru_cache(maxsize=2)
def base_records(data: Path, manual: Manual) -> dict[str, Json]:
    """Those that all tasks of a data folder start from."""
    records: dict[str, Json] = {}
    for app in _apps(manual):
        with reraise_as(DataError, f"cannot read {data / 'base_dbs' / app}.db"), closing(_opened(data, app)) as base:
            records |= _read(base, (name for name in manual.tables if name.startswith(f"{app}.")), manual)
    return records


def task_records(data: Path, task: str, manual: Manual) -> dict[str, Json]:
    """The base records after a task's own statements. All that those leave alone is shared."""
    records = dict(base_records(data, manual))
    for app in _apps(manual):
        path = data / "tasks" / task / "dbs" / f"{app}.jsonl"
        with reraise_as(DataError, f"cannot read {path}"):
            if not (changes := [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]):
                continue
            with closing(_opened(data, app)) as base, closing(sqlite3.connect(":memory:")) as copy:
                base.backup(copy)
                for statement, parameters, many in changes:
                    (copy.executemany if many else copy.execute)(statement, parameters)
                named = {f"{app}.{word}" for statement, *_ in changes for word in re.findall(r"\w+", statement)}
                for name, rows in _read(copy, named & manual.tables.keys(), manual).items():
                    known = records[name]
                    records[name] = {key: known[key] if known.get(key) == row else row for key, row in rows.items()}
    return records


def _apps(manual: Manual) -> Iterable[str]:
    return dict.fromkeys(name.partition(".")[0] for name in manual.tables)


def _opened(data: Path, app: str) -> sqlite3.Connection:
    return sqlite3.connect(f"{(data / 'base_dbs' / f'{app}.db').absolute().as_uri()}?mode=ro", uri=True)


def _read(connection: sqlite3.Connection, names: Iterable[str], manual: Manual) -> dict[str, Json]:
    connection.row_factory = sqlite3.Row
    return {
        name: {
            str(row["id"]): manual.tables[name].record(row)
            for row in connection.execute(f"SELECT * FROM {name.partition('.')[2]} ORDER BY id")
        }
        for name in names
    }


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
