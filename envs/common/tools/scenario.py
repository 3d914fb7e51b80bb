"""What a world model is told about one call, and how its reply is held to that."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property, lru_cache

from wmgym.core.errors import ModelError, reraise_as
from wmgym.core.jsondata import (
    NOT_JSON,
    apply_patch,
    flatten_json,
    json_items,
    parse_json,
    parse_pointer,
    records_after,
    to_json,
    touched_collections,
    try_parse_json,
)
from wmgym.core.records import PATCH_LABEL, History, Json, Outcome, Prediction, Scenario, Turn
from wmgym.envs.common.tools.call import Call, error_reply, is_error
from wmgym.envs.common.tools.tool import FINAL_ANSWER, MESSAGE_USER, Tool
from wmgym.envs.common.tools.world import Task, World, as_json

RECORDS_SHOWN = 20
_PATCH = re.compile(r"(?:^|\s)PATCH:?\s*(?:```\w*\s*)?(?=[\[{])")
_FENCED = re.compile(r"```\w*\n(.*)\n```", re.DOTALL)
RULES = (
    'Each action is a tool call, and its answer is the tool\'s result. A call that fails gets {"error": "..."}.',
    "The lines after a call are facts. RECORDS and PAGE are the state as it is now; never contradict them.",
    f"If a call changes records, add a last line of {PATCH_LABEL.strip()} and a JSON Patch, such as "
    f'{PATCH_LABEL.strip()} [{{"op": "add", "path": "/notes/7", "value": {{"id": 7}}}}].',
)


def notes_on(tool: Tool, call: Call, records: Json) -> str:
    """The reply's schema, the computed page, and those of the tool's records that bear most on the call."""
    notes: dict[str, Json] = {"RETURNS": tool.returns, "MAY WRITE": list(tool.writes or ())}
    declared = tool.reads is not None or tool.writes or tool.lists
    names = dict.fromkeys((*(tool.reads or ()), *(tool.writes or ())) if declared else records)
    shown = {name: picked(records.get(name), call) for name in names}
    notes["RECORDS"] = {name: own for name, (own, _) in shown.items()}
    notes["NOT SHOWN"] = {name: rest for name, (_, rest) in shown.items() if rest}
    notes["PAGE"] = tool.lists and tool.lists.computed(records, call.arguments)
    return "\n".join(f"{label} {to_json(own)}" for label, own in notes.items() if own)


def checked(tool: Tool, prediction: Prediction, records: Json) -> tuple[str, tuple[Json, ...]]:
    """The observation and the patch in a prediction. `ValueError` says what is wrong with it."""
    whole = prediction.observation
    text, *rest = _PATCH.split(whole, 1) if try_parse_json(whole) is NOT_JSON else [whole]
    if not (text := fenced[1] if (fenced := _FENCED.fullmatch(text.strip())) else text).strip():
        raise ValueError("it has no result")
    try:
        patch = parse_json(rest[0].strip("`\n ") if rest else to_json(list(prediction.patch)))
    except (TypeError, ValueError) as error:
        raise ValueError(f"the patch is not valid JSON: {error}") from None
    if not isinstance(patch, list):
        raise ValueError("the patch is not a list")
    reply = try_parse_json(text)
    if tool.reply and not is_error(reply):
        fault = "it is not valid JSON" if reply is NOT_JSON else tool.reply.fault(reply)
        if fault and tool.reply.fault(text.strip()):  # A tool that returns a string does not quote it.
            raise ValueError(f"the result does not fit RETURNS: {fault}")
    if patch and (is_error(reply) or tool.read_only):
        raise ValueError("a call that fails or only reads has no patch")
    if tool.writes is not None and (stray := touched_collections(patch) - set(tool.writes)):
        raise ValueError(f"the patch changes {min(stray)[:80]}, which this tool does not write")
    apply_patch(records, patch)
    for place in (parse_pointer(own["path"]) for own in patch if own["op"] == "add"):
        if (
            len(place) == 2
            and isinstance(known := records.get(place[0]), dict)
            and isinstance(known.get(place[1]), dict)
        ):
            raise ValueError(f"the patch adds {place[1][:80]}, which exists; choose a new id, or use replace")
    return text.strip() if reply is NOT_JSON else to_json(reply), tuple(patch)


def picked(collection: Json, call: Call) -> tuple[Json, int]:
    """The records that have most of the call's values, then the newest, and how many others there are."""
    if len(members := json_items(collection)) <= RECORDS_SHOWN or (
        len(members) <= 2 * RECORDS_SHOWN and len(to_json(collection)) < 2000
    ):
        return collection, 0
    wanted = {text.strip('"').casefold() for _, text in flatten_json(call.arguments)}

    def bearing(key: str) -> tuple[bool, int]:
        return key.casefold() in wanted, len(
            wanted & {text.strip('"').casefold() for _, text in flatten_json(members[key])}
        )

    kept = set(sorted(members, key=bearing)[-RECORDS_SHOWN:])
    return {key: record for key, record in members.items() if key in kept}, len(members) - RECORDS_SHOWN


