"""A reimplementation of how AppWorld filters, ranks, sorts and pages: `api_docs`, and the lists of generated tasks."""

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
from wmgym.envs.appworld.records import RecordView
from wmgym.envs.common.tools.call import Call

Arguments = Mapping[str, Json]


@dataclass(frozen=True)
class Listing:
    """A list API's table, and its page function, which may raise for arguments that the app refuses."""

    table: str
    page: Callable[[RecordView, list[Json], Arguments], list[Json]]


def compute_page(call: Call, view: RecordView) -> list[Json] | None:
    """Return a list API's page. Return `None` for other APIs, invalid arguments, or records that a model garbled."""
    if listing := LISTINGS.get(call.name):
        with suppress(LookupError, TypeError, ValueError, AttributeError, sqlite3.Error):
            page = listing.page(view, view.rows(listing.table), call.arguments)
            return [view.expand_links(listing.table, row) for row in page]
    return None


def answer_api_docs(call: Call, manual: Manual) -> Json:
    """Return the reply to a call of the app `api_docs`."""
    docs = [api.doc for api in manual.apis.values()]
    if call.name == "api_docs__show_app_descriptions":
        return manual.apps
    if call.name == "api_docs__search_api_docs":
        texts = (f"{doc['app_name']} {doc['api_name']} {doc['description']}" for doc in docs)
        hits: list[int] = []
        with suppress(sqlite3.Error, ValueError):
            hits = _full_text_search(call.arguments.get("query", ""), dict(enumerate(texts)))
        return _paginate([docs[index] for index in dict.fromkeys([*hits, *range(len(docs))])], call.arguments)
    docs = [doc for doc in docs if all(doc[key] == name.strip().lower() for key, name in call.arguments.items())]
    if not docs:
        return {"error": f"There is no {'.'.join(call.arguments.values())[:200]}.", "status": 422}
    if call.name == "api_docs__show_api_doc":
        return docs[0]
    return [{"name": doc["api_name"], "description": doc["description"].strip()} for doc in docs]


def _full_text_search(query: str, texts: Mapping[int, str]) -> list[int]:
    """Return the ids of the texts that have any word of the query, in the order of SQLite's ranking."""
    if query.count('"') % 2:
        query += '"'
    terms = (quoted or word for quoted, word in re.findall(r'"(.*?)"|([^\s"]+)', query.lower()))
    search = " OR ".join(" ".join(f'"{term}"' for term in terms if term).split())
    with closing(sqlite3.connect(":memory:")) as index:
        index.execute("CREATE VIRTUAL TABLE texts USING fts5(id, words, tokenize = 'porter')")
        index.executemany("INSERT INTO texts VALUES (?, ?)", texts.items())
        return [hit for (hit,) in index.execute("SELECT id FROM texts WHERE words MATCH ? ORDER BY rank", [search])]


def _paginate(rows: Sequence[Json], arguments: Arguments) -> list[Json]:
    index, limit = arguments.get("page_index", 0), arguments.get("page_limit", 5)
    return list(rows[index * limit : (index + 1) * limit])


def _search(
    all_rows: list[Json],
    rows: list[Json],
    arguments: Arguments,
    text: Callable[[Json], str],
    sort_keys: str = "",
    default_order: str = "",
) -> list[Json]:
    """Return a page of `rows`. A query drops no row: it puts its matches first, and `sort_by` sorts only the page."""
    for name, bound in arguments.items():
        if name.startswith(("min_", "max_")):
            rows = [row for row in rows if _is_within(row[name[4:]], bound, is_minimum=name.startswith("min"))]
    order = arguments.get("sort_by")
    if order and (order[0] not in "+-" or order.lstrip("+-") not in sort_keys.split()):
        raise ValueError(order)
    query = arguments.get("query", "").strip()
    if not query:
        return _paginate(_sort(rows, order or default_order), arguments)
    by_id = {row["id"]: row for row in rows}
    hits = [hit for hit in _full_text_search(query, {row["id"]: text(row) for row in all_rows}) if hit in by_id]
    # The engine leaves the other rows in the iteration order of a set of their ids.
    ranked = [*hits, *set(list(by_id)) - set(hits)]  # noqa: C414
    return _sort(_paginate([by_id[row_id] for row_id in ranked], arguments), order)


def _is_within(value: Json, bound: Json, *, is_minimum: bool) -> bool:
    if isinstance(bound, str):
        value, bound = value[:10], date.fromisoformat(bound[:10]).isoformat()
    return value >= bound if is_minimum else value <= bound


def _sort(rows: list[Json], order: str | None) -> list[Json]:
    return sorted(rows, key=lambda row: row[order.lstrip("+-")], reverse=order[0] == "-") if order else rows


def _callers_rows(view: RecordView, rows: list[Json], *index: str) -> list[Json]:
    """Return the caller's rows, in the order of the unique index that the engine uses to find them."""

    def sort_key(row: Json) -> list[tuple[bool, str]]:
        # `repeat_days` is stored as JSON text, even if it is null.
        values = (to_json(row[column]) if column == "repeat_days" else row[column] for column in index)
        return [(value is not None, value or "") for value in values]

    return sorted((row for row in rows if row["user_id"] == view.user), key=sort_key)


