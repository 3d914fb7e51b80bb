"""What a world model is told of a backend for one call."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from importlib import import_module
from types import CodeType

from jsonpointer import JsonPointer

from wmgym.core.jsondata import NOT_JSON, flatten_json, json_equal, json_items, records_after, to_json, try_parse_json
from wmgym.core.records import History, Json, Outcome, Scenario, Turn
from wmgym.envs.bfcl.backends import Backends
from wmgym.envs.bfcl.tasks import tools_of
from wmgym.envs.common.tools.aliases import is_handle
from wmgym.envs.common.tools.call import Call
from wmgym.envs.common.tools.scenario import ToolTask, picked
from wmgym.envs.common.tools.tool import FINAL_ANSWER
from wmgym.envs.common.tools.world import Task, World

RULES = (
    "RECORDS has those parts of the records that the function uses, each under its path.",
    "FOLDER is the working directory's path and its [name, content] pairs. A file's text is there if the call names it."
    " In the records a directory is an object of its contents, and a file is its text.",
)


def notes_on(backend: str, call: Call, state: Json) -> str:
    """The attributes that the function's code names. Of a table, only the rows that the call names, if it names any."""
    values = {text.strip('"') for _, text in flatten_json(call.arguments)}
    used, shown, hidden, state = _names_in(backend, call.name), {}, {}, json_items(state)
    for name, value in state.items():
        if name == "_cwd" or (name in used and name != "root"):
            named = {key: own for key, own in value.items() if key in values} if isinstance(value, dict) else {}
            part = named or picked(value, call)[0]
            shown[f"/{backend}/{name}"], hidden[name] = part, len(json_items(value)) - len(json_items(part))
    notes = {"RECORDS": shown} | ({"FOLDER": _folder(backend, state, values)} if "_cwd" in state else {})
    if any(hidden.values()):
        notes["NOT SHOWN"] = {name: count for name, count in hidden.items() if count}
    return "\n".join(f"{label} {to_json(own)}" for label, own in notes.items())


def _folder(backend: str, state: dict[str, Json], named: set[str]) -> Json:
    def pairs(folder: Json) -> list[Json]:
        return [
            [name, pairs(own)] if isinstance(own, dict) else [name, own] if name in named else [name]
            for name, own in json_items(folder).items()
        ]

    # The first part of the working directory is the root's own name.
    pointer = JsonPointer.from_parts([backend, "root", *str(state["_cwd"]).split("/")[2:]])
    return {"path": pointer.path, "contents": pairs(pointer.resolve({backend: state}, None))}


@cache
def _names_in(backend: str, function: str) -> set[str]:
    """The attributes and globals that a method names, itself or through other methods."""
    from bfcl_eval.constants.executable_backend_config import CLASS_FILE_PATH_MAPPING

    owner = getattr(import_module(CLASS_FILE_PATH_MAPPING[backend]), backend)
    names, waiting = {function}, [getattr(owner, function).__code__]
    while waiting:
        code = waiting.pop()
        methods = (getattr(getattr(owner, name, None), "__code__", None) for name in set(code.co_names) - names)
        waiting += [own for own in (*code.co_consts, *methods) if isinstance(own, CodeType)]
        names.update(code.co_names)
    return names


_CLOSING = Call(FINAL_ANSWER.name, {})
_MORE_TOOLS = "Here are more tools. Please try again."


@dataclass(frozen=True, kw_only=True)
class Request:
    """One turn of the user's, and what the ground truth makes of it.

    Attributes:
        new_tools: Those that are withheld until now.
    """

    words: str
    new_tools: Sequence[str]
    calls: Sequence[Call]
    replies: Sequence[str]
    records: Json


