"""Several agents as one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from random import Random

from wmgym.core.protocols import call_agent
from wmgym.core.records import Transcript
from wmgym.core.target import AgentLike
from wmgym.core.traits import name_of


class Mixture:
    """Each episode is played by one of the agents that cover its task, drawn by its seed. Repeats weigh more."""

    def __init__(self, agents: Sequence[AgentLike]) -> None:
        self.mixed_agents, self.name = agents, " + ".join(map(name_of, agents))
        self.covers = self._covers if all(getattr(agent, "covers", None) for agent in agents) else None

    def agent_for_episode(self, task: str, seed: int) -> AgentLike:
        """Who plays an episode."""
        return Random(f"{task} {seed}").choice(self._able(task) or self.mixed_agents)

    def act(self, transcripts: Sequence[Transcript]) -> list[str]:
        """One action per transcript, with each agent asked once."""
        places: dict[int, list[int]] = defaultdict(list)
        for i, seen in enumerate(transcripts):
            places[self.mixed_agents.index(self.agent_for_episode(seen.task, seen.seed))].append(i)
        actions: dict[int, str] = {}
        for agent, own in places.items():
            actions.update(zip(own, call_agent(self.mixed_agents[agent], [transcripts[i] for i in own]), strict=True))
        return [actions[i] for i in range(len(transcripts))]

    def _covers(self, task: str) -> bool:
        return bool(self._able(task))

    def _able(self, task: str) -> list[AgentLike]:
        return [
            agent for agent in self.mixed_agents if (covers := getattr(agent, "covers", None)) is None or covers(task)
        ]
