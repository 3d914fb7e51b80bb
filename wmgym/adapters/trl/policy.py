"""A chat model in training, as an agent that keeps each episode's tokens."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym

from wmgym.adapters.trl.conversation import TemplateTokens
from wmgym.adapters.trl.sampler import Sampler, TokenStream
from wmgym.agents.parsing import parse_action
from wmgym.agents.react import ReActPrompt
from wmgym.core.errors import AgentError
from wmgym.core.records import History, Transcript
from wmgym.core.twin import Info, Step, twin_of


class Policy:
    """The model in training, as an agent for one batch of episodes. `streams` holds each episode's tokens by its seed.

    If a reply has no action, the whole reply is the action, and the env refuses it.
    """

    def __init__(self, network: Any, trainer: Any, prompt: ReActPrompt, reply_tokens: int) -> None:
        tokenizer, settings = trainer.processing_class, trainer.args
        self._template, self._prompt = TemplateTokens(tokenizer, settings.chat_template_kwargs), prompt
        self._sampler = Sampler(network, {self._template.end, tokenizer.eos_token_id}, settings.temperature)
        self._context = getattr(network.config.get_text_config(), "max_position_embeddings", None) or 2**31
        self._max_completion_tokens = settings.max_completion_length or self._context
        self._reply_tokens = min(reply_tokens, self._max_completion_tokens)
        self.streams: dict[int, TokenStream] = {}

    def act(self, transcripts: Sequence[Transcript]) -> list[str]:
        """Return one action per transcript."""
        for transcript in transcripts:
            if transcript.seed not in self.streams:
                prompt = self._template.opening(self._prompt.question(transcript).messages(0))
                if len(prompt) + self._reply_tokens > self._context:
                    raise AgentError(f"a prompt of {len(prompt):,} tokens overflows the context of {self._context:,}")
                self.streams[transcript.seed] = TokenStream(prompt)
        replies = self._sampler.reply([self.streams[transcript.seed] for transcript in transcripts], self._reply_tokens)
        replies = [reply[:-1] if reply[-1] == self._template.end else reply for reply in replies]
        return [parse_action(text) or text for text in map(self._template.tokenizer.decode, replies)]

    def append_observation(self, seed: int, observation: str, info: Info) -> bool:
        """Add an observation to an episode's tokens if that leaves room for a reply. Return whether it was added."""
        stream = self.streams[seed]
        message = self._prompt.observation_message(observation, info.get("admissible_actions"))
        tokens = self._template.between_replies(message)
        if stream.completion[-1] == self._template.end:
            tokens = tokens[1:]
        length = len(stream.completion) + len(tokens) + self._reply_tokens
        if length > min(self._max_completion_tokens, self._context - len(stream.prompt)):
            return False
        stream.add(tokens)
        return True


class RecordObservations(gym.Wrapper[str, str, str, str]):
    """Passes each observation to `policy`, and truncates an episode that is out of tokens or out of patience."""

    any_thread = True
    policy: Policy

    def __init__(self, env: gym.Env[str, str], out_of_patience: Callable[[History], bool]) -> None:
        super().__init__(env)
        self._out_of_patience = out_of_patience

    def step(self, action: str) -> Step:
        """Step the env."""
        observation, reward, terminated, truncated, info = self.env.step(action)
        if not (terminated or truncated):
            snapshot = twin_of(self).snapshot()
            gave_up = self._out_of_patience(snapshot.history)
            truncated = gave_up or not self.policy.append_observation(snapshot.seed, observation, info)
        return observation, float(reward), terminated, truncated, info
