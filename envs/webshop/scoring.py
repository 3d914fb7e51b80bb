"""WebShop's score of a purchase."""

from collections.abc import Iterable

from rapidfuzz.fuzz import token_set_ratio
from rapidfuzz.utils import default_process

from wmgym.envs.webshop.tasks import Goal, Product

_MIN_SIMILARITY = 85
_COLOURS = """
    alabaster apricot aqua ash asphalt azure banana beige black blue blush bordeaux bronze brown burgundy camel camo
    caramel champagne charcoal cheetah chestnut chocolate christmas coffee cognac copper coral cranberry cream crystal
    dark denim eggplant elephant espresso fuchsia gold granite grape graphite grass gray green grey heather indigo ivory
    ivy khaki lavender lemon leopard light lilac lime magenta maroon mauve merlot midnight mint mocha multicolor
    mushroom mustard natural navy nude olive orange peach pewter pink plum purple rainbow red rose royal rust sand
    sapphire seashell silver skull slate steel stone stonewash sunflower tan taupe teal tiger turquoise violet walnut
    wheat white wine yellow
"""


def score_purchase(goal: Goal, bought: Product, price: float, chosen: Iterable[str]) -> float:
    """Return the share of the goal's attributes, options and price that are met. A wrong product type lowers it."""
    values = list(chosen)
    met = int(price <= goal.max_price) + sum(has_attribute(bought, attribute) for attribute in goal.attributes)
    met += sum(has_option(name, value, values) for name, value in goal.options.items())
    share = met / (len(goal.attributes) + len(goal.options) + 1)
    return share * _type_match(goal.product, bought)


def has_attribute(product: Product, attribute: str) -> bool:
    """Return whether a product has an attribute, or names it in one of its texts."""
    texts = (text.lower() for text in (product.title, " ".join(product.bullets), product.description))
    return _fuzzy_contains(attribute, product.attributes) or any(attribute in text for text in texts)


def has_option(name: str, value: str, chosen: Iterable[str]) -> bool:
    """Return whether one of the chosen values counts as this value of an option."""
    picked = [next((colour for colour in _COLOURS.split() if colour in choice), choice) for choice in chosen]
    # WebShop compares each choice with the option's name and value together, unless the value is a plain colour.
    return _fuzzy_contains(value if value in _COLOURS.split() else f"{name} {value}", picked)


def _type_match(wanted: Product, bought: Product) -> float:
    overlap = len(set(wanted.nouns) & set(bought.nouns)) / len(wanted.nouns) if wanted.nouns else 0.2
    if overlap < 0.1:
        return 0.1 if overlap else 0.0
    related = wanted.query == bought.query or len(set(wanted.categories) & set(bought.categories)) >= 2
    return 1.0 if related or overlap > 0.2 else 0.5


def _fuzzy_contains(wanted: str, candidates: Iterable[str]) -> bool:
    similarities = (token_set_ratio(wanted, candidate, processor=default_process) for candidate in candidates)
    return any(round(similarity) > _MIN_SIMILARITY for similarity in similarities)
