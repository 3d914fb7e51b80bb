"""From a task id to a game's files in the cache."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from hashlib import blake2b
from importlib.metadata import version
from pathlib import Path

from wmgym.core.errors import ConfigError, DataError, reraise_as, short_repr
from wmgym.core.records import Json
from wmgym.core.worker.process import Worker
from wmgym.envs.common.cache import cached_file, cached_json
from wmgym.envs.textworld import engine
from wmgym.envs.textworld.generator import FAMILIES
from wmgym.envs.textworld.messages import normalise
from wmgym.envs.textworld.scenario import hidden_state, walkthrough

GENERATED = re.compile(rf"({'|'.join(FAMILIES)})/(0|[1-9][0-9]{{0,17}})")
MAX_FILE_BYTES = 32 * 2**20


class Library:
    """Compiles each generated game once, and keeps a copy of each of the user's."""

    def __init__(self, deadline: float) -> None:
        self._worker = Worker(engine.TextWorldEngine, "the TextWorld engine", deadline)

    def story(self, task: str) -> Path:
        """The story file. Its JSON file is beside it."""
        if match := GENERATED.fullmatch(task):
            return self._stored(
                f"{match[1]}-{match[2]}", lambda: self._worker.call("generate", match[1], int(match[2]))
            )
        files = _own_files(task)
        return self._stored(blake2b(b"".join(files), digest_size=16).hexdigest(), lambda: files)

    def compiled_again(self, task: str) -> Path:
        """The story file, at the cost of a game that is not in the cache."""
        if match := GENERATED.fullmatch(task):
            self._worker.call("generate", match[1], int(match[2]))
        return self.story(task)

    def start(self, task: str) -> Json:
        """A game's first observation, objective, hidden state and walkthrough."""
        story = self.story(task)

        def read() -> Json:
            with reraise_as(DataError, f"the JSON file of {task} is not a TextWorld game"):
                game = json.loads(story.with_suffix(".json").read_bytes())
                known = {"goal": game["objective"] or "", "state": hidden_state(game), "walkthrough": walkthrough(game)}
            return known | {"observation": normalise(self._worker.call("reset", story))}

        return cached_json(f"{story.parent.name}/{story.stem}.start.json", read)

    def first_actions(self, task: str) -> list[str]:
        """The admissible actions at a game's start."""
        story = self.story(task)
        name = f"{story.parent.name}/{story.stem}.actions.json"
        return cached_json(name, lambda: self._worker.call("first_actions", story))

    def close(self) -> None:
        """Stop the process that compiles."""
        self._worker.close()

    def _stored(self, name: str, files: Callable[[], tuple[bytes, bytes]]) -> Path:
        engine.version()
        stem = f"textworld-{version('textworld')}/tw-{name}"

        def make() -> bytes:
            story, game = files()
            cached_file(f"{stem}.json", lambda: game)
            return story

        return cached_file(f"{stem}.z8", make)


def check_id(task: str) -> None:
    """Refuse what is neither a generated game's id nor the path of a story file."""
    if not GENERATED.fullmatch(task) and not task.lower().endswith(".z8"):
        families = ", ".join(FAMILIES)
        raise ConfigError(
            f"unknown TextWorld task {short_repr(task)}; an id is a family ({families}) and a number, as in quest/7,"
            " or the path of a .z8 file"
        )


def _own_files(task: str) -> tuple[bytes, bytes]:
    story = Path(task).expanduser()
    contents = []
    for path in (story, story.with_suffix(".json")):
        with reraise_as(DataError, "a TextWorld game is a .z8 file and the .json file that tw-make writes beside it"):
            if path.stat().st_size > MAX_FILE_BYTES or not path.is_file():
                raise DataError(f"{path} is not a file of at most {MAX_FILE_BYTES // 2**20} MiB")
            contents.append(path.read_bytes())
    if not contents[0].startswith(b"\x08"):
        raise DataError(f"{story} is not a version 8 Z-machine story")
    return contents[0], contents[1]
