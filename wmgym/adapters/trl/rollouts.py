"""The `rollout_func` and the reward for training a policy in a sim with TRL's `GRPOTrainer`."""

import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any, Literal

import gymnasium as gym
import torch
from datasets import Dataset
from torch import Tensor
from transformers import DynamicLayer
from trl.models.utils import unwrap_model_for_generation

from wmgym.adapters.trl.conversation import TemplateTokens
from wmgym.agents.parsing import parse_action
from wmgym.agents.react import ReActPrompt
from wmgym.core import errors
from wmgym.core.episode import Episode
from wmgym.core.errors import AgentError, ConfigError, check_int, short_repr
from wmgym.core.protocols import WorldModel
from wmgym.core.records import History, Transcript, Turn
from wmgym.core.registry import make_target
from wmgym.core.rollout import rollout
from wmgym.core.rules import Check
from wmgym.core.target import Target
from wmgym.core.twin import Info, Step, twin_of
from wmgym.core.vector import BatchedVectorEnv
from wmgym.models.loading import load_model
from wmgym.twins import WrapperFactory, make_sim, make_sim_vector, pop_env_options
from wmgym.wrappers import StateCheckReward

MAX_TASKS = 100_000


class Rollouts:
    """Plays a batch of episodes with the trainer's model, in sims that are wrapped in `StateCheckReward`.

    Pass the object to the trainer as `rollout_func`, its `reward` as `reward_funcs`, and its `dataset()` as the data.

    Args:
        target: The name of the target.
        model: The world model.
        checks: Sub-goals that give partial credit, or "sub-goals" for the target's own. By default, only the sub-goals
            of ALFWorld and of your own targets are paid.
        truth: Where the rewards come from, as in `StateCheckReward`.
        loop_penalty: The penalty for each step that repeats an earlier action and observation.
        invalid_penalty: The penalty for each refused action.
        patience: An episode stops after this many repeated or refused steps.
        tolerance: The share of a batch's episodes that may have an error. If more do, the training stops.
        prompt: The agent's prompt file.
        reply_tokens: The maximum number of tokens in one reply.
        **options: The options of `gym.make`. The default `split` is the target's training split.

    Attributes:
        episodes: The episodes of the last batch.
    """

    def __init__(
        self,
        target: str,
        *,
        model: str | WorldModel = "bundled",
        checks: Sequence[Check] | Literal["sub-goals"] | None = None,
        truth: Literal["real", "rules"] | None = None,
        loop_penalty: float = 0.0,
        invalid_penalty: float = 0.0,
        patience: int | None = None,
        tolerance: float = 0.0,
        prompt: str | Path | None = None,
        reply_tokens: int = 128,
        **options: Any,
    ) -> None:
        shares = {"loop_penalty": loop_penalty, "invalid_penalty": invalid_penalty, "tolerance": tolerance}
        for name, value in shares.items():
            if not isinstance(value, int | float) or not 0 <= value < 1:
                raise ConfigError(f"{name} must be at least 0 and below 1, got {short_repr(value)}")
        env_options = pop_env_options(options) | {"steering": options.pop("steering", ())}
        self._target = make_target(target, **options)
        model = load_model(model, target=self._target)
        self._options: dict[str, Any] = {"split": self._target.training_split, **env_options, "model": model}
        checks = _default_checks(self._target) if checks is None else checks
        self._add_reward = partial(StateCheckReward, checks=checks, truth=truth)
        sim = make_sim(self._target, **self._options)
        with self._add_reward(sim):  # Wrong options fail now, and not during training.
            self._tasks = sim.tasks
        self._prompt = ReActPrompt(self._target.manual, prompt)
        self._reply_tokens = check_int("reply_tokens", reply_tokens)
        self._loop_penalty, self._invalid_penalty, self._tolerance = loop_penalty, invalid_penalty, tolerance
        self._patience = None if patience is None else check_int("patience", patience)
        self._envs: BatchedVectorEnv | None = None
        self.episodes: list[Episode] = []

    def dataset(self) -> Dataset:
        """Return one row per task of the split, with the task id as `prompt`. At most 100,000 tasks are sampled."""
        tasks = self._tasks if len(self._tasks) <= MAX_TASKS else Random(0).sample(self._tasks, MAX_TASKS)
        return Dataset.from_dict({"prompt": list(tasks)})

    def __call__(self, prompts: list[str], trainer: Any) -> dict[str, Any]:
        """Play one episode for each task id in `prompts`. Raise an error if more episodes fail than is tolerated."""
        if trainer.args.use_vllm:
            raise ConfigError("Rollouts samples from the trainer's model; leave out use_vllm")
        if self._envs is None or self._envs.num_envs < len(prompts):
            self.close()
            record = partial(RecordObservations, out_of_patience=self._out_of_patience)
            wrappers: list[WrapperFactory] = [self._add_reward, record]
            self._envs = make_sim_vector(self._target, len(prompts), wrappers=wrappers, **self._options)
        first_seed = (trainer.state.global_step * trainer.args.world_size + trainer.args.process_index) * len(prompts)
        with _network_for_sampling(trainer) as network:
            policy = Policy(network, trainer, self._prompt, self._reply_tokens)
            for env in self._envs.envs:
                env.set_wrapper_attr("policy", policy)
            episodes = rollout(self._envs, policy, zip(prompts, count(first_seed)))
            self.episodes = sorted(episodes, key=lambda episode: episode.seed)
        self._check_errors()
        # TRL needs at least one token in each row, even for an errored episode.
        blank = TokenStream([trainer.processing_class.eos_token_id])
        blank.add(blank.prompt)
        streams = [blank if episode.error else policy.streams[episode.seed] for episode in self.episodes]
        return {
            "prompt_ids": [stream.prompt for stream in streams],
            "completion_ids": [stream.completion for stream in streams],
            "logprobs": [stream.logprobs for stream in streams],
            "env_mask": [stream.sampled for stream in streams],
            "episode": self.episodes,
        }

    def reward(self, episode: list[Episode], log_metric: Any = None, **_: Any) -> list[float | None]:
        """Return each episode's true reward minus its penalties. An errored episode gets `None`, so TRL ignores it."""
        episodes = episode  # TRL passes the batch under the name of its column.
        if log_metric:
            log_metric("success", fmean(episode.success for episode in episodes))
            log_metric("false_success", fmean(map(_is_false_success, episodes)))
            log_metric("errored", fmean(episode.error is not None for episode in episodes))
        return [None if episode.error else episode.reward - self._penalty(episode) for episode in episodes]

    def close(self) -> None:
        """Close the envs and their engines."""
        if self._envs is not None:
            self._envs.close()
        self._envs = None

    def _mistakes(self, turns: Iterable[Turn]) -> Iterator[tuple[bool, bool]]:
        """Yield for each turn whether it repeats an earlier turn, and whether its action was refused."""
        earlier = set()
        for turn in turns:
            yield (turn.action, turn.observation) in earlier, turn.screened or self._target.is_refusal(turn.observation)
            earlier.add((turn.action, turn.observation))

    def _penalty(self, episode: Episode) -> float:
        mistakes = self._mistakes(episode.turns)
        return sum(self._loop_penalty * repeated + self._invalid_penalty * refused for repeated, refused in mistakes)

    def _out_of_patience(self, history: History) -> bool:
        return self._patience is not None and sum(map(any, self._mistakes(history))) >= self._patience

    def _check_errors(self) -> None:
        failed = [episode.error for episode in self.episodes if episode.error]
        if not failed:
            return
        error_name, _, cause = failed[0].partition(": ")
        summary = f"{len(failed)} of {len(self.episodes)} episodes errored; the first: {cause}"
        if len(failed) > self._tolerance * len(self.episodes):
            raise getattr(errors, error_name, errors.WmgymError)(f"training stops, because {summary}")
        warnings.warn(f"{summary}; the training ignores these episodes", stacklevel=3)


