"""A visit as a small model reads it: one symbol for the instruction, and how the open product meets it, as facts."""

import math
from collections.abc import Mapping

from wmgym.core.hooks import Outline
from wmgym.envs.webshop.messages import SEP
from wmgym.envs.webshop.scoring import has_attribute, has_option, score_purchase
from wmgym.envs.webshop.scripted import read_instruction
from wmgym.envs.webshop.tasks import Goal, Product


def outline_start(page: str) -> Outline:
    """Return the outline of the search page. Like the shopper, the model is told nothing else."""
    request, options, max_price = read_instruction(page)
    text = f"§WISH {request} §OPTIONS {' '.join(options)} §LIMIT {max_price:g}"
    return Outline(text=text, labels={f"Instruction:{SEP}{page.split(SEP)[-2]}": "instruction"})


def list_facts(goal: Goal, product: Product, price: float, chosen: Mapping[str, str]) -> list[str]:
    """Return what the open product is, and then each thing that the goal asks for with whether it is met."""

    def check(wanted: str, is_met: bool) -> str:
        return f" §WANTS {wanted} §{'MET' if is_met else 'MISSED'}"

    values = list(chosen.values())
    about = f" §PRODUCT {product.query} {' '.join(product.attributes)} §UNDER {10 * math.ceil(price / 10)}"
    about += check(goal.product.query, goal.product.query == product.query)
    about += "".join(check(attribute, has_attribute(product, attribute)) for attribute in goal.attributes)
    about += check(f"{goal.max_price:g}", price <= goal.max_price)
    options = "".join(check(value, has_option(name, value, values)) for name, value in goal.options.items())
    score = score_purchase(goal, product, price, values)
    return [about, " ".join([" §CHOSEN", *values]) + f"{options} §SCORE {score}"]
