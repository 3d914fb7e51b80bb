"""The simulated twin, and the batching of many of them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import gymnasium as gym

from wmgym.core.errors import ConfigError, ModelError, quoted
from wmgym.core.protocols import WorldModel, ask
from wmgym.core.records import Prediction, Query, Scenario, Snapshot, Turn, step_seed
from wmgym.core.target import Target
from wmgym.core.twin import Info, TwinEnv


class SimEnv(TwinEnv):
    """Answers each action with a world model's prediction."""

    def __init__(self, target: Target, model: WorldModel, *, steering: str | Sequence[str] = (), **shared: Any) -> None:
        super().__init__(target, **shared)
        if self._hinting and target.rules is None:
            raise ConfigError(f"admissible_actions in a sim come from the target's rules, and {target.name} has none")
        self.model = model
        self._steering = _directives(steering)
        self._prefetched: tuple[Snapshot, str, Prediction] | None = None

    def _return_to(self, snapshot: Snapshot) -> None:
        self._now = snapshot

    def _start(self, scenario: Scenario, steering: object) -> Scenario:
        directives = self._steering if steering is None else _directives(steering)
        return replace(scenario, steering=directives) if directives else scenario

    def _query(self, command: str) -> Query:
        now = self.snapshot()
        seed = step_seed(now.seed, len(now.history))
        return Query(scenario=now.scenario, history=now.history, action=command, seed=seed)

    def _answer(self, command: str) -> Turn:
        ready, self._prefetched = self._prefetched, None
        if ready and ready[0] is self._now and ready[1] == command:
            return ready[2].as_turn(command)
        return ask(self.model, [self._query(command)])[0].as_turn(command)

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
        )


def prefetch(moves: Iterable[tuple[gym.Env[Any, Any], str]]) -> None:
    """Predict the answers to these envs' next actions in one batch per model, so that their `step` need not ask.

    Nothing else changes: an env that is then given another action, or whose batch failed, asks for itself. So an error
    surfaces in the episode that caused it.
    """
    batches: dict[int, list[tuple[SimEnv, Query]]] = defaultdict(list)
    for env, action in moves:
        sim = env.unwrapped
        if isinstance(sim, SimEnv) and isinstance(action, str) and sim.started and not sim.ended:
            command = sim.target.command(sim.scenario, action)
            if sim.target.screen(command) is None:
                batches[id(sim.model)].append((sim, sim._query(command)))
    for batch in batches.values():
        with suppress(ModelError):
            predictions = ask(batch[0][0].model, [query for _, query in batch])
            for (sim, query), prediction in zip(batch, predictions, strict=True):
                sim._prefetched = (sim.snapshot(), query.action, prediction)


def _directives(steering: object) -> tuple[str, ...]:
    directives = (steering,) if isinstance(steering, str) else steering
    if not isinstance(directives, list | tuple) or not all(isinstance(line, str) for line in directives):
        raise ConfigError(f"steering is a string or a list of strings, not {quoted(steering)}")
    return tuple(directives)
