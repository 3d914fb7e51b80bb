"""An agent that tries candidate actions in a world model before it acts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from wmgym.agents.candidates import propose_actions
from wmgym.agents.loading import load_agent
from wmgym.core.errors import AgentError, ConfigError, ModelError, check_int
from wmgym.core.protocols import WorldModel, call_agent
from wmgym.core.records import (
    HELD_BACK_PREFIX,
    NO_HIDDEN_STATE,
    History,
    Outcome,
    Prediction,
    Query,
    Scenario,
    Snapshot,
    Transcript,
    Turn,
)
from wmgym.core.registry import make_target
from wmgym.core.rules import Rules
from wmgym.core.stepping import step_from_snapshots
from wmgym.core.target import AgentLike
from wmgym.core.traits import name_of
from wmgym.core.twin import NO_LIMIT
from wmgym.models.loading import load_model
from wmgym.twins import make_sim


@dataclass(kw_only=True)
class _Branch:
    """One candidate's future, as the sim has it and as the agent sees it."""

    candidate: str
    snapshot: Snapshot
    transcript: Transcript

    @property
    def value(self) -> tuple[int, int]:
        """A win is best, and the sooner the better. A loss is worst."""
        history = self.snapshot.history
        return (1, -len(history)) if history.outcome == Outcome.SUCCESS else (-(history.outcome == Outcome.FAILURE), 0)


class LookAhead:
    """An agent that forks a sim for each candidate action, lets `agent` continue in every fork, and takes the best.

    It keeps the action of `agent` unless another candidate does better. The sim knows the task's hidden state, so this
    is privileged planning. Do not report its success rate as a benchmark score.

    >>> from wmgym import rollout
    >>> env = gym.make("wmgym/ALFWorld-Sim-v0", model="rules", admissible_actions=True)
    >>> agents = ("scripted", LookAhead("scripted", "ALFWorld", model="rules", width=30, depth=8))
    >>> [len(next(rollout(env, agent, seed=1)).turns) for agent in agents]
    [9, 4]

    Args:
        agent: The agent that proposes actions and plays the forks, as `load_agent` takes it.
        target: The name of the target.
        model: The world model, as `load_model` takes it.
        width: The maximum number of candidates. They are the agent's action and random admissible actions. If the env
            lists no admissible actions, they are the agent's actions under other seeds.
        depth: The number of steps to simulate in each fork, including the candidate.
        privileged: If false, the model is told only what the agent has seen. Bundled models and rules cannot do this.
        **options: The options of the target. Pass the same values as to the env.
    """

    def __init__(
        self,
        agent: str | AgentLike,
        target: str,
        *,
        model: str | WorldModel = "bundled",
        width: int = 8,
        depth: int = 5,
        privileged: bool = True,
        **options: Any,
    ) -> None:
        self._width, self._depth = check_int("width", width), check_int("depth", depth)
        self._target = built = make_target(target, **options)
        self._agent, loaded = load_agent(agent, built), load_model(model, target=built)
        if not privileged and (isinstance(loaded, Rules) or getattr(loaded, "episode_tokenizer", None)):
            raise ConfigError(f"model {name_of(loaded)} needs the hidden state; pass a language model")
        self._sim = make_sim(built, model=loaded if privileged else _Unprivileged(loaded), max_steps=NO_LIMIT)
        self.name, self.covers = f"look-ahead of {name_of(self._agent)}", getattr(self._agent, "covers", None)
        if built.scenario(self._sim.tasks[0]).tools:
            raise ConfigError("LookAhead cannot fork a tool world, whose records no agent sees; use VerifyActions")

    def act(self, transcripts: Sequence[Transcript]) -> list[str]:
        """One action per transcript."""
        options = propose_actions(self._agent, transcripts, self._width)
        groups = [
            [
                _Branch(candidate=action, snapshot=snapshot, transcript=replace(transcript, admissible_actions=None))
                for action in own
            ]
            for transcript, snapshot, own in zip(transcripts, map(self._snapshot, transcripts), options, strict=True)
        ]
        for step in range(self._depth):
            # Once a future is won, no longer one can beat it.
            undecided = (own for own in groups if len(own) > 1 and max(branch.value for branch in own)[0] < 1)
            if not (live := [branch for own in undecided for branch in own if branch.value[0] == 0]):
                break
            self._step(live, self._next_actions(live) if step else [own.candidate for own in live])
        return [max(own, key=lambda branch: branch.value).candidate for own in groups]

    def close(self) -> None:
        """Stop any engine that was opened to build scenarios."""
        self._sim.close()

    def _next_actions(self, branches: Sequence[_Branch]) -> list[str]:
        try:
            return call_agent(self._agent, [branch.transcript for branch in branches])
        except AgentError as error:
            raise AgentError(f"in a look-ahead fork, which lists no admissible actions, {error}") from error

    def _step(self, branches: Sequence[_Branch], actions: Sequence[str]) -> None:
        try:
            snapshots = step_from_snapshots(
                self._sim, [(own.snapshot, action) for own, action in zip(branches, actions, strict=True)]
            )
        except ModelError as error:
            raise AgentError(f"the look-ahead's {error}") from error
        for branch, action, snapshot in zip(branches, actions, snapshots, strict=True):
            shown = Turn(action=action, observation=snapshot.history.last.observation, source="shown")
            branch.snapshot, branch.transcript = (
                snapshot,
                replace(branch.transcript, history=branch.transcript.history.append(shown)),
            )

    def _snapshot(self, transcript: Transcript) -> Snapshot:
        scenario = self._target.scenario(transcript.task)
        history = transcript.history.fold((self, scenario.digest), History, partial(self._append_as_run, scenario))
        return Snapshot(scenario=scenario, history=history, seed=transcript.seed)

    def _append_as_run(self, scenario: Scenario, history: History, shown: Turn) -> History:
        command = self._target.command(scenario, shown.action)
        held = shown.observation.startswith(HELD_BACK_PREFIX)
        source = "held" if held else "real" if self._target.screen(command) is None else "screen"
        return history.append(Turn(action=command, observation=shown.observation, source=source))


@dataclass(frozen=True)
class _Unprivileged:
    """A world model that is not told the hidden state."""

    model: WorldModel

    @property
    def name(self) -> str:
        return name_of(self.model)

    def predict(self, queries: Sequence[Query]) -> list[Prediction]:
        return self.model.predict(
            [replace(own, scenario=replace(own.scenario, state=NO_HIDDEN_STATE)) for own in queries]
        )
