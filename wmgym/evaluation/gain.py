"""How much better one set of episodes went than another of the same tasks."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from operator import attrgetter

import numpy as np

from wmgym.core.episode import Episode
from wmgym.core.errors import ConfigError, short_repr


@dataclass(frozen=True, kw_only=True)
class Gain:
    """Means over tasks, and the 95% interval of their difference, by a paired bootstrap over tasks.

    Attributes:
        errored: How many episodes of each side errored. They are among the lost.
    """

    before: float
    after: float
    interval: tuple[float, float]
    tasks: int
    errored: tuple[int, int]

    def __str__(self) -> str:
        change, low, high = (f"{100 * own:+.1f}" for own in (self.after - self.before, *self.interval))
        return (
            f"{self.before:.1%} to {self.after:.1%} on {self.tasks} tasks: {change} points (95%: {low} to {high});"
            f" {self.errored[0]} and {self.errored[1]} errored"
        )


def gain(
    before: Iterable[Episode], after: Iterable[Episode], score: Callable[[Episode], float] = attrgetter("success")
) -> Gain:
    """Compare two plays of the same tasks, by success or by another `score` from 0 to 1. Order does not matter.

    >>> from wmgym import rollout
    >>> env = gym.make("wmgym/ALFWorld-Sim-v0", model="rules")
    >>> print(gain(rollout(env, lambda seen: "look", 3), rollout(env, "scripted", 3)))
    0.0% to 100.0% on 3 tasks: +100.0 points (95%: +100.0 to +100.0); 0 and 0 errored
    """
    from scipy.stats import bootstrap  # Slow to import.

    sides, errored = [defaultdict[str, list[float]](list) for _ in range(2)], [0, 0]
    for side, episodes in enumerate((before, after)):
        if isinstance(episodes, str):
            raise ConfigError(f"gain takes episodes; pass wmgym.read_episodes({short_repr(episodes)})")
        for episode in episodes:
            sides[side][episode.task].append(float(score(episode)))
            errored[side] += episode.error is not None
    if unpaired := sides[0].keys() ^ sides[1].keys():
        raise ConfigError(f"only one side played {short_repr(min(unpaired))}; both must play the same tasks")
    if len(tasks := sorted(sides[0])) < 2:
        raise ConfigError("an interval needs at least two tasks")
    first, second = (np.array([np.mean(own[task]) for task in tasks]) for own in sides)
    spread = bootstrap((second - first,), np.mean, method="percentile", batch=500, rng=np.random.default_rng(0))
    low, high = map(float, spread.confidence_interval)
    return Gain(
        before=float(first.mean()),
        after=float(second.mean()),
        interval=(low, high),
        tasks=len(tasks),
        errored=(errored[0], errored[1]),
    )
