"""The text of WebShop's pages, and the syntax of its actions."""

import json
import re

from wmgym.core.records import Outcome

SEP = " [SEP] "
BACK, PREVIOUS, NEXT, BUY = "Back to Search", "< Prev", "Next >", "Buy Now"
TABS = ("Description", "Features", "Reviews")
SEARCH = "search[<your query>]"
"""The one admissible action of the search page."""
THANKS = "Thank you for shopping with us!"
_ACTION = re.compile(r"(.+)\[(.+)\]")
_RECEIPT = (
    THANKS + "|Your code:|None|(Paste it in your MTurk interface.)|Purchased|asin|{asin}|options"
    "|{options}|attrs|None|category|None|query|None|product category|None|Target|asin|options|attrs|price upper"
    "|instuction text|category|product category|query|Goal|None|Reward|Your score (min 0.0, max 1.0)|{score}"
    "|Reward Details|None"
)


def parse_action(action: str) -> tuple[str, str]:
    """Return the verb, and the argument in lower case. As in WebShop, the last opening bracket separates them.

    >>> parse_action("click[Buy Now]"), parse_action("buy it")
    (('click', 'buy now'), ('', ''))
    """
    match = _ACTION.match(action)
    return (match[1], match[2].lower()) if match else ("", "")


def join_page(*nodes: str) -> str:
    """Join the text nodes of a page, leaving out the empty nodes."""
    return SEP.join(node.strip() for node in nodes if node)


def start_page(instruction: str) -> str:
    """Return the page with the search bar."""
    return join_page("WebShop", "Instruction:", instruction, "Search")


def receipt_page(asin: str, options: dict[str, str], score: float) -> str:
    """Return the page after a purchase."""
    # WebShop writes the options with Jinja's `tojson`, which escapes these characters.
    escaped = json.dumps(options, sort_keys=True).translate({ord(char): f"\\u{ord(char):04x}" for char in "<>&'"})
    return _RECEIPT.replace("|", SEP).format(asin=asin, options=escaped, score=score)


def purchase_outcome(score: float) -> Outcome:
    """Return success only if the purchase meets the whole goal."""
    return Outcome.SUCCESS if score == 1 else Outcome.FAILURE
