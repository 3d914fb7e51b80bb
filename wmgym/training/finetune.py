"""Fine-tuning a pretrained `transformers` model as a world model, in full or with LoRA."""

import re
import shutil
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, field
from itertools import count, islice
from pathlib import Path

import numpy as np
import torch
from peft import LoraConfig, get_peft_model
from torch import Tensor
from torch.nn.functional import cross_entropy

from wmgym.core.episode import Episode, read_episodes
from wmgym.core.errors import ConfigError, DataError, reraise_as
from wmgym.core.records import Outcome, Turn
from wmgym.core.registry import make_target
from wmgym.llm.pretrained import Pretrained
from wmgym.llm.settings import HFSettings
from wmgym.models.diffusion.published import MASKED_LM, MaskedPretrained
from wmgym.prompts.format import STORED_FORMAT_FILE, PromptFormat, load_format
from wmgym.prompts.prompter import Prompter
from wmgym.training.config import FineTuneConfig, TrainConfig
from wmgym.training.denoising import Blocks, draw_block_size
from wmgym.training.loop import STATE_FILE, Status, TrainingLoop
from wmgym.training.texts import read_passages

LORA_RANK = 16
WARM_UP_SHARE = 0.05
MAX_TOKENS = 8192
ECHOED_SHARE = 0.8


@dataclass(kw_only=True)
class Example:
    """A row of tokens, and each token's weight in the loss. Prompt tokens have the weight 0."""

    text: str = ""
    tokens: list[int] = field(default_factory=list)
    weights: list[float] = field(default_factory=list)


