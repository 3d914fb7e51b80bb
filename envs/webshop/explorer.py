"""A shopper that makes mistakes on purpose, to produce training data. It reads only the pages."""

from __future__ import annotations

from random import Random

from wmgym.core.records import Transcript
from wmgym.envs.common.agents import ActionGenerator, sample_noise_action
from wmgym.envs.webshop.messages import BACK, BUY, NEXT, PREVIOUS, SEP, TABS
from wmgym.envs.webshop.scripted import rank_products, read_instruction


def explore(transcript: Transcript) -> ActionGenerator:
    """Shop carelessly: try other search words, products and options, visit every kind of page, and add some noise."""
    rng, page = Random(f"{transcript.task} {transcript.seed}"), transcript.first_observation
    request, options, max_price = read_instruction(page)
    care, pending_clicks = rng.uniform(0.7, 1), list[str]()
    while True:
        nodes, listed = page.split(SEP)[2:], rank_products(page, request, max_price)
        if rng.random() > care:
            label = rng.choice([*nodes[1:], *options, BACK, PREVIOUS, NEXT, BUY, *TABS])
            action = (
                sample_noise_action(request, page, rng)
                if rng.random() < 0.25
                else f"click[{label.lower() if label.isupper() else label}]"
            )
        elif BACK not in nodes or (NEXT in nodes and not listed):
            words = request.split()
            action = (
                f"search[{request if rng.random() < care else ' '.join(rng.sample(words, rng.randint(1, len(words))))}]"
            )
        elif listed:
            action, pending_clicks = (
                f"click[{listed[min(int(rng.expovariate(0.6)), len(listed) - 1)]}]",
                [*options, BUY],
            )
        elif BUY in nodes and pending_clicks and (set(options) <= set(nodes) or rng.random() > care):
            action = f"click[{pending_clicks.pop(0)}]"
        else:
            action = f"click[{PREVIOUS}]"
        page = yield action
