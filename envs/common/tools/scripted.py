"""An agent that plays a task's `solution`, and fills in values from earlier replies."""

import re

from jsonpointer import resolve_pointer

from wmgym.core.jsondata import NOT_JSON, to_json, try_parse_json
from wmgym.core.records import Json
from wmgym.envs.common.agents import ActionGenerator
from wmgym.envs.common.tools.world import Task

GIVE_UP = '{"name": "final_answer", "arguments": {}}'
_REFERENCE = re.compile(r"\$([1-9][0-9]{0,3})(/.*)?")


def play_solution(task: Task) -> ActionGenerator:
    """Make each call. A value such as "$2/order/id" comes from the second reply. If it is missing there, give up."""
    replies: list[Json] = []
    for call in task.solution:
        try:
            action = to_json(_fill_references(call, replies))
        except LookupError:
            return
        text = yield action
        reply = try_parse_json(text)
        replies.append(text if reply is NOT_JSON else reply)


def _fill_references(value: Json, replies: list[Json]) -> Json:
    if isinstance(value, dict):
        return {key: _fill_references(member, replies) for key, member in value.items()}
    if isinstance(value, list):
        return [_fill_references(item, replies) for item in value]
    if isinstance(value, str) and (match := _REFERENCE.fullmatch(value)):
        value = resolve_pointer(replies[int(match[1]) - 1], match[2] or "", NOT_JSON)
        if value is NOT_JSON:
            raise LookupError(match[0])
    return value
