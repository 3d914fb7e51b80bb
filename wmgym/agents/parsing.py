"""The action in what an agent wrote."""

from __future__ import annotations

import json
import re
from contextlib import suppress

from wmgym.chat.markup import without_reasoning
from wmgym.core.errors import ModelError

_ACTION, _AFTER_SENTENCE, _ANYWHERE, _INPUT, _THOUGHT, _OBSERVATION = (
    re.compile(rf"{before}[*_]{{0,2}}(?:{label})(?: ?\d{{1,4}})?[*_]{{0,2}}:[*_]{{0,2}}", re.IGNORECASE | re.MULTILINE)
    for before, label in (
        (r"^[-#> \t]{0,8}", "action"),
        (r"(?<=[.!?] )", "action"),
        (r"(?<![A-Za-z*_])", "action"),
        (r"\A\s{0,8}", "action input"),
        (r"^[> \t]{0,8}", "thought|think"),
        ("^", "observation"),
    )
)
_FENCED = re.compile(r"```(?:\w*\n)?(.*?)```", re.DOTALL)


def parse_action(reply: str) -> str | None:
    r"""The action in a ReAct reply, or `None` if it has none, as when it is only a thought.

    It is the line, fenced block or JSON object after the last "Action:". A reply of one line needs no label. Reasoning
    is passed over, and so is all from an "Observation:" on, which the agent made up.

    >>> parse_action("Thought: It may be cold.\nAction: open fridge 1\nObservation: You see milk.\nAction: take milk")
    'open fridge 1'
    >>> parse_action("> think: I need a mug.") is None
    True
    """
    try:
        text = without_reasoning(reply)
    except ModelError:
        return None
    if (first := _ANYWHERE.search(text)) and (made_up := _OBSERVATION.search(text, first.end())):
        text = text[: made_up.start()]
    label = _ACTION if _ACTION.search(text) else _ANYWHERE if _THOUGHT.search(text) else _AFTER_SENTENCE
    *labelled, rest = (part.strip() for part in label.split(text))
    if fenced := _FENCED.match(rest):
        return fenced[1].strip() or None
    if rest.startswith("{"):
        with suppress(ValueError, RecursionError):
            return rest[: json.JSONDecoder().raw_decode(rest)[1]]
    line, _, more = rest.partition("\n")
    if _THOUGHT.match(line) or (more and not labelled):
        return None
    action = line.strip().removeprefix("> ")
    for mark in ("**", "`", '"'):
        if action.startswith(mark) and action.endswith(mark) and action.count(mark) == 2:
            action = action[len(mark) : -len(mark)]
    if argument := _INPUT.match(more):
        action = f"{action} {more[argument.end() :].strip()}"
    return action.strip() or None


def is_thought(reply: str) -> bool:
    """Whether a reply is labelled as a thought and has no action."""
    return _THOUGHT.match(reply.strip()) is not None and parse_action(reply) is None
