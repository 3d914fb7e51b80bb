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
        """One action per transcript."""
        for transcript in transcripts:
            if transcript.seed not in self.streams:
                opening = self._template.opening(self._prompt.question(transcript).messages(0))
                if len(opening) + self._reply_tokens > self._context:
                    raise AgentError(
                        f"a first prompt of {len(opening):,} tokens outgrows the {self._context:,} it reads"
                    )
                self.streams[transcript.seed] = TokenStream(opening)
        replies = self._sampler.reply([self.streams[transcript.seed] for transcript in transcripts], self._reply_tokens)
        texts = (
            self._template.tokenizer.decode(own[: -1 if own[-1] == self._template.end else None]) for own in replies
        )
        return [parse_action(text) or text for text in texts]

    def append_observation(self, seed: int, observation: str, info: Info) -> bool:
        """Add an observation to its episode, if that leaves room for a reply."""
        hints, stream = info.get("admissible_actions"), self.streams[seed]
        transcript = Transcript(
            task=info["task"], first_observation=observation, history=History(), admissible_actions=hints
        )
        between_replies = self._template.between_replies(self._prompt.newest(transcript))[
            stream.completion[-1] == self._template.end :
        ]
        length = len(stream.completion) + len(between_replies) + self._reply_tokens
        if fits := length <= min(self._max_completion_tokens, self._context - len(stream.prompt)):
            stream.add(between_replies)
        return fits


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
            now = twin_of(self).snapshot()
            truncated = self._out_of_patience(now.history) or not self.policy.append_observation(
                now.seed, observation, info
            )
        return observation, float(reward), terminated, truncated, info
