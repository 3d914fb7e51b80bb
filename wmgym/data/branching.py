"""Early experience: the results of other actions in the states that an expert visited."""

from collections.abc import Sequence
from dataclasses import replace

from wmgym.agents.look_ahead import propose_actions
from wmgym.core.batching import retry_individually
from wmgym.core.episode import Episode, iter_transcripts
from wmgym.core.errors import EngineError, ModelError, WmgymError
from wmgym.core.real import RealEnv
from wmgym.core.records import Snapshot
from wmgym.core.sim import SimEnv
from wmgym.core.stepping import step_from_snapshots
from wmgym.core.target import AgentLike
from wmgym.core.traits import name_of
from wmgym.core.twin import TwinEnv

Move = tuple[Snapshot, str]


def make_branches(expert: Episode, twin: TwinEnv, agent: AgentLike, width: int) -> list[Episode]:
    """For each of the expert's states, return up to `width` episodes that reach it, take another action and stop.

    The other actions come from `agent`, and from the admissible actions if the target has rules. If the model or the
    engine fails on a branch, that episode has an `error`.
    """
    target, scenario = twin.target, expert.scenario
    transcripts = list(iter_transcripts(expert, target.offered(scenario)))
    if target.rules:
        for i, transcript in enumerate(transcripts):
            admissible = target.rules.admissible_actions(target.rules.state(scenario, transcript.history))
            transcripts[i] = replace(transcript, admissible_actions=tuple(target.hints(scenario, admissible)))
    proposals = propose_actions(agent, transcripts, width + 1)
    moves: list[Move] = []
    for transcript, expert_action, actions in zip(transcripts, expert.actions, proposals, strict=True):
        snapshot = Snapshot(scenario=scenario, history=transcript.history, seed=expert.seed)
        alternatives = [action for action in actions if target.command(scenario, action) != expert_action]
        moves += [(snapshot, action) for action in alternatives[:width]]
    engine = twin.engine.version if isinstance(twin, RealEnv) else None
    model = name_of(twin.model) if isinstance(twin, SimEnv) else None
    blank = replace(expert, turns=(), reward=0.0, error=None, agent=name_of(agent), engine=engine, model=model)

    def play(batch: Sequence[Move]) -> list[Episode]:
        episodes = [replace(blank, turns=tuple(end.history)) for end in step_from_snapshots(twin, batch)]
        return [replace(episode, reward=float(episode.success)) for episode in episodes]

    def on_error(move: Move, error: WmgymError) -> Episode:
        if not isinstance(error, ModelError | EngineError):
            raise error
        return replace(blank, error=f"{type(error).__name__}: {error}")

    return retry_individually(play, moves, WmgymError, on_error)
