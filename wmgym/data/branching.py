"""Early experience: the results of other actions in the states that an expert visited."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from wmgym.agents.candidates import propose_actions
from wmgym.core.episode import Episode, iter_transcripts
from wmgym.core.errors import EngineError, ModelError
from wmgym.core.real import RealEnv
from wmgym.core.records import Snapshot
from wmgym.core.sim import SimEnv
from wmgym.core.stepping import step_from_snapshots
from wmgym.core.target import AgentLike
from wmgym.core.traits import name_of
from wmgym.core.twin import TwinEnv


def make_branches(expert: Episode, twin: TwinEnv, agent: AgentLike, width: int) -> Iterator[Episode]:
    """For each state, up to `width` episodes that follow the expert there, take another action and stop.

    Those are the agent's, and admissible ones if the target's rules list them. One that gets no answer has an `error`.
    """
    target, scenario = twin.target, expert.scenario
    states = list(iter_transcripts(expert, target.offered(scenario)))
    if rules := target.rules:
        hints = (target.hints(scenario, rules.admissible_actions(rules.state(scenario, own.history))) for own in states)
        states = [replace(seen, admissible_actions=tuple(own)) for seen, own in zip(states, hints, strict=True)]
    moves = [
        (Snapshot(scenario=scenario, history=seen.history, seed=expert.seed), action)
        for seen, taken, options in zip(states, expert.actions, propose_actions(agent, states, width + 1), strict=True)
        for action in [own for own in options if target.command(scenario, own) != taken][:width]
    ]
    blank = replace(
        expert,
        reward=0.0,
        error=None,
        agent=name_of(agent),
        engine=twin.engine.version if isinstance(twin, RealEnv) else None,
        model=name_of(twin.model) if isinstance(twin, SimEnv) else None,
    )
    return _tried(blank, twin, moves)


def _tried(blank: Episode, twin: TwinEnv, moves: list[tuple[Snapshot, str]]) -> Iterator[Episode]:
    try:
        ends = [replace(blank, turns=tuple(own.history)) for own in step_from_snapshots(twin, moves)]
    except (ModelError, EngineError) as error:
        if len(moves) == 1:
            yield replace(blank, turns=(), error=f"{type(error).__name__}: {error}")
        else:
            yield from (own for move in moves for own in _tried(blank, twin, [move]))
    else:
        yield from (replace(own, reward=float(own.success)) for own in ends)
