"""A shopper that makes mistakes on purpose, to produce training data. It reads only the pages."""

from __future__ import annotations

from random import Random

from wmgym.core.records import Transcript
from wmgym.envs.common.agents import ActionGenerator, sample_noise_action
from wmgym.envs.webshop.messages import BACK, BUY, NEXT, PREVIOUS, SEP, TABS
from wmgym.envs.webshop.scripted import rank_products, read_instruction


def explore(seen: Transcript) -> ActionGenerator:
    """Shop carelessly: other words, other products and options, every kind of page, and now and then nonsense."""
    rng, page = Random(f"{seen.task} {seen.seed}"), seen.first_observation
    wish, options, cap = read_instruction(page)
    care, todo = rng.uniform(0.7, 1), list[str]()
    while True:
        nodes, listed = page.split(SEP)[2:], rank_products(page, wish, cap)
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
