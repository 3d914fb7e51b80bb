"""`wmgym export`."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import cache, partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from wmgym.agents.react import ReActPrompt
from wmgym.cli.options import Force, Settings, Targets, chosen_target, make_way
from wmgym.core.episode import Episode, read_episodes
from wmgym.core.errors import DataError
from wmgym.core.records import Json
from wmgym.core.registry import registered_name
from wmgym.logs.exporting import for_agent, for_world_model
from wmgym.models.prompted import make_prompter


def export(
    files: Annotated[list[Path], Argument(help="Episode files.")],
    out: Annotated[Path, Option(help="The JSON Lines file to write, with `messages` in each row.")],
    prompt: Annotated[str | None, Option(help="A prompt format, or with --agent an agent's prompt file.")] = None,
    agent: Annotated[bool, Option("--agent", help="To train an agent: the assistant writes the actions.")] = False,
    successes: Annotated[bool, Option("--successes", help="Only the episodes that were won.")] = False,
    target: Targets = None,
    settings: Settings = None,
    force: Force = False,
) -> None:
    """Write episodes as chat-format training data."""
    make_way(out, files, force=force)
    for name in target or ():
        registered_name(name)
    part, rows, episodes = out.with_name(f"{out.name}.part"), 0, 0
    with ExitStack() as opened:

        @cache
        def writer(name: str) -> Callable[[Episode], Iterator[Json]]:
            built = opened.enter_context(closing(chosen_target(name, None, settings)))
            if agent:
                return partial(for_agent, prompt=ReActPrompt(built.manual, prompt))
            return partial(for_world_model, prompter=make_prompter(None, built, {"prompt": prompt}))

        opened.callback(part.unlink, missing_ok=True)
        with part.open("w", encoding="utf-8", newline="\n") as file:
            for episode in (own for path in files for own in read_episodes(path) if own.success or not successes):
                lines = [json.dumps(row, ensure_ascii=False) + "\n" for row in writer(episode.target)(episode)]
                file.writelines(lines)
                rows, episodes = rows + len(lines), episodes + bool(lines)
        if not rows:
            raise DataError(f"no {'won episodes' if successes else 'steps'} in {', '.join(map(str, files))}")
        part.replace(out)
    print(f"Wrote {out}: {rows:,} conversations from {episodes:,} episodes")
