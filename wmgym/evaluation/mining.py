"""Finding the plays on which a model in training disagrees with the truth, so that it can train on them."""

from __future__ import annotations

import math
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from random import Random

from wmgym.core.batching import retry_individually
from wmgym.core.episode import Episode, read_episodes
from wmgym.core.errors import DataError, EngineError, ModelError
from wmgym.core.protocols import WorldModel, call_model
from wmgym.core.real import RealEnv, RulesEngine
from wmgym.core.records import History, Prediction, Query, model_turns
from wmgym.core.target import Target
from wmgym.core.true_state import rules_are_exact
from wmgym.core.twin import NO_LIMIT
from wmgym.evaluation.habits import add_habits
from wmgym.evaluation.mutations import Mutator
from wmgym.evaluation.rule_guided import shorten
from wmgym.models.loading import load_model
from wmgym.training.corpus import is_held_out

HELD_OUT_MUTATIONS = ("swap", "verb")
"""These kinds of near miss are never trained on, so that a check can show whether what was learned carries over."""
_PROBES_PER_PLAY = 16
_HABIT_SHARE = 0.3
_SHORTENED_SHARE = 0.5
_PLAYS_AT_ONCE = 16
_FAILED = Prediction(observation="")


class MistakeMiner:
    """Probes a model with near misses of its own training episodes, which come from `files`.

    Args:
        make_target: Builds a target from its name.
        probes: How many plays to try in each round, for each target.
    """

    def __init__(
        self, files: Sequence[Path], make_target: Callable[[str], Target], rounds: int, probes: int, seed: int
    ) -> None:
        self._rounds, self._seed = rounds, seed
        self._plays_per_round = math.ceil(probes / _PROBES_PER_PLAY)
        self._probes_per_play = math.ceil(probes / self._plays_per_round)
        self._plays = _read_plays(files, rounds * self._plays_per_round, Random(seed))
        self._targets = {name: make_target(name) for name in self._plays}
        for name, plays in self._plays.items():
            _open_truth(self._targets[name], plays).close()  # A missing engine fails now, and not during training.

    def find_mistakes(self, model_name: str, number: int) -> Iterator[Episode]:
        """Yield the true episode of each probe that the model gets wrong, and the play that it was made from.

        Args:
            number: The number of the round, from 1. Each round takes other plays, as far as the files have them.
        """
        rng = Random(f"{self._seed} {number}")
        for name, target in self._targets.items():
            everything, model = self._plays[name], load_model(model_name, target=target)
            first = (number - 1) * self._plays_per_round
            plays = [everything[index % len(everything)] for index in range(first, first + self._plays_per_round)]
            mutator, remembered = Mutator(target, plays), [action for play in plays for action in play.actions]
            with _open_truth(target, plays) as truth:
                for start in range(0, len(plays), _PLAYS_AT_ONCE):
                    families = [
                        self._play_family(truth, play, mutator, remembered, rng)
                        for play in plays[start : start + _PLAYS_AT_ONCE]
                    ]
                    yield from _keep_mistakes(model, families)

    def close(self) -> None:
        """Close the targets."""
        with ExitStack() as stack:
            for target in self._targets.values():
                stack.callback(target.close)

    def _play_family(
        self, truth: RealEnv, play: Episode, mutator: Mutator, remembered: Sequence[str], rng: Random
    ) -> list[Episode]:
        """Return a play and its probes, as the truth answers them. A probe on which the engine fails is left out."""
        target = truth.target
        if play.success and isinstance(truth.engine, RulesEngine) and rng.random() < _SHORTENED_SHARE:
            play = shorten(target, play)
        near_misses: dict[str, dict[str, list[Sequence[str]]]] = defaultdict(lambda: defaultdict(list))
        for probe in mutator.near_misses(play):
            if probe.mutation not in HELD_OUT_MUTATIONS:
                near_misses[probe.mutation][probe.verb].append(probe.actions)
        candidates: list[Sequence[str]] = [play.actions]
        for _ in range(self._probes_per_play):
            if not near_misses or rng.random() < _HABIT_SHARE:
                candidates.append(add_habits(play.actions, remembered, rng))
            else:
                by_verb = rng.choice(list(near_misses.values()))
                candidates.append(rng.choice(rng.choice(list(by_verb.values()))))
        safe = (actions for actions in dict.fromkeys(map(tuple, candidates)) if all(map(target.may_replay, actions)))
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # The actions are wrong on purpose.
            return [episode for actions in safe if (episode := _play(truth, play, actions))]


