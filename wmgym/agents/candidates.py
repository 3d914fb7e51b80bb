"""The actions that are worth trying at a moment."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from random import Random

from wmgym.core.protocols import call_agent
from wmgym.core.records import Transcript, step_seed
from wmgym.core.target import AgentLike


def propose_actions(agent: AgentLike, transcripts: Sequence[Transcript], limit: int) -> list[list[str]]:
    """Return up to `limit` distinct actions for each transcript, starting with the agent's action.

    The others are random admissible actions or, if none are listed, the agent's actions under other seeds.
    """
    groups = []
    for transcript in transcripts:
        seeds = [] if transcript.admissible_actions else [step_seed(transcript.seed, -i) for i in range(1, limit)]
        groups.append([transcript, *(replace(transcript, seed=seed) for seed in seeds)])
    agent_actions = iter(call_agent(agent, [transcript for group in groups for transcript in group]))
    proposals = []
    for transcript, group in zip(transcripts, groups, strict=True):
        admissible = transcript.admissible_actions or ()
        shuffled = Random(step_seed(transcript.seed, len(transcript.history))).sample(admissible, len(admissible))
        actions = [next(agent_actions) for _ in group] + shuffled
        proposals.append(list(dict.fromkeys(actions))[:limit])
    return proposals
