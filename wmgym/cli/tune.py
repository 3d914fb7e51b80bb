"""`wmgym train --base`."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack, closing
from itertools import islice
from pathlib import Path

from wmgym.cli.options import build_target
from wmgym.cli.terminal import progress_bars
from wmgym.core.episode import read_episodes
from wmgym.core.errors import DataError
from wmgym.prompts.format import load_format
from wmgym.prompts.prompter import Prompter
from wmgym.training.config import TrainConfig
from wmgym.training.lessons import Lesson, lessons
from wmgym.training.texts import apart, passages
from wmgym.training.tuner import Start, Tuner


def prepared(
    files: Sequence[Path],
    out: Path,
    start: Start,
    recipe: TrainConfig,
    prompt: str | None,
    echo_weight: float,
    resume: bool,
) -> tuple[Tuner, list[Lesson]]:
    """A tuner, and the files as its lessons."""
    files, texts = apart(files)
    episodes = [episode for file in files for episode in islice(read_episodes(file), recipe.episodes_limit)]
    if files and not episodes:
        raise DataError(f"no episodes in {', '.join(map(str, files))}")
    with ExitStack() as opened, progress_bars() as bars:
        names = dict.fromkeys(episode.target for episode in episodes)
        targets = [opened.enter_context(closing(build_target(name, None))) for name in names]
        form = load_format(prompt, start.base, targets[0] if targets else None)
        prompters = {target.name: Prompter(form, target) for target in targets}
        tuner, rows = Tuner(start, form, recipe, out, resume=resume), list[Lesson]()
        bar = bars.add_task("Reading episodes", total=len(episodes), detail="")
        for episode in episodes:
            rows += lessons(episode, prompters[episode.target], tuner.model, echo_weight)
            bars.advance(bar)
    for tokens in passages(texts, tuner.model.tokens, tuner.model.tokenizer.eos_token_id, tuner.model.context):
        rows.append(Lesson(tokens=tokens, weights=[0.0] + [1.0] * (len(tokens) - 1)))
    if not rows:
        raise DataError(f"no turns to train on in {', '.join(map(str, files))}")
    sources = f"{len(episodes):,} episodes" + f" and {len(texts):,} texts" * bool(texts)
    print(f"{sources} of {sum(len(row.tokens) for row in rows):,} tokens", flush=True)
    return tuner, rows
