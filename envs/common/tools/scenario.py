"""One task of a tool world: its scenario, the notes for the model, and the replies that need no model or tool."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from difflib import get_close_matches
from functools import cached_property, lru_cache, partial
from typing import Literal

from wmgym.core.errors import ModelError, reraise_as
from wmgym.core.jsondata import (
    apply_patch,
    flatten_json,
    json_items,
    parse_json,
    records_after,
    to_json,
    try_parse_json,
)
from wmgym.core.records import PATCH_LABEL, History, Json, Outcome, Scenario, Turn
from wmgym.envs.common.tools.call import Call, error_reply, is_failure
from wmgym.envs.common.tools.notes import touched_records
from wmgym.envs.common.tools.tool import FINAL_ANSWER, MESSAGE_USER, Tool
from wmgym.envs.common.tools.world import Evidence, Task, World, copy_as_json

RECORDS_SHOWN = 20
RULES = (
    'Each action is a tool call, and its answer is the tool\'s result. A call that fails gets {"error": "..."}.',
    "The lines after a call are facts. RECORDS and PAGE are the state as it is now; never contradict them.",
    f"If a call changes records, add a last line of {PATCH_LABEL.strip()} and a JSON Patch, such as "
    f'{PATCH_LABEL.strip()} [{{"op": "add", "path": "/notes/7", "value": {{"id": 7}}}}].',
)
_TEXT_ERRORS = 'Each action is a tool call, and its answer is the tool\'s result. A call that fails gets "Error: ...".'
LEAN_RULES = (
    "TOOL defines the tool. EXAMPLES are real calls of it on other records. Keep to their form and their wording.",
    'RECORDS has the records that the call touches, and "..." stands for more. NOT SHOWN counts the other records.',
    'For an empty result, write "".',
)
"""A scenario with these rules has each tool's definition in the notes, so a prompt need not list the tools."""
STOP = "###STOP###"
"""A simulated user ends the talk by saying this, as in tau-bench (Yao et al., 2024)."""
NotesStyle = Literal["full", "lean", "none"]
_EXAMPLES_SHOWN = 3

User = Callable[[str, Sequence[str]], str]
"""A simulated user. It gets the task with the persona, and the messages so far. The agent's are first and last."""


