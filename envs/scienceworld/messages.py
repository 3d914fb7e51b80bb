"""The engine's fixed sentences, as far as wmgym has to recognise them."""

from __future__ import annotations

import re

from rapidfuzz import fuzz, process

NO_MATCH = "No known action matches that input."
UNKNOWN = "Unknown action.  Type 'help' for a list of actions, and 'objects' for a list of possible object referents. "
_REFUSAL = re.compile(
    r"No known action|Unknown action|I'm not sure|It's not clear|You can't|You don't|You would need|That container is"
    r"|That can't|There (is|are) no|The .* (is already|is not|isn't|can't|cannot|does not|appears broken)"
)
_OPTION = re.compile(r"^(\d+):\s+(.*)$", re.MULTILINE)


def is_refusal(observation: str) -> bool:
    """Whether the engine did not understand an action or would not do it."""
    return _REFUSAL.match(observation) is not None


def menu(observation: str) -> dict[str, str]:
    """The options of an ambiguity menu by their numbers. It is empty for any other observation."""
    return dict(_OPTION.findall(observation)) if observation.startswith("Ambiguous request") else {}


def same_choice(number: str, shown: str, actual: str) -> str:
    """The number in the `actual` menu of the option that was chosen from the `shown` one, or of the most alike."""
    offered, real = menu(shown), menu(actual)
    if number not in offered or not real or real.get(number) == offered[number]:
        return number
    closest = process.extractOne(offered[number], real, scorer=fuzz.ratio)
    return closest[2] if closest else number
