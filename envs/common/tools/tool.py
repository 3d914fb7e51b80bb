"""One tool, from any of the usual ways to describe it."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from pydantic import Field, model_validator

from wmgym.core.records import Json
from wmgym.envs.common.tools.listing import Listing
from wmgym.envs.common.tools.part import StrictModel
from wmgym.envs.common.tools.schema import Schema

_SPELLINGS = {
    "inputSchema": "parameters",
    "input_schema": "parameters",
    "outputSchema": "returns",
    "output_schema": "returns",
}
_DECORATION = ("type", "function", "strict", "title", "annotations", "icons", "_meta", "meta", "execution")


class Tool(StrictModel):
    """Its schemas, and what it does to the records. `docs/guides/tool-worlds.md` explains the keys."""

    name: str = Field(min_length=1, max_length=128)
    description: str = ""
    parameters: dict[str, Any] = {"type": "object", "properties": {}}
    returns: dict[str, Any] | None = None
    reads: tuple[str, ...] | None = None
    writes: tuple[str, ...] | None = None
    lists: Listing | None = None
    login: bool = False

    @model_validator(mode="before")
    @classmethod
    def _from_any_format(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        keys = given | (given["function"] if isinstance(given.get("function"), dict) else {})
        hints = keys["annotations"] if isinstance(keys.get("annotations"), dict) else {}
        own = {
            _SPELLINGS.get(key, key): value
            for key, value in keys.items()
            if key not in _DECORATION and value is not None
        }
        return ({"writes": ()} if hints.get("readOnlyHint") or hints.get("read_only_hint") else {}) | own

    @model_validator(mode="after")
    def _with_sound_schemas(self) -> Tool:
        _ = self.arguments, self.reply
        used = {*self.lists.where, self.lists.page, self.lists.size} - {None} if self.lists else set()
        if unknown := used - self.parameters.get("properties", {}).keys():
            raise ValueError(f"lists names the argument {min(map(str, unknown))!r}, which parameters lacks")
        return self

    @cached_property
    def arguments(self) -> Schema:
        """The schema of its calls."""
        return Schema(self.parameters)

    @cached_property
    def reply(self) -> Schema | None:
        """The schema of its replies, other than errors."""
        return None if self.returns is None else Schema(self.returns)

    @property
    def read_only(self) -> bool:
        """Whether it is known to write nothing."""
        return self.writes == () or (self.writes is None and self.lists is not None)

    def for_openai(self) -> Json:
        """Its definition for a chat API."""
        own = {"name": self.name, "description": self.description, "parameters": self.parameters}
        return {"type": "function", "function": own}


def _speech(name: str, description: str, argument: str, schema: Json) -> Tool:
    parameters = {"type": "object", "properties": {argument: schema}, "additionalProperties": False}
    return Tool(name=name, description=description, parameters=parameters, writes=())


FINAL_ANSWER = _speech("final_answer", "End the task, with the answer if it asks for one.", "answer", {})
MESSAGE_USER = _speech("message_user", "Say something to the user, and get their reply.", "text", {"type": "string"})
