"""The one loop that plays agents in envs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import gymnasium as gym
from gymnasium.vector import SyncVectorEnv

from wmgym.agents.mixture import player_name
from wmgym.core.episode import Episode
from wmgym.core.errors import AgentError, ConfigError, EngineError, ModelError, reraise_as, short_repr
from wmgym.core.protocols import call_agent, name_of
from wmgym.core.real import RealEnv
from wmgym.core.records import History, Scenario, Transcript, Turn
from wmgym.core.sim import SimEnv
from wmgym.core.stepping import BatchStepper
from wmgym.core.target import AgentLike
from wmgym.core.twin import Info, Step, TwinEnv, twin_of


@dataclass(kw_only=True)
class _RunningEpisode:
    """An episode under way."""

    env: gym.Env[str, str]
    transcript: Transcript
    reward: float = 0.0
    started: bool = False
    over: bool = False
    error: Exception | None = None

    @classmethod
    def start(cls, env: gym.Env[str, str], task: str, seed: int) -> _RunningEpisode:
        play = cls(env=env, transcript=Transcript(task=task, first_observation="", history=History(), seed=seed))
        try:
            observation, info = env.reset(seed=seed, options={"task": task})
            play.transcript = replace(
                play.transcript,
                first_observation=observation,
                admissible_actions=_hints(info),
                tools=tuple(info.get("tools", ())),
            )
            play.started = True
        except (ModelError, EngineError) as error:
            play.over, play.error = True, error
        return play

    def step(self, action: str) -> None:
        try:
            observation, reward, terminated, truncated, info = self.env.step(action)
        except (ModelError, EngineError) as error:
            self.over, self.error = True, error
            return
        seen = self.transcript
        self.transcript = Transcript(
            task=seen.task,
            first_observation=seen.first_observation,
            history=seen.history.append(Turn(action=action, observation=observation, source="shown")),
            seed=seen.seed,
            admissible_actions=_hints(info),
            tools=seen.tools,
        )
        self.reward += float(reward)
        self.over = terminated or truncated

    def episode(self, agent: AgentLike) -> Episode:
        task, seed = self.transcript.task, self.transcript.seed
        name = player_name(agent, task, seed)
        return replace(
            make_episode(self.env, task, seed, name, started=self.started, error=self.error), reward=self.reward
        )


def make_episode(
    env: gym.Env[str, str], task: str, seed: int, agent: str, *, started: bool, error: Exception | None
) -> Episode:
    """What has been played in an env, without its reward."""
    twin = twin_of(env)
    return Episode(
        target=twin.target.name,
        scenario=twin.scenario if started else _scenario(twin, task),
        turns=tuple(twin.history) if started else (),
        seed=seed,
        engine=twin.engine.version if isinstance(twin, RealEnv) else None,
        model=name_of(twin.model) if isinstance(twin, SimEnv) else None,
        agent=agent,
        error=None if error is None else f"{type(error).__name__}: {error}",
    )


def rollout(
    env: gym.Env[str, str] | SyncVectorEnv, agent: AgentLike, jobs: Iterable[tuple[str, int]]
) -> Iterator[Episode]:
    """Play each pair of task and seed, and yield the episodes as they end. See `wmgym.rollout`."""
    idle = _members(env)[::-1]
    waiting, lockstep = iter(jobs), BatchStepper(idle)
    plays: list[_RunningEpisode] = []
    while True:
        if starting := [partial(_RunningEpisode.start, idle.pop(), *job) for job in islice(waiting, len(idle))]:
            plays += lockstep.run(starting)
        if not plays:
            return
        moves = _moves(agent, [play for play in plays if not play.over])
        lockstep.run([partial(play.step, own) for play, own in moves], ((play.env, own) for play, own in moves))
        for play in plays:
            if play.over:
                yield play.episode(agent)
                idle.append(play.env)
        plays = [play for play in plays if not play.over]


def twins_in(env: gym.Env[str, str] | SyncVectorEnv) -> list[TwinEnv]:
    """The wmgym envs in one env or in a vector of them."""
    return [twin_of(member) for member in _members(env)]


def _scenario(twin: TwinEnv, task: str) -> Scenario:
    """The start of a task that did not start. It is blank if the engine that failed is needed to build it."""
    try:
        return twin.target.scenario(task)
    except EngineError:
        return Scenario(task=task, observation="")


def _members(env: gym.Env[str, str] | SyncVectorEnv) -> list[gym.Env[Any, Any]]:
    return list(env.envs) if isinstance(env, SyncVectorEnv) else [env]


def _moves(agent: AgentLike, plays: Sequence[_RunningEpisode]) -> list[tuple[_RunningEpisode, str]]:
    """Each play's next action. If the agent fails on a batch, it is asked one by one, to find whose fault it is."""
    try:
        return list(zip(plays, call_agent(agent, [play.transcript for play in plays]), strict=True)) if plays else []
    except AgentError as error:
        if len(plays) > 1:
            return [move for play in plays for move in _moves(agent, [play])]
        plays[0].over, plays[0].error = True, error
        return []


def _hints(info: Info) -> tuple[str, ...] | None:
    return tuple(info["admissible_actions"]) if "admissible_actions" in info else None


class CallbackAgent:
    """A function that is handed an env and plays one episode in it."""

    def __init__(self, play: Callable[[gym.Env[str, str]], object]) -> None:
        if not callable(play):
            raise ConfigError(f"play is a function of an env, not {short_repr(play)}")
        self.name, self._play = name_of(play), play

    def drive(self, env: gym.Env[str, str], jobs: Iterable[tuple[str, int]]) -> Iterator[Episode]:
        """Have it play each pair of task and seed. A failure ends only its own episode, even if the loop catches it."""
        for task, seed in jobs:
            pinned = _FixedTask(env, task, seed)
            try:
                pinned.reset()
                with reraise_as(AgentError, f"loop {self.name} failed", but=AgentError):
                    self._play(pinned)
            except (AgentError, ModelError, EngineError) as error:
                pinned.error = pinned.error or error
            episode = make_episode(env, task, seed, self.name, started=pinned.started, error=pinned.error)
            yield replace(episode, reward=float(episode.success))


class _FixedTask(gym.Wrapper[str, str, str, str]):
    """Every reset starts the same task, and closing is left to the env's owner."""

    def __init__(self, env: gym.Env[str, str], task: str, seed: int) -> None:
        super().__init__(env)
        self._task, self._seed, self.started = task, seed, False
        self.error: Exception | None = None

    def reset(self, **ignored: Any) -> tuple[str, Info]:
        start = self._watched(lambda: self.env.reset(seed=self._seed, options={"task": self._task}))
        self.started = True
        return start

    def step(self, action: str) -> Step:
        return self._watched(lambda: self.env.step(action))

    def close(self) -> None:
        pass

    def _watched(self, call: Callable[[], Any]) -> Any:
        """The error stands unless the loop tries again with success."""
        try:
            result, self.error = call(), None
        except (ModelError, EngineError) as error:
            self.error = error
            raise
        return result
