"""Using a target's rules to choose better probes. The rules only suggest probes here, and the truth still decides."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from random import Random

from wmgym.core.episode import Episode
from wmgym.core.play_tree import PlayTree
from wmgym.core.records import Outcome, Scenario
from wmgym.core.target import Target
from wmgym.evaluation.mutations import Mutator, Probe, deletions

_WINS_PER_TASK_TYPE = 8
_MAX_SHORTENING_STEPS = 3000


def shorten(target: Target, win: Episode) -> Episode:
    """Remove the steps that a win does not need. Most near misses of a short win then lose.

    The search stops after a fixed number of steps in the rules, so a long win may keep some needless steps.
    """
    tree = PlayTree(target, win.scenario)
    while True:
        candidates = takewhile(lambda _: tree.steps < _MAX_SHORTENING_STEPS, deletions((*win.actions,)))
        plays = (replace(win, turns=tuple(turn for turn, _ in tree.play(actions))) for actions in candidates)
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
        turns = (turn for turn, _ in PlayTree(target, scenario).play(probe.actions))
        if not any(turn.outcome == Outcome.SUCCESS or target.is_refusal(turn.observation) for turn in turns):
            yield probe
