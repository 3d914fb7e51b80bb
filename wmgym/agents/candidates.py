"""The actions that are worth trying at a moment."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from random import Random

from wmgym.core.protocols import call_agent
from wmgym.core.records import Transcript, step_seed
from wmgym.core.target import AgentLike


def propose_actions(agent: AgentLike, transcripts: Sequence[Transcript], most: int) -> list[list[str]]:
    """Up to `most` distinct actions for each, the agent's own first.

    The others are drawn from the admissible actions or, without those, are the agent's under other seeds.
    """
    asked = [
        [
            transcript,
            *(
                replace(transcript, seed=step_seed(transcript.seed, -i))
                for i in range(1, 1 if transcript.admissible_actions else most)
            ),
        ]
        for transcript in transcripts
    ]
    answers, found = iter(call_agent(agent, [transcript for own in asked for transcript in own])), []
    for transcript, *others in asked:
        hints = transcript.admissible_actions or ()
        drawn = Random(step_seed(transcript.seed, len(transcript.history))).sample(hints, len(hints))
        found.append(list(dict.fromkeys([next(answers), *(next(answers) for _ in others), *drawn]))[:most])
    return found
