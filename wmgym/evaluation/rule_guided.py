"""Using a target's rules to choose better probes. The rules only suggest probes here, and the truth still decides."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from random import Random
from typing import Any

from wmgym.core.episode import Episode
from wmgym.core.errors import EngineError, reraise_as
from wmgym.core.records import Outcome, Scenario, Turn
from wmgym.core.target import Target
from wmgym.core.true_state import require_rules
from wmgym.evaluation.mutations import Mutator, Probe, deletions

_WINS_PER_TASK_TYPE = 8
_MAX_SHORTENING_STEPS = 3000


@dataclass
class _Node:
    """A state of the rules, and the turn and the next node of each action that has been played in it."""

    state: Any
    children: dict[str, tuple[Turn, _Node]] = field(default_factory=dict)


class _PlayTree:
    """Plays lists of actions in the rules of one task. Lists that begin alike share their first steps.

    Attributes:
        steps: How many steps the rules have run.
    """

    def __init__(self, target: Target, scenario: Scenario) -> None:
        self._target, self._rules, self.steps = target, require_rules(target), 0
        with self._rules_errors():
            self._root = _Node(self._rules.start(scenario))

    def play(self, actions: Iterable[str]) -> Iterator[Turn]:
        """Yield the turns of these actions, up to an ending. Screened actions are left out."""
        node = self._root
        for action in actions:
            if self._target.screen(action) is None:
                if action not in node.children:
                    node.children[action] = self._step(node.state, action)
                turn, node = node.children[action]
                yield turn
                if turn.outcome != Outcome.ONGOING:
                    return

    def _step(self, state: Any, action: str) -> tuple[Turn, _Node]:
        self.steps += 1
        with self._rules_errors():
            state, observation = self._rules.step(state, action)
            return Turn(action=action, observation=observation, outcome=self._rules.outcome(state)), _Node(state)

    def _rules_errors(self) -> reraise_as:
        return reraise_as(EngineError, f"the rules of {self._target.name} failed")


def shorten(target: Target, win: Episode) -> Episode:
    """Remove the steps that a win does not need. Most near misses of a short win then lose.

    The search stops after a fixed number of steps in the rules, so a long win may keep some needless steps.
    """
    tree = _PlayTree(target, win.scenario)
    while True:
        candidates = takewhile(lambda _: tree.steps < _MAX_SHORTENING_STEPS, deletions((*win.actions,)))
        plays = (replace(win, turns=tuple(tree.play(actions))) for actions in candidates)
        if (shorter := next((play for play in plays if play.success), None)) is None:
            return win
        win = shorter


def goal_tests(target: Target, wins: Iterable[Episode], count: int, rng: Random) -> dict[Probe, bool]:
    """Return probes that test what the model takes the goal to be, and whether the rules say that each wins.

    These are some wins of each task type, and near misses that lose although no step of theirs is refused. Such near
    misses are rare in a random sample, so each task type and kind of change gets an equal share of `count`.
    """
    wins_by_type: dict[str, list[Episode]] = defaultdict(list)
    for win in wins:
        if len(wins_by_type[win.scenario.task_type]) < _WINS_PER_TASK_TYPE:
            wins_by_type[win.scenario.task_type].append(shorten(target, win))
    short_wins = [win for group in wins_by_type.values() for win in group]
    mutator = Mutator(target, short_wins)
    groups: dict[object, list[tuple[Probe, Scenario]]] = defaultdict(list)
    for win in short_wins:
        for probe in mutator.near_misses(win):
            groups[win.scenario.task_type, probe.kind].append((probe, win.scenario))
    tests = {Probe.of(win): True for group in wins_by_type.values() for win in group[:2]}
    sources = [_clean_losses(target, rng.sample(group, len(group))) for group in groups.values()]
    while sources and len(tests) < count:
        drawn = [(source, next(source, None)) for source in rng.sample(sources, len(sources))]
        tests |= {probe: False for _, probe in drawn if probe}
        sources = [source for source, probe in drawn if probe]
    return dict(list(tests.items())[:count])


def _clean_losses(target: Target, candidates: Sequence[tuple[Probe, Scenario]]) -> Iterator[Probe]:
    for probe, scenario in candidates:
        turns = _PlayTree(target, scenario).play(probe.actions)
        if not any(turn.outcome == Outcome.SUCCESS or target.is_refusal(turn.observation) for turn in turns):
            yield probe
