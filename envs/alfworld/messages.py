"""The engine's longer replies, which the rules must reproduce exactly."""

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
# The engine pads the line for `move` with two fewer spaces than the other lines.
HELP = "Available commands:\n" + "".join(
    f"  {command + ':':{32 if command.startswith('move') else 34}}{meaning}\n" for command, meaning in _COMMANDS.items()
)


def join_names(names: Sequence[str], article: str = "a ") -> str:
    """Join names into a list as the engine does.

    >>> join_names(["apple 1", "mug 2"])
    'a apple 1, and a mug 2'
    """
    items = [article + name for name in names]
    if len(items) > 1:
        items[-1] = f"and {items[-1]}"
    return ", ".join(items) or "nothing"


def intro(view: str, sentence: str) -> str:
    """Return the first observation."""
    return f"-= Welcome to TextWorld, ALFRED! =-\n\n{view}\n\nYour task is to: {sentence}"


def overview(receptacles: Sequence[str]) -> str:
    """Return the view from the middle of the room."""
    return f"You are in the middle of a room. Looking quickly around you, you see {join_names(receptacles)}."


def facing(receptacles: Sequence[str], nearby: Sequence[str]) -> str:
    """Return the reply to `look` when the agent stands at these receptacles."""
    return f"You are facing the {join_names(receptacles, '')}. Next to it, you see {join_names(nearby)}."
