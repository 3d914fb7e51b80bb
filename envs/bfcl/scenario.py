"""A BFCL task as a `ToolTask`, and the notes for the model. Each `final_answer` ends one of the user's requests."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from jsonpointer import JsonPointer

from wmgym.core.jsondata import NOT_JSON, flatten_json, json_equal, json_items, records_after, to_json, try_parse_json
from wmgym.core.records import History, Json, Outcome, Scenario, Turn
from wmgym.envs.bfcl.backends import Backends, names_used_by
from wmgym.envs.bfcl.tasks import backend_tools
from wmgym.envs.common.tools.aliases import is_id_field
from wmgym.envs.common.tools.call import Call
from wmgym.envs.common.tools.scenario import ToolTask, format_notes, select_records
from wmgym.envs.common.tools.tool import FINAL_ANSWER
from wmgym.envs.common.tools.world import Task, World

_RULES = (
    "RECORDS has those parts of the records that the function uses, each under its path.",
    "FOLDER is the working directory's path and its [name, content] pairs. A file's text is there if the call names it."
    " In the records a directory is an object of its contents, and a file is its text.",
)
_END_REQUEST = Call(FINAL_ANSWER.name, {})
_MORE_TOOLS = "Here are more tools. Please try again."


@dataclass(frozen=True, kw_only=True)
class Request:
    """One message of the user (a "turn" in BFCL), with the ground truth's calls, replies and resulting records.

    Attributes:
        new_tools: The tools that are withheld until this request.
    """

    text: str
    new_tools: Sequence[str]
    calls: Sequence[Call]
    replies: Sequence[str]
    records: Json


@dataclass(frozen=True, eq=False)
class BFCLTask(ToolTask):
    """Judges the records that a model wrote by BFCL's rules. The real twin uses BFCL's actual checkers instead."""

    requests: Sequence[Request] = ()

    @classmethod
    def from_entry(cls, entry: Json) -> Self:
        """Run the entry's ground truth, to learn what each request should lead to."""
        backends = Backends(entry)
        state = backends.records()
        requests = []
        for number, (messages, sources) in enumerate(zip(entry["question"], entry["ground_truth"], strict=True)):
            calls = [backends.parse_call(source) for source in sources]
            requests.append(
                Request(
                    text="\n".join(message["content"] for message in messages) or _MORE_TOOLS,
                    new_tools=entry.get("missed_function", {}).get(str(number), ()),
                    calls=calls,
                    replies=[backends.run(call) for call in calls],
                    records=backends.records(),
                )
            )
        name = entry["id"].removeprefix("multi_turn_")
        task = Task(id=name, task=requests[0].text, type=name.rpartition("_")[0], solution=tuple(_solution(requests)))
        tools = tuple(tool for backend in entry["involved_classes"] for tool in backend_tools(backend))
        world = World.model_construct(tools=tools, tasks=(task,), state=state, rules=_RULES)
        return cls(world, task, requests=requests)

    @cached_property
    def scenario(self) -> Scenario:
        """The start of the task, without the tools that are withheld."""
        withheld = {name for request in self.requests for name in request.new_tools}
        tools = (tool.for_openai() for name, tool in self.tools.items() if name not in withheld)
        return replace(ToolTask(self.world, self.task).scenario, tools=tuple(tools))

    def notes(self, history: History, call: Call, records: Json) -> str:
        """Return the backend's attributes that the function uses. If the call names rows of a table, show only them."""
        [backend] = self.tools[call.name].writes or ()
        state = json_items(records.get(backend))
        values = {text.strip('"') for _, text in flatten_json(call.arguments)}
        shown, not_shown = {}, {}
        for name, value in state.items():
            if name == "_cwd" or (name in names_used_by(backend, call.name) and name != "root"):
                named = {key: row for key, row in value.items() if key in values} if isinstance(value, dict) else {}
                part = named or select_records(value, call)[0]
                shown[f"/{backend}/{name}"] = part
                if left_out := len(json_items(value)) - len(json_items(part)):
                    not_shown[name] = left_out
        notes: dict[str, Json] = {"RECORDS": shown}
        if "_cwd" in state:
            notes["FOLDER"] = _working_directory(backend, state, values)
        if not_shown:
            notes["NOT SHOWN"] = not_shown
        return format_notes(notes)

    def answer_without_tool(self, history: History, command: str, records: Json) -> Turn | None:
        """Also answer `final_answer` with the next request. As in BFCL, a withheld tool runs if an agent guesses it."""
        turn = super().answer_without_tool(history, command, records)
        if turn is None or turn.outcome == Outcome.ONGOING:
            return turn
        next_request = len(_request_ends(history)) + 1
        if next_request >= len(self.requests):
            return with_verdicts(turn, self._verdicts(history))
        request = self.requests[next_request]
        reply: dict[str, Json] = {"user": request.text}
        if request.new_tools:
            reply["new_tools"] = [self.tools[name].for_openai() for name in request.new_tools]
        return Turn(action=command, observation=to_json(reply), source="user")

    def _verdicts(self, history: History) -> dict[int, bool]:
        """A request passes if the agent ran a call, has seen the expected replies, and left the expected records."""
        verdicts = {}
        ends = [*_request_ends(history), len(history)]
        for number, (request, start, end) in enumerate(zip(self.requests, [-1, *ends], ends, strict=False)):
            if request.calls:
                so_far = history.prefix(end)
                unseen = list(request.replies)
                for turn in so_far:
                    _remove_reply(unseen, turn.observation)
                records = _without_cwd(records_after(self.scenario, so_far))
                acted = any(turn.ran and (turn.notes or turn.source == "model") for turn in so_far.since(start + 1))
                verdicts[number] = acted and not unseen and json_equal(records, _without_cwd(request.records))
        return verdicts


