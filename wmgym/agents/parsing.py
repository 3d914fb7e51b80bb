"""Finding the action in an agent's reply."""

import json
import re
from contextlib import suppress

from wmgym.core.errors import ModelError
from wmgym.llm.messages import strip_reasoning


def _label(before: str, word: str) -> re.Pattern[str]:
    """Return a pattern for a label such as "Action:" or "**Action 2:**" that follows the pattern `before`."""
    return re.compile(rf"{before}[*_]{{0,2}}(?:{word})(?: ?\d{{1,4}})?[*_]{{0,2}}:[*_]{{0,2}}", re.I | re.MULTILINE)


_ACTION_AT_LINE_START = _label(r"^[-#> \t]{0,8}", "action")
_ACTION_AFTER_SENTENCE = _label(r"(?<=[.!?] )", "action")
_ACTION_ANYWHERE = _label(r"(?<![A-Za-z*_])", "action")
_INPUT = _label(r"\A\s{0,8}", "action input")
_THOUGHT = _label(r"^[> \t]{0,8}", "thought|think")
_OBSERVATION = _label("^", "observation")
_FENCED = re.compile(r"```(?:\w*\n)?(.*?)```", re.DOTALL)
_COMMENT = re.compile("#.*")


def parse_action(reply: str) -> str | None:
    r"""Return the action in a ReAct reply, or `None` if there is no action, for example if the reply is a thought.

    The action is the line, fenced block or JSON object after the last "Action:". A reply of one line needs no label.
    Reasoning is ignored. So is everything from "Observation:" on, because the agent made that up.

    >>> parse_action("Thought: It may be cold.\nAction: open fridge 1\nObservation: You see milk.\nAction: take milk")
    'open fridge 1'
    >>> parse_action("> think: I need a mug.") is None
    True
    """
    try:
        text = strip_reasoning(reply)
    except ModelError:
        return None
    labelled, rest = _after_last_label(text)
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
    """Return whether a reply is labelled as a thought and has no action."""
    return _THOUGHT.match(reply.strip()) is not None and parse_action(reply) is None


def _after_last_label(text: str) -> tuple[bool, str]:
    """Return whether the text has an action label, and the text after the last label."""
    # A label in a comment of fenced code does not count, so overwrite those comments without changing the length.
    masked = _FENCED.sub(lambda fence: _COMMENT.sub(lambda comment: "#" * len(comment[0]), fence[0]), text)
    first_label = _ACTION_ANYWHERE.search(masked)
    if first_label and (made_up := _OBSERVATION.search(masked, first_label.end())):
        masked = masked[: made_up.start()]
    label = _ACTION_AT_LINE_START
    if not label.search(masked):
        label = _ACTION_ANYWHERE if _THOUGHT.search(masked) else _ACTION_AFTER_SENTENCE
    start = max((match.end() for match in label.finditer(masked)), default=0)
    return start > 0, text[start : len(masked)].strip()