def _default_checks(target: Target) -> Sequence[Check]:
    """An included target must opt in, so that a new sub-goal never changes the rewards of an existing run."""
    pays = target.pays_sub_goals
    if pays is None:
        pays = not target.sub_goals.__module__.startswith("wmgym.")
    return target.sub_goals() if pays else ()


def _is_false_success(episode: Episode) -> bool:
    return not episode.success and any(turn.original.outcome == "success" for turn in episode.turns)


@contextmanager
def _network_for_sampling(trainer: Any) -> Iterator[Any]:
    """Yield the trainer's network with dropout and gradient checkpointing turned off."""
    training = trainer.model.training
    with unwrap_model_for_generation(trainer.model_wrapped, trainer.accelerator) as network:
        network.eval()
        try:
            yield network
        finally:
            network.train(training)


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


@dataclass(eq=False)
class TokenStream:
    """An episode's tokens. `sampled` is 1 for tokens that the policy wrote. Only those have a log-probability."""

    prompt: list[int]
    completion: list[int] = field(default_factory=list)
    sampled: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)

    def add(self, tokens: Sequence[int], logprob: float | None = None) -> None:
        """Append tokens that the policy reads, or one sampled token with its log-probability."""
        self.completion += tokens
        self.sampled += [int(logprob is not None)] * len(tokens)
        self.logprobs += [logprob or 0.0] * len(tokens)


