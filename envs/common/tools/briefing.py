"""What a world model is told about one call, and how its reply is held to that."""

from __future__ import annotations

import re

from wmgym.core.jsondata import (
    NOT_JSON,
    apply_patch,
    flatten_json,
    json_items,
    parse_json,
    parse_pointer,
    to_json,
    touched_collections,
    try_parse_json,
)
from wmgym.core.records import PATCH_LABEL, Json, Prediction
from wmgym.envs.common.tools.call import Call, is_error
from wmgym.envs.common.tools.tool import Tool

RECORDS_SHOWN = 20
_PATCH = re.compile(r"(?:^|\s)PATCH:?\s*(?:```\w*\s*)?(?=[\[{])")
_FENCED = re.compile(r"```\w*\n(.*)\n```", re.DOTALL)
RULES = (
    'Each action is a tool call, and its answer is the tool\'s result. A call that fails gets {"error": "..."}.',
    "The lines after a call are facts. RECORDS and PAGE are the state as it is now; never contradict them.",
    f"If a call changes records, add a last line of {PATCH_LABEL.strip()} and a JSON Patch, such as "
    f'{PATCH_LABEL.strip()} [{{"op": "add", "path": "/notes/7", "value": {{"id": 7}}}}].',
)


def notes_on(tool: Tool, call: Call, records: Json) -> str:
    """The reply's schema, the computed page, and those of the tool's records that bear most on the call."""
    notes: dict[str, Json] = {"RETURNS": tool.returns, "MAY WRITE": list(tool.writes or ())}
    declared = tool.reads is not None or tool.writes or tool.lists
    names = dict.fromkeys((*(tool.reads or ()), *(tool.writes or ())) if declared else records)
    shown = {name: picked(records.get(name), call) for name in names}
    notes["RECORDS"] = {name: own for name, (own, _) in shown.items()}
    notes["NOT SHOWN"] = {name: rest for name, (_, rest) in shown.items() if rest}
    notes["PAGE"] = tool.lists and tool.lists.computed(records, call.arguments)
    return "\n".join(f"{label} {to_json(own)}" for label, own in notes.items() if own)


def checked(tool: Tool, prediction: Prediction, records: Json) -> tuple[str, tuple[Json, ...]]:
    """The observation and the patch in a prediction. `ValueError` says what is wrong with it."""
    whole = prediction.observation
    text, *rest = _PATCH.split(whole, 1) if try_parse_json(whole) is NOT_JSON else [whole]
    if not (text := fenced[1] if (fenced := _FENCED.fullmatch(text.strip())) else text).strip():
        raise ValueError("it has no result")
    try:
        patch = parse_json(rest[0].strip("`\n ") if rest else to_json(list(prediction.patch)))
    except (TypeError, ValueError) as error:
        raise ValueError(f"the patch is not valid JSON: {error}") from None
    if not isinstance(patch, list):
        raise ValueError("the patch is not a list")
    reply = try_parse_json(text)
    if tool.reply and not is_error(reply):
        fault = "it is not valid JSON" if reply is NOT_JSON else tool.reply.fault(reply)
        if fault and tool.reply.fault(text.strip()):  # A tool that returns a string does not quote it.
            raise ValueError(f"the result does not fit RETURNS: {fault}")
    if patch and (is_error(reply) or tool.read_only):
        raise ValueError("a call that fails or only reads has no patch")
    if tool.writes is not None and (stray := touched_collections(patch) - set(tool.writes)):
        raise ValueError(f"the patch changes {min(stray)[:80]}, which this tool does not write")
    apply_patch(records, patch)
    for place in (parse_pointer(own["path"]) for own in patch if own["op"] == "add"):
        if (
            len(place) == 2
            and isinstance(known := records.get(place[0]), dict)
            and isinstance(known.get(place[1]), dict)
        ):
            raise ValueError(f"the patch adds {place[1][:80]}, which exists; choose a new id, or use replace")
    return text.strip() if reply is NOT_JSON else to_json(reply), tuple(patch)


def picked(collection: Json, call: Call) -> tuple[Json, int]:
    """The records that have most of the call's values, then the newest, and how many others there are."""
    if len(members := json_items(collection)) <= RECORDS_SHOWN or (
        len(members) <= 2 * RECORDS_SHOWN and len(to_json(collection)) < 2000
    ):
        return collection, 0
    wanted = {text.strip('"').casefold() for _, text in flatten_json(call.arguments)}

    def bearing(key: str) -> tuple[bool, int]:
        return key.casefold() in wanted, len(
            wanted & {text.strip('"').casefold() for _, text in flatten_json(members[key])}
        )

    kept = set(sorted(members, key=bearing)[-RECORDS_SHOWN:])
    return {key: record for key, record in members.items() if key in kept}, len(members) - RECORDS_SHOWN
