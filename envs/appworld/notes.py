"""What a world model is told with one call, out of the whole world."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Mapping
from contextlib import suppress
from heapq import nlargest

from wmgym.core.jsondata import to_json
from wmgym.core.records import Json
from wmgym.envs.appworld.api import Api
from wmgym.envs.appworld.listings import LISTINGS
from wmgym.envs.appworld.view import View
from wmgym.envs.common.tools.briefing import RECORDS_SHOWN
from wmgym.envs.common.tools.call import Call

RULES = (
    'A failure also has its HTTP status, as in {"error": "...", "status": 422}.',
    "DOC has the API's defaults, an example of its result, and the columns of the tables that it may add to.",
    "USER is the caller, and NEXT has the id for a new record of each table. A path is /table/id/column.",
    "PAGE has exactly the records to answer with, in their order. In it and in RECORDS, an id of another table is shown"
    " as a part of that record; in a patch it is a plain id.",
)
_SECRETS = ("password", "last_logged_in", "verification_code", "password_reset_code")


def notes_on(api: Api, call: Call, view: View, now: str, next_ids: Mapping[str, int]) -> str:
    """`call` is as the engine understands it."""
    page = computed_page(call, view)
    notes: dict[str, Json] = {"DOC": _doc(api, view), "NOW": now}
    if view.user is not None:
        notes["USER"] = view.brief(f"{api.app}.users", view.user)
    notes |= _records(api, call, view) if page is None else {"PAGE": page}
    if api.doc["method"] == "POST":
        notes["NEXT"] = {table: next_ids[table] for table in api.reads or ()}
    return "\n".join(f"{label} {to_json(own)}" for label, own in notes.items())


def computed_page(call: Call, view: View) -> list[Json] | None:
    """There is none for another API, for arguments that the app refuses, or of records that a model has garbled."""
    if listing := LISTINGS.get(call.name):
        with suppress(LookupError, TypeError, ValueError, AttributeError, sqlite3.Error):
            page = listing.page(view, view.rows(listing.table), call.arguments)
            return [view.linked(listing.table, row) for row in page]
    return None


def _doc(api: Api, view: View) -> Json:
    doc = {
        "description": api.description,
        "defaults": {own["name"]: own["default"] for own in api.doc["parameters"] if not own["required"]},
        "example": api.doc["response_schemas"]["success"],
    }
    tables = view.manual.tables
    return doc if api.read_only else doc | {"columns": {name: tables[name].defaults for name in api.reads or ()}}


def _records(api: Api, call: Call, view: View) -> dict[str, Json]:
    """The records that the arguments name or, if they name none, those of the caller's that bear most on it."""
    asked, tables = call.arguments, view.manual.tables
    ids = {table: asked[name] for own in tables.values() for name, table in own.links.items() if name in asked}
    ids = {table: number for table, number in ids.items() if table.startswith(f"{api.app}.")}
    words = set(re.findall(r"\w+", str(asked.get("query", "")).casefold()))
    # Such as the entries of a playlist.
    parts = [name for name, own in tables.items() if own.links.keys() & asked.keys() and "user_id" not in own.links]
    parts = [name for name in parts if api.read_only and name.startswith(f"{api.app}.")]
    shown, hidden = {}, {}
    for table in dict.fromkeys([*(api.reads or ()), *ids, *parts]):
        rows = view.rows(table)
        kept = [row for row in rows if _is_named(table, row, asked, ids, view)]
        if table.endswith(".users") and view.user is not None and api.returns != {"type": "array"}:
            kept = [row for row in rows if row in kept or row["id"] == view.user]
        elif not kept and (api.read_only or api.doc["method"] == "DELETE") and not any(map(_is_id, asked)):
            kept = [row for row in rows if view.owns(table, row)]
        best = nlargest(RECORDS_SHOWN, kept, key=lambda row: (_shared(words, row), row["id"]))
        shown[table] = [view.linked(table, _plain(row, api)) for row in sorted(best, key=lambda row: row["id"])]
        hidden[table] = len(kept) - len(best)
    rest = {table: count for table, count in hidden.items() if count}
    return {"RECORDS": {table: rows for table, rows in shown.items() if rows}} | ({"NOT SHOWN": rest} if rest else {})


def _is_named(table: str, row: Json, asked: Mapping[str, Json], ids: Mapping[str, Json], view: View) -> bool:
    """By its id, by the ids of all that it links, or by a value that may not be there twice."""
    about = view.manual.tables[table]
    if row["id"] == ids.get(table) or any(row["id"] == own for name, own in asked.items() if _is_id(name, table)):
        return True
    if links := [row[name] == asked[name] for name in about.links if name in asked]:
        return all(links) and ("user_id" not in about.unique or view.owns(table, row))
    values = [(name, own) for name, given in asked.items() for own in (given if isinstance(given, list) else [given])]
    named = (isinstance(own, str) and row[key] == own for key in about.unique for name, own in values if key in name)
    return any(named) and view.owns(table, row)


def _is_id(argument: str, table: str | None = None) -> bool:
    """Whether it is an id, and one of that table, as `review_id` is of `spotify.song_reviews`."""
    kind = argument.removesuffix("_id")
    return kind != argument and (table is None or table.endswith((f"{kind}s", f"{kind}es")))


def _shared(words: set[str], row: Json) -> int:
    return len(words.intersection(re.findall(r"\w+", to_json(row).casefold()))) if words else 0


def _plain(row: Json, api: Api) -> Json:
    """An account's secrets bear only on the few APIs that are about accounts."""
    if "password_reset_code" not in row or re.search("account|password|verif", api.name):
        return row
    return {name: value for name, value in row.items() if not name.startswith(_SECRETS)}
