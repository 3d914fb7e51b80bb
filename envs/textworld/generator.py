"""The four families of games, made by TextWorld's own generators. A family and a number always give the same game."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any

_ATTEMPTS = 20


def _quest(options: Any, rng: Random) -> Any:
    from textworld.generator import make_game

    options.nb_rooms, options.nb_objects = rng.randint(2, 6), rng.randint(6, 12)
    options.quest_length, options.quest_breadth = rng.randint(3, 6), 1
    return make_game(options)


def _cooking(options: Any, rng: Random) -> Any:
    ingredients = rng.randint(1, 3)
    skills = {skill: rng.random() < 0.7 for skill in ("open", "cook", "cut")}
    settings = {"recipe": ingredients, "take": rng.randint(1, ingredients), "go": rng.choice((1, 1, 6, 6, 9))}
    return _challenge("tw-cooking", settings | skills | {"drop": False, "recipe_seed": 0, "split": None}, options)


def _treasure(options: Any, rng: Random) -> Any:
    return _challenge("tw-treasure_hunter", {"level": rng.randint(3, 18)}, options)


def _coin(options: Any, rng: Random) -> Any:
    return _challenge("tw-coin_collector", {"level": rng.choice((*range(3, 9), *range(103, 107)))}, options)


def _challenge(name: str, settings: dict[str, Any], options: Any) -> Any:
    from textworld.challenges import CHALLENGES

    return CHALLENGES[name][1](settings, options)


FAMILIES: dict[str, Callable[[Any, Random], Any]] = {
    "quest": _quest,
    "cooking": _cooking,
    "treasure": _treasure,
    "coin": _coin,
}


def generate(family: str, number: int) -> tuple[bytes, bytes]:
    """The compiled story file of a game, and the JSON file that TextWorld writes beside it."""
    from textworld import GameOptions
    from textworld.generator import QuestGenerationError, compile_game

    rng = Random(f"{family}/{number}")
    for _ in range(_ATTEMPTS):
        options = GameOptions()
        options.seeds = rng.randrange(2**31)
        try:
            game = FAMILIES[family](options, rng)
        except (QuestGenerationError, ValueError):  # The drawn house has no room for the drawn quest or recipe.
            continue
        with TemporaryDirectory() as folder:
            options.path = f"{folder}/game.z8"
            story = Path(compile_game(game, options))
            return story.read_bytes(), story.with_suffix(".json").read_bytes()
    raise RuntimeError(f"found no quest for {family}/{number} in {_ATTEMPTS} attempts")
