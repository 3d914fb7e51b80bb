"""The WebShop target."""

import os
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from wmgym.core.errors import ConfigError, short_repr
from wmgym.core.hooks import Outline
from wmgym.core.protocols import Engine
from wmgym.core.records import Scenario
from wmgym.core.rules import Check
from wmgym.core.target import AgentLike, Target
from wmgym.core.worker.process import check_timeout
from wmgym.envs.common.agents import GeneratorAgent
from wmgym.envs.common.scores import fidelity_summary
from wmgym.envs.webshop.engine import Client, Server, Shop
from wmgym.envs.webshop.explorer import explore
from wmgym.envs.webshop.messages import BACK, BUY, THANKS, parse_action, start_page
from wmgym.envs.webshop.outline import outline_start
from wmgym.envs.webshop.rules import SUB_GOALS, State, WebShopRules
from wmgym.envs.webshop.scripted import shop
from wmgym.envs.webshop.tasks import SPLITS, Catalogue, toy_catalogue

_MAX_ACTION_LENGTH = 1000
_SERVER_GOAL_COUNT = 6910
"""The number of goals for WebShop's 1,000 products. A server does not report its number of goals."""


class WebShop(Target):
    """A shop in which to search and buy. Without `data` or `url`, it sells a tiny invented catalogue.

    Args:
        data: A folder of WebShop's product files, for wmgym's reimplementation of the engine.
        url: The address of a running WebShop server.
        deadline: The time limit for a reply from the server, in seconds.
    """

    twin = "a WebShop server, or else a reimplementation"
    needs = "nothing"
    maturity = "measured"
    baseline_tasks = 200
    fidelity = fidelity_summary(Path(__file__).with_name("model"))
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
            raise ConfigError("pass either url= or data=, not both; a WebShop server already has its products")
        self.url = url
        self._server = None if url is None else Server(url, check_timeout(deadline))
        self._source = "official" if self.data else "boutique"  # The prefix of task ids. "boutique" is the toy shop.
        if self._server:
            self._source = "server"
        self.bundled = Path(__file__).with_name("model") if self._source == "boutique" else None
        if self.rules is None and not self._server:  # Only a server knows its own products.
            self.rules = WebShopRules(self._start)

    def tasks(self, split: str) -> Sequence[str]:
        """Return the task ids of a split, which is a slice of the shuffled goals as in WebShop's baselines."""
        goal_count = _SERVER_GOAL_COUNT if self._server else len(self._catalogue.goals)
        return [f"{self._source}/{number}" for number in range(goal_count)[SPLITS[split]]]

    def scenario(self, task: str) -> Scenario:
        """Return the search page. As in Word2World, a model gets no hidden state."""
        number = self._goal_number(task)
        first = self._server.start(number) if self._server else start_page(self._catalogue.goals[number].instruction)
        return Scenario(task=task, task_type="buy", observation=first)

    def engine(self) -> Engine:
        """Return a client of the server if `url` is set, or else the reimplementation."""
        if self._server:
            return Client(self._server, self._goal_number)
        return Shop(self._start)

    def agents(self) -> Mapping[str, AgentLike]:
        """Return a hasty scripted shopper, and a careless shopper that produces training data."""
        idle = f"click[{BACK}]"
        return {
            "scripted": GeneratorAgent("scripted", shop, idle=idle),
            "explorer": GeneratorAgent("explorer", explore, idle=idle),
        }

    def outline(self, scenario: Scenario) -> Outline:
        """Give the instruction a symbol, and repeat what it asks for."""
        return outline_start(scenario.observation)

    def command(self, scenario: Scenario, action: str) -> str:
        """Trim the action. Put a click in lower case, as WebShop does."""
        action = action.strip()
        return action.lower() if action.startswith("click[") else action

    def screen(self, command: str) -> str | None:
        """Refuse malformed actions, and the special searches that list products by hidden attributes or at random."""
        if len(command) > _MAX_ACTION_LENGTH or re.search(r"[\0-\x1f\ud800-\udfff]", command):
            return f"An action is one line of at most {_MAX_ACTION_LENGTH:,} characters."
        return "That search is not allowed." if re.match("<[racq]>( |$)", parse_action(command)[1]) else None

    def announces_ending(self, observation: str) -> bool:
        """Return whether the page is a receipt, or has the usual words for an ending."""
        return THANKS in observation or super().announces_ending(observation)

    def is_irreversible(self, scenario: Scenario, command: str) -> bool:
        """Return true only for a purchase."""
        return parse_action(command) == ("click", BUY.lower())

    def sub_goals(self) -> Sequence[Check]:
        """Return two checks: opening a product that can meet the goal, and then choosing the right options."""
        return SUB_GOALS if isinstance(self.rules, WebShopRules) else ()

    def close(self) -> None:
        """Release the env on the server."""
        if self._server:
            self._server.close()

    @cached_property
    def _catalogue(self) -> Catalogue:
        return Catalogue.read(self.data) if self.data else toy_catalogue()

    def _start(self, task: str) -> State:
        return State(catalogue=self._catalogue, goal=self._catalogue.goals[self._goal_number(task)])

    def _goal_number(self, task: str) -> int:
        match = re.fullmatch(rf"{self._source}/(0|[1-9][0-9]{{0,8}})", task)
        if not match:
            raise ConfigError(f"unknown task {short_repr(task)}; an id must look like {self._source}/7")
        if not self._server and int(match[1]) >= (count := len(self._catalogue.goals)):
            raise ConfigError(f"unknown task {short_repr(task)}; the goals of {self._source} are 0 to {count - 1}")
        return int(match[1])
