"""The real twin: a reimplementation of WebShop's text engine, and a client for a running WebShop server."""

from __future__ import annotations

import json
import os
import re
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any
from urllib.request import Request, urlopen

from rapidfuzz.fuzz import token_set_ratio
from rapidfuzz.utils import default_process

from wmgym.core.errors import ConfigError, EngineError, reraise_as
from wmgym.core.records import Json, Outcome, Turn
from wmgym.envs.webshop.messages import BACK, BUY, NEXT, PREVIOUS, TABS, ending, page, parsed, receipt, start_page
from wmgym.envs.webshop.tasks import Catalogue, Goal, Product

_PER_PAGE = 10


class Shop:
    """An action that the page does not offer repeats the page. A search works on any page."""

    version = "wmgym's reimplementation of WebShop 1"

    def __init__(
        self, catalogue: Catalogue, goal_of: Callable[[str], Goal], search: Callable[[str], Sequence[str]] | None = None
    ) -> None:
        self._catalogue, self._goal_of, self._search = catalogue, goal_of, search
        self._hits: Sequence[Product] | None = None
        self._product: Product | None = None
        self._number, self._tab, self._chosen = 1, "", dict[str, str]()

    def reset(self, task: str) -> str:
        """Start a task and return the search page."""
        self._goal = self._goal_of(task)
        self._show(None)
        return self._page()

    def step(self, action: str) -> Turn:
        """Search or click."""
        verb, argument = parsed(action)
        if verb == "search":
            found = (self._search or self._catalogue.ranking)(argument)
            self._show([self._catalogue.products[asin] for asin in found])
        elif verb == "click" and argument in self._clickables():
            if self._product and argument == BUY.lower():
                worth = score(
                    self._goal, self._product, self._catalogue.prices[self._product.asin], self._chosen.values()
                )
                text = receipt(self._product.asin, _escaped(self._chosen), worth)
                return Turn(action=action, observation=text, outcome=ending(worth), score=worth)
            self._click(argument)
        return Turn(action=action, observation=self._page(), score=0.0)

    def admissible_actions(self) -> Sequence[str]:
        """The search bar, or else what can be clicked."""
        return ["search[<your query>]"] if self._hits is None else [f"click[{own}]" for own in self._clickables()]

    def close(self) -> None:
        """It holds nothing."""

    def _show(self, hits: Sequence[Product] | None, number: int = 1) -> None:
        self._hits, self._number, self._product, self._tab, self._chosen = hits, number, None, "", {}

    def _click(self, label: str) -> None:
        if label == BACK.lower():
            self._show(None)
        elif self._product is None and label in (PREVIOUS.lower(), NEXT.lower()):
            self._number += 1 if label == NEXT.lower() else -1
        elif self._product is None:
            self._product = next(own for own in self._listed() if own.asin.lower() == label)
        elif label == PREVIOUS.lower() and not self._tab:
            self._show(self._hits, self._number)
        elif label == PREVIOUS.lower() or label.title() in TABS:
            self._tab = "" if self._tab else label.title()
        else:  # Of two options with the same value, the later takes the click.
            self._chosen[[name for name, values in self._product.options.items() if label in values][-1]] = label

    def _listed(self) -> Sequence[Product]:
        return (self._hits or ())[(self._number - 1) * _PER_PAGE :][:_PER_PAGE]

    def _clickables(self) -> list[str]:
        if self._hits is None:
            return []
        if self._product is None:
            labels = [*[PREVIOUS] * (self._number > 1), NEXT, *(own.asin for own in self._listed())]
        else:
            values = [value for own in self._product.options.values() for value in own]
            labels = [PREVIOUS] if self._tab else [PREVIOUS, *TABS, BUY, *values]
        return list(dict.fromkeys(label.lower() for label in (BACK, *labels)))

    def _page(self) -> str:
        if self._hits is None:
            return start_page(self._goal.instruction)
        if (item := self._product) is None:
            nodes = [f"Page {self._number} (Total results: {len(self._hits)})", PREVIOUS * (self._number > 1), NEXT]
            nodes += [node for own in self._listed() for node in (own.asin, own.title, own.tag)]
        elif self._tab:
            nodes = [PREVIOUS, *{"Description": [item.description], "Features": item.bullets}.get(self._tab, ())]
        else:
            nodes = [PREVIOUS, *(node for name, values in item.options.items() for node in (name, *values))]
            nodes += [item.title, f"Price: {item.tag}", "Rating: N.A.", *TABS, BUY]
        return page("Instruction:", self._goal.instruction, BACK, *nodes)


def _escaped(options: dict[str, str]) -> str:
    """As Jinja's `tojson` writes them."""
    return json.dumps(options, sort_keys=True).translate({ord(own): f"\\u{ord(own):04x}" for own in "<>&'"})


# The score of a purchase

_ALIKE = 85
_COLOURS = """
    alabaster apricot aqua ash asphalt azure banana beige black blue blush bordeaux bronze brown burgundy camel camo
    caramel champagne charcoal cheetah chestnut chocolate christmas coffee cognac copper coral cranberry cream crystal
    dark denim eggplant elephant espresso fuchsia gold granite grape graphite grass gray green grey heather indigo ivory
    ivy khaki lavender lemon leopard light lilac lime magenta maroon mauve merlot midnight mint mocha multicolor
    mushroom mustard natural navy nude olive orange peach pewter pink plum purple rainbow red rose royal rust sand
    sapphire seashell silver skull slate steel stone stonewash sunflower tan taupe teal tiger turquoise violet walnut
    wheat white wine yellow
"""


def score(goal: Goal, bought: Product, price: float, chosen: Iterable[str]) -> float:
    """The share of the goal's attributes, options and price that are met, less if the kind of thing is wrong."""
    texts = [text.lower() for text in (bought.title, " ".join(bought.bullets), bought.description)]
    attributes = sum(_among(own, bought.attributes) or any(own in text for text in texts) for own in goal.attributes)
    colours = _COLOURS.split()
    picked = [next((colour for colour in colours if colour in value), value) for value in chosen]
    # WebShop compares with the goal's name and value together, unless the value is just a colour.
    options = sum(_among(own if own in colours else f"{name} {own}", picked) for name, own in goal.options.items())
    share = (attributes + options + (price <= goal.cap)) / (len(goal.attributes) + len(goal.options) + 1)
    return share * _kinship(goal.product, bought)


def _kinship(wanted: Product, bought: Product) -> float:
    overlap = len(set(wanted.nouns) & set(bought.nouns)) / len(wanted.nouns) if wanted.nouns else 0.2
    if overlap < 0.1:
        return 0.1 if overlap else 0.0
    related = wanted.query == bought.query or len(set(wanted.categories) & set(bought.categories)) >= 2
    return 1.0 if related or overlap > 0.2 else 0.5


def _among(wanted: str, offered: Iterable[str]) -> bool:
    return any(round(token_set_ratio(wanted, own, processor=default_process)) > _ALIKE for own in offered)


# The client, which speaks the HTTP protocol of AgentGym and Word2World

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
