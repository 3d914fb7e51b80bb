"""The pages of the lists that generated tasks use. This reimplements how the apps filter, rank, sort and page."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import date
from difflib import SequenceMatcher

from wmgym.core.jsondata import to_json
from wmgym.core.records import Json
from wmgym.envs.appworld.manual import Manual
from wmgym.envs.appworld.records import View
from wmgym.envs.common.tools.call import Call

Arguments = Mapping[str, Json]


@dataclass(frozen=True)
class Listing:
    """A table, and what picks a page of it. That may raise for arguments that the app refuses."""

    table: str
    page: Callable[[View, list[Json], Arguments], list[Json]]


def matching(query: str, texts: Mapping[int, str]) -> list[int]:
    """The ids of the texts that have any word of the query, the best first, as SQLite's full-text search ranks them."""
    closed = query.lower() + '"' * (query.count('"') % 2)
    phrases = [f'"{own}"' for quoted, word in re.findall(r'"(.*?)"|([^\s"]+)', closed) if (own := quoted or word)]
    with closing(sqlite3.connect(":memory:")) as index:
        index.execute("CREATE VIRTUAL TABLE texts USING fts5(id, words, tokenize = 'porter')")
        index.executemany("INSERT INTO texts VALUES (?, ?)", texts.items())
        search = " OR ".join(" ".join(phrases).split())
        return [own for (own,) in index.execute("SELECT id FROM texts WHERE words MATCH ? ORDER BY rank", [search])]


def paged(rows: Sequence[Json], asked: Arguments) -> list[Json]:
    """Those on the page that is asked for."""
    index, limit = asked.get("page_index", 0), asked.get("page_limit", 5)
    return list(rows[index * limit : (index + 1) * limit])


def _searched(
    every: list[Json], rows: list[Json], asked: Arguments, text: Callable[[Json], str], keys: str = "", usual: str = ""
) -> list[Json]:
    """A query drops no row. It puts its matches first, and `sort_by` then holds only within a page."""
    for name, bound in asked.items():
        if name.startswith(("min_", "max_")):
            rows = [row for row in rows if _within(row[name[4:]], bound, least=name.startswith("min"))]
    if (order := asked.get("sort_by")) and (order[0] not in "+-" or order.lstrip("+-") not in keys.split()):
        raise ValueError(order)
    if not (query := asked.get("query", "").strip()):
        return paged(_sorted(rows, order or usual), asked)
    by_id = {row["id"]: row for row in rows}
    found = [own for own in matching(query, {row["id"]: text(row) for row in every}) if own in by_id]
    # The engine leaves the others in the order of a set of their ids.
    ranked = [*found, *set(list(by_id)) - set(found)]  # noqa: C414
    return _sorted(paged([by_id[own] for own in ranked], asked), order)


def _within(value: Json, bound: Json, *, least: bool) -> bool:
    if isinstance(bound, str):
        value, bound = value[:10], date.fromisoformat(bound[:10]).isoformat()
    return value >= bound if least else value <= bound


def _sorted(rows: list[Json], order: str | None) -> list[Json]:
    return sorted(rows, key=lambda row: row[order.lstrip("+-")], reverse=order[0] == "-") if order else rows


def _own(view: View, rows: list[Json], *index: str) -> list[Json]:
    """The caller's, in the order of the unique index through which the engine finds them."""

    def stored(row: Json, column: str) -> tuple[bool, str]:
        value = to_json(row[column]) if column == "repeat_days" else row[column]  # That column is JSON, nulls too.
        return value is not None, value or ""

    return sorted((row for row in rows if row["user_id"] == view.user), key=lambda row: [stored(row, k) for k in index])


def _equal(rows: list[Json], asked: Arguments, *names: str) -> list[Json]:
    return [row for row in rows if all(row[name] == asked[name] for name in names if name in asked)]


def _contacts(view: View, every: list[Json], asked: Arguments) -> list[Json]:
    def text(row: Json) -> str:
        details = ("first_name", "last_name", "email", "phone_number", "home_address", "work_address")
        return " ".join([*(row[name] or "" for name in details), *row["relationships"]])

    rows = _own(view, every, "email")
    if (kin := asked.get("relationship")) is not None:
        singular = re.sub("(?<!s)s$", "", kin.strip().lower().replace("children", "child"))
        rows = [row for row in rows if singular in row["relationships"]]
    return _searched(every, rows, asked, text, usual="-created_at")


def _alarms(view: View, every: list[Json], asked: Arguments) -> list[Json]:
    return paged(_own(view, every, "time", "repeat_days", "label"), asked)


