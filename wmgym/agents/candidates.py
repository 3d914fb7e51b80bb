"""The actions that are worth trying at a moment."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from random import Random

from wmgym.core.protocols import call_agent
from wmgym.core.records import Transcript, step_seed
from wmgym.core.target import AgentLike


def candidates(agent: AgentLike, transcripts: Sequence[Transcript], most: int) -> list[list[str]]:
    """Up to `most` distinct actions for each, the agent's own first.

    The others are drawn from the admissible actions or, without those, are the agent's under other seeds.
    """
    asked = [
        [
            seen,
            *(replace(seen, seed=step_seed(seen.seed, -i)) for i in range(1, 1 if seen.admissible_actions else most)),
        ]
        for seen in transcripts
    ]
    answers, found = iter(call_agent(agent, [seen for own in asked for seen in own])), []
    for seen, *others in asked:
        hints = seen.admissible_actions or ()
        drawn = Random(step_seed(seen.seed, len(seen.history))).sample(hints, len(hints))
        found.append(list(dict.fromkeys([next(answers), *(next(answers) for _ in others), *drawn]))[:most])
    return found
