"""Real tools on an MCP server."""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

from wmgym.core.errors import ConfigError, EngineError, require_extra, reraise_as, short_repr
from wmgym.core.jsondata import to_json
from wmgym.core.records import Json
from wmgym.envs.common.tools.call import Call, error_reply
from wmgym.envs.common.tools.tool import FINAL_ANSWER, MESSAGE_USER


class Server:
    """An MCP server at a URL, or one that a command starts on stdio. It is connected to at the first call."""

    def __init__(self, place: str | Sequence[str], deadline: float) -> None:
        if not (
            place.startswith(("http://", "https://"))
            if isinstance(place, str)
            else isinstance(place, list | tuple) and place
        ):
            raise ConfigError(
                f"server is an MCP server's URL, or its command as a list of words, not {short_repr(place)}"
            )
        self.place, self._deadline, self._lock = place, deadline, threading.Lock()
        self._stack, self._session = ExitStack(), list[Any]()

    def tools(self) -> list[Json]:
        """Its tool list."""
        pages = [self._ask("list_tools")]
        while pages[-1].next_cursor:
            pages.append(self._ask("list_tools", cursor=pages[-1].next_cursor))
        ours = (FINAL_ANSWER.name, MESSAGE_USER.name)
        return [tool.model_dump(by_alias=True) for page in pages for tool in page.tools if tool.name not in ours]

    def run(self, call: Call) -> str:
        """A call's structured result, or else its text."""
        result = self._ask("call_tool", name=call.name, arguments=call.arguments)
        text = "\n".join(part.text if part.type == "text" else f"[{part.type}]" for part in result.content)
        if result.is_error:
            return text if text.startswith('{"error"') else error_reply(text or "the call failed")
        return text if result.structured_content is None else to_json(result.structured_content)

    def close(self) -> None:
        """Disconnect, and stop a server that was started."""
        self._session.clear()
        self._stack.close()

    def _ask(self, method: str, **arguments: object) -> Any:
        with require_extra("mcp", "an MCP server"):
            from anyio.from_thread import start_blocking_portal
            from mcp import Client, StdioServerParameters
        with self._lock, reraise_as(EngineError, "the MCP server failed"):
            try:
                if not self._session:
                    place: Any = self.place
                    if not isinstance(place, str):
                        place = StdioServerParameters(command=str(place[0]), args=[*map(os.fspath, place[1:])])
                    portal = self._stack.enter_context(start_blocking_portal())
                    client = portal.wrap_async_context_manager(Client(place, read_timeout_seconds=self._deadline))
                    self._session += [portal, self._stack.enter_context(client)]
                portal, connected = self._session
                return portal.call(partial(getattr(connected, method), **arguments))
            except Exception as error:
                self.close()
                while isinstance(error, ExceptionGroup):
                    error = error.exceptions[0]
                raise error from None

    def __reduce__(self) -> tuple[Any, ...]:
        return Server, (self.place, self._deadline)
