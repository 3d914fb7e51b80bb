"""What a purchase is worth, from 0 to 1."""

from __future__ import annotations

from collections.abc import Iterable

from rapidfuzz.fuzz import token_set_ratio
from rapidfuzz.utils import default_process

from wmgym.envs.webshop.catalogue import Goal, Product

_ALIKE = 85
_COLOURS = """
    alabaster apricot aqua ash asphalt azure banana beige black blue blush bordeaux bronze brown burgundy camel camo
    caramel champagne charcoal cheetah chestnut chocolate christmas coffee cognac copper coral cranberry cream crystal
    dark denim eggplant elephant espresso fuchsia gold granite grape graphite grass gray green grey heather indigo ivory
    ivy khaki lavender lemon leopard light lilac lime magenta maroon mauve merlot midnight mint mocha multicolor
    mushroom mustard natural navy nude olive orange peach pewter pink plum purple rainbow red rose royal rust sand
    sapphire seashell silver skull slate steel stone stonewash sunflower tan taupe teal tiger turquoise violet walnut
    wheat white wine yellow
"""


def score(goal: Goal, bought: Product, price: float, chosen: Iterable[str]) -> float:
    """The share of the goal's attributes, options and price that are met, less if the kind of thing is wrong."""
    texts = [text.lower() for text in (bought.title, " ".join(bought.bullets), bought.description)]
    attributes = sum(_among(own, bought.attributes) or any(own in text for text in texts) for own in goal.attributes)
    colours = _COLOURS.split()
    picked = [next((colour for colour in colours if colour in value), value) for value in chosen]
    # WebShop compares with the goal's name and value together, unless the value is just a colour.
    options = sum(_among(own if own in colours else f"{name} {own}", picked) for name, own in goal.options.items())
    share = (attributes + options + (price <= goal.cap)) / (len(goal.attributes) + len(goal.options) + 1)
    return share * _kinship(goal.product, bought)


def _kinship(wanted: Product, bought: Product) -> float:
    overlap = len(set(wanted.nouns) & set(bought.nouns)) / len(wanted.nouns) if wanted.nouns else 0.2
    if overlap < 0.1:
        return 0.1 if overlap else 0.0
    related = wanted.query == bought.query or len(set(wanted.categories) & set(bought.categories)) >= 2
    return 1.0 if related or overlap > 0.2 else 0.5


def _among(wanted: str, offered: Iterable[str]) -> bool:
    return any(round(token_set_ratio(wanted, own, processor=default_process)) > _ALIKE for own in offered)
