"""A running WebShop server, in the HTTP protocol of AgentGym and Word2World."""

from __future__ import annotations

import json
import os
import re
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any
from urllib.request import Request, urlopen

from wmgym.core.errors import ConfigError, EngineError, reraise_as
from wmgym.core.records import Json, Outcome, Turn
from wmgym.envs.webshop.pages import ending

MAX_REPLY_BYTES = 2**24


class Server:
    """One env on the server, which all engines of a target take turns in, since each env draws its own price caps."""

    def __init__(self, url: str, deadline: float) -> None:
        if not isinstance(url, str) or not re.fullmatch(r"https?://[^\s@?#]+", url, re.IGNORECASE):
            raise ConfigError("url is the server's address with no password or query, such as http://localhost:36001")
        self.url, self._deadline, self._lock = url.rstrip("/"), deadline, threading.RLock()
        self._env: tuple[int, Json] | None = None
        self._at: tuple[int, tuple[str, ...]] | None = None
        self._start = ""

    def start(self, session: int) -> str:
        """The first page of a goal."""
        with self._lock:
            self._reach(session, ())
            return self._start

    def step(self, session: int, earlier: tuple[str, ...], action: str) -> Turn:
        """The answer to an action after the earlier ones."""
        with self._lock, reraise_as(EngineError, f"{self.url} does not answer as WebShop does"):
            self._reach(session, earlier)
            self._at, reply = None, self._post("step", action=action)
            # After a purchase the server goes on to another goal.
            self._at, worth = None if reply["done"] else (session, (*earlier, action)), float(reply["reward"])
            outcome = ending(worth) if reply["done"] else Outcome.ONGOING
            return Turn(action=action, observation=reply["state"], outcome=outcome, score=worth)

    def offered(self, session: int, earlier: tuple[str, ...]) -> list[str]:
        """The actions that the page offers."""
        with self._lock:
            self._reach(session, earlier)
            own = self._ask(f"available_actions?env_idx={int(self._number())}")
        return ["search[<your query>]"] if own["has_search_bar"] else [f"click[{label}]" for label in own["clickables"]]

    def close(self) -> None:
        """Give the env back, where the server has a route for that."""
        with self._lock, suppress(EngineError):
            env, self._env, self._at = self._env, None, None
            if env and env[0] == os.getpid():
                self._ask("close", {"env_idx": env[1]})

    def _reach(self, session: int, actions: tuple[str, ...]) -> None:
        self._number()
        if self._at != (session, actions):
            self._at = None
            with reraise_as(EngineError, f"{self.url} does not answer as WebShop does"):
                self._start, _ = self._post("reset", session_id=session)
            for action in actions:
                self._post("step", action=action)
            self._at = session, actions

    def _number(self) -> Json:
        if self._env is None or self._env[0] != os.getpid():
            self._env, self._at = (os.getpid(), self._ask("create", {})), None
        return self._env[1]

    def _post(self, route: str, **fields: Json) -> Json:
        return self._ask(route, {"env_idx": self._number(), **fields})

    def _ask(self, route: str, body: Json = None) -> Json:
        sent = None if body is None else json.dumps(body).encode()
        request = Request(f"{self.url}/{route}", sent, {"Content-Type": "application/json"})
        failed = f"the WebShop server at {self.url} failed on /{route}"
        with reraise_as(EngineError, failed), urlopen(request, timeout=self._deadline) as reply:
            return json.loads(reply.read(MAX_REPLY_BYTES))

    def __reduce__(self) -> tuple[Any, ...]:
        return Server, (self.url, self._deadline)


class Client:
    """One episode on a `Server`."""

    version = "WebShop server"

    def __init__(self, server: Server, session_of: Callable[[str], int]) -> None:
        self._server, self._session_of = server, session_of
        self._session, self._actions, self._bought = 0, tuple[str, ...](), False

    def reset(self, task: str) -> str:
        """Start a task and return the search page."""
        self._session, self._actions, self._bought = self._session_of(task), (), False
        return self._server.start(self._session)

    def step(self, action: str) -> Turn:
        """Search or click."""
        turn = self._server.step(self._session, self._actions, action)
        self._actions, self._bought = (*self._actions, action), turn.outcome != Outcome.ONGOING
        return turn

    def admissible_actions(self) -> Sequence[str]:
        """The search bar, or else what can be clicked."""
        return [] if self._bought else self._server.offered(self._session, self._actions)

    def close(self) -> None:
        """The env on the server is its target's."""
