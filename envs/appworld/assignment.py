"""An AppWorld task as a `ToolTask`: all that the twins decide without a model or the engine."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from wmgym.core.jsondata import json_items, parse_pointer, records_after, to_json
from wmgym.core.records import History, Json, Outcome, Scenario, Turn, digest_of
from wmgym.envs.appworld import notes
from wmgym.envs.appworld.api import TOKEN, Api
from wmgym.envs.appworld.documentation import looked_up
from wmgym.envs.appworld.manual import Manual
from wmgym.envs.appworld.view import View
from wmgym.envs.common.tools import briefing
from wmgym.envs.common.tools.call import Call
from wmgym.envs.common.tools.setting import ToolTask
from wmgym.envs.common.tools.tool import FINAL_ANSWER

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
            rules=(*briefing.RULES, *notes.RULES),
        )

    def records(self, history: History) -> Json:
        """The records after these turns."""
        return records_after(self.scenario, history, self.world.state)

    def notes(self, history: History, call: Call, records: Json) -> str:
        """The API's doc, and its page or the records that bear on the call."""
        api = self.manual.apis[call.name]
        next_ids = {table: self._last_id(table, history) + 1 for table in api.reads or ()}
        return notes.notes_on(api, api.understood(call), self.view(call, records), self.specs["datetime"], next_ids)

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
