"""The tasks: four families of generated games, the user's game files, and the cache that holds both."""

import json
import re
from collections.abc import Callable, Sequence
from functools import cache
from hashlib import blake2b
from importlib.metadata import version
from itertools import takewhile
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any

from wmgym.core.errors import ConfigError, DataError, MissingExtraError, reraise_as, short_repr
from wmgym.core.records import Json, Outcome
from wmgym.core.worker.process import Worker
from wmgym.envs.common.cache import cache_folder, cached_file, cached_json, read_bundle
from wmgym.envs.textworld import engine
from wmgym.envs.textworld.messages import normalise, screen
from wmgym.envs.textworld.rules.game import describe_game
from wmgym.envs.textworld.rules.turns import open_game, play_turn
from wmgym.envs.textworld.scenario import hidden_state, walkthrough

BUNDLE = Path(__file__).with_name("scenarios.json.xz")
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
    """Generate a game. Return its Inform 7 source, and the JSON file that TextWorld writes beside a story file.

    The same family and number always give the same game.
    """
    from textworld import GameOptions
    from textworld.generator import QuestGenerationError
    from textworld.generator.inform7 import generate_inform7_source

    rng = Random(f"{family}/{number}")
    for _ in range(_ATTEMPTS):
        options = GameOptions()
        options.seeds = rng.randrange(2**31)
        try:
            game = FAMILIES[family](options, rng)
        except (QuestGenerationError, ValueError):  # The quest or recipe does not fit in this house.
            continue
        source = generate_inform7_source(game)  # This also fills in the game's objective and commands.
        return source.encode(), json.dumps(game.serialize()).encode()
    raise RuntimeError(f"found no quest for {family}/{number} in {_ATTEMPTS} attempts")


def compile_story(source: bytes) -> bytes:
    """Compile Inform 7 source to a story file."""
    from textworld.generator.inform7 import compile_inform7_game

    with TemporaryDirectory() as folder:
        story = Path(folder, "game.z8")
        compile_inform7_game(source.decode(), str(story))
        return story.read_bytes()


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
    compile_story = staticmethod(compile_story)


class GameCache:
    """Finds a task's files in the cache. It generates and compiles each game once, and copies each of the user's games.

    A game is compiled only when its story file is asked for.
    """

    def __init__(self, deadline: float) -> None:
        self._worker = Worker(_CompilingEngine, "the TextWorld engine", deadline)

    def story(self, task: str) -> Path:
        """Return the path of a task's story file. The JSON file is beside it."""
        stem = self._stem(task)
        return cached_file(f"{stem}.z8", lambda: self._worker.call("compile_story", self._source(task, stem)))

    def recompile(self, task: str) -> Path:
        """Like `story`, but generate and compile the game even if it is cached, so that `wmgym bench` can time that."""
        if GENERATED_ID.fullmatch(task):
            self._worker.call("compile_story", self._generate(task)[0])
        return self.story(task)

    def find_start(self, task: str) -> Json:
        """Like `start`, but check the task id, and look in the bundle first."""
        if not GENERATED_ID.fullmatch(task) and not task.lower().endswith(".z8"):
            expected = f"a family ({', '.join(FAMILIES)}) and a number, such as quest/7, or the path of a .z8 file"
            raise ConfigError(f"unknown TextWorld task {short_repr(task)}; an id must be {expected}")
        try:
            return read_bundle(BUNDLE).get(task) or self.start(task)
        except MissingExtraError as error:
            raise MissingExtraError(f"{task} is not a bundled game, and {error}") from None

    def start(self, task: str) -> Json:
        """Return a game's first observation, objective, hidden state, walkthrough, and setup for the rules."""
        stem = self._stem(task)

        def read() -> Json:
            if not (cache_folder() / f"{stem}.json").exists():
                self._source(task, stem)
            with reraise_as(DataError, f"the JSON file of {task} is not a TextWorld game"):
                game = json.loads(cached_file(f"{stem}.json", lambda: self._generate(task)[1]).read_bytes())
                start = {"goal": game["objective"] or "", "state": hidden_state(game), "walkthrough": walkthrough(game)}
                setup = describe_game(game)
                observation = open_game(setup)[1]
            if not GENERATED_ID.fullmatch(task):
                # The story file of a user's game may hold Inform code that its JSON file does not show.
                predicted, observation = observation, normalise(self._worker.call("reset", self.story(task)))
                setup["standard"] &= predicted == observation and self._agrees_with_rules(setup, start["walkthrough"])
            return start | {"observation": observation, "setup": setup}

        return cached_json(f"{stem}.scenario.json", read)

    def first_actions(self, task: str) -> list[str]:
        """Return the engine's admissible actions at the start of a game."""
        name = f"{self._stem(task)}.actions.json"
        return cached_json(name, lambda: self._worker.call("first_actions", self.story(task)))

    def close(self) -> None:
        """Stop the process that generates and compiles games."""
        self._worker.close()

    def _agrees_with_rules(self, setup: Json, actions: Sequence[str]) -> bool:
        """Return whether the engine, which was just reset, answers these actions as the rules do."""
        state = open_game(setup)[0]
        for action in takewhile(lambda action: screen(action) is None, actions):
            turn, (state, text) = self._worker.call("step", action), play_turn(state, action)
            if (normalise(turn.observation), turn.outcome, turn.score) != (normalise(text), state.outcome, state.score):
                return False
            if turn.outcome != Outcome.ONGOING:
                break
        return True

    def _stem(self, task: str) -> str:
        """Return the name of a task's files in the cache, without a suffix. Copy a user's game there."""
        folder = _cache_subfolder()
        if match := GENERATED_ID.fullmatch(task):
            return f"{folder}/tw-{match[1]}-{match[2]}"
        story, game = _read_user_game(task)
        stem = f"{folder}/tw-{blake2b(story + game, digest_size=16).hexdigest()}"
        cached_file(f"{stem}.json", lambda: game)
        cached_file(f"{stem}.z8", lambda: story)
        return stem

    def _source(self, task: str, stem: str) -> bytes:
        """Return the Inform source of a generated game, and store its JSON file too."""

        def make() -> bytes:
            source, game = self._generate(task)
            cached_file(f"{stem}.json", lambda: game)
            return source

        return cached_file(f"{stem}.ni", make).read_bytes()

    def _generate(self, task: str) -> tuple[bytes, bytes]:
        family, _, number = task.partition("/")
        files: tuple[bytes, bytes] = self._worker.call("generate", family, int(number))
        return files


@cache
def _cache_subfolder() -> str:
    engine.version()  # Raises if the engine is not installed.
    return f"textworld-{version('textworld')}"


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
    # The header has 64 bytes, and gives the story's length in units of 8 bytes.
    if len(contents[0]) < max(64, 8 * int.from_bytes(contents[0][0x1A:0x1C])):
        raise DataError(f"{story} is cut short; copy it again, or make it again with tw-make")
    return contents[0], contents[1]