@dataclass(frozen=True, eq=False)
class Dialogue(ToolTask):
    """It judges model-written records by BFCL's rule. The real twin gives it the verdicts of BFCL's own checkers."""

    requests: Sequence[Request] = ()

    @classmethod
    def of(cls, entry: Json) -> Dialogue:
        """Run the entry's ground truth, to learn what each turn should lead to."""
        backends, requests = Backends(entry), []
        start = backends.records()
        for number, (messages, sources) in enumerate(zip(entry["question"], entry["ground_truth"], strict=True)):
            calls = [backends.read_call(source) for source in sources]
            requests.append(
                Request(
                    words="\n".join(message["content"] for message in messages) or _MORE_TOOLS,
                    new_tools=entry.get("missed_function", {}).get(str(number), ()),
                    calls=calls,
                    replies=[backends.run(call) for call in calls],
                    records=backends.records(),
                )
            )
        name = entry["id"].removeprefix("multi_turn_")
        task = Task(id=name, task=requests[0].words, type=name.rpartition("_")[0], solution=tuple(_solution(requests)))
        tools = tuple(tool for backend in entry["involved_classes"] for tool in tools_of(backend))
        return cls(World.model_construct(tools=tools, tasks=(task,), state=start, rules=RULES), task, requests=requests)

    @cached_property
    def scenario(self) -> Scenario:
        """Its start, without the tools that come later."""
        withheld = {name for request in self.requests for name in request.new_tools}
        tools = (tool.for_openai() for name, tool in self.tools.items() if name not in withheld)
        return replace(ToolTask(self.world, self.task).scenario, tools=tuple(tools))

    def notes(self, history: History, call: Call, records: Json) -> str:
        """Those parts of its backend that the function uses."""
        [backend] = self.tools[call.name].writes or ()
        return notes_on(backend, call, records.get(backend))

    def own_answer(self, history: History, command: str, records: Json) -> Turn | None:
        """Also the user's next turn. As in BFCL, a withheld tool runs if an agent guesses it."""
        number = len(closings(history))
        turn = super().own_answer(history, command, records)
        if turn is None or turn.outcome == Outcome.ONGOING:
            return turn
        if number + 1 >= len(self.requests):
            return judged(turn, self._verdicts(history))
        request = self.requests[number + 1]
        tools = (
            {"new_tools": [self.tools[name].for_openai() for name in request.new_tools]} if request.new_tools else {}
        )
        return Turn(action=command, observation=to_json({"user": request.words} | tools), source="user")

    def _verdicts(self, history: History) -> dict[int, bool]:
        verdicts, ends = {}, [*closings(history), len(history)]
        for number, (request, start, end) in enumerate(zip(self.requests, [-1, *ends], ends, strict=False)):
            if request.calls:
                so_far = history.prefix(end)
                unseen = list(request.replies)
                for turn in so_far:
                    unseen = _without(unseen, turn.observation)
                ours, theirs = (_compared(own) for own in (records_after(self.scenario, so_far), request.records))
                acted = any(turn.notes for turn in so_far.since(start + 1))  # Only a call that ran has notes.
                verdicts[number] = acted and not unseen and json_equal(ours, theirs)
        return verdicts

    def __reduce__(self) -> tuple[object, ...]:
        return Dialogue, (self.world, self.task, None, self.requests)


def closings(history: History) -> list[int]:
    """The places of the turns that closed one of the user's."""
    return [
        i
        for i, turn in enumerate(history)
        if turn.action.startswith(f'{{"name": "{_CLOSING.name}"') and turn.observation.startswith('{"user"')
    ]


def judged(ending: Turn, verdicts: Mapping[int, bool]) -> Turn:
    """The last turn, with these verdicts on the user's turns. The credit is the share that passed."""
    return replace(
        ending,
        outcome=Outcome.SUCCESS if all(verdicts.values()) else Outcome.FAILURE,
        checks=tuple((f"turn {number + 1}", passed) for number, passed in verdicts.items()),
        score=round(sum(verdicts.values()) / len(verdicts), 6),
    )


def _compared(records: Json) -> Json:
    return {
        name: {key: value for key, value in own.items() if key != "_cwd"} if isinstance(own, dict) else own
        for name, own in records.items()
    }


def _without(replies: list[str], observation: str) -> list[str]:
    data = try_parse_json(observation)
    equal = (own == observation or (data is not NOT_JSON and json_equal(try_parse_json(own), data)) for own in replies)
    place = next((i for i, found in enumerate(equal) if found), len(replies))
    return replies[:place] + replies[place + 1 :]


def _solution(requests: Sequence[Request]) -> list[Json]:
    """The ground truth, with each handle that an earlier reply gave as a reference to that reply."""
    solution: list[Json] = []
    handles: dict[str, str] = {}
    for request in requests:
        for call, reply in zip([*request.calls, _CLOSING], [*request.replies, ""], strict=True):
            arguments = {
                key: handles.get(to_json(own), own) if is_handle(key) else own for key, own in call.arguments.items()
            }
            solution.append({"name": call.name, "arguments": arguments})
            if isinstance(data := try_parse_json(reply), dict):
                handles |= {to_json(own): f"${len(solution)}/{key}" for key, own in data.items() if is_handle(key)}
    return solution
