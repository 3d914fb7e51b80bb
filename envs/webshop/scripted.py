"""Shoppers that read nothing but the pages."""

from __future__ import annotations

import re
from random import Random

from wmgym.core.records import HELD_BACK_PREFIX, Transcript
from wmgym.envs.common.agents import ActionGenerator, sample_noise_action
from wmgym.envs.webshop.pages import BACK, BUY, NEXT, PREVIOUS, SEP, TABS

_TRIES = 6
_CAP = re.compile(r", and price lower than (\d+(?:\.\d+)?) dollars$")
_OPTION = re.compile(r"(?: with |, and )[\w ]+?: (.+?)(?=, and [\w ]+: |$)")
_LISTED = re.compile(r"\[SEP\] ([A-Z0-9]{10}) \[SEP\] (.*?) \[SEP\] \$(\d+(?:\.\d+)?)")


def shop(seen: Transcript) -> ActionGenerator:
    """Search once, and buy the best-fitting title that is cheap enough and has the options.

    It reads no features, so it errs as a hasty agent does. A purchase that is held back sends it to the next title.
    """
    wish, options, cap = _read(seen.first_observation)
    asins = _promising((yield f"search[{wish}]"), wish, cap)
    for asin in asins[:_TRIES]:
        if set(options) <= set((yield f"click[{asin}]").split(SEP)[3:]):
            for value in options:
                yield f"click[{value}]"
            if not (yield f"click[{BUY}]").startswith(HELD_BACK_PREFIX):
                return
        yield f"click[{PREVIOUS}]"
    for label in (*asins[:1], *options, BUY):
        yield f"click[{label}]"


def explore(seen: Transcript) -> ActionGenerator:
    """Shop carelessly: other words, other products and options, every kind of page, and now and then nonsense."""
    rng, page = Random(f"{seen.task} {seen.seed}"), seen.first_observation
    wish, options, cap = _read(page)
    care, todo = rng.uniform(0.7, 1), list[str]()
    while True:
        nodes, listed = page.split(SEP)[2:], _promising(page, wish, cap)
        if rng.random() > care:
            stray = rng.choice([*nodes[1:], *options, BACK, PREVIOUS, NEXT, BUY, *TABS])
            action = (
                sample_noise_action(wish, page, rng)
                if rng.random() < 0.25
                else f"click[{stray.lower() if stray.isupper() else stray}]"
            )
        elif BACK not in nodes or (NEXT in nodes and not listed):
            words = wish.split()
            action = (
                f"search[{wish if rng.random() < care else ' '.join(rng.sample(words, rng.randint(1, len(words))))}]"
            )
        elif listed:
            action, todo = f"click[{listed[min(int(rng.expovariate(0.6)), len(listed) - 1)]}]", [*options, BUY]
        elif BUY in nodes and todo and (set(options) <= set(nodes) or rng.random() > care):
            action = f"click[{todo.pop(0)}]"
        else:
            action = f"click[{PREVIOUS}]"
        page = yield action


def _read(start: str) -> tuple[str, list[str], float]:
    """What is wished for, the options' values, and the price cap."""
    instruction = start.split(SEP)[-2]
    cap, rest = _CAP.search(instruction), _CAP.sub("", instruction)
    wish = re.split(r" with (?=(?:(?! with )[\w ])+: )", rest, maxsplit=1)[0]
    return wish.removeprefix("Find me "), _OPTION.findall(rest[len(wish) :]), float(cap[1]) if cap else float("inf")


def _promising(results: str, wish: str, cap: float) -> list[str]:
    """The listed products, those under the cap first, and then by how many wished words their titles have."""
    wished = set(re.findall(r"\w+", wish.lower()))

    def doubt(hit: tuple[str, str, str]) -> tuple[bool, int]:
        return float(hit[2]) > cap, -len(wished & set(re.findall(r"\w+", hit[1].lower())))

    return [asin.lower() for asin, _, _ in sorted(_LISTED.findall(results), key=doubt)]
