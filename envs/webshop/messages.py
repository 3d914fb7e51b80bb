"""The text of WebShop's pages, and the syntax of its actions."""

from __future__ import annotations

import re

from wmgym.core.records import Outcome

SEP = " [SEP] "
BACK, PREVIOUS, NEXT, BUY = "Back to Search", "< Prev", "Next >", "Buy Now"
TABS = ("Description", "Features", "Reviews")
_ACTION = re.compile(r"(.+)\[(.+)\]")
_RECEIPT = (
    "Thank you for shopping with us!|Your code:|None|(Paste it in your MTurk interface.)|Purchased|asin|{asin}|options"
    "|{options}|attrs|None|category|None|query|None|product category|None|Target|asin|options|attrs|price upper"
    "|instuction text|category|product category|query|Goal|None|Reward|Your score (min 0.0, max 1.0)|{score}"
    "|Reward Details|None"
)


def parsed(action: str) -> tuple[str, str]:
    """The verb, and the argument in lower case. The last opening bracket parts them, as in WebShop.

    >>> parsed("click[Buy Now]"), parsed("buy it")
    (('click', 'buy now'), ('', ''))
    """
    return (found[1], found[2].lower()) if (found := _ACTION.match(action)) else ("", "")


def page(*nodes: str) -> str:
    """The texts of a page, of which an empty one is no node."""
    return SEP.join(node.strip() for node in nodes if node)


def start_page(instruction: str) -> str:
    """The page with the search bar."""
    return page("WebShop", "Instruction:", instruction, "Search")


def receipt(asin: str, options: str, score: float) -> str:
    """The page after a purchase."""
    return _RECEIPT.replace("|", SEP).format(asin=asin, options=options, score=score)


def ending(score: float) -> Outcome:
    """Only a purchase that meets the whole goal is a success."""
    return Outcome.SUCCESS if score == 1 else Outcome.FAILURE
