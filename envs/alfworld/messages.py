"""The engine's longer replies, which the rules must match to the letter."""

from __future__ import annotations

from collections.abc import Sequence

REFUSAL = "Nothing happens."
_COMMANDS = {
    "look": "look around your current location",
    "inventory": "check your current inventory",
    "go to (receptacle)": "move to a receptacle",
    "open (receptacle)": "open a receptacle",
    "close (receptacle)": "close a receptacle",
    "take (object) from (receptacle)": "take an object from a receptacle",
    "move (object) to (receptacle)": "place an object in or on a receptacle",
    "examine (something)": "examine a receptacle or an object",
    "use (object)": "use an object",
    "heat (object) with (receptacle)": "heat an object using a receptacle",
    "clean (object) with (receptacle)": "clean an object using a receptacle",
    "cool (object) with (receptacle)": "cool an object using a receptacle",
    "slice (object) with (object)": "slice an object using a sharp object",
}
# The engine's line for `move` is out of line with the others.
HELP = "Available commands:\n" + "".join(
    f"  {command + ':':{32 if command.startswith('move') else 34}}{meaning}\n" for command, meaning in _COMMANDS.items()
)


def listing(names: Sequence[str], article: str = "a ") -> str:
    """A list as the engine words it.

    >>> listing(["apple 1", "mug 2"])
    'a apple 1, and a mug 2'
    """
    items = [article + name for name in names]
    return ", ".join([*items[:-1], f"and {items[-1]}"]) if len(items) > 1 else "".join(items) or "nothing"


def intro(view: str, sentence: str) -> str:
    """The first observation."""
    return f"-= Welcome to TextWorld, ALFRED! =-\n\n{view}\n\nYour task is to: {sentence}"


def overview(receptacles: Sequence[str]) -> str:
    """The view from the middle of the room."""
    return f"You are in the middle of a room. Looking quickly around you, you see {listing(receptacles)}."


def facing(receptacles: Sequence[str], nearby: Sequence[str]) -> str:
    """The reply to `look` at a spot."""
    return f"You are facing the {listing(receptacles, '')}. Next to it, you see {listing(nearby)}."
