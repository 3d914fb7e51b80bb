"""The base class of Logs, Android and OS, which have no engine and take their tasks from recorded episodes."""

from collections.abc import Sequence
from functools import cached_property

from wmgym.core.episode import read_episodes
from wmgym.core.errors import ConfigError, short_repr
from wmgym.core.hooks import Briefing
from wmgym.core.records import Scenario
from wmgym.core.target import Target


class RecordedTarget(Target):
    """Each task is the start of an episode in the file `data`."""

    twin, needs = "none; drift is measured on recorded episodes", "nothing"
    maturity = "adapter only"
    splits = ("all",)

    def tasks(self, split: str) -> Sequence[str]:
        """Return the task ids, in the file's order."""
        return tuple(self._scenarios)

    def scenario(self, task: str) -> Scenario:
        """Return the start of a task's first episode."""
        if task not in self._scenarios:
            raise ConfigError(f"unknown task {short_repr(task)}; {self.data} has no episode with that id")
        return self._scenarios[task]

    def briefing(self, scenario: Scenario, prompt: str) -> Briefing:
        """Give the hidden state that was logged, or else the state that a model wrote from the finished episode."""
        state = scenario.state if isinstance(scenario.state, dict) else {}
        return Briefing(hidden=state.get("logged", state.get("model_written")), shown=scenario.observation)

    @cached_property
    def _scenarios(self) -> dict[str, Scenario]:
        if self.data is None:
            raise ConfigError(f"{self.name} needs an episode file, such as `wmgym import` writes; pass data= (--data)")
        scenarios: dict[str, Scenario] = {}
        for episode in read_episodes(self.data):
            scenarios.setdefault(episode.task, episode.scenario)
        return scenarios
