"""An agent that tries candidate actions in a world model before it acts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from random import Random
from typing import Any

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
    step_seed,
)
from wmgym.core.registry import make_target
from wmgym.core.stepping import step_from_snapshots
from wmgym.core.target import AgentLike
from wmgym.core.traits import AgentTraits, ModelTraits, name_of
from wmgym.core.twin import NO_LIMIT
from wmgym.models.loading import load_model
from wmgym.twins import make_sim


@dataclass(kw_only=True)
class _Branch:
    """The simulated future of one candidate action: the state of the sim, and what the agent has seen."""

    candidate: str
    snapshot: Snapshot
    transcript: Transcript

    @property
    def outcome(self) -> Outcome:
        return self.snapshot.history.outcome

    def value(self) -> tuple[int, int]:
        """Return a sort key. A win is best, and an earlier win is better. A loss is worst."""
        if self.outcome == Outcome.SUCCESS:
            return 1, -len(self.snapshot.history)
        return (-1, 0) if self.outcome == Outcome.FAILURE else (0, 0)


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
        self._target = make_target(target, **options)
        self._agent = load_agent(agent, self._target)
        model = load_model(model, target=self._target)
        if not privileged and ModelTraits(model).needs_hidden_state:
            raise ConfigError(f"model {name_of(model)} needs the hidden state; pass a language model")
        self._sim = make_sim(self._target, model=model if privileged else _Unprivileged(model), max_steps=NO_LIMIT)
        self.name, self.covers = f"look-ahead of {name_of(self._agent)}", AgentTraits(self._agent).covers
        if self._target.is_tool_world(self._target.scenario(self._sim.tasks[0])):
            raise ConfigError("LookAhead cannot fork a tool world, as agents do not see its records; use VerifyActions")

    def act(self, transcripts: Sequence[Transcript]) -> list[str]:
        """Return one action per transcript."""
        proposals = propose_actions(self._agent, transcripts, self._width)
        groups = list(map(self._fork, transcripts, proposals))
        for step in range(self._depth):
            live = []
            for group in groups:
                # Once a branch has won, no longer branch can beat it.
                if len(group) > 1 and not any(branch.outcome == Outcome.SUCCESS for branch in group):
                    live += [branch for branch in group if branch.outcome == Outcome.ONGOING]
            if not live:
                break
            self._step(live, self._next_actions(live) if step else [branch.candidate for branch in live])
        return [max(group, key=_Branch.value).candidate for group in groups]

    def close(self) -> None:
        """Stop any engine that was opened to build scenarios."""
        self._sim.close()

    def _next_actions(self, branches: Sequence[_Branch]) -> list[str]:
        try:
            return call_agent(self._agent, [branch.transcript for branch in branches])
        except AgentError as error:
            raise AgentError(f"in a look-ahead fork, which lists no admissible actions, {error}") from error

    def _step(self, branches: Sequence[_Branch], actions: Sequence[str]) -> None:
        moves = [(branch.snapshot, action) for branch, action in zip(branches, actions, strict=True)]
        try:
            snapshots = step_from_snapshots(self._sim, moves)
        except ModelError as error:
            raise AgentError(f"the look-ahead's {error}") from error
        for branch, action, snapshot in zip(branches, actions, snapshots, strict=True):
            turn = Turn(action=action, observation=snapshot.history.last.observation, source="shown")
            branch.snapshot = snapshot
            branch.transcript = replace(branch.transcript, history=branch.transcript.history.append(turn))

    def _fork(self, transcript: Transcript, candidates: Sequence[str]) -> list[_Branch]:
        scenario = self._target.scenario(transcript.task)
        history = transcript.history.fold((self, scenario.digest), History, partial(self._append_as_run, scenario))
        snapshot = Snapshot(scenario=scenario, history=history, seed=transcript.seed)
        transcript = replace(transcript, admissible_actions=None)
        return [_Branch(candidate=action, snapshot=snapshot, transcript=transcript) for action in candidates]

    def _append_as_run(self, scenario: Scenario, history: History, turn: Turn) -> History:
        """Append a turn that the agent saw, in the form in which the env recorded it."""
        command = self._target.command(scenario, turn.action)
        if turn.observation.startswith(HELD_BACK_PREFIX):
            source = "held"
        else:
            source = "real" if self._target.screen(command) is None else "screen"
        return history.append(Turn(action=command, observation=turn.observation, source=source))


@dataclass(frozen=True)
class _Unprivileged:
    """A world model that is not told the hidden state."""

    model: WorldModel

    @property
    def name(self) -> str:
        return name_of(self.model)

    def predict(self, queries: Sequence[Query]) -> list[Prediction]:
        queries = [
            replace(query, scenario=replace(query.scenario, state=NO_HIDDEN_STATE, setup=None)) for query in queries
        ]
        return self.model.predict(queries)


def propose_actions(agent: AgentLike, transcripts: Sequence[Transcript], limit: int) -> list[list[str]]:
    """Return up to `limit` distinct actions for each transcript, starting with the agent's action.

    The others are random admissible actions or, if none are listed, the agent's actions under other seeds.
    """
    groups = []
    for transcript in transcripts:
        seeds = [] if transcript.admissible_actions else [step_seed(transcript.seed, -i) for i in range(1, limit)]
        groups.append([transcript, *(replace(transcript, seed=seed) for seed in seeds)])
    agent_actions = iter(call_agent(agent, [transcript for group in groups for transcript in group]))
    proposals = []
    for transcript, group in zip(transcripts, groups, strict=True):
        admissible = transcript.admissible_actions or ()
        shuffled = Random(step_seed(transcript.seed, len(transcript.history))).sample(admissible, len(admissible))
        actions = [next(agent_actions) for _ in group] + shuffled
        proposals.append(list(dict.fromkeys(actions))[:limit])
    return proposals
