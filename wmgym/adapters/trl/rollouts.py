"""The `rollout_func` and the reward for training a policy in a sim with TRL's `GRPOTrainer`."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any

from datasets import Dataset
from trl.models.utils import unwrap_model_for_generation

from wmgym.adapters.trl.policy import Policy, RecordObservations
from wmgym.adapters.trl.sampler import TokenStream
from wmgym.agents.react import ReActPrompt
from wmgym.core import errors
from wmgym.core.episode import Episode
from wmgym.core.errors import ConfigError, check_int, short_repr
from wmgym.core.protocols import WorldModel
from wmgym.core.records import History, Turn
from wmgym.core.registry import make_target
from wmgym.core.rollout import rollout
from wmgym.core.rules import Check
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
        checks: Sub-goals that give partial credit. The default is the target's sub-goals.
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
        checks: Sequence[Check] | None = None,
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
        self._add_reward = partial(StateCheckReward, checks=self._target.sub_goals() if checks is None else checks)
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
