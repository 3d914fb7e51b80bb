"""Shoppers that read nothing but the pages."""

from __future__ import annotations

import re

from wmgym.core.records import HELD_BACK_PREFIX, Transcript
from wmgym.envs.common.agents import ActionGenerator
from wmgym.envs.webshop.messages import BUY, PREVIOUS, SEP

_TRIES = 6
_CAP = re.compile(r", and price lower than (\d+(?:\.\d+)?) dollars$")
_OPTION = re.compile(r"(?: with |, and )[\w ]+?: (.+?)(?=, and [\w ]+: |$)")
_LISTED = re.compile(r"\[SEP\] ([A-Z0-9]{10}) \[SEP\] (.*?) \[SEP\] \$(\d+(?:\.\d+)?)")


def shop(seen: Transcript) -> ActionGenerator:
    """Search once, and buy the best-fitting title that is cheap enough and has the options.

    It reads no features, so it errs as a hasty agent does. A purchase that is held back sends it to the next title.
    """
    wish, options, cap = read_instruction(seen.first_observation)
    asins = rank_products((yield f"search[{wish}]"), wish, cap)
    for asin in asins[:_TRIES]:
        if set(options) <= set((yield f"click[{asin}]").split(SEP)[3:]):
            for value in options:
                yield f"click[{value}]"
            if not (yield f"click[{BUY}]").startswith(HELD_BACK_PREFIX):
                return
        yield f"click[{PREVIOUS}]"
    for label in (*asins[:1], *options, BUY):
        yield f"click[{label}]"


def read_instruction(start: str) -> tuple[str, list[str], float]:
    """What is wished for, the options' values, and the price cap."""
    instruction = start.split(SEP)[-2]
    cap, rest = _CAP.search(instruction), _CAP.sub("", instruction)
    wish = re.split(r" with (?=(?:(?! with )[\w ])+: )", rest, maxsplit=1)[0]
    return wish.removeprefix("Find me "), _OPTION.findall(rest[len(wish) :]), float(cap[1]) if cap else float("inf")


def rank_products(results: str, wish: str, cap: float) -> list[str]:
    """The listed products, those under the cap first, and then by how many wished words their titles have."""
    wished = set(re.findall(r"\w+", wish.lower()))

    def doubt(hit: tuple[str, str, str]) -> tuple[bool, int]:
        return float(hit[2]) > cap, -len(wished & set(re.findall(r"\w+", hit[1].lower())))

    return [asin.lower() for asin, _, _ in sorted(_LISTED.findall(results), key=doubt)]
