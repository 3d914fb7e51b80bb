"""`wmgym train`."""

from __future__ import annotations

from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from wmgym.cli.terminal import console, progress_bars
from wmgym.core.registry import registered_name
from wmgym.training.recipe import Recipe


def train(
    files: Annotated[list[Path], Argument(help="Episode files, of one target or several, from `wmgym collect`.")],
    out: Annotated[Path, Option(help="The folder to write. It loads as --model hf:FOLDER.")],
    target: Annotated[list[str] | None, Option(help="module:Name, for each target that a module registers.")] = None,
    minutes: Annotated[float | None, Option(help="The budget in training time, over all resumes.")] = None,
    steps: Annotated[int | None, Option(help="The budget in updates. With both, the first to run out counts.")] = None,
    episodes_limit: Annotated[
        int | None, Option(help="Train on only the first this many episodes of each file.")
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Go on from the folder's last checkpoint, if it has one.")] = False,
    width: Annotated[int, Option(help="The hidden size, a multiple of 32.")] = Recipe.width,
    layers: Annotated[int, Option(help="The number of layers.")] = Recipe.layers,
    batch_tokens: Annotated[int, Option(help="Tokens per update.")] = Recipe.batch_tokens,
    learning_rate: Annotated[float, Option(help="The peak learning rate.")] = Recipe.learning_rate,
    seed: Annotated[int, Option(help="Seeds the first weights and the order of batches.")] = Recipe.seed,
    device: Annotated[str, Option(help="cpu, cuda, cuda:1 ...")] = Recipe.device,
    bf16: Annotated[bool, Option("--bf16", help="Faster on GPUs and CPUs with bfloat16 units, else slower.")] = False,
    compiled: Annotated[bool, Option("--compile", help="Use torch.compile, which needs a C++ compiler.")] = False,
) -> None:
    """Train a small world model from scratch.

    It saves every three minutes and on Ctrl-C.
    """
    recipe = Recipe(
        minutes=minutes,
        steps=steps,
        episodes_limit=episodes_limit,
        width=width,
        layers=layers,
        batch_tokens=batch_tokens,
        learning_rate=learning_rate,
        seed=seed,
        device=device,
        bf16=bf16,
        compile=compiled,
    )
    for name in target or ():
        registered_name(name)
    # These import torch, which the other commands may not need.
    from wmgym.training.corpus import Corpus
    from wmgym.training.setup import make_trainer

    trainer = make_trainer(files, out, recipe, resume=resume)
    with console(stderr=True).status("Reading episodes"):
        corpus = Corpus.read(
            files, trainer.target, trainer.dialogue, out / "tokens", others=trainer.others, limit=episodes_limit
        )
    tokens = sum(map(len, corpus.training))
    print(f"{len(corpus.training):,} episodes of {tokens:,} tokens; {len(corpus.held_out):,} held out", flush=True)
    with progress_bars() as bars, closing(trainer.run(corpus)) as run:
        bar = bars.add_task("Training", total=1, detail="")
        for status in run:
            detail = f"step {status.step:,}, loss {status.loss:.4f}"
            bars.update(bar, completed=recipe.spent(status.step, status.seconds), detail=detail)
            if status.exact_match is not None:
                match = f"exact match {status.exact_match:.2%} on {status.scored_steps:,} held-out steps"
                bars.console.print(f"{detail}, {status.tokens:,} tokens, {match}", soft_wrap=True)
    print(f"Wrote {out}; use it with --model hf:{out}")
