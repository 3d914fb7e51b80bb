"""The official games, in a folder that the user has downloaded."""

from __future__ import annotations

import os
import warnings
from pathlib import Path

from wmgym.core.errors import ConfigError, DataError, short_repr
from wmgym.envs.alfworld.game import read_file

SIZES = {"train": 3553, "valid_seen": 140, "valid_unseen": 134}
GAME_FILE = "game.tw-pddl"
# The official release has folders for these tasks too, but no text games.
_NEVER_GAMES = ("movable", "Sliced")


def split_folder(data: Path | None, split: str) -> Path:
    """Where a split's games are. `data` may be the download's top folder or the `json_2.1.1` inside it."""
    root = data or Path(os.environ.get("ALFWORLD_DATA") or "~/.cache/alfworld").expanduser()
    for folder in (root / "json_2.1.1" / split, root / split):
        if folder.is_dir():
            return folder
    raise DataError(
        f"no ALFWorld games in {root / 'json_2.1.1' / split}; fetch them with `alfworld-download`,"
        " or point data= (--data) or $ALFWORLD_DATA at them"
    )


def list_tasks(data: Path | None, split: str) -> list[str]:
    """The ids of a split's solvable games, sorted. A short split draws a warning that names the gaps."""
    folder = split_folder(data, split)
    trials = sorted(path.relative_to(folder).as_posix() for path in folder.glob("*/*") if path.is_dir())
    missing = [trial for trial in trials if not (folder / trial / GAME_FILE).is_file()]
    present = sorted(set(trials) - set(missing))
    tasks = [f"{split}/{trial}" for trial in present if read_file(folder / trial / GAME_FILE).get("solvable", True)]
    if not tasks:
        raise DataError(f"no {GAME_FILE} files under {folder}; fetch them with `alfworld-download`")
    if len(tasks) != SIZES[split]:
        gaps = [trial for trial in missing if not any(word in trial for word in _NEVER_GAMES)]
        named = f" No {GAME_FILE} in: {', '.join(gaps[:20])}{' ...' * (len(gaps) > 20)}" if gaps else ""
        warnings.warn(
            f"{folder} has {len(tasks)} games and the official split has {SIZES[split]}, so seeds pick other tasks and"
            f" scores are not comparable; `alfworld-download` fetches them all.{named}",
            stacklevel=2,
        )
    return tasks


def game_path(data: Path | None, task: str) -> Path:
    """The file of an official task."""
    split, *names = task.split("/")
    well_formed = len(names) == 2 and all(name.replace("-", "_").isidentifier() and len(name) < 200 for name in names)
    if split not in SIZES or not well_formed:
        raise ConfigError(
            f"unknown ALFWorld task {short_repr(task)}; ids look like generated/7 or valid_unseen/TASK/TRIAL"
        )
    path = split_folder(data, split).joinpath(*names, GAME_FILE)
    if not path.is_file():
        raise ConfigError(f"unknown ALFWorld task {short_repr(task)}: there is no {path}")
    return path
