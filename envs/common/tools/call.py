"""An action in a tool world: `{"name": ..., "arguments": {...}}`."""

from __future__ import annotations

from dataclasses import dataclass

from wmgym.core.jsondata import json_items, parse_json, to_json
from wmgym.core.records import Json

MAX_CALL_CHARACTERS = 200_000
_FORM = 'a call is {"name": ..., "arguments": {...}}'


@dataclass(frozen=True)
class Call:
    """A tool's name and its arguments."""

    name: str
    arguments: dict[str, Json]

    @classmethod
    def parse(cls, action: str) -> Call:
        """Read an action, which may also be a tool call of OpenAI's API. Anything else raises `ValueError`."""
        if len(action) > MAX_CALL_CHARACTERS:
            raise ValueError(f"a call has at most {MAX_CALL_CHARACTERS:,} characters")
        try:
            data = parse_json(action)
            data = data["function"] if "function" in json_items(data) else data
            arguments = data.get("arguments") if isinstance(data, dict) else False
            arguments = (
                {} if arguments in (None, "") else parse_json(arguments) if isinstance(arguments, str) else arguments
            )
        except ValueError as error:
            raise ValueError(f"{_FORM}, and this is not valid JSON: {error}") from None
        if not isinstance(arguments, dict) or not isinstance(data.get("name"), str):
            raise ValueError(_FORM)
        if unknown := data.keys() - {"name", "arguments", "id", "type"}:
            raise ValueError(f"{_FORM}, with no {min(unknown)[:80]!r}")
        return cls(data["name"], arguments)

    def __str__(self) -> str:
        return to_json({"name": self.name, "arguments": self.arguments})


def error_reply(message: str) -> str:
    """What a call that failed is answered with."""
    return to_json({"error": message})


def is_error(reply: Json) -> bool:
    """Whether a parsed reply says that its call failed."""
    return isinstance(reply, dict) and bool(reply.get("error"))
