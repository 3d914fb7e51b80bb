"""What a world model is told with one call, out of the whole world."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from heapq import nlargest

from wmgym.core.jsondata import json_items, parse_pointer, records_after, to_json
from wmgym.core.records import History, Json, Outcome, Scenario, Turn, digest_of
from wmgym.envs.appworld.listings import LISTINGS, looked_up
from wmgym.envs.appworld.manual import TOKEN, Api, Manual
from wmgym.envs.appworld.records import View
from wmgym.envs.common.tools.call import Call
from wmgym.envs.common.tools.scenario import RECORDS_SHOWN, RULES, ToolTask
from wmgym.envs.common.tools.tool import FINAL_ANSWER

_RULES = (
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


SESSIONS = "sessions"
"""The collection of valid tokens, each with its `app` and `user`. It is ours, and no table."""
COMPLETE = "supervisor__complete_task"
ENDINGS = (COMPLETE, FINAL_ANSWER.name)
FINISHED = to_json({"finished": True})


@dataclass(frozen=True, eq=False, kw_only=True)
class Assignment(ToolTask):
    """The world is far too large for a scenario, whose state only tells it from others.

    Attributes:
        specs: The content of AppWorld's file of that name.
        edition: What else would make it another task.
        seeded: The rows that a generated task adds to each table.
    """

    manual: Manual
    specs: Json
    edition: Json
    seeded: Mapping[str, list[Json]] = field(default_factory=dict)

    @cached_property
    def scenario(self) -> Scenario:
        """Its start. Of the tools it has the supervisor's, as any other's doc comes with its call."""
        who = self.specs["supervisor"]
        return Scenario(
            task=self.task.id,
            task_type=self.task.type,
            observation=f"I am {who['first_name']} {who['last_name']}. My email is {who['email']}, and my phone number"
            f" is {who['phone_number']}.\nTask: {self.task.task}",
            goal=self.task.task,
            state={"world": digest_of(self.specs, self.edition, self.seeded)},
            tools=tuple(api.for_openai() for api in self.manual.apis.values() if api.app == "supervisor"),
            rules=(*RULES, *_RULES),
        )

    def records(self, history: History) -> Json:
        """The records after these turns."""
        return records_after(self.scenario, history, self.world.state)

    def notes(self, history: History, call: Call, records: Json) -> str:
        """The API's doc, and its page or the records that bear on the call."""
        api = self.manual.apis[call.name]
        next_ids = {table: self._last_id(table, history) + 1 for table in api.reads or ()}
        return notes_on(api, api.understood(call), self.view(call, records), self.specs["datetime"], next_ids)

    def view(self, call: Call, records: Json) -> View:
        """The records for whoever the call's token is of."""
        api, session = self.manual.apis[call.name], records[SESSIONS].get(str(call.arguments.get(TOKEN)), {})
        view = View(self.manual, records, session.get("user"))
        valid = api.login and session.get("app") == api.app and view.row(f"{api.app}.users", view.user)
        return view if valid else replace(view, user=None)

    def own_answer(self, history: History, command: str, records: Json) -> Turn | None:
        """The turn of a wrong call, or of an ending as the records judge it."""
        call = Call.parse(command)
        understood = api.understood(call) if (api := self.manual.apis.get(call.name)) else call
        if fault := self.fault(understood):
            return _local(command, {"error": fault, "status": 422 if api else 404})
        if call.name not in ENDINGS:
            return None
        answer = understood.arguments.get("answer")
        verdicts, credit = self.task.judge(self.world.state, records, answer, [SESSIONS])
        return ending(command, verdicts if self.task.checks else {"judged by the real twin alone": False}, credit)

    def local_answer(self, history: History, command: str, records: Json) -> Turn | None:
        """Also the docs, and all about tokens, which no model could know."""
        if turn := self.own_answer(history, command, records):
            return turn
        api = self.manual.apis[(call := Call.parse(command)).name]
        if api.app == "api_docs":
            return _local(command, looked_up(api.understood(call), self.manual))
        if api.login and self.view(call, records).user is None:
            return _local(command, self.manual.bad_token[api.app])
        if api.doc["api_name"] == "logout":
            return replace(_local(command, {"message": "Logged out."}), patch=self.session_patch(call, None, records))
        if api.doc["api_name"] != "login":
            return None
        user = _account(api, call, View(self.manual, records))
        if not user or user["password"] != str(call.arguments["password"]) or user.get("verified") is False:
            return _local(command, self.manual.bad_password)
        reply = {TOKEN: f"{api.app}-{digest_of(self.task.id, history.path)}", "token_type": "Bearer"}
        return replace(_local(command, reply), patch=self.session_patch(call, reply, records))

    def session_patch(self, call: Call, reply: Json, records: Json) -> tuple[Json, ...]:
        """What a call that went well does to the sessions."""
        api = self.manual.apis[call.name]
        if api.doc["api_name"] == "logout" and call.arguments[TOKEN] in records[SESSIONS]:
            return ({"op": "remove", "path": f"/{SESSIONS}/{call.arguments[TOKEN]}"},)
        if api.doc["api_name"] == "login":
            session = {"app": api.app, "user": _account(api, call, View(self.manual, records))["id"]}
            return ({"op": "add", "path": f"/{SESSIONS}/{reply[TOKEN]}", "value": session},)
        return ()

    def _last_id(self, table: str, history: History) -> int:
        """The engine never uses an id twice, even after its record is gone."""

        def after(last: int, turn: Turn) -> int:
            paths = (parse_pointer(own["path"]) for own in turn.patch)
            return max([last, *(int(own[1]) for own in paths if own[0] == table and _is_number(own[1:]))])

        return history.fold((self, table), lambda: max(map(int, json_items(self.world.state[table])), default=0), after)


def ending(command: str, verdicts: Mapping[str, bool], credit: float) -> Turn:
    """The last turn."""
    outcome = Outcome.SUCCESS if credit == 1 else Outcome.FAILURE
    checks, score = tuple(verdicts.items()), round(credit, 6)
    return Turn(action=command, observation=FINISHED, outcome=outcome, source="rules", checks=checks, score=score)


def _is_number(parts: tuple[str, ...]) -> bool:
    return bool(parts) and parts[0].isdecimal() and len(parts[0]) < 19


def _account(api: Api, call: Call, view: View) -> Json:
    name = str(call.arguments["username"])
    return next(
        (own for own in view.rows(f"{api.app}.users") if own.get("email", own.get("phone_number")) == name), None
    )


def _local(command: str, reply: Json) -> Turn:
    return Turn(action=command, observation=to_json(reply), source="rules")
