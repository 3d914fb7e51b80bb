"""`wmgym train`."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from wmgym.cli.options import Targets
from wmgym.cli.terminal import console, progress_bars
from wmgym.core.errors import ConfigError, require_extra
from wmgym.core.registry import registered_name
from wmgym.core.target import BUNDLED_MODELS
from wmgym.prompts.format import STORED_FORMAT_FILE
from wmgym.training.config import BLOCK, TrainConfig
from wmgym.training.texts import apart

if TYPE_CHECKING:
    from wmgym.training.trainer import Status

_TUNING_RATE, _LORA_RATE = 2e-5, 5e-4


def train(
    files: Annotated[
        list[Path], Argument(help="Episode files from `wmgym collect`, and with --base text: .txt or .md.")
    ],
    out: Annotated[Path, Option(help="The folder to write. It loads as --model hf:FOLDER or diffusion:FOLDER.")],
    target: Targets = None,
    minutes: Annotated[float | None, Option(help="The budget in training time, over all resumes.")] = None,
    steps: Annotated[int | None, Option(help="The budget in updates. With both, the first to run out counts.")] = None,
    episodes_limit: Annotated[
        int | None, Option(help="Train on only the first this many episodes of each file.")
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Go on from the folder's last checkpoint, if it has one.")] = False,
    width: Annotated[int, Option(help="The hidden size, a multiple of 32.")] = TrainConfig.width,
    layers: Annotated[int, Option(help="The number of layers.")] = TrainConfig.layers,
    batch_tokens: Annotated[int, Option(help="Tokens per update.")] = TrainConfig.batch_tokens,
    learning_rate: Annotated[
        float | None, Option(help="The peak. The default is 3e-3, with --base 2e-5, with --lora or a small base 5e-4.")
    ] = None,
    seed: Annotated[int, Option(help="Seeds the first weights and the order of batches.")] = TrainConfig.seed,
    device: Annotated[str, Option(help="cpu, cuda, cuda:1 ...")] = TrainConfig.device,
    bf16: Annotated[bool, Option("--bf16", help="Faster on GPUs and CPUs with bfloat16 units, else slower.")] = False,
    compiled: Annotated[bool, Option("--compile", help="Use torch.compile, which needs a C++ compiler.")] = False,
    base: Annotated[str | None, Option(help="Fine-tune this model: bundled, a hub id or a folder.")] = None,
    lora: Annotated[bool, Option("--lora", help="With --base, train a LoRA adapter only.")] = False,
    prompt: Annotated[
        str | None, Option(help="With --base, the prompt format. The default is the one it implies.")
    ] = None,
    echo_weight: Annotated[
        float, Option(help="With --base, the weight of a turn that merely echoes its input, from 0 to 1.")
    ] = 1.0,
    objective: Annotated[
        Literal["autoregressive", "diffusion"],
        Option(case_sensitive=False, help="Write replies left to right, or fill in masked blocks."),
    ] = "autoregressive",
    block: Annotated[
        int | None, Option(help=f"With --objective diffusion, the largest block. The default is {BLOCK} tokens.")
    ] = None,
) -> None:
    """Train a small world model from scratch, or fine-tune a pretrained one.

    It saves every three minutes and on Ctrl-C.
    """
    if not base and (lora or prompt or echo_weight != 1):
        raise ConfigError("--lora, --prompt and --echo-weight are for fine-tuning; pass --base")
    if base and (compiled or (width, layers) != (TrainConfig.width, TrainConfig.layers)):
        raise ConfigError("--width, --layers and --compile are for training from scratch; leave them out with --base")
    if not 0 <= echo_weight <= 1:
        raise ConfigError(f"--echo-weight is from 0 to 1, not {echo_weight}")
    diffusion = objective == "diffusion"
    if block is not None and not diffusion:
        raise ConfigError("--block is for masked diffusion; pass --objective diffusion")
    if diffusion and (lora or echo_weight != 1 or compiled):
        raise ConfigError("--objective diffusion takes no --lora, --echo-weight or --compile")
    base = base and base.removeprefix("hf:").removeprefix("diffusion:")
    if base in BUNDLED_MODELS and (lora or prompt or echo_weight != 1):
        raise ConfigError(f"--base {base} takes no --lora, --prompt or --echo-weight")
    if diffusion and prompt and base and _is_small(base):
        raise ConfigError("a small model keeps its own prompt; leave out --prompt")
    if apart(files)[1] and not base:
        raise ConfigError("plain text is for continued pre-training; pass --base")
    # A run that was begun as a language model's goes on as one.
    small = (
        bool(base)
        and _is_small(str(base))
        and not (lora or prompt or echo_weight != 1 or (out / STORED_FORMAT_FILE).exists())
    )
    usual_rate = _LORA_RATE if lora or small else _TUNING_RATE if base else TrainConfig.learning_rate
    recipe = TrainConfig(
        minutes=minutes,
        steps=steps,
        episodes_limit=episodes_limit,
        width=width,
        layers=layers,
        batch_tokens=batch_tokens,
        learning_rate=usual_rate if learning_rate is None else learning_rate,
        seed=seed,
        device=device,
        bf16=bf16,
        compile=compiled,
        block=(BLOCK if block is None else block) if diffusion else None,
    )
    for name in target or ():
        registered_name(name)
    if base and not small:
        with require_extra("hf", "--base"):
            from wmgym.cli.tune import prepared
            from wmgym.training.tuner import Start
        start = Start(base=base, lora=lora)
        tuner, lessons = prepared(files, out, start, recipe, prompt, echo_weight, resume)
        run = tuner.run(lessons)
    else:
        run = _small_run(files, out, recipe, resume, base)
    with progress_bars() as bars, closing(run):
        bar = bars.add_task("Training", total=1, detail="")
        for status in run:
            detail = f"step {status.step:,}, loss {status.loss:.4f}"
            bars.update(bar, completed=recipe.spent(status.step, status.seconds), detail=detail)
            if status.exact_match is not None:
                match = f"exact match {status.exact_match:.2%} on {status.scored_steps:,} held-out steps"
                bars.console.print(f"{detail}, {status.tokens:,} tokens, {match}", soft_wrap=True)
    print(f"Wrote {out}; use it with --model {'diffusion' if diffusion else 'hf'}:{out}")


def _is_small(base: str) -> bool:
    return base in BUNDLED_MODELS or (Path(base).expanduser() / "wmgym.json").is_file()


def _small_run(
    paths: list[Path], out: Path, recipe: TrainConfig, resume: bool, base: str | None
) -> Generator[Status, None, None]:
    # These import torch, which the other commands may not need.
    import torch

    from wmgym.training.corpus import Corpus
    from wmgym.training.setup import make_trainer

    torch.set_flush_denormal(True)  # A sure model's gradients are full of them, and they are slow.
    files, texts = apart(paths)
    if base in BUNDLED_MODELS and not files:
        raise ConfigError(f"--base {base} needs an episode file, which says of what target; or name the model's folder")
    trainer = make_trainer(files, out, recipe, resume=resume, base=base)
    with console(stderr=True).status("Reading episodes"):
        corpus = Corpus.read(
            files,
            trainer.target,
            trainer.episode_tokenizer,
            out / "tokens",
            others=trainer.others,
            limit=recipe.episodes_limit,
            texts=texts,
        )
    tokens = sum(map(len, corpus.training))
    unit = "episodes" if trainer.episode_tokenizer.context_config.history else "distinct steps"
    unit += " and passages" * bool(texts)
    print(f"{len(corpus.training):,} {unit} of {tokens:,} tokens; {len(corpus.held_out):,} held out", flush=True)
    return trainer.run(corpus)
