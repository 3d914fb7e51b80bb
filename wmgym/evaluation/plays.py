"""Playing a fixed list of actions in the truth and in the sim, and finding where the two differ.

The *truth* is what a check trusts: the real engine, or the target's rules.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import islice

from wmgym.core.episode import Episode
from wmgym.core.errors import EngineError, ModelError
from wmgym.core.records import History, Outcome, Scenario, Snapshot
from wmgym.core.rollout import record_episode
from wmgym.core.sim import SimEnv, prefetch
from wmgym.core.target import Target
from wmgym.evaluation.accuracy import StepPrediction, compare_step
from wmgym.parallel.jobs import EPISODES_PER_ENV, RunContext
from wmgym.twins import make_sim

_SIM_BATCH_SIZE = 128


@dataclass(frozen=True, kw_only=True)
class PlayRequest:
    """Actions to play, whatever the answers are.

    Attributes:
        key: The `seed` of the resulting episode. The executor and the journal tell episodes apart by that field.
        truth: The same actions as the truth played them. The sim then translates ids and menu numbers from it.
        anchor: A regular expression. For these actions, and at endings, the sim continues from the true turn.
    """

    key: int
    task: str
    seed: int
    actions: tuple[str, ...]
    truth: Episode | None = None
    anchor: str | None = None


class TruthJob:
    """Plays requests in the real env. No user has chosen these actions now, so an unsafe write is an error."""

    batch_size = EPISODES_PER_ENV

    def run(self, run_context: RunContext, items: Iterable[PlayRequest]) -> Iterator[Episode]:
        """Yield one episode per request."""
        env = run_context.real("replay")
        for request in items:
            started, failure = False, None
            try:
                env.reset(seed=request.seed, options={"task": request.task})
                started = True
                with env.only_replayable():
                    for action in request.actions:
                        env.step(action)
            except EngineError as error:
                failure = error
            yield record_episode(env, request.task, request.key, "", started=started, error=failure)

    def failed_episode(self, run_context: RunContext, item: PlayRequest, error: str) -> Episode:
        """Return an episode with no turns."""
        scenario = Scenario(task=item.task, observation="")
        return Episode(target=run_context.target.name, scenario=scenario, turns=(), seed=item.key, error=error)


@dataclass(frozen=True)
class SimJob(TruthJob):
    """Plays requests in the sim of `models[model]`. Requests that start with the same actions share those steps."""

    model: int
    batch_size = _SIM_BATCH_SIZE

    def run(self, run_context: RunContext, items: Iterable[PlayRequest]) -> Iterator[Episode]:
        """Yield one episode per request."""
        sim = make_sim(run_context.target, model=run_context.models[self.model], **run_context.env_options)
        remaining = iter(items)
        while batch := list(islice(remaining, _SIM_BATCH_SIZE)):
            starts: dict[tuple[str, int], Snapshot] = {}
            running = []
            for request in batch:
                try:
                    if (request.task, request.seed) not in starts:
                        starts[request.task, request.seed] = _start(run_context.target, request)
                    running.append((request, starts[request.task, request.seed]))
                except EngineError as error:
                    yield self.failed_episode(run_context, request, f"EngineError: {error}")
            yield from _play_side_by_side(sim, running)


def _start(target: Target, request: PlayRequest) -> Snapshot:
    scenario = request.truth.scenario if request.truth and request.truth.turns else target.scenario(request.task)
    return Snapshot(scenario=scenario, history=History(), seed=request.seed)


def _play_side_by_side(sim: SimEnv, running: Sequence[tuple[PlayRequest, Snapshot]]) -> Iterator[Episode]:
    """Advance all requests by one step at a time. Each distinct step runs once, in a fork of the sim."""
    while running:
        forks: dict[tuple[int, str], SimEnv] = {}
        moves = []
        for request, snapshot in running:
            sim.restore(snapshot)
            if sim.ended or len(snapshot.history) == len(request.actions):
                yield record_episode(sim, request.task, request.key, "", started=True, error=None)
                continue
            move = id(snapshot), _next_action(sim.target, request, snapshot)
            forks.setdefault(move, copy(sim))
            moves.append((request, move))
        prefetch((fork, action) for (_, action), fork in forks.items())
        errors = {}
        for move, fork in forks.items():
            try:
                fork.step(move[1])
            except (ModelError, EngineError) as error:
                errors[move] = error
        running = [(request, _anchor(request, forks[move])) for request, move in moves if move not in errors]
        for request, move in moves:
            if move in errors:
                yield record_episode(forks[move], request.task, request.key, "", started=True, error=errors[move])


def _next_action(target: Target, request: PlayRequest, snapshot: Snapshot) -> str:
    step = len(snapshot.history)
    if request.truth is None or step >= len(request.truth.turns):
        return request.actions[step]
    true_history = History.of(request.truth.turns[:step])
    return target.equivalent(snapshot.scenario, request.truth.turns[step].action, true_history, snapshot.history)


def _anchor(request: PlayRequest, fork: SimEnv) -> Snapshot:
    """Return the fork's state, corrected as `AnchorObservations` would correct it if the request asks for that."""
    turn, step = fork.history.last, len(fork.history)
    if request.anchor is None or request.truth is None or step > len(request.truth.turns):
        return fork.snapshot()
    if turn.outcome != Outcome.ONGOING or re.search(request.anchor, turn.action):
        fork = copy(fork)
        fork.correct(replace(request.truth.turns[step - 1], action=turn.action))
    return fork.snapshot()


