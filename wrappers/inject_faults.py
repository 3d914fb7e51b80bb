"""Seeded failures, with any model and in either twin."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from random import Random
from typing import Any

import gymnasium as gym

from wmgym.core.errors import ConfigError, check_int, reraise_as, short_repr
from wmgym.core.jsondata import json_items, to_json, try_parse_json
from wmgym.core.records import Turn
from wmgym.core.twin import Info, Step, twin_of

_FAILURES = {
    "transient": "The service is unavailable for the moment. Try again.",
    "rate_limit": "Too many requests. Wait, and try again.",
    "expired_login": "Your session has expired. Log in again.",
}
_CUTS = {"partial": "Some results could not be fetched.", "extra_page": "Repeat this call for the next page."}
LOGIN = r'(?i)^(\{"name": "([^"]*[_.-])?)?((log|sign)[ _-]?in|authenticate)(?![a-z])'
_SPARED = re.compile(r'\{"name": "(?:final_answer|message_user)"')


@dataclass(frozen=True, kw_only=True)
class _Weather:
    """What the turns so far have brought about.

    Attributes:
        shown: What the agent is shown of the last turn.
        rest: The action whose second page is owed, and that page.
    """

    steps: int = 0
    fault: str = ""
    shown: str = ""
    limited: int = 0
    expired: bool = False
    rest: tuple[str, str] = ("", "")


class InjectFaults(gym.Wrapper[str, str, str, str], gym.utils.RecordConstructorArgs):
    """Makes calls fail, or cuts their results. A failed call reaches neither model nor engine, so it changes nothing.

    `info["fault"]` names what was injected, or is empty. `docs/wrappers.md` describes each kind.

    >>> env = InjectFaults(gym.make("wmgym/ALFWorld-Sim-v0", model="rules"), at={1: "transient"})
    >>> _ = env.reset(seed=1)
    >>> [env.step("inventory")[0] for _ in range(2)]
    ['The service is unavailable for the moment. Try again.', 'You are not carrying anything.']

    Args:
        transient: The chance of this fault at each step, and likewise the next four.
        at: The faults of certain steps, by their number from 1.
        actions: Only actions in which this regular expression is found are affected.
        login: A regular expression for the actions that log in.
        limited_steps: How many steps a rate limit lasts.
        seed: With the episode's seed and the step's number, it decides each draw.
    """

    def __init__(
        self,
        env: gym.Env[str, str],
        transient: float = 0.0,
        rate_limit: float = 0.0,
        expired_login: float = 0.0,
        partial: float = 0.0,
        extra_page: float = 0.0,
        at: Mapping[int, str] | None = None,
        actions: str = "",
        login: str = LOGIN,
        limited_steps: int = 2,
        seed: int = 0,
    ) -> None:
        chances = dict(
            zip([*_FAILURES, *_CUTS], (transient, rate_limit, expired_login, partial, extra_page), strict=True)
        )
        others = {"at": at, "actions": actions, "login": login, "limited_steps": limited_steps, "seed": seed}
        gym.utils.RecordConstructorArgs.__init__(self, **chances, **others)  # type: ignore[arg-type]
        gym.Wrapper.__init__(self, env)
        if (
            not all(isinstance(own, int | float) and own >= 0 for own in chances.values())
            or sum(chances.values()) > 1 + 1e-9
        ):
            raise ConfigError(
                f"the chances of faults are numbers from 0 that add up to at most 1, not {short_repr(chances)}"
            )
        if not isinstance(at or {}, Mapping) or not set((at or {}).values()) <= chances.keys():
            raise ConfigError(f"at maps step numbers to {', '.join(chances)}, not {short_repr(at)}")
        with reraise_as(ConfigError, "actions and login are regular expressions"):
            self._actions, self._login = re.compile(actions), re.compile(login)
        self._at = {check_int("a step in at", step): fault for step, fault in (at or {}).items()}
        self._chances, self._seed = (
            chances | {"": max(0, 1 - sum(chances.values()))},
            check_int("seed", seed, least=0),
        )
        self._limited_steps, self._twin = check_int("limited_steps", limited_steps), twin_of(env)

    def reset(self, **kwargs: Any) -> tuple[str, Info]:
        """Start an episode."""
        observation, info = self.env.reset(**kwargs)
        return observation, info | {"fault": ""}

    def step(self, action: str) -> Step:
        """Step the env, with the fault that is due."""
        twin, before = self._twin, self._weather()
        with twin.intercepted(lambda command: self._answer(before, command)):
            observation, reward, terminated, truncated, info = self.env.step(action)
        now = self._weather()
        return (
            now.shown if now.fault else observation,
            float(reward),
            terminated,
            truncated,
            info | {"fault": now.fault},
        )

    def _weather(self) -> _Weather:
        return self._twin.history.fold(self, _Weather, self._after)

    def _due(self, weather: _Weather, command: str) -> str:
        if _SPARED.match(command) or not self._actions.search(command):
            return ""
        step, logging_in = weather.steps + 1, self._login.search(command)
        if weather.limited or (weather.expired and not logging_in):
            return "rate_limit" if weather.limited else "expired_login"
        rng = Random(f"{self._seed} {self._twin.snapshot().seed} {step}")
        fault = self._at.get(step) or rng.choices(list(self._chances), list(self._chances.values()))[0]
        return "" if fault == "expired_login" and logging_in else fault

    def _answer(self, weather: _Weather, command: str) -> str | None:
        """What stands in for a call that must not run."""
        if (fault := self._due(weather, command)) in _FAILURES:
            return self._twin.target.error_observation(self._twin.scenario, _FAILURES[fault])
        return weather.rest[1] if command == weather.rest[0] else None

    def _after(self, before: _Weather, turn: Turn) -> _Weather:
        fault = self._due(before, turn.action)
        now = replace(
            before, steps=before.steps + 1, fault="", shown=turn.observation, limited=max(0, before.limited - 1)
        )
        if turn.original.source == "fault":
            if fault not in _FAILURES:
                return replace(now, fault="extra_page" * (turn.action == before.rest[0]), rest=("", ""))
            limited = self._limited_steps - 1 if fault == "rate_limit" and not before.limited else now.limited
            return replace(now, fault=fault, limited=limited, expired=before.expired or fault == "expired_login")
        refused = turn.screened or self._twin.target.is_refusal(turn.observation)
        now = replace(now, expired=before.expired and (refused or not self._login.search(turn.action)), rest=("", ""))
        if fault in _CUTS and not (refused or turn.patch) and (halves := _halves(turn.observation, _CUTS[fault])):
            return replace(
                now, fault=fault, shown=halves[0], rest=(turn.action, halves[1]) if fault == "extra_page" else ("", "")
            )
        return now


def _halves(observation: str, notice: str) -> tuple[str, str] | None:
    """A reply with each half of its longest list, or of its lines, if it has two items or more."""
    if not isinstance(data := try_parse_json(observation), dict | list):
        lines = observation.splitlines()
        half = len(lines) // 2
        return ("\n".join([*lines[:half], notice]), "\n".join(lines[half:])) if half else None
    whole = {"results": data} if isinstance(data, list) else data
    lists = {key: own for key, own in json_items(whole).items() if isinstance(own, list) and len(own) > 1}
    if not lists:
        return None
    key = max(lists, key=lambda key: len(lists[key]))
    half = len(lists[key]) // 2
    return to_json(whole | {key: lists[key][:half], "notice": notice}), to_json(whole | {key: lists[key][half:]})
