"""The real twin: a reimplementation of WebShop's text engine, and a client for a running WebShop server."""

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
from wmgym.envs.webshop import messages
from wmgym.envs.webshop.messages import BACK, BUY, NEXT, PREVIOUS, TABS
from wmgym.envs.webshop.tasks import Catalogue, Goal, Product

_PER_PAGE = 10
_SEARCH = "search[<your query>]"


class Shop:
    """The reimplemented engine. An action that the page does not offer repeats the page. A search works on any page."""

    version = "wmgym's reimplementation of WebShop 1"

    def __init__(
        self, catalogue: Catalogue, goal_of: Callable[[str], Goal], search: Callable[[str], Sequence[str]] | None = None
    ) -> None:
        self._catalogue = catalogue
        self._goal_of = goal_of
        self._search = search
        self._show_results(None)

    def reset(self, task: str) -> str:
        self._goal = self._goal_of(task)
        self._show_results(None)
        return self._render_page()

    def step(self, action: str) -> Turn:
        verb, argument = messages.parse_action(action)
        if verb == "search":
            asins = (self._search or self._catalogue.ranking)(argument)
            self._show_results([self._catalogue.products[asin] for asin in asins])
        elif verb == "click" and argument in self._clickables():
            if self._product and argument == BUY.lower():
                price = self._catalogue.prices[self._product.asin]
                score = _score_purchase(self._goal, self._product, price, self._chosen.values())
                text = messages.receipt_page(self._product.asin, self._chosen, score)
                return Turn(action=action, observation=text, outcome=messages.purchase_outcome(score), score=score)
            self._click(argument)
        return Turn(action=action, observation=self._render_page(), score=0.0)

    def admissible_actions(self) -> Sequence[str]:
        """Return the search action on the search page, and the possible clicks on other pages."""
        return [_SEARCH] if self._hits is None else [f"click[{label}]" for label in self._clickables()]

    def close(self) -> None:
        """Do nothing, because this engine holds no resources."""

    def _show_results(self, hits: Sequence[Product] | None, page_number: int = 1) -> None:
        """Show a page of these hits, or the search page if `hits` is `None`."""
        self._hits = hits
        self._page_number = page_number
        self._product: Product | None = None
        self._tab = ""
        self._chosen: dict[str, str] = {}

    def _click(self, label: str) -> None:
        if label == BACK.lower():
            self._show_results(None)
        elif self._product is None and label in (PREVIOUS.lower(), NEXT.lower()):
            self._page_number += 1 if label == NEXT.lower() else -1
        elif self._product is None:
            self._product = next(hit for hit in self._page_hits() if hit.asin.lower() == label)
        elif label == PREVIOUS.lower() and not self._tab:
            self._show_results(self._hits, self._page_number)
        elif label == PREVIOUS.lower() or label.title() in TABS:
            self._tab = "" if self._tab else label.title()
        else:  # If two options have the same value, the click sets the later option.
            self._chosen[[name for name, values in self._product.options.items() if label in values][-1]] = label

    def _page_hits(self) -> Sequence[Product]:
        return (self._hits or ())[(self._page_number - 1) * _PER_PAGE :][:_PER_PAGE]

    def _paging_buttons(self) -> list[str]:
        return [PREVIOUS, NEXT] if self._page_number > 1 else [NEXT]

    def _clickables(self) -> list[str]:
        if self._hits is None:
            return []
        if self._product is None:
            labels = [*self._paging_buttons(), *(hit.asin for hit in self._page_hits())]
        else:
            values = [value for choices in self._product.options.values() for value in choices]
            labels = [PREVIOUS] if self._tab else [PREVIOUS, *TABS, BUY, *values]
        return list(dict.fromkeys(label.lower() for label in (BACK, *labels)))

    def _render_page(self) -> str:
        if self._hits is None:
            return messages.start_page(self._goal.instruction)
        product = self._product
        if product is None:
            nodes = [f"Page {self._page_number} (Total results: {len(self._hits)})", *self._paging_buttons()]
            nodes += [node for hit in self._page_hits() for node in (hit.asin, hit.title, hit.price_text)]
        elif self._tab:
            nodes = [PREVIOUS, *{"Description": [product.description], "Features": product.bullets}.get(self._tab, ())]
        else:
            nodes = [PREVIOUS, *(node for name, values in product.options.items() for node in (name, *values))]
            nodes += [product.title, f"Price: {product.price_text}", "Rating: N.A.", *TABS, BUY]
        return messages.join_page("Instruction:", self._goal.instruction, BACK, *nodes)


# The score of a purchase

_MIN_SIMILARITY = 85
_COLOURS = """
    alabaster apricot aqua ash asphalt azure banana beige black blue blush bordeaux bronze brown burgundy camel camo
    caramel champagne charcoal cheetah chestnut chocolate christmas coffee cognac copper coral cranberry cream crystal
    dark denim eggplant elephant espresso fuchsia gold granite grape graphite grass gray green grey heather indigo ivory
    ivy khaki lavender lemon leopard light lilac lime magenta maroon mauve merlot midnight mint mocha multicolor
    mushroom mustard natural navy nude olive orange peach pewter pink plum purple rainbow red rose royal rust sand
    sapphire seashell silver skull slate steel stone stonewash sunflower tan taupe teal tiger turquoise violet walnut
    wheat white wine yellow
"""


