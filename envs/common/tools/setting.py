"""One task with its tools: all that both twins decide without a model or an engine."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property, lru_cache

from wmgym.core.errors import ModelError, reraise_as
from wmgym.core.jsondata import json_items, parse_json, records_after, to_json
from wmgym.core.records import History, Json, Outcome, Scenario, Turn
from wmgym.envs.common.tools import briefing
from wmgym.envs.common.tools.call import Call, error_reply
from wmgym.envs.common.tools.task import Task
from wmgym.envs.common.tools.tool import FINAL_ANSWER, MESSAGE_USER, Tool
from wmgym.envs.common.tools.world import World, as_json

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
            rules=(*briefing.RULES, *self.world.rules),
        )

    def records(self, history: History) -> Json:
        """The records after these turns."""
        return records_after(self.scenario, history)

    def notes(self, history: History, call: Call, records: Json) -> str:
        """What a world model is told with a call."""
        return briefing.notes_on(self.tools[call.name], call, records)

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
