"""A chat model in training, as an agent that keeps each episode's tokens."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym

from wmgym.adapters.trl.conversation import Joints
from wmgym.adapters.trl.sampler import Sampler, Stream
from wmgym.agents.parsing import parse_action
from wmgym.agents.react import ReActPrompt
from wmgym.core.errors import AgentError
from wmgym.core.records import History, Transcript
from wmgym.core.twin import Info, Step, twin_of


class Policy:
    """Plays one batch of episodes, which have distinct seeds. A reply with no action is run as it is, and so refused.

    Attributes:
        streams: By seed.
    """

    def __init__(self, network: Any, trainer: Any, prompt: ReActPrompt, reply_tokens: int) -> None:
        tokenizer, settings = trainer.processing_class, trainer.args
        self._joints, self._prompt = Joints(tokenizer, settings.chat_template_kwargs), prompt
        self._sampler = Sampler(network, {self._joints.end, tokenizer.eos_token_id}, settings.temperature)
        self._context = getattr(network.config.get_text_config(), "max_position_embeddings", None) or 2**31
        self._room = settings.max_completion_length or self._context
        self._reply_tokens = min(reply_tokens, self._room)
        self.streams: dict[int, Stream] = {}

    def act(self, transcripts: Sequence[Transcript]) -> list[str]:
        """One action per transcript."""
        for seen in transcripts:
            if seen.seed not in self.streams:
                opening = self._joints.opening(self._prompt.question(seen).messages(0))
                if len(opening) + self._reply_tokens > self._context:
                    raise AgentError(
                        f"a first prompt of {len(opening):,} tokens outgrows the {self._context:,} it reads"
                    )
                self.streams[seen.seed] = Stream(opening)
        replies = self._sampler.reply([self.streams[seen.seed] for seen in transcripts], self._reply_tokens)
        texts = (self._joints.tokenizer.decode(own[: -1 if own[-1] == self._joints.end else None]) for own in replies)
        return [parse_action(text) or text for text in texts]

    def hears(self, seed: int, observation: str, info: Info) -> bool:
        """Add an observation to its episode, if that leaves room for a reply."""
        hints, stream = info.get("admissible_actions"), self.streams[seed]
        seen = Transcript(task=info["task"], first_observation=observation, history=History(), admissible_actions=hints)
        bridge = self._joints.bridge(self._prompt.newest(seen))[stream.completion[-1] == self._joints.end :]
        length = len(stream.completion) + len(bridge) + self._reply_tokens
        if fits := length <= min(self._room, self._context - len(stream.prompt)):
            stream.add(bridge)
        return fits


class Overheard(gym.Wrapper[str, str, str, str]):
    """Passes observations to the `policy` that is set on it. It truncates an episode that has no room or no hope."""

    any_thread = True
    policy: Policy

    def __init__(self, env: gym.Env[str, str], hopeless: Callable[[History], bool]) -> None:
        super().__init__(env)
        self._hopeless = hopeless

    def step(self, action: str) -> Step:
        """Step the env."""
        observation, reward, terminated, truncated, info = self.env.step(action)
        if not (terminated or truncated):
            now = twin_of(self).snapshot()
            truncated = self._hopeless(now.history) or not self.policy.hears(now.seed, observation, info)
        return observation, float(reward), terminated, truncated, info