class Mistake(StrEnum):
    """What a sim can get wrong in a play, the worst first."""

    FALSE_WIN = "false win"
    FALSE_LOSS = "false loss"
    MISSED_WIN = "missed win"
    MISSED_LOSS = "missed loss"
    REFUSAL_IGNORED = "refused action carried out"
    WRONG_OBSERVATION = "wrong observation"
    MODEL_ERROR = "model error"


WRONG_ENDINGS = (Mistake.FALSE_WIN, Mistake.FALSE_LOSS, Mistake.MISSED_WIN, Mistake.MISSED_LOSS)


@dataclass(frozen=True, kw_only=True)
class ComparedPlay:
    """The same actions in the truth and in the sim.

    Attributes:
        steps: Each step that both took. A step on which the model failed is the last.
        mistakes: What the sim got wrong, the worst first. It is empty for a faithful play.
    """

    truth: Episode
    sim: Episode
    steps: tuple[StepPrediction, ...]
    mistakes: tuple[Mistake, ...]

    @classmethod
    def of(cls, target: Target, truth: Episode, sim: Episode) -> ComparedPlay:
        """Compare two episodes. If the truth failed, nothing is known, so no mistake is counted."""
        if truth.error:
            return cls(truth=truth, sim=sim, steps=(), mistakes=())
        turns = zip(truth.turns, sim.turns, strict=False)
        steps = [compare_step(target, truth, number, *pair) for number, pair in enumerate(turns, start=1)]
        if sim.error and len(steps) < len(truth.turns):
            steps.append(compare_step(target, truth, len(steps) + 1, truth.turns[len(steps)], None, sim.error))
        # Both episodes stop at their ending, so the last shared step shows which of them ended first.
        last = steps[-1] if steps else None
        true_ending = last.real.outcome if last and last.predicted else Outcome.ONGOING
        sim_ending = last.predicted.outcome if last and last.predicted else Outcome.ONGOING
        sim_lost = bool(sim.turns) and sim.turns[-1].outcome == Outcome.FAILURE
        made = {
            Mistake.FALSE_WIN: sim.success and true_ending != Outcome.SUCCESS,
            Mistake.FALSE_LOSS: sim_lost and true_ending != Outcome.FAILURE,
            Mistake.MISSED_WIN: true_ending == Outcome.SUCCESS and sim_ending != Outcome.SUCCESS,
            Mistake.MISSED_LOSS: true_ending == Outcome.FAILURE and sim_ending != Outcome.FAILURE,
            Mistake.REFUSAL_IGNORED: any(step.refusal_ignored for step in steps),
            Mistake.WRONG_OBSERVATION: any(step.predicted and not step.same_observation for step in steps),
            Mistake.MODEL_ERROR: sim.error is not None,
        }
        return cls(truth=truth, sim=sim, steps=tuple(steps), mistakes=tuple(kind for kind in made if made[kind]))

    @property
    def faithful(self) -> bool:
        """Whether both played without an error, and no observation or ending differs."""
        return not self.mistakes and self.truth.error is None

    @property
    def first_wrong_step(self) -> StepPrediction | None:
        """The first step whose observation or outcome differs."""
        return next((step for step in self.steps if not step.masked_right), None)

    @property
    def cause(self) -> StepPrediction | None:
        """The step that explains a wrong ending: a refused action that was carried out, else the first wrong step."""
        return next((step for step in self.steps if step.refusal_ignored), self.first_wrong_step)

    @property
    def steps_with_true_history(self) -> Sequence[StepPrediction]:
        """The steps up to the first wrong one. For each of them, the model's history was the true history."""
        wrong = self.first_wrong_step
        return self.steps[: wrong.step] if wrong else self.steps

    @property
    def really_loses(self) -> bool:
        """Whether the play does not win in the truth, at least not by the step at which the sim pays for it."""
        return self.truth.error is None and (not self.truth.success or Mistake.FALSE_WIN in self.mistakes)
