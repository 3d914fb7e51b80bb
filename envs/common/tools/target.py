"""What all targets of tools share: screening, local answers, checked replies and replay."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Generator, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from wmgym.core.errors import ModelError, short_repr
from wmgym.core.hooks import Briefing
from wmgym.core.jsondata import NOT_JSON, to_json, try_parse_json
from wmgym.core.records import History, Json, Outcome, Prediction, Query, Scenario, Turn
from wmgym.core.target import Target
from wmgym.envs.common.tools.aliases import Alias, aliases_in, translated
from wmgym.envs.common.tools.call import Call, error_reply, is_error
from wmgym.envs.common.tools.scenario import ToolTask, checked
from wmgym.envs.common.tools.tool import Tool

REPAIRS = 2
STEP_PROMPT = Path(__file__).with_name("step.toml")
"""For a target whose notes hold all that bears on a call."""


class ToolTarget(Target):
    """A subclass has only to say which `ToolTask` a task is."""

    prompt = Path(__file__).with_name("prompt.toml")
    decides_outcome = True
    manual = 'An action is one tool call, as JSON: {"name": ..., "arguments": {...}}. Call final_answer when done.'

    @abstractmethod
    def setting(self, task: str) -> ToolTask:
        """A task with its tools. An unknown id raises `ConfigError`."""

    def scenario(self, task: str) -> Scenario:
        """The start of a task."""
        return self.setting(task).scenario

    def briefing(self, scenario: Scenario, prompt: str) -> Briefing:
        """No hidden state, as each call comes with the records that it needs."""
        return Briefing(hidden="", shown=scenario.observation)

    def command(self, scenario: Scenario, action: str) -> str:
        """A call in its one spelling."""
        with suppress(ValueError):
            return str(Call.parse(action))
        return action.strip()

    def screen(self, command: str) -> str | None:
        """Refuse what is not a call."""
        try:
            Call.parse(command)
        except ValueError as error:
            return error_reply(str(error))
        return None

    def normalise(self, observation: str) -> str:
        """JSON in its one spelling."""
        return observation if (data := try_parse_json(observation)) is NOT_JSON else to_json(data)

    def is_refusal(self, observation: str) -> bool:
        """Whether it is an error."""
        return is_error(try_parse_json(observation))

    def is_irreversible(self, scenario: Scenario, command: str) -> bool:
        """Whether it may write. An ending does not count, as trying one would ask the task's checks."""
        tool = self.setting(scenario.task).tools.get(Call.parse(command).name)
        return tool is not None and not tool.read_only

    def consult(self, query: Query) -> Generator[Query, Prediction, Turn]:
        """Answer locally if that can be done. Else ask the model, again if its reply is unsound, saying why."""
        setting, command = self.setting(query.scenario.task), query.action
        records = setting.records(query.history)
        if turn := setting.local_answer(query.history, command, records):
            return turn
        call = Call.parse(command)
        tool, notes, fault = setting.tools[call.name], self.notes(query, call, records), ""
        for repairs in range(REPAIRS + 1):
            complaint = f"\nREFUSED {to_json(fault)}" * bool(fault)
            prediction = yield replace(query, notes=(notes + complaint).lstrip(), seed=query.seed + repairs)
            try:
                observation, patch = checked(tool, prediction, records)
            except ValueError as error:
                fault = str(error)
            else:
                own = replace(prediction, observation=observation, patch=patch, outcome=Outcome.ONGOING)
                return replace(own.as_turn(command), notes=notes, repairs=repairs)
        written_last = short_repr(prediction.observation)
        raise ModelError(
            f"no sound reply to {call.name} in {REPAIRS + 1} tries: {fault}; the model wrote {written_last}"
        )

    def notes(self, query: Query, call: Call, records: Json) -> str:
        """What a sim's model is told with a call."""
        return self.setting(query.scenario.task).notes(query.history, call, records)

    def kind_written_by(self, tool: Tool) -> str:
        """The collection that a bare `id` in a tool's reply is of."""
        return next(iter(tool.writes or ()), "")

    def aliases(self, scenario: Scenario, pairs: Iterable[tuple[Turn, Turn]]) -> list[Alias]:
        """The ids and tokens that replies to writes made up, from pairs of a played turn and the real one."""
        tools, aliases = self.setting(scenario.task).tools, []
        for shown, actual in pairs:
            differs = not shown.screened and shown.observation != actual.observation
            if differs and (tool := tools.get(Call.parse(shown.action).name)) and not tool.read_only:
                aliases += aliases_in(shown.observation, actual.observation, self.kind_written_by(tool))
        return aliases

    def equivalent(self, scenario: Scenario, command: str, played: History, real: History) -> str:
        """The call with the real ids and tokens for those that the model made up."""
        if not (aliases := self.aliases(scenario, zip(played, real, strict=False))) or self.screen(command):
            return command
        call = Call.parse(command)
        return str(Call(call.name, translated(call.arguments, aliases)))
