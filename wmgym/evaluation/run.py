"""The stages of a check."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any, Literal

from wmgym.core.episode import Episode
from wmgym.core.errors import EngineError
from wmgym.core.loop import Loop
from wmgym.core.protocols import WorldModel, name_of
from wmgym.core.real import RealEnv
from wmgym.core.records import digest_of
from wmgym.core.rollout import rollout
from wmgym.core.target import AgentLike, follows
from wmgym.evaluation.accuracy import BATCH, guess_steps
from wmgym.evaluation.drawing import draw_jobs
from wmgym.evaluation.journal import Journal, Stage, identity
from wmgym.evaluation.report import Report
from wmgym.evaluation.trial import Trial
from wmgym.twins import make_real, make_sim_vector

Player = AgentLike | Loop


class Run:
    """Plays the same tasks with each agent and model. Stages are named by their numbers, from 1.

    Args:
        shared: The options of both twins.
    """

    def __init__(
        self,
        real: RealEnv,
        shared: Mapping[str, Any],
        players: Sequence[Player],
        episodes: int | Literal["all"],
        seed: int,
        journal: Journal,
    ) -> None:
        self._real, self._shared, self._players, self._journal = real, shared, players, journal
        jobs, self._covered = draw_jobs(real, players, episodes, seed)
        self._tasks = {own: task for task, own in jobs}

    def reports(self, models: Sequence[WorldModel]) -> tuple[Report, ...]:
        """One report per pair, with the models of the first agent first."""
        real = self._real
        self._journal.begin(
            target=identity(real.target),
            engine=real.engine.version,
            options=dict(self._shared) | {"split": real.split},
            tasks=digest_of(list(self._tasks.items())),
            agents=list(map(identity, self._players)),
            models=list(map(identity, models)),
        )
        # A damaged game is better found before the long wait.
        for done, task in enumerate(self._tasks.values(), start=1):
            with suppress(EngineError):
                real.target.scenario(task)
            self._journal.progress("Loading the tasks", done, len(self._tasks))
        with closing(make_real(real.target, **self._shared)) as second:
            return tuple(report for i in range(len(self._players)) for report in self._of_agent(i, models, second))

    def _of_agent(self, place: int, models: Sequence[WorldModel], second: RealEnv) -> Iterator[Report]:
        real, player, number = self._real, self._players[place], place + 1
        width = 1 if isinstance(player, Loop) else min(len(self._tasks), BATCH)
        who = f", agent {number}" * (len(self._players) > 1)
        pairs = [(f"{number}-{i}", who + f", model {i}" * (len(models) > 1)) for i in range(1, len(models) + 1)]
        sims = []
        for model, (name, label) in zip(models, pairs, strict=True):
            with closing(make_sim_vector(real.target, width, model=model, **self._shared)) as envs:
                env = envs.envs[0] if isinstance(player, Loop) else envs
                sims.append(self._played(f"sim-{name}", f"Playing the sim{label}", env, player))
        actual = self._played(f"real-{number}", f"Playing for real{who}", real, player)
        controls = self._replayed(f"control-{number}", f"Replaying real play{who}", second, actual.episodes)
        for model, sim, (name, label) in zip(models, sims, pairs, strict=True):
            replays = self._replayed(f"replay-{name}", f"Replaying the sim{label}", second, sim.episodes, controls)
            guesses = guess_steps(
                model,
                real.target,
                actual.episodes,
                journal=self._journal,
                stage=(f"guesses-{name}", f"Scoring steps{label}"),
            )
            plays = zip(actual.episodes, sim.episodes, replays, controls, strict=True)
            yield Report(
                target=real.target.name,
                split=real.split,
                model=name_of(model),
                agent=name_of(player),
                engine=real.engine.version,
                trials=tuple(Trial(real=r, sim=s, replay=p, control=c) for r, s, p, c in plays),
                guesses=tuple(guesses),
                real_steps_per_s=actual.speed,
                sim_steps_per_s=sim.speed,
                sim_envs=width,
                agent_reads=getattr(player, "reads_observations", True),
                agent_covers=self._covered,
            )

    def _played(self, name: str, label: str, env: Any, player: Player) -> Stage:
        def play(seeds: list[int]) -> Iterator[Episode]:
            jobs = [(self._tasks[seed], seed) for seed in seeds]
            return player.drive(env, jobs) if isinstance(player, Loop) else rollout(env, player, jobs)

        return self._journal.stage(name, label, list(self._tasks), play)

    def _replayed(
        self, name: str, label: str, real: RealEnv, played: Sequence[Episode], known: Sequence[Episode] = ()
    ) -> list[Episode]:
        sources, shortcuts = ({episode.seed: episode for episode in own} for own in (played, known))

        def play(seeds: list[int]) -> Iterator[Episode]:
            return (_replay(real, sources[seed], shortcuts.get(seed)) for seed in seeds)

        errored = {episode.seed for episode in played if episode.error}
        return self._journal.stage(name, label, list(sources), play, errored).episodes


def _replay(real: RealEnv, played: Episode, known: Episode | None = None) -> Episode:
    """The real answers to an episode's actions. Those of a `known` replay are taken if it ran the same ones."""
    blank = replace(played, turns=(), reward=0.0, model=None, engine=real.engine.version, error=None)
    steps = len(played.turns)
    try:
        if not steps or (known and len(known.turns) >= steps and follows(real.target, played.turns, known.turns)):
            turns = known.turns[:steps] if known else ()
        else:
            turns = tuple(real.replay(played))
    except EngineError as error:
        return replace(blank, error=f"EngineError: {error}")
    replayed = replace(blank, turns=turns)
    return replace(replayed, reward=float(replayed.success))
