"""A target as a task set for the `verifiers` library, which finds it by the id `wmgym-verifiers`."""

import asyncio
from collections.abc import Iterator
from typing import Any

import gymnasium as gym

from wmgym.agents.parsing import parse_action
from wmgym.agents.react import ReActPrompt
from wmgym.core.errors import require_extra
from wmgym.core.records import History, Transcript
from wmgym.core.registry import make_target
from wmgym.models.loading import load_model
from wmgym.twins import make_real, make_sim
from wmgym.wrappers import StateCheckReward

with require_extra("verifiers", "wmgym.adapters.verifiers"):
    import verifiers.v1 as vf
    from verifiers.v1.harnesses.null import NullHarnessConfig
    from verifiers.v1.runtimes import SubprocessConfig

__all__ = ["WmgymConfig", "WmgymEnv", "WmgymEnvConfig", "WmgymTaskset"]


class WmgymConfig(vf.TasksetConfig):
    """The flags `--env.taskset.*`."""

    target: str = "ALFWorld"
    split: str | None = None
    world_model: str = "bundled"
    """A model string, or "real" for the engine."""
    max_steps: int = 50
    options: dict[str, Any] = {}  # noqa: RUF012
    """The options of the target."""


class _Data(vf.TaskData):
    seed: int


class _Task(vf.Task[_Data, vf.State, vf.TaskConfig]):
    pass


class WmgymTaskset(vf.Taskset[_Task, WmgymConfig]):
    """The tasks of a split, in their order, with the prompt of wmgym's ReAct agent."""

    def load(self) -> Iterator[_Task]:
        """Yield the tasks one at a time."""
        target = make_target(self.config.target, **self.config.options)
        prompt = ReActPrompt(target.manual)
        try:
            for seed, task in enumerate(target.split(self.config.split)[1]):
                scenario = target.scenario(task)
                tools = tuple(target.offered(scenario))
                start = Transcript(task=task, first_observation=scenario.observation, history=History(), tools=tools)
                system, first = (message["content"] for message in prompt.question(start).messages(0))
                yield _Task(_Data(id=task, name=task, seed=seed, system_prompt=system, prompt=first), self.config.task)
        finally:
            target.close()


class WmgymEnvConfig(vf.EnvConfig):
    """The player is a plain chat with no tools, so it needs no sandbox."""

    player: vf.AgentConfig = vf.AgentConfig(harness=NullHarnessConfig(id="null"), runtime=SubprocessConfig())


class WmgymEnv(vf.Env[WmgymEnvConfig]):
    """Plays a task under `StateCheckReward`. A failure of the world model fails the episode, and is never a reward."""

    async def start(self) -> None:
        """Load the target and the model, which all episodes share."""
        config = self.config.taskset
        self._target = make_target(config.target, **config.options)
        self._prompt = ReActPrompt(self._target.manual)
        self._model = None if config.world_model == "real" else load_model(config.world_model, target=self._target)

    async def stop(self) -> None:
        """Close the target, if it was built."""
        if hasattr(self, "_target"):
            self._target.close()

    async def run(self, task: _Task, agents: Any) -> None:
        """Play one episode. Steps block, so they run in threads. The steps of many episodes are predicted together."""
        env = await asyncio.to_thread(self._make_env)
        total, done = 0.0, False
        try:
            _, info = await asyncio.to_thread(env.reset, seed=task.data.seed, options={"task": task.data.id})
            async with agents.player.interaction(task) as interaction:
                segment = await interaction.turn()
                while not (segment.terminated or done):
                    action = parse_action(segment.last_reply) or segment.last_reply
                    observation, reward, terminated, truncated, info = await asyncio.to_thread(env.step, action)
                    total += float(reward)
                    done = terminated or truncated
                    if not done:
                        segment = await interaction.turn(self._prompt.observation_message(observation)["content"])
        finally:
            await asyncio.to_thread(env.close)
        if not interaction.trace.errors:
            interaction.trace.record_reward("true_state", total)
            interaction.trace.record_metric("success", info["success"])

    def _make_env(self) -> gym.Env[str, str]:
        shared = {"split": self.config.taskset.split, "max_steps": self.config.taskset.max_steps}
        twin = make_sim(self._target, model=self._model, **shared) if self._model else make_real(self._target, **shared)
        twin.shares_target = True
        return StateCheckReward(twin) if self._model else twin
