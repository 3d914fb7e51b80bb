"""Reading log files, and parsing their records from OpenAI's or ShareGPT's layout into plain messages."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from wmgym.core.errors import DataError, reraise_as, short_repr
from wmgym.core.records import Json

_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "model", "function_call"), "assistant"),
    **dict.fromkeys(("tool", "function", "observation"), "tool"),
}
MAX_FILE_BYTES = 2**31
_NOT_WHITESPACE = re.compile(r"[^\s\ufeff]")
_DECODER = json.JSONDecoder()


@dataclass(frozen=True, kw_only=True)
class LogMessage:
    """A message, or one tool call of a message.

    Attributes:
        role: "system", "user", "assistant" or "tool".
        call_id: For a tool call, its id or "". For a tool's answer, the id of the call.
    """

    role: str
    text: str
    call_id: str | None = None


def parse_messages(record: Json) -> list[LogMessage]:
    """Return a record's messages. Content that is not text raises `ValueError`, so that nothing is silently dropped."""
    fields = record if isinstance(record, dict) else {"messages": record}
    raw_messages = fields.get("messages", fields.get("conversations"))
    if isinstance(raw_messages, str):  # Tabular data sets store the list as JSON text.
        raw_messages = json.loads(raw_messages)
    if not isinstance(raw_messages, list) or not raw_messages:
        raise ValueError("it has no list of `messages` or `conversations`")
    messages = [LogMessage(role="system", text=_parse_text(fields["system"]))] if fields.get("system") else []
    for number, message in enumerate(raw_messages, start=1):
        try:
            messages += _parse_message(message)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            reason = error if isinstance(error, ValueError) else f"it is malformed: {short_repr(message)}"
            raise ValueError(f"message {number}: {reason}") from None
    return messages


def parse_tools(record: Json) -> tuple[Json, ...]:
    """Return the tool definitions of a record."""
    tools = record.get("tools") or [] if isinstance(record, dict) else []
    tools = json.loads(tools) if isinstance(tools, str) else tools
    if not isinstance(tools, list):
        raise ValueError("`tools` must be a list")
    return tuple(tools)


def _parse_message(message: Json) -> list[LogMessage]:
    name = str(message["role"] if "role" in message else message["from"]).strip().lower()
    if name not in _ROLES:
        raise ValueError(f"unknown role {short_repr(name)}; the roles are {', '.join(_ROLES)}")
    role, content = _ROLES[name], message.get("content", message.get("value"))
    if name == "function_call":
        calls = json.loads(content)
        return [_parse_tool_call(call, "") for call in (calls if isinstance(calls, list) else [calls])]
    if calls := message.get("tool_calls"):
        return [_parse_tool_call(call.get("function", call), call.get("id") or "") for call in calls]
    if message.get("function_call"):
        return [_parse_tool_call(message["function_call"], "")]
    call_id = message.get("tool_call_id") if role == "tool" else None
    return [LogMessage(role=role, text=_parse_text(content), call_id=call_id)]


def _parse_tool_call(function: Json, call_id: str) -> LogMessage:
    arguments = function.get("arguments", {})
    if isinstance(arguments, str):
        with suppress(ValueError):  # An agent's broken JSON is part of what it did.
            arguments = json.loads(arguments)
    text = json.dumps({"name": function["name"], "arguments": arguments}, ensure_ascii=False)
    return LogMessage(role="assistant", text=text, call_id=call_id)


def _parse_text(content: Json) -> str:
    if isinstance(content, list) and all(isinstance(part, dict) and part.get("type") == "text" for part in content):
        content = "\n".join(part["text"] for part in content)
    if not isinstance(content, str):
        raise ValueError(f"its content is not text: {short_repr(content)}")
    return content.replace("\r\n", "\n")


def read_log_records(path: Path) -> Iterator[tuple[str, Json]]:
    """Yield the location and the value of each record. A file holds records one after another, or a list of records."""
    with reraise_as(DataError, f"cannot read {path} as UTF-8 text"):
        if path.stat().st_size > MAX_FILE_BYTES:
            raise DataError(f"{path} is over the limit of {MAX_FILE_BYTES // 2**30} GiB; split it")
        text = path.read_text(encoding="utf-8-sig")
    line, start, end = 1, 0, 0
    while match := _NOT_WHITESPACE.search(text, end):
        line, start = line + text.count("\n", start, match.start()), match.start()
        try:
            value, end = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            # A line that is cut short is noticed only on the next one, so the error names both lines.
            later = f" on line {error.lineno}" if error.lineno != line else ""
            reason = f"{error.msg.removesuffix(' at')}{later}, column {error.colno}"
            raise DataError(f"{path}, line {line} starts a value that is not JSON: {reason}") from None
        except (RecursionError, ValueError):
            raise DataError(f"{path}, line {line} is nested too deeply or has too long a number") from None
        if isinstance(value, list) and not any(map(_is_message, value)):
            for number, record in enumerate(value, start=1):
                yield f"{path}, item {number} of the list on line {line}", record
        else:
            yield f"{path}, line {line}", value


def _is_message(value: Json) -> bool:
    return isinstance(value, dict) and ("role" in value or "from" in value)
