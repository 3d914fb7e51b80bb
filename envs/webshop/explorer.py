"""A shopper that makes mistakes on purpose, to produce training data. It reads only the pages."""

from random import Random

from wmgym.core.records import Transcript
from wmgym.envs.common.agents import ActionGenerator, sample_noise_action
from wmgym.envs.webshop.messages import BACK, BUY, NEXT, PREVIOUS, SEP, TABS
from wmgym.envs.webshop.scripted import rank_products, read_instruction


def explore(transcript: Transcript) -> ActionGenerator:
    """Shop carelessly: try other search words, products and options, visit every kind of page, and add some noise."""
    rng = Random(f"{transcript.task} {transcript.seed}")
    page = transcript.first_observation
    request, options, max_price = read_instruction(page)
    care = rng.uniform(0.7, 1)  # The chance of a sensible action.
    pending_clicks: list[str] = []
    while True:
        nodes = page.split(SEP)[2:]
        listed = rank_products(page, request, max_price)
        if rng.random() > care:
            label = rng.choice([*nodes[1:], *options, BACK, PREVIOUS, NEXT, BUY, *TABS])
            click = f"click[{label.lower() if label.isupper() else label}]"
            action = sample_noise_action(request, page, rng) if rng.random() < 0.25 else click
        elif BACK not in nodes or (NEXT in nodes and not listed):
            words = request.split()
            query = request if rng.random() < care else " ".join(rng.sample(words, rng.randint(1, len(words))))
            action = f"search[{query}]"
        elif listed:
            action = f"click[{listed[min(int(rng.expovariate(0.6)), len(listed) - 1)]}]"
            pending_clicks = [*options, BUY]
        elif BUY in nodes and pending_clicks and (set(options) <= set(nodes) or rng.random() > care):
            action = f"click[{pending_clicks.pop(0)}]"
        else:
            action = f"click[{PREVIOUS}]"
        page = yield action
