"""Playing many episodes into a file, in a way that can be resumed."""

from __future__ import annotations

import time
from collections import abc
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice, takewhile
from pathlib import Path

from wmgym.core.episode import Episode, read_episodes, repair_last_line, write_episodes
from wmgym.core.errors import ConfigError
from wmgym.core.sim import SimEnv
from wmgym.core.traits import episode_agent_name, name_of
from wmgym.parallel.executor import EpisodeExecutor
from wmgym.parallel.jobs import ReplayJob, RolloutJob
from wmgym.twins import make_sim

SIM_ENVS = 64


@dataclass(frozen=True, kw_only=True)
class CollectStats:
    """The counts of an episode file. `rejected` episodes are not in the file, but their `errors` are counted too."""

    episodes: int = 0
    steps: int = 0
    successes: int = 0
    errors: int = 0
    last_error: str | None = None
    rejected: int = 0

    def plus(self, episode: Episode, *, kept: bool = True) -> CollectStats:
        """The tally with one more episode."""
        return replace(
            self,
            episodes=self.episodes + kept,
            rejected=self.rejected + (not kept),
            steps=self.steps + kept * len(episode.turns),
            successes=self.successes + kept * episode.success,
            errors=self.errors + (episode.error is not None),
            last_error=episode.error or self.last_error,
        )


class Collection:
    """Fills an episode file. The executor's one agent plays in its world model, or in the real env if it has none.

    Attributes:
        rejected: The file of the episodes that the filter rejected. A resumed run does not play them again.
        stats: The counts of both files.
    """

    def __init__(
        self,
        executor: EpisodeExecutor,
        path: Path,
        *,
        resume: bool = False,
        episode_filter: EpisodeFilter | None = None,
    ) -> None:
        self._filter, self.rejected = episode_filter or EpisodeFilter(), path.with_name(f"{path.name}.rejected")
        self._executor, self._path, run_context = executor, path, executor.run_context
        [agent] = run_context.agents
        self.twin = twin = (
            make_sim(run_context.target, model=run_context.models[0], **run_context.shared)
            if run_context.models
            else run_context.real()
        )
        self._done: set[tuple[str, int]] = set()
        self.stats = CollectStats()
        for file in (own for own in (path, self.rejected) if own.exists() and own.stat().st_size):
            if not resume:
                raise ConfigError(f"{file} exists; pass --resume to add to it, or delete it, or choose another file")
            repair_last_line(file)
            replays = self._filter.drifted and file == path
            model = name_of(twin.model) if isinstance(twin, SimEnv) and not replays else None
            for episode in read_episodes(file):
                self.stats = self.stats.plus(episode, kept=file == path)
                ours = (twin.target.name, episode_agent_name(agent, episode.task, episode.seed), model)
                if (episode.target, episode.agent, episode.model) == ours and episode.error is None:
                    self._done.add((episode.task, episode.seed))
        self._check_same_filter()

    def _check_same_filter(self) -> None:
        """An episode does not say how it was chosen, so a file's sieve is noted beside it."""
        note = self._path.with_name(f"{self._path.name}.sieve")
        if self.stats != CollectStats():
            if (before := note.read_text(encoding="utf-8-sig").strip() if note.exists() else "") != self._filter.flag:
                raise ConfigError(f"{self._path} was begun with {before or 'no filter'}; resume it so, or use another")
        elif self._filter.flag:
            note.parent.mkdir(parents=True, exist_ok=True)
            note.write_text(self._filter.flag, encoding="utf-8")
        else:
            note.unlink(missing_ok=True)

    def count_done(self, seeds: Container[int]) -> int:
        """Return how many of these seeds were already played when the file was opened."""
        return sum(seed in seeds and task == self.twin.task_for(seed) for task, seed in self._done)

    def extend(self, seeds: abc.Collection[int], minutes: float | None = None) -> Iterator[CollectStats]:
        """Play the seeds that are missing or have only errors. Yield the counts after writing each episode."""
        deadline = time.monotonic() + 60 * (float("inf") if minutes is None else minutes)
        jobs = (job for seed in seeds if (job := (self.twin.task_for(seed), seed)) not in self._done)
        play = RolloutJob(0, 0, min(len(seeds), SIM_ENVS)) if self._executor.run_context.models else RolloutJob(0)
        played = self._executor.run(play, takewhile(lambda _: time.monotonic() < deadline, jobs), len(seeds))
        for episode, kept in self._filter.apply(self._executor, played):
            write_episodes(self._path if kept else self.rejected, [episode], append=True)
            self.stats = self.stats.plus(episode, kept=kept)
            yield self.stats


_REPLAYS_AT_ONCE = 64


@dataclass(frozen=True, kw_only=True)
class EpisodeFilter:
    """Which episodes to keep. The fields are the flags of `wmgym collect`.

    Attributes:
        successes: Keep the wins.
        confirm: Keep the wins that also win when they are replayed in the real env.
        drifted: Keep the real replay of each episode in which the sim differed from the real env.
    """

    successes: bool = False
    confirm: bool = False
    drifted: bool = False

    def __post_init__(self) -> None:
        if self.drifted and (self.successes or self.confirm):
            raise ConfigError("--drifted cannot be combined with --successes or --confirm; choose one filter")

    @property
    def flag(self) -> str:
        """The one that decides."""
        return "--drifted" if self.drifted else "--confirm" if self.confirm else "--successes" * self.successes

    def apply(self, executor: EpisodeExecutor, played: Iterable[Episode]) -> Iterator[tuple[Episode, bool]]:
        """Each episode as it is to be stored, and whether it is kept."""
        if not (self.confirm or self.drifted):
            yield from ((own, own.success or not self.successes) for own in played)
            return
        waiting = iter(played)
        while batch := list(islice(waiting, _REPLAYS_AT_ONCE)):
            doubtful = {own.seed: own for own in batch if not own.error and (own.success or self.drifted)}
            yield from ((own, False) for own in batch if own.seed not in doubtful)
            for real in executor.run(ReplayJob(), [(own, None) for own in doubtful.values()]):
                yield self._compare_with_replay(doubtful[real.seed], real)

    def _compare_with_replay(self, played: Episode, real: Episode) -> tuple[Episode, bool]:
        if real.error:
            return replace(played, error=real.error), False
        if self.confirm:
            return played, real.success
        drifted = not all(own.matches(other) for own, other in zip(played.turns, real.turns, strict=False))
        return real if drifted else played, drifted
