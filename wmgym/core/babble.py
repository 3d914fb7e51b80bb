"""Nonsense among an agent's actions, so that a model learns what an engine says to it, and that it changes nothing."""

from __future__ import annotations

import string
from random import Random

from wmgym.core.script import Play

_CHANCE = 0.4
_ALPHABETS = (string.ascii_lowercase, string.ascii_letters, string.digits, string.punctuation, string.printable[:95])


def babbling(play: Play, rng: Random) -> Play:
    """An endless play, with nonsense made from its own words, from its observations and from nothing."""
    observation, action = "", next(play)
    while True:
        while rng.random() < _CHANCE:
            yield babble(action, observation, rng)
        observation = yield action
        action = play.send(observation)


def babble(action: str, observation: str, rng: Random) -> str:
    """One such piece of nonsense."""
    pieces = (_piece(action.split(), observation.split(), rng) for _ in range(rng.choice((1, 1, 2, 3))))
    return rng.choice((str, str, str.upper, str.title))(rng.choice((" ", " ", " ", "")).join(pieces))


def _piece(typed: list[str], read: list[str], rng: Random) -> str:
    start, alphabet = rng.randint(0, len(read)), rng.choice(_ALPHABETS)
    return rng.choice(
        (
            " ".join(typed[: rng.randint(0, 2)]),
            " ".join(read[start : start + rng.randint(1, 8)]),
            "".join(rng.choices(alphabet, k=rng.randint(1, 12))),
            "".join(rng.choices(alphabet, k=rng.randint(1, 4))) * rng.choice((1, 1, 1, 1, 1, 1, 5, 30)),
        )
    )
