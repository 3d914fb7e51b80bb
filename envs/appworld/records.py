"""AppWorld's data as records, with one collection per table: reading them from SQLite, and looking them up."""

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

_SUMMARY_COLUMNS = ("id", "name", "title", "email", "phone_number")


@lru_cache(maxsize=2)
def base_records(data: Path, manual: Manual) -> dict[str, Json]:
    """Return the records that all tasks of a data folder start from."""
    records: dict[str, Json] = {}
    for app in _apps(manual):
        with reraise_as(DataError, f"cannot read {data / 'base_dbs' / app}.db"), closing(_connect(data, app)) as base:
            records |= _read_tables(base, (name for name in manual.tables if name.startswith(f"{app}.")), manual)
    return records


def task_records(data: Path, task: str, manual: Manual) -> dict[str, Json]:
    """Return the base records after a task's SQL statements. Unchanged records are shared, to save memory."""
    records = dict(base_records(data, manual))
    for app in _apps(manual):
        path = data / "tasks" / task / "dbs" / f"{app}.jsonl"
        with reraise_as(DataError, f"cannot read {path}"):
            changes = [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]
            if not changes:
                continue
            with closing(_connect(data, app)) as base, closing(sqlite3.connect(":memory:")) as copy:
                base.backup(copy)
                for statement, parameters, many in changes:
                    (copy.executemany if many else copy.execute)(statement, parameters)
                mentioned = {f"{app}.{word}" for statement, *_ in changes for word in re.findall(r"\w+", statement)}
                for name, rows in _read_tables(copy, mentioned & manual.tables.keys(), manual).items():
                    shared = records[name]
                    records[name] = {key: shared[key] if shared.get(key) == row else row for key, row in rows.items()}
    return records


def _apps(manual: Manual) -> Iterable[str]:
    return dict.fromkeys(name.partition(".")[0] for name in manual.tables)


def _connect(data: Path, app: str) -> sqlite3.Connection:
    return sqlite3.connect(f"{(data / 'base_dbs' / f'{app}.db').absolute().as_uri()}?mode=ro", uri=True)


def _read_tables(connection: sqlite3.Connection, names: Iterable[str], manual: Manual) -> dict[str, Json]:
    connection.row_factory = sqlite3.Row
    tables = {}
    for name in names:
        rows = connection.execute(f"SELECT * FROM {name.partition('.')[2]} ORDER BY id")
        tables[name] = {str(row["id"]): manual.tables[name].to_record(row) for row in rows}
    return tables


def is_row_id(key: str) -> bool:
    """Return whether a key is a number that fits in SQLite's integers. A model may write any key."""
    return key.isdecimal() and len(key) < 19


@dataclass(frozen=True)
class RecordView:
    """The records as one caller sees them. A model may have left columns out, so these get their defaults.

    Attributes:
        user: The id of the caller's account in the app that is called, or `None` without a login.
    """

    manual: Manual
    records: Json
    user: int | None = None

    def rows(self, table: str) -> list[Json]:
        """Return all records of a table, sorted by id."""
        keys = filter(is_row_id, json_items(self.records.get(table)))
        return [self.row(table, key) for key in sorted(keys, key=int)]

    def row(self, table: str, row_id: Json) -> Json:
        """Return the record with this id, or `None`."""
        record = json_items(self.records.get(table)).get(str(row_id))
        if record is None or not str(row_id).isdecimal():
            return None
        # The id is the first column, and a model cannot change it.
        return {"id": 0, **self.manual.tables[table].defaults, **json_items(record), "id": int(row_id)}  # noqa: F601

    def owns(self, table: str, row: Json) -> bool:
        """Return whether a record refers to the caller. It is always true without a caller or a user column."""
        owners = [row[name] for name, other in self.manual.tables[table].links.items() if other.endswith(".users")]
        is_caller = (owner == self.user or (isinstance(owner, list) and self.user in owner) for owner in owners)
        return self.user is None or not owners or any(is_caller)

    def summary(self, table: str, row_id: Json) -> Json:
        """Return only the columns that identify a record, or the id if there is no such record."""
        row = self.row(table, row_id)
        if row is None:
            return row_id
        if "first_name" in row:
            row["name"] = f"{row['first_name']} {row['last_name']}"
        return {name: row[name] for name in _SUMMARY_COLUMNS if name in row}

    def expand_links(self, table: str, row: Json) -> Json:
        """Return a record with a summary in place of each foreign key, except for the supervisor as its owner."""
        expanded = dict(row)
        for name, other in self.manual.tables[table].links.items():
            if isinstance(row[name], list):
                expanded[name] = [self.summary(other, row_id) for row_id in row[name]]
            elif name != "supervisor_id" and (name, row[name]) != ("user_id", self.user):
                expanded[name] = self.summary(other, row[name])
        return expanded