class FineTuner(TrainingLoop[Sequence[Example]]):
    """Trains with AdamW, with a loss on the tokens of observations."""

    def __init__(
        self, fine_tune: FineTuneConfig, prompt_format: PromptFormat, config: TrainConfig, folder: Path, resume: bool
    ) -> None:
        resuming = resume and (folder / STATE_FILE).exists()
        if not resuming and any((folder / name).exists() for name in ("config.json", "adapter_config.json")):
            raise ConfigError(f"{folder} already holds a model; set resume (--resume), or choose another folder")
        base, base_folder = fine_tune.base, Path(fine_tune.base).expanduser()
        if (base_folder / "adapter_config.json").exists():
            raise ConfigError(f"{base} is a LoRA adapter; continue its run with resume (--resume), or name its base")
        if base_folder.is_dir():  # An adapter stores the path of its base, which must work from any working folder.
            base = str(base_folder.resolve())
        torch.manual_seed(config.seed)
        settings = HFSettings(device=config.device, dtype="bfloat16" if fine_tune.lora and config.bf16 else "float32")
        self.model = MaskedPretrained(base, settings) if config.block else Pretrained(base, settings)
        if isinstance(self.model, MaskedPretrained) and self.model.family is not MASKED_LM:
            raise ConfigError(f"the base for diffusion must be a masked language model or a small model, got {base}")
        self.config, self._format, self._folder = config, prompt_format, folder
        self._network = self.model.network
        if fine_tune.lora:
            lora = LoraConfig(r=LORA_RANK, lora_alpha=2 * LORA_RANK, target_modules="all-linear", task_type="CAUSAL_LM")
            self._network = get_peft_model(self._network, lora)
        self._weights = {name: weight for name, weight in self._network.named_parameters() if weight.requires_grad}
        self._optimizer = torch.optim.AdamW(self._weights.values(), weight_decay=0.0)
        prompt = prompt_format.model_dump_json()
        self._run_options = {"base": base, "lora": fine_tune.lora, "prompt": prompt, "block": config.block}
        if resuming:
            self._resume()

    def run(self, examples: Sequence[Example]) -> Generator[Status, None, None]:
        """Train on these examples, as `fit` describes. No examples are held out."""
        self._network.train()
        return self.fit(_endless_batches(examples, self.config.batch_tokens, self.config.seed), lambda: self.status)

    def save(self) -> None:
        """Write a folder that `hf:` loads, and the state that is needed to resume. Each file is replaced atomically."""
        staging = self._folder / "saving.part"
        shutil.rmtree(staging, ignore_errors=True)
        self._network.save_pretrained(staging)
        self.model.tokenizer.save_pretrained(staging)
        (staging / STORED_FORMAT_FILE).write_text(self._format.model_dump_json(indent=2), encoding="utf-8")
        state = {"weights": self._weights, "optimizer": self._optimizer.state_dict(), "status": asdict(self.status)}
        torch.save(state | {"about": self._run_options}, staging / STATE_FILE)
        for file in sorted(staging.iterdir(), key=lambda file: file.name != STATE_FILE):
            file.replace(self._folder / file.name)
        staging.rmdir()

    def _resume(self) -> None:
        with reraise_as(DataError, f"{self._folder / STATE_FILE} is damaged"):
            state = torch.load(self._folder / STATE_FILE, map_location="cpu", weights_only=True)
            for name, value in self._run_options.items():
                if state.get("about", {}).get(name) != value:
                    raise ConfigError(f"the run in {self._folder} was started with another {name} (--{name})")
            self._network.load_state_dict(state["weights"], strict=False)
            self._optimizer.load_state_dict(state["optimizer"])
            self.status = Status(**state["status"])

    def _update(self, batch: Sequence[Example]) -> tuple[int, float]:
        """Run one row at a time, so that no padding is computed, and compute logits only where there is a loss."""
        config, status = self.config, self.status
        torch.manual_seed(config.seed + status.step)  # So that dropout is the same after a resume.
        self._optimizer.zero_grad()
        total_weight = sum(sum(example.weights) for example in batch)
        loss = 0.0
        for example in batch:
            tokens = torch.tensor(example.tokens, device=config.device)
            weights = torch.tensor(example.weights, device=config.device)
            with torch.autocast(tokens.device.type, torch.bfloat16, enabled=config.bf16):
                if isinstance(self.model, MaskedPretrained) and config.block:
                    row_loss = _denoising_loss(self.model, tokens, weights, config.block) / len(batch)
                else:
                    row_loss = self._weighted_nll(tokens, weights) / total_weight
            row_loss.backward()
            loss += row_loss.item()
        self._check_finite(loss)
        torch.nn.utils.clip_grad_norm_(self._weights.values(), 1.0)
        spent = config.progress(status.step, status.seconds)
        self._optimizer.param_groups[0]["lr"] = config.learning_rate * min(0.1 + spent / WARM_UP_SHARE, 1 - spent)
        self._optimizer.step()
        return sum(len(example.tokens) for example in batch), loss

    def _weighted_nll(self, tokens: Tensor, weights: Tensor) -> Tensor:
        positions = weights.nonzero()[:, 0]
        [logits] = self._network(tokens[None], logits_to_keep=positions - 1, use_cache=False).logits
        if len(logits) != len(positions):  # Some models ignore `logits_to_keep`.
            logits = logits[positions - 1]
        return (cross_entropy(logits.float(), tokens[positions], reduction="none") * weights[positions]).sum()