def _read_plays(files: Sequence[Path], count: int, rng: Random) -> dict[str, list[Episode]]:
    """Return about `count` episodes from the start of the files, by target. If a target has wins, only those count."""
    per_file, plays = math.ceil(count / len(files)), defaultdict(list)
    for file in files:
        usable = (play for play in read_episodes(file) if play.turns and not (play.error or is_held_out(play.task)))
        read = sorted(islice(usable, 4 * per_file), key=lambda play: not play.success)
        for play in read[:per_file]:
            plays[play.target].append(play)
    if not plays:
        raise DataError(f"no episodes to probe in {', '.join(map(str, files))}")
    chosen = {name: [play for play in group if play.success] or group for name, group in plays.items()}
    return {name: rng.sample(group, len(group)) for name, group in chosen.items()}


def _open_truth(target: Target, plays: Sequence[Episode]) -> RealEnv:
    has_rules = rules_are_exact(target, [play.scenario for play in plays])
    return RealEnv(target, RulesEngine(target) if has_rules else None, max_steps=NO_LIMIT)


def _play(truth: RealEnv, play: Episode, actions: Sequence[str]) -> Episode | None:
    try:
        truth.reset(seed=play.seed, options={"task": play.task})
        for action in actions:
            if not truth.ended:
                truth.step(action)
    except EngineError:
        return None
    engine, model = (None, "rules") if isinstance(truth.engine, RulesEngine) else (truth.engine.version, None)
    episode = replace(play, scenario=truth.scenario, turns=tuple(truth.history), engine=engine, model=model)
    return replace(episode, agent="probe", reward=float(episode.success))


def _keep_mistakes(model: WorldModel, families: Sequence[Sequence[Episode]]) -> Iterator[Episode]:
    """Yield the episodes with a wrong step, given the true history. The first of their family goes with them."""
    wrong = _find_wrong_episodes(model, [episode for family in families for episode in family])
    for family in families:
        if any(id(episode) in wrong for episode in family):
            yield family[0]
            yield from (episode for episode in family[1:] if id(episode) in wrong)


def _find_wrong_episodes(model: WorldModel, episodes: Sequence[Episode]) -> set[int]:
    """Return the `id` of each episode with a wrong step. A step that several episodes share is predicted once."""
    wrong: set[int] = set()
    roots = {episode.scenario.digest: History() for episode in episodes}
    walks = [(each, turns, roots[each.scenario.digest]) for each in episodes if (turns := model_turns(each.turns))]
    while walks:
        steps = defaultdict(list)
        for episode, turns, history in walks:
            steps[id(history), turns[len(history)].action].append((episode, turns, history))
        queries = []
        for (episode, turns, history), *_ in steps.values():
            turn = turns[len(history)]
            queries.append(Query(scenario=episode.scenario, history=history, action=turn.action, notes=turn.notes))
        predictions = retry_individually(partial(call_model, model), queries, ModelError, lambda *_: _FAILED)
        walks = []
        for group, prediction in zip(steps.values(), predictions, strict=True):
            _, turns, history = group[0]
            turn = turns[len(history)]
            written = replace(turn, observation=turn.reply)  # A small model writes the patch as text.
            if prediction is _FAILED or not prediction.as_turn(turn.action).matches(written):
                wrong.update(id(episode) for episode, _, _ in group)
            else:
                longer = history.append(turn)
                walks += [(episode, turns, longer) for episode, turns, _ in group if len(turns) > len(longer)]
    return wrong
