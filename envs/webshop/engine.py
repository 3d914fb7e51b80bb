"""A reimplementation of WebShop's text engine."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence

from wmgym.core.records import Turn
from wmgym.envs.webshop.catalogue import Catalogue, Goal, Product
from wmgym.envs.webshop.pages import BACK, BUY, NEXT, PREVIOUS, TABS, ending, page, parsed, receipt, start_page
from wmgym.envs.webshop.score import score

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
