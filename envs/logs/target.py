"""The episodes of `wmgym import` as a wmgym target."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from wmgym.core.episode import read_episodes
from wmgym.core.errors import ConfigError, short_repr
from wmgym.core.hooks import Briefing
from wmgym.core.records import Scenario
from wmgym.core.target import Target


class Logs(Target):
    """It has no engine. Its tasks are the starts of the episodes in the file `data`."""

    twin, needs = "none; drift is measured on recorded episodes", "nothing"
    splits = ("all",)

    def tasks(self, split: str) -> Sequence[str]:
        """The task ids, in the file's order."""
        return tuple(self._scenarios)

    def scenario(self, task: str) -> Scenario:
        """The start of a task's first episode."""
        if task not in self._scenarios:
            raise ConfigError(f"unknown task {short_repr(task)}; {self.data} has no episode of it")
        return self._scenarios[task]

    def briefing(self, scenario: Scenario, prompt: str) -> Briefing:
        """The hidden state as it was logged or written in hindsight."""
        state = scenario.state if isinstance(scenario.state, dict) else {}
        return Briefing(hidden=state.get("logged", state.get("model_written")), shown=scenario.observation)

    @cached_property
    def _scenarios(self) -> dict[str, Scenario]:
        if self.data is None:
            raise ConfigError("Logs takes its tasks from a file of `wmgym import`; pass data= (--data)")
        scenarios: dict[str, Scenario] = {}
        for episode in read_episodes(self.data):
            scenarios.setdefault(episode.task, episode.scenario)
        return scenarios