def _transactions(view: View, every: list[Json], asked: Arguments) -> list[Json]:
    def people(row: Json) -> list[Json]:
        return [view.brief("venmo.users", row[side]) for side in ("sender_id", "receiver_id")]

    def text(row: Json) -> str:
        return " ".join([row["description"], *(own[key] for own in people(row) for key in ("name", "email"))])

    sides = {"sent": ["sender_id"], "received": ["receiver_id"], None: ["sender_id", "receiver_id"]}
    rows = [row for row in every if any(row[side] == view.user for side in sides[asked.get("direction")])]
    if "user_email" in asked:
        [other] = (user["id"] for user in view.rows("venmo.users") if user["email"] == asked["user_email"])
        rows = [row for row in rows if {row["sender_id"], row["receiver_id"]} == {view.user, other}]
    return _searched(every, _equal(rows, asked, "private"), asked, text, "created_at like_count amount")


def _notes(view: View, every: list[Json], asked: Arguments) -> list[Json]:
    def text(row: Json) -> str:
        return " ".join([row["title"], row["content"], *row["tags"]])

    rows = _own(view, every, "title")
    if tags := {tag.lower() for tag in asked.get("tags", ())}:
        rows = [row for row in rows if tags & {tag.lower() for tag in row["tags"]}]
    if "pinned" in asked:
        rows = _sorted(_equal(rows, asked, "pinned"), "+id")
    page = _searched(every, rows, asked, text, "created_at updated_at pinned", "-updated_at")
    return page if asked.get("dont_reorder_pinned") else sorted(page, key=lambda row: not row["pinned"])


def _songs(view: View, every: list[Json], asked: Arguments) -> list[Json]:
    def text(row: Json) -> str:
        return " ".join(
            [row["title"], row["genre"], *(view.row("spotify.artists", own)["name"] for own in row["artist_ids"])]
        )

    rows = _equal(_of_genre(every, asked), asked, "album_id")
    rows = [row for row in rows if "artist_id" not in asked or asked["artist_id"] in row["artist_ids"]]
    return _searched(every, rows, asked, text, "rating like_count play_count")


def _artists(view: View, every: list[Json], asked: Arguments) -> list[Json]:
    followed = [row["artist_id"] for row in view.rows("spotify.user_artist_followings")]
    rows = [row | {"follower_count": followed.count(row["id"])} for row in _of_genre(every, asked)]
    return _searched(every, rows, asked, lambda row: f"{row['name']} {row['genre']}", "follower_count")


def _of_genre(rows: list[Json], asked: Arguments) -> list[Json]:
    return [row for row in rows if row["genre"].lower() == asked.get("genre", row["genre"]).lower()]


def _labels(view: View, every: list[Json], asked: Arguments) -> list[Json]:
    if "task_id" in asked:
        raise ValueError("the labels of one task are not computed")
    rows = _equal(_own(view, every, "name"), asked, "color")
    if asked.get("query"):
        query = " ".join(asked["query"].lower().split())
        rows.sort(key=lambda row: -SequenceMatcher(None, query, row["name"]).ratio())
    return paged(rows, asked)


LISTINGS = {
    "phone__search_contacts": Listing("phone.contacts", _contacts),
    "phone__show_alarms": Listing("phone.alarms", _alarms),
    "venmo__show_transactions": Listing("venmo.transactions", _transactions),
    "simple_note__search_notes": Listing("simple_note.notes", _notes),
    "spotify__search_songs": Listing("spotify.songs", _songs),
    "spotify__search_artists": Listing("spotify.artists", _artists),
    "todoist__search_labels": Listing("todoist.labels", _labels),
}


def looked_up(call: Call, manual: Manual) -> Json:
    """The reply to one of its calls."""
    docs, asked = [api.doc for api in manual.apis.values()], call.arguments
    if call.name == "api_docs__show_app_descriptions":
        return manual.apps
    if call.name == "api_docs__search_api_docs":
        texts = (f"{doc['app_name']} {doc['api_name']} {doc['description']}" for doc in docs)
        found: list[int] = []
        with suppress(sqlite3.Error, ValueError):
            found = matching(asked.get("query", ""), dict(enumerate(texts)))
        return paged([docs[place] for place in dict.fromkeys([*found, *range(len(docs))])], asked)
    docs = [doc for doc in docs if all(doc[key] == name.strip().lower() for key, name in asked.items())]
    if not docs:
        return {"error": f"There is no {'.'.join(asked.values())[:200]}.", "status": 422}
    if call.name == "api_docs__show_api_doc":
        return docs[0]
    return [{"name": doc["api_name"], "description": doc["description"].strip()} for doc in docs]