def _score_purchase(goal: Goal, bought: Product, price: float, chosen: Iterable[str]) -> float:
    """Return the share of the goal's attributes, options and price that are met. A wrong product type lowers it."""
    texts = [text.lower() for text in (bought.title, " ".join(bought.bullets), bought.description)]
    met = int(price <= goal.max_price)
    for attribute in goal.attributes:
        met += _fuzzy_contains(attribute, bought.attributes) or any(attribute in text for text in texts)
    picked = [next((colour for colour in _COLOURS.split() if colour in value), value) for value in chosen]
    for name, value in goal.options.items():
        # WebShop compares each choice with the option's name and value together, unless the value is a plain colour.
        met += _fuzzy_contains(value if value in _COLOURS.split() else f"{name} {value}", picked)
    share = met / (len(goal.attributes) + len(goal.options) + 1)
    return share * _type_match(goal.product, bought)


def _type_match(wanted: Product, bought: Product) -> float:
    overlap = len(set(wanted.nouns) & set(bought.nouns)) / len(wanted.nouns) if wanted.nouns else 0.2
    if overlap < 0.1:
        return 0.1 if overlap else 0.0
    related = wanted.query == bought.query or len(set(wanted.categories) & set(bought.categories)) >= 2
    return 1.0 if related or overlap > 0.2 else 0.5


def _fuzzy_contains(wanted: str, candidates: Iterable[str]) -> bool:
    similarities = (token_set_ratio(wanted, candidate, processor=default_process) for candidate in candidates)
    return any(round(similarity) > _MIN_SIMILARITY for similarity in similarities)


# The client, which speaks the HTTP protocol of AgentGym and Word2World

MAX_REPLY_BYTES = 2**24


class Server:
    """One env on a WebShop server. All engines of a target share it, because each env draws different price limits."""

    def __init__(self, url: str, deadline: float) -> None:
        if not isinstance(url, str) or not re.fullmatch(r"https?://[^\s@?#]+", url, re.IGNORECASE):
            raise ConfigError("url must be an address with no password or query, such as http://localhost:36001")
        self.url = url.rstrip("/")
        self._deadline = deadline
        self._lock = threading.RLock()
        self._env: tuple[int, Json] | None = None  # The id of the process that created the env, and the env's id.
        self._position: tuple[int, tuple[str, ...]] | None = None  # The env's goal and actions, if known.
        self._start_page = ""

    def start(self, session: int) -> str:
        """Return the first page of a goal."""
        with self._lock:
            self._replay_to(session, ())
            return self._start_page

    def step(self, session: int, earlier: tuple[str, ...], action: str) -> Turn:
        """Play an action after the `earlier` actions."""
        with self._lock, reraise_as(EngineError, f"{self.url} does not answer as WebShop does"):
            self._replay_to(session, earlier)
            # The position is unknown if the request fails, or after a purchase, when the server moves to another goal.
            self._position = None
            reply = self._post("step", action=action)
            if not reply["done"]:
                self._position = session, (*earlier, action)
            score = float(reply["reward"])
            outcome = messages.purchase_outcome(score) if reply["done"] else Outcome.ONGOING
            return Turn(action=action, observation=reply["state"], outcome=outcome, score=score)

    def admissible_actions(self, session: int, earlier: tuple[str, ...]) -> list[str]:
        """Return the actions that the page offers after the `earlier` actions."""
        with self._lock:
            self._replay_to(session, earlier)
            page = self._request(f"available_actions?env_idx={int(self._env_id())}")
        return [_SEARCH] if page["has_search_bar"] else [f"click[{label}]" for label in page["clickables"]]

    def close(self) -> None:
        """Release the env, if the server has a route for that."""
        with self._lock, suppress(EngineError):
            env = self._env
            self._env = self._position = None
            if env and env[0] == os.getpid():
                self._request("close", {"env_idx": env[1]})

    def _replay_to(self, session: int, actions: tuple[str, ...]) -> None:
        self._env_id()
        if self._position != (session, actions):
            self._position = None
            with reraise_as(EngineError, f"{self.url} does not answer as WebShop does"):
                self._start_page, _ = self._post("reset", session_id=session)
            for action in actions:
                self._post("step", action=action)
            self._position = session, actions

    def _env_id(self) -> Json:
        if self._env is None or self._env[0] != os.getpid():
            self._env = os.getpid(), self._request("create", {})
            self._position = None
        return self._env[1]

    def _post(self, route: str, **fields: Json) -> Json:
        return self._request(route, {"env_idx": self._env_id(), **fields})

    def _request(self, route: str, body: Json = None) -> Json:
        data = None if body is None else json.dumps(body).encode()
        request = Request(f"{self.url}/{route}", data, {"Content-Type": "application/json"})
        failure = f"the WebShop server at {self.url} failed on /{route}"
        with reraise_as(EngineError, failure), urlopen(request, timeout=self._deadline) as reply:
            return json.loads(reply.read(MAX_REPLY_BYTES))

    def __reduce__(self) -> tuple[Any, ...]:
        return Server, (self.url, self._deadline)


class Client:
    """An engine that plays one episode at a time on a `Server`."""

    version = "WebShop server"

    def __init__(self, server: Server, session_of: Callable[[str], int]) -> None:
        self._server = server
        self._session_of = session_of
        self._session = 0
        self._actions: tuple[str, ...] = ()
        self._bought = False

    def reset(self, task: str) -> str:
        self._session = self._session_of(task)
        self._actions = ()
        self._bought = False
        return self._server.start(self._session)

    def step(self, action: str) -> Turn:
        turn = self._server.step(self._session, self._actions, action)
        self._actions += (action,)
        self._bought = turn.outcome != Outcome.ONGOING
        return turn

    def admissible_actions(self) -> Sequence[str]:
        """Return the search action on the search page, and the possible clicks on other pages."""
        return [] if self._bought else self._server.admissible_actions(self._session, self._actions)

    def close(self) -> None:
        """Do nothing. The target owns the env on the server, and releases it."""
