"""The engine's fixed sentences that wmgym must recognise."""

import re

from rapidfuzz import fuzz, process

NO_MATCH = "No known action matches that input."
UNKNOWN = "Unknown action.  Type 'help' for a list of actions, and 'objects' for a list of possible object referents. "
REFUSAL = re.compile(
    r"No known action|Unknown action|I'm not sure|It's not clear|You can't|You don't|You would need|That container is"
    r"|That can't|There (is|are) no|The .* (is already|is not|isn't|can't|cannot|does not|appears broken)"
)
_OPTION = re.compile(r"^(\d+):\s+(.*)$", re.MULTILINE)
_NUMBER = re.compile(r"[+-]?[0-9]{1,300}")
FREE_COMMANDS = ("task", "help", "objects")
"""The engine's server answers these itself. No time passes, and an open menu stays open."""


def parse_choice(command: str) -> int | None:
    """Return the number that a command gives as the answer to a menu. The engine also reads "+1" and "01" as 1."""
    return int(command) if _NUMBER.fullmatch(command) else None


def parse_menu(observation: str) -> dict[str, str]:
    """Return the options of an "Ambiguous request" menu by number. Any other observation has no options."""
    return dict(_OPTION.findall(observation)) if observation.startswith("Ambiguous request") else {}


def translate_choice(command: str, shown: str, actual: str) -> str:
    """Return the number in the `actual` menu of the option most like the one that `command` picks in `shown`."""
    number, shown_options, real_options = str(parse_choice(command)), parse_menu(shown), parse_menu(actual)
    if number not in shown_options or not real_options or real_options.get(number) == shown_options[number]:
        return command
    closest = process.extractOne(shown_options[number], real_options, scorer=fuzz.ratio)
    return closest[2] if closest else command
