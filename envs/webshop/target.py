"""WebShop as a wmgym target."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from wmgym.core.errors import ConfigError, short_repr
from wmgym.core.protocols import Engine
from wmgym.core.records import Scenario
from wmgym.core.target import AgentLike, Target
from wmgym.core.worker.process import check_timeout
from wmgym.envs.common.agents import GeneratorAgent
from wmgym.envs.webshop.engine import Client, Server, Shop
from wmgym.envs.webshop.explorer import explore
from wmgym.envs.webshop.messages import BACK, BUY, parsed, start_page
from wmgym.envs.webshop.scripted import shop
from wmgym.envs.webshop.tasks import SPLITS, Catalogue, boutique

MAX_ACTION = 1000
_SERVED_GOALS = 6910
"""Those of the 1,000 products. A server does not say how many it has."""


class WebShop(Target):
    """A shop to search and buy in. With neither argument it sells a tiny catalogue of our own.

    Args:
        data: A folder of WebShop's product files, for our reimplementation of its engine.
        url: The address of a running WebShop server.
        deadline: The seconds that the server may be silent.
    """

    twin, needs = "a WebShop server, or else a reimplementation", "nothing"
    fidelity = "exact match 62.70%, consistency ratio 0.872"
    splits = tuple(SPLITS)
    training_split = "train"
    prompt = Path(__file__).with_name("prompt.toml")
    manual = (
        "Buy what the instruction asks for. An action is search[words], or click[label] with a product's code, an "
        "option's value or a button of the page. click[Buy Now] ends the task. Anything else repeats the page."
    )

    def __init__(
        self, *, data: str | os.PathLike[str] | None = None, url: str | None = None, deadline: float = 60
    ) -> None:
        super().__init__(data=data)
        if data is not None and url is not None:
            raise ConfigError("a WebShop server has its own products; pass either url= or data=")
        self.url, self._server = url, None if url is None else Server(url, check_timeout(deadline))
        self._source = "server" if self._server else "official" if self.data else "boutique"
        self.bundled = Path(__file__).with_name("model") if self._source == "boutique" else None

    def tasks(self, split: str) -> Sequence[str]:
        """A stretch of the shuffled goals, as in WebShop's own baselines."""
        goals = _SERVED_GOALS if self._server else len(self._catalogue.goals)
        return [f"{self._source}/{number}" for number in range(goals)[SPLITS[split]]]

    def scenario(self, task: str) -> Scenario:
        """The search page. As in Word2World, a model is told nothing more."""
        number = self._number(task)
        first = self._server.start(number) if self._server else start_page(self._catalogue.goals[number].instruction)
        return Scenario(task=task, task_type="buy", observation=first)

    def engine(self) -> Engine:
        """The server, or else the reimplementation."""
        if self._server:
            return Client(self._server, self._number)
        return Shop(self._catalogue, lambda task: self._catalogue.goals[self._number(task)])

    def agents(self) -> Mapping[str, AgentLike]:
        """A hasty shopper, and a careless one for training."""
        idle = f"click[{BACK}]"
        return {
            "scripted": GeneratorAgent("scripted", shop, idle=idle),
            "explorer": GeneratorAgent("explorer", explore, idle=idle),
        }

    def command(self, scenario: Scenario, action: str) -> str:
        """A click in lower case, as WebShop reads it."""
        action = action.strip()
        return action.lower() if action.startswith("click[") else action

    def screen(self, command: str) -> str | None:
        """Refuse the server's own searches, which list products by their hidden attributes or at random."""
        if len(command) > MAX_ACTION or re.search(r"[\0-\x1f\ud800-\udfff]", command):
            return f"An action is one line of at most {MAX_ACTION:,} characters."
        return "That search is not allowed." if re.match("<[racq]>( |$)", parsed(command)[1]) else None

    def is_irreversible(self, scenario: Scenario, command: str) -> bool:
        """Only a purchase is."""
        return parsed(command) == ("click", BUY.lower())

    def close(self) -> None:
        """Give back the env on the server."""
        if self._server:
            self._server.close()

    @cached_property
    def _catalogue(self) -> Catalogue:
        return Catalogue.read(self.data) if self.data else boutique()

    def _number(self, task: str) -> int:
        found = re.fullmatch(rf"{self._source}/(0|[1-9][0-9]{{0,8}})", task)
        if not found or not (self._server or int(found[1]) < len(self._catalogue.goals)):
            raise ConfigError(f"unknown task {short_repr(task)}; an id here is a goal's number, as in {self._source}/7")
        return int(found[1])
