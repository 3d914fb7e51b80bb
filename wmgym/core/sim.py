"""The simulated twin, and the batching of many of them."""

from __future__ import annotations

import os
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import gymnasium as gym

from wmgym.core.batching import DynamicBatcher, current_scheduler, run_sim_steps
from wmgym.core.errors import ConfigError, ModelError, SteeringWarning, short_repr
from wmgym.core.pin import Pin
from wmgym.core.protocols import WorldModel, call_model, name_of
from wmgym.core.records import Prediction, Query, Scenario, Snapshot, Turn, step_seed
from wmgym.core.target import Target
from wmgym.core.twin import Info, TwinEnv

_GATHERERS = WeakValueDictionary[tuple[int, int], DynamicBatcher[Query, Prediction]]()
"""By process and model, for as long as a thread is asking."""


class SimEnv(TwinEnv):
    """Answers each action with a world model's prediction.

    Attributes:
        unforeseen: How many of its steps had not been predicted ahead.
        pins: Each may give a pin for a step's number and command. The first that does counts. A reset clears them.
    """

    pins: tuple[Callable[[int, str], Pin | None], ...] = ()

    def __init__(self, target: Target, model: WorldModel, *, steering: str | Sequence[str] = (), **shared: Any) -> None:
        super().__init__(target, **shared)
        if self._hinting and target.rules is None:
            raise ConfigError(f"admissible_actions in a sim come from the target's rules, and {target.name} has none")
        self.model, self.prefetch_misses = model, 0
        self._steering = _directives(steering)
        self._prefetched: tuple[Snapshot, str, Turn] | None = None

    def pin_for(self, step: int, command: str) -> Pin | None:
        """What is pinned for a command at a step, counted from 1."""
        return next((pin for choose in self.pins if (pin := choose(step, command))), None)

    def _return_to(self, snapshot: Snapshot) -> None:
        self._now = snapshot

    def _start(self, scenario: Scenario, steering: object) -> Scenario:
        self.pins = ()
        directives = self._steering if steering is None else _directives(steering)
        if directives and not getattr(self.model, "steerable", True):
            remedy = "use a language model whose prompt format shows steering, or the wrapper InjectFaults"
            warnings.warn(
                f"model {name_of(self.model)} cannot follow steering; {remedy}", SteeringWarning, stacklevel=3
            )
        return replace(scenario, steering=directives) if directives else scenario

    def _query(self, command: str) -> Query:
        now = self.snapshot()
        seed = step_seed(now.seed, len(now.history))
        pin = self.pin_for(len(now.history) + 1, command) if self.pins else None
        return Query(scenario=now.scenario, history=now.history, action=command, seed=seed, pin=pin)

    def _answer(self, command: str) -> Turn:
        if not self._foresaw(command):
            self.prefetch_misses += 1
            if own := current_scheduler.get():
                own.meet((self, command))
        ready, self._prefetched = self._prefetched if self._foresaw(command) else None, None
        return (
            ready[2]
            if ready
            else run_sim_steps(partial(_ask_gathered, self.model), [(self.target, self._query(command))])[0]
        )

    def _foresaw(self, command: str) -> bool:
        return self._prefetched is not None and self._prefetched[0] is self._now and self._prefetched[1] == command

    def _admissible_actions(self) -> Sequence[str]:
        rules = self.target.rules
        assert rules is not None
        return rules.admissible_actions(rules.state(self.scenario, self.history))

    def _info(self, turn: Turn) -> Info:
        own = turn.original
        return (
            super()._info(turn)
            | {"confidence": own.confidence}
            | ({"dropped_turns": own.dropped} if own.dropped else {})
            | ({"repairs": own.repairs} if own.repairs else {})
        )


def prefetch(moves: Iterable[tuple[gym.Env[Any, Any], str]]) -> bool:
    """Predict the answers to these envs' next actions, so that their `step` need not ask, and say whether that worked.

    Nothing else changes: an env that is then given another action, or whose batch failed, asks for itself. So an error
    surfaces in the episode that caused it.
    """
    commands = []
    for env, action in moves:
        sim = env.unwrapped
        if isinstance(sim, SimEnv) and isinstance(action, str) and sim.started and not sim.ended:
            command = sim.target.command(sim.scenario, action)
            if sim.target.screen(command) is None:
                commands.append((sim, command))
    return predict_ahead(commands)


def predict_ahead(commands: Iterable[tuple[SimEnv, str]]) -> bool:
    """The same for screened commands, in one batch per model."""
    batches: dict[int, list[tuple[SimEnv, Snapshot, Query]]] = defaultdict(list)
    for sim, command in commands:
        batches[id(sim.model)].append((sim, sim.snapshot(), sim._query(command)))
    worked = True
    for batch in batches.values():
        try:
            turns = run_sim_steps(
                partial(_ask_gathered, batch[0][0].model), [(sim.target, query) for sim, _, query in batch]
            )
        except ModelError:
            worked = False
        else:
            for (sim, now, query), turn in zip(batch, turns, strict=True):
                sim._prefetched = (now, query.action, turn)
    return worked


def _ask_gathered(model: WorldModel, queries: Sequence[Query]) -> list[Prediction]:
    """In one batch with whatever other threads ask the model, unless it takes many calls at once."""
    if getattr(model, "concurrent", False):
        return call_model(model, queries)
    return _GATHERERS.setdefault((os.getpid(), id(model)), DynamicBatcher(partial(call_model, model)))(queries)


def _directives(steering: object) -> tuple[str, ...]:
    directives = (steering,) if isinstance(steering, str) else steering
    if not isinstance(directives, list | tuple) or not all(isinstance(line, str) for line in directives):
        raise ConfigError(f"steering is a string or a list of strings, not {short_repr(steering)}")
    return tuple(directives)
