"""What a world model is told of a backend for one call."""

from __future__ import annotations

from functools import cache
from importlib import import_module
from types import CodeType

from jsonpointer import JsonPointer

from wmgym.core.jsondata import flatten_json, json_items, to_json
from wmgym.core.records import Json
from wmgym.envs.common.tools.briefing import picked
from wmgym.envs.common.tools.call import Call

RULES = (
    "RECORDS has those parts of the records that the function uses, each under its path.",
    "FOLDER is the working directory's path and its [name, content] pairs. A file's text is there if the call names it."
    " In the records a directory is an object of its contents, and a file is its text.",
)


def notes_on(backend: str, call: Call, state: Json) -> str:
    """The attributes that the function's code names. Of a table, only the rows that the call names, if it names any."""
    values = {text.strip('"') for _, text in flatten_json(call.arguments)}
    used, shown, hidden, state = _names_in(backend, call.name), {}, {}, json_items(state)
    for name, value in state.items():
        if name == "_cwd" or (name in used and name != "root"):
            named = {key: own for key, own in value.items() if key in values} if isinstance(value, dict) else {}
            part = named or picked(value, call)[0]
            shown[f"/{backend}/{name}"], hidden[name] = part, len(json_items(value)) - len(json_items(part))
    notes = {"RECORDS": shown} | ({"FOLDER": _folder(backend, state, values)} if "_cwd" in state else {})
    if any(hidden.values()):
        notes["NOT SHOWN"] = {name: count for name, count in hidden.items() if count}
    return "\n".join(f"{label} {to_json(own)}" for label, own in notes.items())


def _folder(backend: str, state: dict[str, Json], named: set[str]) -> Json:
    def pairs(folder: Json) -> list[Json]:
        return [
            [name, pairs(own)] if isinstance(own, dict) else [name, own] if name in named else [name]
            for name, own in json_items(folder).items()
        ]

    # The first part of the working directory is the root's own name.
    pointer = JsonPointer.from_parts([backend, "root", *str(state["_cwd"]).split("/")[2:]])
    return {"path": pointer.path, "contents": pairs(pointer.resolve({backend: state}, None))}


@cache
def _names_in(backend: str, function: str) -> set[str]:
    """The attributes and globals that a method names, itself or through other methods."""
    from bfcl_eval.constants.executable_backend_config import CLASS_FILE_PATH_MAPPING

    owner = getattr(import_module(CLASS_FILE_PATH_MAPPING[backend]), backend)
    names, waiting = {function}, [getattr(owner, function).__code__]
    while waiting:
        code = waiting.pop()
        methods = (getattr(getattr(owner, name, None), "__code__", None) for name in set(code.co_names) - names)
        waiting += [own for own in (*code.co_consts, *methods) if isinstance(own, CodeType)]
        names.update(code.co_names)
    return names
