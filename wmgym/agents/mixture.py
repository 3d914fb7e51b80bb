"""An agent that mixes several agents."""

from collections import defaultdict
from collections.abc import Sequence
from random import Random

from wmgym.core.protocols import call_agent
from wmgym.core.records import Transcript
from wmgym.core.target import AgentLike
from wmgym.core.traits import AgentTraits, name_of


class Mixture:
    """Gives each episode to a random agent that covers its task. List an agent twice to double its share."""

    def __init__(self, agents: Sequence[AgentLike]) -> None:
        self.mixed_agents, self.name = agents, " + ".join(map(name_of, agents))
        self.covers = self._covers if all(AgentTraits(agent).covers for agent in agents) else None

    def agent_for_episode(self, task: str, seed: int) -> AgentLike:
        """Return the agent that plays the episode with this task and seed."""
        return Random(f"{task} {seed}").choice(self._agents_covering(task) or self.mixed_agents)

    def act(self, transcripts: Sequence[Transcript]) -> list[str]:
        """Return one action per transcript. Each agent is called at most once."""
        indices_by_agent: dict[int, list[int]] = defaultdict(list)
        for i, transcript in enumerate(transcripts):
            agent = self.agent_for_episode(transcript.task, transcript.seed)
            indices_by_agent[self.mixed_agents.index(agent)].append(i)
        actions: dict[int, str] = {}
        for agent_index, indices in indices_by_agent.items():
            chosen = call_agent(self.mixed_agents[agent_index], [transcripts[i] for i in indices])
            actions.update(zip(indices, chosen, strict=True))
        return [actions[i] for i in range(len(transcripts))]

    def _covers(self, task: str) -> bool:
        return bool(self._agents_covering(task))

    def _agents_covering(self, task: str) -> list[AgentLike]:
        tests = [AgentTraits(agent).covers for agent in self.mixed_agents]
        return [agent for agent, covers in zip(self.mixed_agents, tests, strict=True) if covers is None or covers(task)]