User = Callable[[str, Sequence[str]], str]
"""From the task and persona, and the messages so far, of which the agent's are first and last, to a reply."""


@dataclass(frozen=True, eq=False)
class ToolTask:
    """A task in its world."""

    world: World
    task: Task
    user: User | None = None

    @cached_property
    def tools(self) -> Mapping[str, Tool]:
        """The world's and the built-in ones, by name."""
        return {tool.name: tool for tool in (*self.world.tools, *[MESSAGE_USER] * bool(self.user), FINAL_ANSWER)}

    @cached_property
    def scenario(self) -> Scenario:
        """Its start. The checks and the solution are not in it, so no model sees them."""
        return Scenario(
            task=self.task.id,
            task_type=self.task.type,
            observation=self.task.task,
            goal=self.task.task,
            state=self.world.state | as_json(self.task.state),
            tools=tuple(tool.for_openai() for tool in self.tools.values()),
            rules=(*RULES, *self.world.rules),
        )

    def records(self, history: History) -> Json:
        """The records after these turns."""
        return records_after(self.scenario, history)

    def notes(self, history: History, call: Call, records: Json) -> str:
        """What a world model is told with a call."""
        return notes_on(self.tools[call.name], call, records)

    def local_answer(self, history: History, command: str, records: Json) -> Turn | None:
        """The turn of a call for which a sim needs no model."""
        return self.own_answer(history, command, records) or self.locked_out(command, records)

    def own_answer(self, history: History, command: str, records: Json) -> Turn | None:
        """The turn of a call that reaches no tool: a wrong one, a message to the user, or the final answer."""
        call = Call.parse(command)
        if fault := self.fault(call):
            return _refused(command, fault)
        if (tool := self.tools[call.name]) is MESSAGE_USER:
            return Turn(action=command, observation=to_json({"reply": self._reply(history, call)}), source="user")
        return self._ending(command, records, call.arguments.get("answer")) if tool is FINAL_ANSWER else None

    def fault(self, call: Call) -> str | None:
        """What is wrong with a call's name or arguments, if anything is."""
        if (tool := self.tools.get(call.name)) is None:
            hint = "".join(f"; did you mean {own}?" for own in get_close_matches(call.name[:128], self.tools, 1))
            return f"there is no tool {call.name[:128]!r}{hint}"
        fault = tool.arguments.fault(call.arguments)
        return fault and f"bad arguments for {tool.name}: {fault}"

    def locked_out(self, command: str, records: Json) -> Turn | None:
        """The turn of a call that needs a login and has none."""
        call, login = Call.parse(command), self.world.login
        if not (login and self.tools[call.name].login):
            return None
        known = str(call.arguments.get(login.argument)) in json_items(records.get(login.sessions))
        return None if known else _refused(command, "not logged in")

    def _ending(self, command: str, records: Json, answer: Json) -> Turn:
        free = [self.world.login.sessions] if self.world.login else []
        verdicts, credit = self.task.judge(self.scenario.state, records, answer, free)
        return Turn(
            action=command,
            observation=to_json({"finished": True}),
            outcome=Outcome.SUCCESS if credit == 1 else Outcome.FAILURE,
            source="rules",
            checks=tuple(verdicts.items()),
            score=round(credit, 6),
        )

    def _reply(self, history: History, call: Call) -> str:
        said = []
        for turn in history:
            if (
                not turn.screened
                and (own := Call.parse(turn.action)).name == call.name
                and turn.observation.startswith('{"reply"')
            ):
                said += [own.arguments.get("text", ""), parse_json(turn.observation)["reply"]]
        return self._heard(*said, call.arguments.get("text", ""))

    @cached_property
    def _heard(self) -> Callable[..., str]:
        """The user's replies are remembered, so that a replay gets the same ones."""
        return lru_cache(maxsize=1024)(self._ask_user)

    def _ask_user(self, *said: str) -> str:
        assert self.user
        with reraise_as(ModelError, "the simulated user failed"):
            return str(self.user(f"{self.task.task}\n{self.task.persona}".strip(), said))

    def __reduce__(self) -> tuple[object, ...]:
        return ToolTask, (self.world, self.task, self.user)


def _refused(command: str, message: str) -> Turn:
    return Turn(action=command, observation=error_reply(message), source="rules")
