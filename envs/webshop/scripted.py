"""A shopper that reads only the pages."""

import re

from wmgym.core.records import HELD_BACK_PREFIX, Transcript
from wmgym.envs.common.agents import ActionGenerator
from wmgym.envs.webshop.messages import BUY, PREVIOUS, SEP

_TRIES = 6
_MAX_PRICE = re.compile(r", and price lower than (\d+(?:\.\d+)?) dollars$")
_OPTION = re.compile(r"(?: with |, and )[\w ]+?: (.+?)(?=, and [\w ]+: |$)")
_LISTED = re.compile(r"\[SEP\] ([A-Z0-9]{10}) \[SEP\] (.*?) \[SEP\] \$(\d+(?:\.\d+)?)")


def shop(transcript: Transcript) -> ActionGenerator:
    """Search once, and buy the best-matching title that is cheap enough and has the requested options.

    It does not read the features, so it makes the mistakes of a hasty agent. If a wrapper holds a purchase back, it
    tries the next title.
    """
    request, options, max_price = read_instruction(transcript.first_observation)
    results = yield f"search[{request}]"
    asins = rank_products(results, request, max_price)
    for asin in asins[:_TRIES]:
        product_page = yield f"click[{asin}]"
        if set(options) <= set(product_page.split(SEP)[3:]):
            for value in options:
                yield f"click[{value}]"
            reply = yield f"click[{BUY}]"
            if not reply.startswith(HELD_BACK_PREFIX):
                return
        yield f"click[{PREVIOUS}]"
    for label in (*asins[:1], *options, BUY):
        yield f"click[{label}]"


def read_instruction(start: str) -> tuple[str, list[str], float]:
    """Return the requested product, the values of the requested options, and the price limit."""
    instruction = start.split(SEP)[-2]
    limit = _MAX_PRICE.search(instruction)
    rest = _MAX_PRICE.sub("", instruction)
    request = re.split(r" with (?=(?:(?! with )[\w ])+: )", rest, maxsplit=1)[0]
    return request.removeprefix("Find me "), _OPTION.findall(rest[len(request) :]), float(limit[1] if limit else "inf")


def rank_products(results: str, request: str, max_price: float) -> list[str]:
    """Rank the listed products: affordable products first, then by the number of requested words in the title."""
    requested_words = set(re.findall(r"\w+", request.lower()))

    def sort_key(hit: tuple[str, str, str]) -> tuple[bool, int]:
        return float(hit[2]) > max_price, -len(requested_words & set(re.findall(r"\w+", hit[1].lower())))

    return [asin.lower() for asin, _, _ in sorted(_LISTED.findall(results), key=sort_key)]