class Sampler:
    """Samples replies. It keeps the KV cache of the last batch, so that each turn computes only the new tokens."""

    def __init__(self, network: Any, ends: Collection[int], temperature: float) -> None:
        self._network, self._ends, self._temperature = network, ends, temperature
        self._rows: dict[TokenStream, int] = {}
        self._cache: Any = None
        self._mask = torch.empty(0)

    @torch.no_grad()
    def reply(self, streams: Sequence[TokenStream], max_tokens: int) -> list[list[int]]:
        """Sample up to `max_tokens` tokens for each stream, append them to the stream, and return them."""
        self._trim_cache(streams)
        cached = self._mask.sum(1).tolist()
        unread = [(stream.prompt + stream.completion)[count:] for stream, count in zip(streams, cached, strict=True)]
        replies: list[list[int]] = [[] for _ in streams]
        for _ in range(max_tokens):
            active = [i for i, tokens in enumerate(unread) if tokens]
            if not active:
                break
            logprobs = (self._forward(unread)[active].float() / self._temperature).log_softmax(-1)
            chosen = _sample(logprobs)
            chosen_logprobs = logprobs.gather(1, chosen)
            for i, [token], [logprob] in zip(active, chosen.tolist(), chosen_logprobs.tolist(), strict=True):
                streams[i].add([token], logprob)
                replies[i].append(token)
                unread[i] = [] if token in self._ends else [token]
        self._rows = {stream: row for row, stream in enumerate(streams)}
        return replies

    def _trim_cache(self, streams: Sequence[TokenStream]) -> None:
        """Keep only these streams, and close the gaps. A sliding-window or recurrent cache is discarded instead."""
        rows, self._rows = self._rows, {}
        layers = getattr(self._cache, "layers", None)
        if not layers or any(type(layer) is not DynamicLayer for layer in layers) or not rows.keys() >= set(streams):
            self._cache, self._mask = None, torch.zeros(len(streams), 0, dtype=torch.long, device=self._network.device)
            return
        kept = torch.tensor([rows[stream] for stream in streams], device=self._mask.device)
        mask = self._mask[kept]
        positions = mask.argsort(dim=1, stable=True)[:, -int(mask.sum(1).max()) :]
        self._mask = mask.gather(1, positions)
        for layer in layers:
            layer.keys, layer.values = (_select_positions(part, kept, positions) for part in (layer.keys, layer.values))

    def _forward(self, unread: Sequence[list[int]]) -> Tensor:
        """Run the unread tokens, and return the logits after the last token of each row."""
        width, device = max(map(len, unread)), self._mask.device
        tokens = torch.tensor([[0] * (width - len(row)) + row for row in unread], device=device)
        new_mask = torch.tensor([[0] * (width - len(row)) + [1] * len(row) for row in unread], device=device)
        self._mask = torch.cat((self._mask, new_mask), dim=1)
        positions = (self._mask.cumsum(1)[:, -width:] - 1).clamp(min=0)
        output = self._network(
            tokens,
            attention_mask=self._mask,
            position_ids=positions,
            cache=self._cache,
            use_cache=True,
            logits_to_keep=1,
        )
        self._cache = output.cache
        return output.logits[:, -1]


def _sample(logprobs: Tensor) -> Tensor:
    """Sample one token for each row. `multinomial` would draw a number for every token of the vocabulary."""
    bounds = logprobs.exp().cumsum(-1)
    draws = torch.rand_like(bounds[:, :1]) * bounds[:, -1:]
    return torch.searchsorted(bounds, draws, right=True).clamp(max=bounds.shape[1] - 1)


def _select_positions(cached: Tensor, rows: Tensor, positions: Tensor) -> Tensor:
    """Select some positions of some rows from a tensor of shape `[rows, heads, positions, size]`."""
    _, heads, length, size = cached.shape
    starts = (rows[:, None] * heads + torch.arange(heads, device=rows.device)) * length
    indices = (starts[..., None] + positions[:, None]).to(cached.device)
    return cached.reshape(-1, size).index_select(0, indices.flatten()).view(*indices.shape, size)
