"""An agent that plays a task's solution, with values that it reads from the replies."""

from __future__ import annotations

import re

from jsonpointer import resolve_pointer

from wmgym.core.jsondata import NOT_JSON, to_json, try_parse_json
from wmgym.core.records import Json
from wmgym.envs.common.agents import ActionGenerator
from wmgym.envs.common.tools.world import Task

GIVE_UP = '{"name": "final_answer", "arguments": {}}'
_REFERENCE = re.compile(r"\$([1-9][0-9]{0,3})(/.*)?")


def play(task: Task) -> ActionGenerator:
    """A value such as "$2/order/id" is taken from the second reply. If that lacks it, the agent gives up."""
    replies: list[Json] = []
    for call in task.solution:
        try:
            action = to_json(_filled(call, replies))
        except LookupError:
            return
        text = yield action
        replies.append(text if (data := try_parse_json(text)) is NOT_JSON else data)


def _filled(value: Json, replies: list[Json]) -> Json:
    if isinstance(value, dict):
        return {key: _filled(own, replies) for key, own in value.items()}
    if isinstance(value, list):
        return [_filled(own, replies) for own in value]
    if isinstance(value, str) and (match := _REFERENCE.fullmatch(value)):
        value = resolve_pointer(replies[int(match[1]) - 1], match[2] or "", NOT_JSON)
        if value is NOT_JSON:
            raise LookupError(match[0])
    return value
