"""AppWorld's APIs and tables, as `wmgym setup appworld` found them."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from wmgym.core.errors import DataError, reraise_as
from wmgym.core.records import Json
from wmgym.envs.appworld.api import Api


@dataclass(frozen=True, kw_only=True)
class Table:
    """A collection of records, such as `venmo.transactions`.

    Attributes:
        model: The name of AppWorld's class for it.
        defaults: Of each column but `id`.
        types: The SQL type of each column.
        links: The table that each column of ids points into.
        unique: The columns that are part of a uniqueness constraint.
    """

    model: str
    defaults: Mapping[str, Json]
    types: Mapping[str, str]
    links: Mapping[str, str]
    unique: Sequence[str]

    def record(self, row: Mapping[str, Json]) -> Json:
        """A row as SQLite holds it, as JSON data."""
        return {name: _value(row[name], self.types[name]) for name in ("id", *self.defaults)}


@dataclass(frozen=True, kw_only=True, eq=False)
class Manual:
    """The last three are replies of the engine's.

    Attributes:
        apps: The list of apps.
        bad_token: Each app's refusal of a call without a login.
        bad_password: The refusal of a login.
    """

    apis: Mapping[str, Api]
    tables: Mapping[str, Table]
    apps: Json
    bad_token: Mapping[str, Json]
    bad_password: Json


@cache
def manual_in(installation: Path) -> Manual:
    """The one in an installation's folder."""
    with reraise_as(DataError, f"{installation} is damaged; delete it, and run `wmgym setup appworld`"):
        data = json.loads((installation / "manual.json").read_bytes())
        tables = {name: Table(**own) for name, own in data["tables"].items()}
        apis = {name: Api.of(doc, tuple(tables)) for name, doc in data["apis"].items()}
        return Manual(**data | {"apis": apis, "tables": tables})


def _value(stored: Json, kind: str) -> Json:
    if stored is None:
        return None
    if kind == "JSON":
        return json.loads(stored) if isinstance(stored, str) else stored
    return bool(stored) if kind == "BOOLEAN" else stored[:19].replace(" ", "T") if kind == "DATETIME" else stored
