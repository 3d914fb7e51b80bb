"""The tasks: four families of generated games, the user's game files, and the cache that holds both."""

import json
import re
from collections.abc import Callable
from functools import cache
from hashlib import blake2b
from importlib.metadata import version
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any

from wmgym.core.errors import DataError, reraise_as
from wmgym.core.records import Json
from wmgym.core.worker.process import Worker
from wmgym.envs.common.cache import cached_file, cached_json
from wmgym.envs.textworld import engine
from wmgym.envs.textworld.messages import normalise
from wmgym.envs.textworld.scenario import hidden_state, walkthrough

_PER_FAMILY = 1000
_BUNDLED_PER_FAMILY = 25
_TRAINING_NUMBERS = {"training": range(1_000_000, 1_000_320), "training_wide": range(1_000_000, 1_010_000)}
_TRAINING_MIX = ("quest", "cooking", "treasure", "quest", "cooking", "coin", "quest", "cooking", "treasure", "quest")
_ATTEMPTS = 20


def _make_quest(options: Any, rng: Random) -> Any:
    from textworld.generator import make_game

    options.nb_rooms = rng.randint(2, 6)
    options.nb_objects = rng.randint(6, 12)
    options.quest_length = rng.randint(3, 6)
    options.quest_breadth = 1
    return make_game(options)


def _make_cooking(options: Any, rng: Random) -> Any:
    ingredients = rng.randint(1, 3)
    skills = {skill: rng.random() < 0.7 for skill in ("open", "cook", "cut")}
    settings = {"recipe": ingredients, "take": rng.randint(1, ingredients), "go": rng.choice((1, 1, 6, 6, 9))}
    return _make_challenge("tw-cooking", settings | skills | {"drop": False, "recipe_seed": 0, "split": None}, options)


def _make_treasure(options: Any, rng: Random) -> Any:
    return _make_challenge("tw-treasure_hunter", {"level": rng.randint(3, 18)}, options)


def _make_coin(options: Any, rng: Random) -> Any:
    return _make_challenge("tw-coin_collector", {"level": rng.choice((*range(3, 9), *range(103, 107)))}, options)


def _make_challenge(name: str, settings: dict[str, Any], options: Any) -> Any:
    from textworld.challenges import CHALLENGES

    return CHALLENGES[name][1](settings, options)


FAMILIES: dict[str, Callable[[Any, Random], Any]] = {
    "quest": _make_quest,
    "cooking": _make_cooking,
    "treasure": _make_treasure,
    "coin": _make_coin,
}
GENERATED_SPLITS = ("bundled", *FAMILIES, *_TRAINING_NUMBERS)


def generate(family: str, number: int) -> tuple[bytes, bytes]:
    """Generate and compile a game. Return its story file, and the JSON file that TextWorld writes beside it.

    The same family and number always give the same game.
    """
    from textworld import GameOptions
    from textworld.generator import QuestGenerationError, compile_game

    rng = Random(f"{family}/{number}")
    for _ in range(_ATTEMPTS):
        options = GameOptions()
        options.seeds = rng.randrange(2**31)
        try:
            game = FAMILIES[family](options, rng)
        except (QuestGenerationError, ValueError):  # The quest or recipe does not fit in this house.
            continue
        with TemporaryDirectory() as folder:
            options.path = f"{folder}/game.z8"
            story = Path(compile_game(game, options))
            return story.read_bytes(), story.with_suffix(".json").read_bytes()
    raise RuntimeError(f"found no quest for {family}/{number} in {_ATTEMPTS} attempts")


@cache
def generated_tasks(split: str) -> tuple[str, ...]:
    """Return the task ids of any split except `files`."""
    if split == "bundled":
        return tuple(f"{family}/{number}" for number in range(_BUNDLED_PER_FAMILY) for family in FAMILIES)
    if split in _TRAINING_NUMBERS:
        return tuple(f"{_TRAINING_MIX[number % len(_TRAINING_MIX)]}/{number}" for number in _TRAINING_NUMBERS[split])
    return tuple(f"{split}/{number}" for number in range(_PER_FAMILY))


GENERATED_ID = re.compile(rf"({'|'.join(FAMILIES)})/(0|[1-9][0-9]{{0,17}})")
MAX_FILE_BYTES = 32 * 2**20


class _CompilingEngine(engine.TextWorldEngine):
    """An engine whose worker process can also generate and compile games."""

    generate = staticmethod(generate)


class GameCache:
    """Finds a task's files in the cache. It compiles each generated game once, and copies each of the user's games."""

    def __init__(self, deadline: float) -> None:
        self._worker = Worker(_CompilingEngine, "the TextWorld engine", deadline)

    def story(self, task: str) -> Path:
        """Return the path of a task's story file. The JSON file is beside it."""
        if match := GENERATED_ID.fullmatch(task):
            family, number = match[1], int(match[2])
            return self._cache_game(f"{family}-{number}", lambda: self._worker.call("generate", family, number))
        files = _read_user_game(task)
        return self._cache_game(blake2b(b"".join(files), digest_size=16).hexdigest(), lambda: files)

    def recompile(self, task: str) -> Path:
        """Like `story`, but compile the game even if it is cached, so that `wmgym bench` can time that."""
        if match := GENERATED_ID.fullmatch(task):
            self._worker.call("generate", match[1], int(match[2]))
        return self.story(task)

    def start(self, task: str) -> Json:
        """Return a game's first observation, objective, hidden state and walkthrough."""
        story = self.story(task)

        def read() -> Json:
            with reraise_as(DataError, f"the JSON file of {task} is not a TextWorld game"):
                game = json.loads(story.with_suffix(".json").read_bytes())
                start = {"goal": game["objective"] or "", "state": hidden_state(game), "walkthrough": walkthrough(game)}
            return start | {"observation": normalise(self._worker.call("reset", story))}

        return cached_json(f"{story.parent.name}/{story.stem}.start.json", read)

    def first_actions(self, task: str) -> list[str]:
        """Return the admissible actions at the start of a game."""
        story = self.story(task)
        name = f"{story.parent.name}/{story.stem}.actions.json"
        return cached_json(name, lambda: self._worker.call("first_actions", story))

    def close(self) -> None:
        """Stop the process that compiles games."""
        self._worker.close()

    def _cache_game(self, name: str, files: Callable[[], tuple[bytes, bytes]]) -> Path:
        engine.version()  # Raises if the engine is not installed.
        stem = f"textworld-{version('textworld')}/tw-{name}"

        def make() -> bytes:
            story, game = files()
            cached_file(f"{stem}.json", lambda: game)
            return story

        return cached_file(f"{stem}.z8", make)


def _read_user_game(task: str) -> tuple[bytes, bytes]:
    story = Path(task).expanduser()
    contents = []
    for path in (story, story.with_suffix(".json")):
        with reraise_as(DataError, "a TextWorld game needs a .z8 file and the .json file that tw-make writes with it"):
            if path.stat().st_size > MAX_FILE_BYTES or not path.is_file():
                raise DataError(f"{path} must be a file of at most {MAX_FILE_BYTES // 2**20} MiB")
            contents.append(path.read_bytes())
    if not contents[0].startswith(b"\x08"):
        raise DataError(f"{story} is not a version 8 Z-machine story")
    return contents[0], contents[1]