@dataclass(frozen=True, eq=False)
class ToolTask:
    """A task together with its world. It holds all the logic that the two twins share.

    Attributes:
        notes_style: "lean" shows the records that a call touches, and "full" shows 20 of each collection.
        solved: The records as the task's solution leaves them, if a check needs them.
        user_knows_task: Whether the simulated user is told the agent's first observation, besides the persona.
    """

    world: World
    task: Task
    user: User | None = None
    _: KW_ONLY
    notes_style: NotesStyle = "full"
    solved: Json = None
    user_knows_task: bool = True

    @cached_property
    def tools(self) -> Mapping[str, Tool]:
        """The world's tools and the built-in tools, by name."""
        builtins = (MESSAGE_USER, FINAL_ANSWER) if self.user else (FINAL_ANSWER,)
        return {tool.name: tool for tool in (*self.world.tools, *builtins)}

    @cached_property
    def scenario(self) -> Scenario:
        """The start of the task. It leaves out the checks and the solution, so that no model sees them."""
        return Scenario(
            task=self.task.id,
            task_type=self.task.type,
            observation=self.task.task,
            goal=self.task.task,
            state=self.world.state | copy_as_json(self.task.state),
            tools=tuple(tool.for_openai() for tool in self.tools.values()),
            rules=(
                _TEXT_ERRORS if self.world.errors == "text" else RULES[0],
                *RULES[1:],
                *(LEAN_RULES if self.notes_style == "lean" else ()),
                *self.world.rules,
            ),
        )

    def records(self, history: History) -> Json:
        """Return the records after these turns."""
        return records_after(self.scenario, history)

    def notes(self, history: History, call: Call, records: Json) -> str:
        """Return what the model is told with a call: the reply's schema, the most relevant records, and any page."""
        if self.notes_style == "none":
            return ""
        tool = self.tools[call.name]
        is_declared = tool.reads is not None or tool.writes or tool.lists
        names = dict.fromkeys((*(tool.reads or ()), *(tool.writes or ())) if is_declared else records)
        definition = None
        if self.notes_style == "lean":
            definition = {"description": tool.description, "parameters": tool.parameters}
            shown, not_shown = touched_records(names, records, self.scenario.state, history, call.arguments)
        else:
            selected = {name: select_records(records.get(name), call) for name in names}
            shown = {name: part for name, (part, _) in selected.items()}
            not_shown = {name: left_out for name, (_, left_out) in selected.items() if left_out}
        examples = tool.examples[:_EXAMPLES_SHOWN]
        notes: dict[str, Json] = {
            "TOOL": definition,
            "RETURNS": tool.returns,
            "EXAMPLES": [{"arguments": each.arguments, "reply": _as_data(each.reply)} for each in examples],
            "MAY WRITE": list(tool.writes or ()),
            "RECORDS": shown,
            "NOT SHOWN": not_shown,
            "PAGE": tool.lists and tool.lists.compute_page(records, call.arguments),
        }
        return format_notes({label: value for label, value in notes.items() if value})

    def local_answer(self, history: History, command: str, records: Json) -> Turn | None:
        """Return the turn of a call that the sim answers without the model, or `None` if it needs the model."""
        return self.answer_without_tool(history, command, records) or self.refuse_without_login(command, records)

    def answer_without_tool(self, history: History, command: str, records: Json) -> Turn | None:
        """Return the turn of an invalid call, a message to the user or the final answer. Otherwise return `None`."""
        call = Call.parse(command)
        if error := self.call_error(call):
            return self._refuse(command, error)
        tool = self.tools[call.name]
        if tool is MESSAGE_USER:
            reply = self._ask_user_cached(*self._messages(history), call.arguments.get("text", ""))
            turn = Turn(action=command, observation=to_json({"reply": reply}), source="user")
            return self._with_ending(history.append(turn), records) if STOP in reply else turn
        if tool is FINAL_ANSWER:
            return final_turn(command, *self._judge(history, records, call.arguments.get("answer")))
        return None

    def end_if_last(self, history: History, turn: Turn, records: Json) -> Turn:
        """Return a call's turn, with the verdict if its tool ends the episode. `records` are from before the call."""
        if not self.tools[Call.parse(turn.action).name].ends or is_failure(turn.observation):
            return turn
        return self._with_ending(history.append(turn), apply_patch(records, turn.patch))

    def _with_ending(self, history: History, records: Json) -> Turn:
        ending = final_turn("", *self._judge(history, records, None))
        return replace(history.last, outcome=ending.outcome, checks=ending.checks, score=ending.score)

    def _judge(self, history: History, records: Json, answer: Json) -> tuple[dict[str, bool], float]:
        ignored = [self.world.login.sessions] if self.world.login else []
        evidence = Evidence(answer, self._messages(history)[::2], self.solved, ignored)
        return self.task.judge(self.scenario.state, records, evidence)

    def call_error(self, call: Call) -> str | None:
        """Return what is wrong with a call's name or arguments, or `None`. The agent sees this text."""
        if call.name not in self.tools:
            similar = get_close_matches(call.name[:128], self.tools, 1)
            hint = f"; did you mean {similar[0]}?" if similar else ""
            return f"there is no tool {call.name[:128]!r}{hint}"
        validation_error = self.tools[call.name].arguments.validation_error(call.arguments)
        return validation_error and f"bad arguments for {call.name}: {validation_error}"

    def refuse_without_login(self, command: str, records: Json) -> Turn | None:
        """Return a refusal if the call needs a login and has no valid token. Otherwise return `None`."""
        call, login = Call.parse(command), self.world.login
        if not (login and self.tools[call.name].login):
            return None
        has_session = str(call.arguments.get(login.argument)) in json_items(records.get(login.sessions))
        return None if has_session else self._refuse(command, "not logged in")

    def _refuse(self, command: str, message: str) -> Turn:
        return Turn(action=command, observation=error_reply(message, self.world.errors), source="rules")

    def _messages(self, history: History) -> list[str]:
        """Return the agent's and the user's messages so far, in turn."""
        messages = []
        for turn in history:
            if not turn.screened and turn.observation.startswith('{"reply"'):
                earlier = Call.parse(turn.action)
                if earlier.name == MESSAGE_USER.name:
                    messages += [earlier.arguments.get("text", ""), parse_json(turn.observation)["reply"]]
        return messages

    @cached_property
    def _ask_user_cached(self) -> Callable[..., str]:
        """The user's replies are cached, so that a replay gets the same replies."""
        return lru_cache(maxsize=1024)(self._ask_user)

    def _ask_user(self, *messages: str) -> str:
        assert self.user
        with reraise_as(ModelError, "the simulated user failed"):
            task = self.task.task if self.user_knows_task else ""
            return str(self.user(f"{task}\n{self.task.persona}".strip(), messages))

    def __reduce__(self) -> tuple[object, ...]:
        return partial(type(self), **{each.name: getattr(self, each.name) for each in fields(self)}), ()


def final_turn(command: str, verdicts: Mapping[str, bool], credit: float) -> Turn:
    """Return the turn that ends an episode. Only full credit is a success."""
    return Turn(
        action=command,
        observation=to_json({"finished": True}),
        outcome=Outcome.SUCCESS if credit == 1 else Outcome.FAILURE,
        source="rules",
        checks=tuple(verdicts.items()),
        score=round(credit, 6),
    )


def format_notes(notes: Mapping[str, Json]) -> str:
    """Return one line of the form `LABEL json` for each item."""
    return "\n".join(f"{label} {to_json(value)}" for label, value in notes.items())


def select_records(collection: Json, call: Call) -> tuple[Json, int]:
    """Return the records to show, and how many are left out. Prefer records with the call's values, then new ones."""
    records = json_items(collection)
    if len(records) <= RECORDS_SHOWN or (len(records) <= 2 * RECORDS_SHOWN and len(to_json(collection)) < 2000):
        return collection, 0
    wanted = _scalars(call.arguments)
    by_relevance = sorted(records, key=lambda key: (key.casefold() in wanted, len(wanted & _scalars(records[key]))))
    kept = set(by_relevance[-RECORDS_SHOWN:])
    return {key: record for key, record in records.items() if key in kept}, len(records) - RECORDS_SHOWN


def _as_data(reply: Json) -> Json:
    parsed = try_parse_json(reply) if isinstance(reply, str) else reply
    return parsed if isinstance(parsed, dict | list) else reply


def _scalars(data: Json) -> set[str]:
    return {text.strip('"').casefold() for _, text in flatten_json(data)}