def make_fine_tuner(
    files: Sequence[Path],
    texts: Sequence[Path],
    folder: Path,
    config: TrainConfig,
    fine_tune: FineTuneConfig,
    resume: bool = False,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> tuple[FineTuner, list[Example], str]:
    """Return a fine-tuner, its examples from the episode files and the texts, and a summary of the examples."""
    episodes = [episode for file in files for episode in islice(read_episodes(file), config.episodes_limit)]
    if files and not episodes:
        raise DataError(f"no episodes in {', '.join(map(str, files))}")
    examples: list[Example] = []
    with ExitStack() as stack:
        names = dict.fromkeys(episode.target for episode in episodes)
        targets = [stack.enter_context(closing(make_target(name))) for name in names]
        prompt_format = load_format(fine_tune.prompt, fine_tune.base, targets[0] if targets else None)
        prompters = {target.name: Prompter(prompt_format, target) for target in targets}
        tuner = FineTuner(fine_tune, prompt_format, config, folder, resume)
        for done, episode in enumerate(episodes, 1):
            examples += _make_examples(episode, prompters[episode.target], tuner.model, fine_tune.echo_weight)
            progress(done, len(episodes))
    for tokens in read_passages(texts, tuner.model.tokens, tuner.model.tokenizer.eos_token_id, tuner.model.context):
        examples.append(Example(tokens=tokens, weights=[0.0] + [1.0] * (len(tokens) - 1)))
    if not examples:
        raise DataError(f"no turns to train on in {', '.join(map(str, files))}")
    sources = f"{len(episodes):,} episodes"
    if texts:
        sources += f" and {len(texts):,} texts"
    return tuner, examples, f"{sources} of {sum(len(example.tokens) for example in examples):,} tokens"


def is_echo(turn: Turn, previous: str) -> bool:
    """Return whether a turn ends nothing, and takes nearly all its words from its action or the previous observation.

    >>> is_echo(Turn(action="set lamp on", observation="lamp: on"), "")
    True
    """
    words, known = (set(re.findall(r"\w+", text.lower())) for text in (turn.observation, f"{turn.action} {previous}"))
    return turn.outcome == Outcome.ONGOING and len(words & known) >= ECHOED_SHARE * len(words)


def _make_examples(episode: Episode, prompter: Prompter, model: Pretrained, echo_weight: float) -> Iterator[Example]:
    """Tokenize each step with the prompt that inference uses. A step that continues the previous row joins it."""
    limit = min(MAX_TOKENS, model.context or MAX_TOKENS)
    current, previous_observation = Example(), episode.scenario.observation
    for question, reply, turn in prompter.training_examples(episode):
        dropped = 0
        while True:
            messages = question.messages(dropped)
            prompt, whole = model.text(messages), model.text([*messages, reply])
            # A chat template may render a past reply differently from how it prompts for a new reply.
            answer = whole[len(prompt) :] if whole.startswith(prompt) else reply["content"] + model.tokenizer.eos_token
            example = current if prompt.startswith(current.text) else Example()
            prompt_tokens, answer_tokens = model.tokens(prompt[len(example.text) :]), model.tokens(answer)
            if len(example.tokens) + len(prompt_tokens) + len(answer_tokens) <= limit:
                break
            if dropped == question.turns:
                raise DataError(f"a step of {episode.task} takes over {limit:,} tokens even without its history")
            dropped = question.next_dropped_count(dropped)
        if example is not current and any(current.weights):
            yield current
        weight = echo_weight if is_echo(turn, previous_observation) else 1.0
        example.text = prompt + answer
        example.tokens += prompt_tokens + answer_tokens
        example.weights += [0.0] * len(prompt_tokens) + [weight] * len(answer_tokens)
        current, previous_observation = example, turn.observation
    if any(current.weights):
        yield current


def _denoising_loss(model: MaskedPretrained, tokens: Tensor, weights: Tensor, largest_block: int) -> Tensor:
    """Return the loss on one block. The row is cut after the block, because every token here attends to all others."""
    end, generator = model.tokenizer.eos_token_id, torch.default_generator
    # A template may add text after an answer's end token. That text is not a target.
    ends = ((tokens == end) & (weights > 0)).long()
    ends_before = ends.cumsum(0) - ends
    in_answer = ends_before == torch.where(weights > 0, 0, ends_before).cummax(0).values
    targets = torch.where((weights > 0) & in_answer, tokens, -1)[None, 1:]
    blocks = Blocks.draw(targets, draw_block_size(largest_block, generator), 1, end, generator)
    noisy = torch.where(blocks.masked, model.mask, blocks.tokens)[0, 0]
    row = torch.cat((tokens[: int(blocks.starts) + 1], noisy))[-(model.context or 0) :]
    return blocks.loss(model.network(row[None]).logits[0, -len(noisy) :][blocks.scored[0, 0]])


def _endless_batches(examples: Sequence[Example], batch_tokens: int, seed: int) -> Iterator[list[Example]]:
    batch: list[Example] = []
    for epoch in count():
        for index in np.random.default_rng((seed, epoch)).permutation(len(examples)):
            batch.append(examples[index])
            if sum(len(example.tokens) for example in batch) >= batch_tokens:
                yield batch
                batch = []