def with_verdicts(last_turn: Turn, verdicts: Mapping[int, bool]) -> Turn:
    """Return the last turn with the verdict on each request. The credit is the share of requests that passed."""
    return replace(
        last_turn,
        outcome=Outcome.SUCCESS if all(verdicts.values()) else Outcome.FAILURE,
        checks=tuple((f"turn {number + 1}", passed) for number, passed in verdicts.items()),
        score=round(sum(verdicts.values()) / len(verdicts), 6),
    )


def _request_ends(history: History) -> list[int]:
    """Return the indices of the turns that ended a request."""
    return [
        index
        for index, turn in enumerate(history)
        if turn.action.startswith(f'{{"name": "{_END_REQUEST.name}"') and turn.observation.startswith('{"user"')
    ]


def _working_directory(backend: str, state: dict[str, Json], named_files: set[str]) -> Json:
    def list_folder(folder: Json) -> list[Json]:
        entries: list[Json] = []
        for name, content in json_items(folder).items():
            if isinstance(content, dict):
                entries.append([name, list_folder(content)])
            else:
                entries.append([name, content] if name in named_files else [name])
        return entries

    # The first part of the working directory is the name of the root.
    pointer = JsonPointer.from_parts([backend, "root", *str(state["_cwd"]).split("/")[2:]])
    return {"path": pointer.path, "contents": list_folder(pointer.resolve({backend: state}, None))}


def _without_cwd(records: Json) -> Json:
    return {
        backend: {key: value for key, value in state.items() if key != "_cwd"} if isinstance(state, dict) else state
        for backend, state in records.items()
    }


def _remove_reply(replies: list[str], observation: str) -> None:
    """Remove the first reply that equals the observation, as text or as JSON."""
    data = try_parse_json(observation)
    for reply in replies:
        if reply == observation or (data is not NOT_JSON and json_equal(try_parse_json(reply), data)):
            replies.remove(reply)
            return


def _solution(requests: Sequence[Request]) -> list[Json]:
    """Return the ground truth's calls. An id or token from an earlier reply becomes a reference to that reply."""
    solution: list[Json] = []
    references: dict[str, str] = {}
    for request in requests:
        for call, reply in zip([*request.calls, _END_REQUEST], [*request.replies, ""], strict=True):
            arguments = {
                key: references.get(to_json(value), value) if is_id_field(key) else value
                for key, value in call.arguments.items()
            }
            solution.append({"name": call.name, "arguments": arguments})
            if isinstance(data := try_parse_json(reply), dict):
                references |= {to_json(data[key]): f"${len(solution)}/{key}" for key in filter(is_id_field, data)}
    return solution
