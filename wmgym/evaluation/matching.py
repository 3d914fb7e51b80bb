"""Comparing a predicted observation with the true one, in a way that is fair to a perfect model."""

from __future__ import annotations

import json
import re

from wmgym.core.jsondata import try_parse_json
from wmgym.core.target import Target

_MASK = "<masked>"
_TOOL_NAME = re.compile(r'\{"name": "([^"]{1,60})')
_FIRST_WORD = re.compile(r"\s*([^\W\d][\w.-]{0,19})")


def same_observation(target: Target, predicted: str, true: str) -> bool:
    """Return whether two observations agree. JSON is compared as data, and whitespace and masked text are ignored."""
    return predicted == true or _mask(target, predicted)[0].split() == _mask(target, true)[0].split()


def count_masks(target: Target, observation: str) -> int:
    """Return how many pieces of an observation `Target.mask_patterns` hides."""
    return _mask(target, observation)[1] if target.mask_patterns else 0


def _mask(target: Target, observation: str) -> tuple[str, int]:
    data = try_parse_json(observation) if observation.lstrip().startswith(("{", "[")) else None
    if isinstance(data, dict | list):
        observation = json.dumps(json.loads(observation, parse_float=_parse_number), sort_keys=True, ensure_ascii=False)
    total = 0
    for pattern in target.mask_patterns:
        observation, count = re.subn(pattern, _MASK, observation)
        total += count
    return observation, total


def _parse_number(text: str) -> float:
    number = float(text)
    return int(number) if number.is_integer() else number


def verb_of(action: str) -> str:
    """Return the kind of an action: its first word, or the name of the tool that it calls.

    >>> verb_of("Take mug 1"), verb_of("click[buy now]"), verb_of('{"name": "login", "arguments": {}}'), verb_of("3")
    ('take', 'click', 'login', '(number)')
    """
    if tool := _TOOL_NAME.match(action):
        return tool[1]
    if word := _FIRST_WORD.match(action):
        return word[1].lower()
    if not action.strip():
        return "(empty)"
    return "(number)" if action.split()[0].isdecimal() else "(other)"


def pattern_for(verb: str, *, tool: bool) -> str:
    """Return a regular expression that finds the actions of a kind, for `AnchorObservations(actions=)`."""
    if tool:
        return f'"name": "{re.escape(verb)}"'
    special = {"(number)": r"^\d+\b", "(empty)": "^$", "(other)": r"^\W"}
    return special.get(verb, rf"(?i)^{re.escape(verb)}\b")
