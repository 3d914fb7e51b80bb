"""The change in success rate between two sets of episodes of the same tasks."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from operator import attrgetter

import numpy as np

from wmgym.core.episode import Episode
from wmgym.core.errors import ConfigError, short_repr


@dataclass(frozen=True, kw_only=True)
class Gain:
    """The result of `wmgym.gain`. `before` and `after` are mean scores over the tasks.

    Attributes:
        interval: The 95% interval of `after - before`, from a paired bootstrap over tasks.
        errored: The number of episodes with an error, before and after. They count as lost.
    """

    before: float
    after: float
    interval: tuple[float, float]
    tasks: int
    errored: tuple[int, int]

    def __str__(self) -> str:
        change, low, high = (f"{100 * value:+.1f}" for value in (self.after - self.before, *self.interval))
        return (
            f"{self.before:.1%} to {self.after:.1%} on {self.tasks} tasks: {change} points (95%: {low} to {high});"
            f" {self.errored[0]} and {self.errored[1]} errored"
        )


def gain(
    before: Iterable[Episode], after: Iterable[Episode], score: Callable[[Episode], float] = attrgetter("success")
) -> Gain:
    """Compare two sets of episodes of the same tasks.

    >>> from wmgym import rollout
    >>> env = gym.make("wmgym/ALFWorld-Sim-v0", model="rules")
    >>> print(gain(rollout(env, lambda transcript: "look", 3), rollout(env, "scripted", 3)))
    0.0% to 100.0% on 3 tasks: +100.0 points (95%: +100.0 to +100.0); 0 and 0 errored

    Args:
        before: The episodes before a change, such as training.
        after: The episodes after the change, in any order.
        score: Gives each episode a score from 0 to 1. The default is its success.
    """
    from scipy.stats import bootstrap  # Slow to import.

    scores_before, errored_before = _scores_by_task(before, score)
    scores_after, errored_after = _scores_by_task(after, score)
    if unpaired := scores_before.keys() ^ scores_after.keys():
        raise ConfigError(f"before and after must play the same tasks, but only one played {short_repr(min(unpaired))}")
    tasks = sorted(scores_before)
    if len(tasks) < 2:
        raise ConfigError(f"an interval needs at least two tasks, got {len(tasks)}")
    means_before = np.array([np.mean(scores_before[task]) for task in tasks])
    means_after = np.array([np.mean(scores_after[task]) for task in tasks])
    low, high = bootstrap(
        (means_after - means_before,), np.mean, method="percentile", batch=500, rng=np.random.default_rng(0)
    ).confidence_interval
    return Gain(
        before=float(means_before.mean()),
        after=float(means_after.mean()),
        interval=(float(low), float(high)),
        tasks=len(tasks),
        errored=(errored_before, errored_after),
    )


def _scores_by_task(
    episodes: Iterable[Episode], score: Callable[[Episode], float]
) -> tuple[dict[str, list[float]], int]:
    """Return the scores of each task, and the number of episodes with an error."""
    if isinstance(episodes, str):
        raise ConfigError(f"gain needs episodes, got a str; pass wmgym.read_episodes({short_repr(episodes)})")
    scores = defaultdict(list)
    errored = 0
    for episode in episodes:
        scores[episode.task].append(float(score(episode)))
        errored += episode.error is not None
    return scores, errored
