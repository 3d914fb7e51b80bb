"""The stages of a check."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Literal

from wmgym.core.episode import Episode
from wmgym.core.errors import EngineError
from wmgym.core.records import digest_of
from wmgym.core.rollout import CallbackAgent
from wmgym.core.traits import name_of
from wmgym.evaluation.accuracy import BATCH, predict_steps
from wmgym.evaluation.journal import Journal, Stage, identity
from wmgym.evaluation.report import Report
from wmgym.evaluation.sampling import sample_tasks
from wmgym.evaluation.trial import TaskResult
from wmgym.parallel.executor import EpisodeExecutor
from wmgym.parallel.jobs import ReplayJob, RolloutJob


class Run:
    """Plays the same tasks with each agent and model of a crew's cast. Stages are named by their numbers, from 1."""

    def __init__(self, executor: EpisodeExecutor, episodes: int | Literal["all"], seed: int, journal: Journal) -> None:
        self._crew, self._cast, self._journal = executor, executor.run_context, journal
        jobs, self._covered = sample_tasks(executor.run_context.real(), executor.run_context.agents, episodes, seed)
        self._tasks = {own: task for task, own in jobs}

    def reports(self) -> tuple[Report, ...]:
        """One report per pair, with the models of the first agent first."""
        run_context, real = self._cast, self._cast.real()
        self._journal.begin(
            target=identity(real.target),
            engine=real.engine.version,
            options=dict(run_context.shared) | {"split": real.split},
            tasks=digest_of(list(self._tasks.items())),
            agents=list(map(identity, run_context.agents)),
            models=list(map(identity, run_context.models)),
        )
        # A damaged game is better found before the long wait. Workers load their own, side by side.
        for done, task in enumerate(() if self._crew.remote else self._tasks.values(), start=1):
            with suppress(EngineError):
                real.target.scenario(task)
            self._journal.progress("Loading the tasks", done, len(self._tasks))
        return tuple(report for place in range(len(run_context.agents)) for report in self._of_agent(place))

    def _of_agent(self, place: int) -> Iterator[Report]:
        real, player, models, number = self._cast.real(), self._cast.agents[place], self._cast.models, place + 1
        width = 1 if isinstance(player, CallbackAgent) else min(len(self._tasks), BATCH)
        who = f", agent {number}" * (len(self._cast.agents) > 1)
        pairs = [(f"{number}-{i}", who + f", model {i}" * (len(models) > 1)) for i in range(1, len(models) + 1)]
        sims = [
            self._played(f"sim-{name}", f"Playing the sim{label}", RolloutJob(place, i, width))
            for i, (name, label) in enumerate(pairs)
        ]
        actual = self._played(f"real-{number}", f"Playing for real{who}", RolloutJob(place))
        controls = self._replayed(f"control-{number}", f"Replaying real play{who}", actual.episodes)
        for model, sim, (name, label) in zip(models, sims, pairs, strict=True):
            replays = self._replayed(f"replay-{name}", f"Replaying the sim{label}", sim.episodes, controls)
            stage = (f"guesses-{name}", f"Scoring steps{label}")
            guesses = predict_steps(
                model, real.target, actual.episodes, journal=self._journal, stage=stage, executor=self._crew
            )
            plays = zip(actual.episodes, sim.episodes, replays, controls, strict=True)
            yield Report(
                target=real.target.name,
                split=real.split,
                model=name_of(model),
                agent=name_of(player),
                engine=real.engine.version,
                trials=tuple(TaskResult(real=r, sim=s, replay=p, control=c) for r, s, p, c in plays),
                guesses=tuple(guesses),
                real_steps_per_s=actual.speed,
                sim_steps_per_s=sim.speed,
                sim_envs=width,
                agent_reads=getattr(player, "reads_observations", True),
                agent_covers=self._covered,
            )

    def _played(self, name: str, label: str, play: RolloutJob) -> Stage:
        def episodes(seeds: list[int]) -> Iterator[Episode]:
            return self._crew.run(play, [(self._tasks[seed], seed) for seed in seeds])

        return self._journal.stage(name, label, list(self._tasks), episodes)

    def _replayed(
        self, name: str, label: str, played: Sequence[Episode], known: Sequence[Episode] = ()
    ) -> list[Episode]:
        sources, shortcuts = ({episode.seed: episode for episode in own} for own in (played, known))

        def play(seeds: list[int]) -> Iterator[Episode]:
            return self._crew.run(ReplayJob(), [(sources[seed], shortcuts.get(seed)) for seed in seeds])

        errored = {episode.seed for episode in played if episode.error}
        return self._journal.stage(name, label, list(sources), play, errored).episodes
