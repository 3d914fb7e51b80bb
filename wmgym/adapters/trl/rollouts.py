"""The `rollout_func` and the reward of TRL's `GRPOTrainer`, for a policy that plays a sim."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from random import Random
from typing import Any

from datasets import Dataset
from trl.models.utils import unwrap_model_for_generation

from wmgym.adapters.trl.policy import Overheard, Policy
from wmgym.adapters.trl.sampler import Stream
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
    """Plays all of a batch's episodes side by side under `StateCheckReward`. `docs/guides/rl.md` explains the arguments.

    Give the trainer the object as `rollout_func`, its `reward` as `reward_funcs` and its `dataset()`.

    Attributes:
        episodes: Those of the last batch.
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
                raise ConfigError(f"{name} is a number from 0 to below 1, not {short_repr(value)}")
        shared = pop_env_options(options) | {"steering": options.pop("steering", ())}
        self._target = built = make_target(target, **options)
        self._options: dict[str, Any] = {
            "split": built.training_split,
            **shared,
            "model": load_model(model, target=built),
        }
        self._judge = partial(StateCheckReward, checks=built.sub_goals() if checks is None else checks)
        with self._judge(twin := make_sim(built, **self._options)):  # Wrong options fail now, and not in training.
            self._tasks = twin.tasks
        self._prompt, self._reply_tokens = ReActPrompt(built.manual, prompt), check_int("reply_tokens", reply_tokens)
        self._penalties, self._tolerance = (loop_penalty, invalid_penalty), tolerance
        self._patience = None if patience is None else check_int("patience", patience)
        self._envs: BatchedVectorEnv | None = None
        self.episodes: list[Episode] = []

    def dataset(self) -> Dataset:
        """A row per task of the split, up to a sample of 100,000, whose `prompt` is the task's id."""
        tasks = self._tasks if len(self._tasks) <= MAX_TASKS else Random(0).sample(self._tasks, MAX_TASKS)
        return Dataset.from_dict({"prompt": list(tasks)})

    def __call__(self, prompts: list[str], trainer: Any) -> dict[str, Any]:
        """One episode per task id. If more of them error than is tolerated, the error is raised."""
        if trainer.args.use_vllm:
            raise ConfigError("Rollouts samples from the trainer's own network; leave out use_vllm")
        if self._envs is None or self._envs.num_envs < len(prompts):
            self.close()
            wrappers: list[WrapperFactory] = [self._judge, partial(Overheard, hopeless=self._hopeless)]
            self._envs = make_sim_vector(self._target, len(prompts), wrappers=wrappers, **self._options)
        first = (trainer.state.global_step * trainer.args.world_size + trainer.args.process_index) * len(prompts)
        with _sampling(trainer) as network:
            policy = Policy(network, trainer, self._prompt, self._reply_tokens)
            for env in self._envs.envs:
                env.set_wrapper_attr("policy", policy)
            self.episodes = sorted(rollout(self._envs, policy, zip(prompts, count(first))), key=lambda own: own.seed)
        self._stop_at_an_outage()
        # TRL needs a token in each row.
        blank = Stream([trainer.processing_class.eos_token_id])
        blank.add(blank.prompt)
        streams = [blank if own.error else policy.streams[own.seed] for own in self.episodes]
        return {
            "prompt_ids": [own.prompt for own in streams],
            "completion_ids": [own.completion for own in streams],
            "logprobs": [own.logprobs for own in streams],
            "env_mask": [own.sampled for own in streams],
            "episode": self.episodes,
        }

    def reward(self, episode: list[Episode], log_metric: Any = None, **_: Any) -> list[float | None]:
        """Each episode's true reward less the penalties. An errored one has none, so TRL leaves it out of its group."""
        if log_metric:
            log_metric("success", sum(own.success for own in episode) / len(episode))
            log_metric("false_success", sum(map(_falsely_claimed, episode)) / len(episode))
            log_metric("errored", sum(own.error is not None for own in episode) / len(episode))
        return [None if own.error else own.reward - self._penalty(own) for own in episode]

    def close(self) -> None:
        """Close its envs and engines."""
        if self._envs is not None:
            self._envs.close()
        self._envs = None

    def _slips(self, turns: Iterable[Turn]) -> Iterator[tuple[bool, bool]]:
        """Whether each turn is a loop, and whether it was refused."""
        seen = set()
        for turn in turns:
            yield (turn.action, turn.observation) in seen, turn.screened or self._target.is_refusal(turn.observation)
            seen.add((turn.action, turn.observation))

    def _penalty(self, episode: Episode) -> float:
        return sum(self._penalties[0] * loop + self._penalties[1] * bad for loop, bad in self._slips(episode.turns))

    def _hopeless(self, history: History) -> bool:
        return self._patience is not None and sum(map(any, self._slips(history))) >= self._patience

    def _stop_at_an_outage(self) -> None:
        failed = [own.error for own in self.episodes if own.error]
        if not failed:
            return
        kind, _, cause = failed[0].partition(": ")
        account = f"{len(failed)} of {len(self.episodes)} episodes errored; the first: {cause}"
        if len(failed) > self._tolerance * len(self.episodes):
            raise getattr(errors, kind, errors.WmgymError)(f"training stops, as {account}")
        warnings.warn(f"{account}; they are not learned from", stacklevel=3)


def _falsely_claimed(episode: Episode) -> bool:
    return not episode.success and any(turn.original.outcome == "success" for turn in episode.turns)


@contextmanager
def _sampling(trainer: Any) -> Iterator[Any]:
    """The network, without dropout or gradient checkpoints."""
    training = trainer.model.training
    with unwrap_model_for_generation(trainer.model_wrapped, trainer.accelerator) as network:
        network.eval()
        try:
            yield network
        finally:
            network.train(training)
