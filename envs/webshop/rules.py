"""The hand-written world model: a reimplementation of WebShop's text engine.

The default real twin runs this code too. It gives the official pages and scores, but ranks search results a little
differently.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from wmgym.core.records import Outcome, Scenario
from wmgym.core.rules import Check, Rules
from wmgym.envs.webshop import messages
from wmgym.envs.webshop.messages import BACK, BUY, NEXT, PREVIOUS, SEARCH, TABS
from wmgym.envs.webshop.outline import list_facts
from wmgym.envs.webshop.scoring import score_purchase
from wmgym.envs.webshop.tasks import Catalogue, Goal, Product

_PER_PAGE = 10


@dataclass(frozen=True, kw_only=True)
class State:
    """The true state of a visit to the shop. The checks of `StateCheckReward` receive it.

    Attributes:
        hits: The results of the last search, or `None` on the search page.
        product: The product whose page is open.
        tab: The open tab of that page, such as "Features", or "".
        chosen: The value that was clicked for each of the product's options.
        score: The score of the purchase, or `None` before it.
    """

    catalogue: Catalogue = field(repr=False)
    goal: Goal
    hits: tuple[Product, ...] | None = None
    page_number: int = 1
    product: Product | None = None
    tab: str = ""
    chosen: Mapping[str, str] = field(default_factory=dict)
    score: float | None = None

    @property
    def outcome(self) -> Outcome:
        """Ongoing until a purchase, which wins only if it meets the whole goal."""
        return Outcome.ONGOING if self.score is None else messages.purchase_outcome(self.score)

    @property
    def listed(self) -> Sequence[Product]:
        """The products on the current page of results."""
        return (self.hits or ())[(self.page_number - 1) * _PER_PAGE :][:_PER_PAGE]

    @property
    def admissible_actions(self) -> list[str]:
        """The search action on the search page, and the possible clicks on other pages."""
        return [SEARCH] if self.hits is None else [f"click[{label}]" for label in self._clickables()]

    @property
    def page(self) -> str:
        """The text of the current page."""
        product = self.product
        if self.hits is None:
            return messages.start_page(self.goal.instruction)
        if product is None:
            nodes = [f"Page {self.page_number} (Total results: {len(self.hits)})", *self._paging_buttons()]
            nodes += [node for hit in self.listed for node in (hit.asin, hit.title, hit.price_text)]
        elif self.score is not None:
            return messages.receipt_page(product.asin, dict(self.chosen), self.score)
        elif self.tab:
            nodes = [PREVIOUS, *{"Description": [product.description], "Features": product.bullets}.get(self.tab, ())]
        else:
            nodes = [PREVIOUS, *(node for name, values in product.options.items() for node in (name, *values))]
            nodes += [product.title, f"Price: {product.price_text}", "Rating: N.A.", *TABS, BUY]
        return messages.join_page("Instruction:", self.goal.instruction, BACK, *nodes)

    def score_with(self, values: Sequence[str]) -> float:
        """Return the score that the open product would get with these option values, or 0 if no product is open."""
        if self.product is None:
            return 0.0
        return score_purchase(self.goal, self.product, self.catalogue.prices[self.product.asin], values)

    def after(self, action: str) -> State:
        """Return the next state. An action that the page does not offer changes nothing. A search works on any page."""
        verb, argument = messages.parse_action(action)
        if verb == "search":
            return self._showing(tuple(self.catalogue.products[asin] for asin in self.catalogue.ranking(argument)))
        state = self if self.score is None else replace(self, score=None)
        return state._click(argument) if verb == "click" and argument in self._clickables() else state

    def _showing(self, hits: tuple[Product, ...] | None, page_number: int = 1) -> State:
        return State(catalogue=self.catalogue, goal=self.goal, hits=hits, page_number=page_number)

    def _click(self, label: str) -> State:
        if label == BACK.lower():
            return self._showing(None)
        if self.product is None:
            if label in (PREVIOUS.lower(), NEXT.lower()):
                return self._showing(self.hits, self.page_number + (1 if label == NEXT.lower() else -1))
            return replace(self, product=next(hit for hit in self.listed if hit.asin.lower() == label))
        if label == BUY.lower():
            return replace(self, score=self.score_with(list(self.chosen.values())))
        if label == PREVIOUS.lower():
            return replace(self, tab="") if self.tab else self._showing(self.hits, self.page_number)
        if label.title() in TABS:
            return replace(self, tab=label.title())
        # If two options have the same value, the click sets the later option.
        name = [name for name, values in self.product.options.items() if label in values][-1]
        return replace(self, chosen={**self.chosen, name: label})

    def _paging_buttons(self) -> list[str]:
        return [PREVIOUS, NEXT] if self.page_number > 1 else [NEXT]

    def _clickables(self) -> list[str]:
        if self.hits is None:
            return []
        if self.product is None:
            labels = [*self._paging_buttons(), *(hit.asin for hit in self.listed)]
        else:
            values = [value for choices in self.product.options.values() for value in choices]
            labels = [PREVIOUS] if self.tab else [PREVIOUS, *TABS, BUY, *values]
        return list(dict.fromkeys(label.lower() for label in (BACK, *labels)))


class WebShopRules(Rules[State]):
    """A scenario holds no products, so `start_of` looks up the first state by the task id."""

    def __init__(self, start_of: Callable[[str], State]) -> None:
        self._start_of = start_of

    def start(self, scenario: Scenario) -> State:
        return self._start_of(scenario.task)

    def step(self, state: State, action: str) -> tuple[State, str]:
        state = state.after(action)
        return state, state.page

    def outcome(self, state: State) -> Outcome:
        return state.outcome

    def score(self, state: State) -> float:
        """Return the score of the purchase, or 0 before it."""
        return state.score or 0.0

    def admissible_actions(self, state: State) -> list[str]:
        return state.admissible_actions

    def facts(self, state: State) -> list[str]:
        if state.product is None:
            return []
        return list_facts(state.goal, state.product, state.catalogue.prices[state.product.asin], state.chosen)


# Sub-goals. Any product that would win counts, and not only the product that the goal was made from.


def _shows_right_product(state: State) -> bool:
    options = state.product.options.values() if state.product else ()
    return state.score_with([value for values in options for value in values]) == 1


def _is_ready_to_buy(state: State) -> bool:
    return state.score_with(list(state.chosen.values())) == 1


SUB_GOALS = (
    Check(name="found", holds=_shows_right_product, weight=0.25),
    Check(name="options", holds=_is_ready_to_buy, weight=0.25),
)