def _filter_equal(rows: list[Json], arguments: Arguments, column: str) -> list[Json]:
    return [row for row in rows if column not in arguments or row[column] == arguments[column]]


def _contacts(view: RecordView, all_rows: list[Json], arguments: Arguments) -> list[Json]:
    def text(row: Json) -> str:
        details = ("first_name", "last_name", "email", "phone_number", "home_address", "work_address")
        return " ".join([*(row[name] or "" for name in details), *row["relationships"]])

    rows = _callers_rows(view, all_rows, "email")
    if (relationship := arguments.get("relationship")) is not None:
        singular = re.sub("(?<!s)s$", "", relationship.strip().lower().replace("children", "child"))
        rows = [row for row in rows if singular in row["relationships"]]
    return _search(all_rows, rows, arguments, text, default_order="-created_at")


def _alarms(view: RecordView, all_rows: list[Json], arguments: Arguments) -> list[Json]:
    return _paginate(_callers_rows(view, all_rows, "time", "repeat_days", "label"), arguments)


def _transactions(view: RecordView, all_rows: list[Json], arguments: Arguments) -> list[Json]:
    def people(row: Json) -> list[Json]:
        return [view.summary("venmo.users", row[side]) for side in ("sender_id", "receiver_id")]

    def text(row: Json) -> str:
        return " ".join([row["description"], *(person[key] for person in people(row) for key in ("name", "email"))])

    sides = {"sent": ["sender_id"], "received": ["receiver_id"], None: ["sender_id", "receiver_id"]}
    rows = [row for row in all_rows if any(row[side] == view.user for side in sides[arguments.get("direction")])]
    if "user_email" in arguments:
        [other] = (user["id"] for user in view.rows("venmo.users") if user["email"] == arguments["user_email"])
        rows = [row for row in rows if {row["sender_id"], row["receiver_id"]} == {view.user, other}]
    return _search(all_rows, _filter_equal(rows, arguments, "private"), arguments, text, "created_at like_count amount")


def _notes(view: RecordView, all_rows: list[Json], arguments: Arguments) -> list[Json]:
    def text(row: Json) -> str:
        return " ".join([row["title"], row["content"], *row["tags"]])

    rows = _callers_rows(view, all_rows, "title")
    if tags := {tag.lower() for tag in arguments.get("tags", ())}:
        rows = [row for row in rows if tags & {tag.lower() for tag in row["tags"]}]
    if "pinned" in arguments:
        rows = _sort(_filter_equal(rows, arguments, "pinned"), "+id")
    page = _search(all_rows, rows, arguments, text, "created_at updated_at pinned", "-updated_at")
    return page if arguments.get("dont_reorder_pinned") else sorted(page, key=lambda row: not row["pinned"])


def _songs(view: RecordView, all_rows: list[Json], arguments: Arguments) -> list[Json]:
    def text(row: Json) -> str:
        artists = (view.row("spotify.artists", artist_id)["name"] for artist_id in row["artist_ids"])
        return " ".join([row["title"], row["genre"], *artists])

    rows = _filter_equal(_filter_genre(all_rows, arguments), arguments, "album_id")
    rows = [row for row in rows if "artist_id" not in arguments or arguments["artist_id"] in row["artist_ids"]]
    return _search(all_rows, rows, arguments, text, "rating like_count play_count")


def _artists(view: RecordView, all_rows: list[Json], arguments: Arguments) -> list[Json]:
    followed = [row["artist_id"] for row in view.rows("spotify.user_artist_followings")]
    rows = [row | {"follower_count": followed.count(row["id"])} for row in _filter_genre(all_rows, arguments)]
    return _search(all_rows, rows, arguments, lambda row: f"{row['name']} {row['genre']}", "follower_count")


def _filter_genre(rows: list[Json], arguments: Arguments) -> list[Json]:
    return [row for row in rows if row["genre"].lower() == arguments.get("genre", row["genre"]).lower()]


def _labels(view: RecordView, all_rows: list[Json], arguments: Arguments) -> list[Json]:
    if "task_id" in arguments:
        raise ValueError("the labels of one task are not computed")
    rows = _filter_equal(_callers_rows(view, all_rows, "name"), arguments, "color")
    if arguments.get("query"):
        query = " ".join(arguments["query"].lower().split())
        rows.sort(key=lambda row: -SequenceMatcher(None, query, row["name"]).ratio())
    return _paginate(rows, arguments)


LISTINGS = {
    "phone__search_contacts": Listing("phone.contacts", _contacts),
    "phone__show_alarms": Listing("phone.alarms", _alarms),
    "venmo__show_transactions": Listing("venmo.transactions", _transactions),
    "simple_note__search_notes": Listing("simple_note.notes", _notes),
    "spotify__search_songs": Listing("spotify.songs", _songs),
    "spotify__search_artists": Listing("spotify.artists", _artists),
    "todoist__search_labels": Listing("todoist.labels", _labels),
}
