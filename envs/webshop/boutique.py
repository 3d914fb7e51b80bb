"""A tiny catalogue of our own, so that WebShop runs with no download."""

from __future__ import annotations

import tomllib
from collections.abc import Iterator
from functools import cache
from itertools import combinations
from pathlib import Path
from random import Random

from wmgym.core.records import digest_of
from wmgym.envs.webshop.catalogue import SPLITS, Catalogue, Product


@cache
def boutique() -> Catalogue:
    """A title names two attributes. A third is only among the features, where no search finds it.

    What `test` wishes for is in no goal of `train`, or a model could learn the results of its searches by heart.
    """
    catalogue, rng = Catalogue(list(_products(Random(0)))), Random(0)
    catalogue.goals.sort(key=lambda goal: digest_of(goal.product.query, sorted(goal.attributes)))
    for split in SPLITS.values():
        catalogue.goals[split] = rng.sample(own := catalogue.goals[split], len(own))
    return catalogue


def _products(rng: Random) -> Iterator[Product]:
    words = tomllib.loads(Path(__file__).with_name("boutique.toml").read_text(encoding="utf-8"))
    for department, own in words["departments"].items():
        for kind in own["kinds"]:
            for brand in words["brands"]:
                first, second, hidden = attributes = tuple(rng.sample(own["attributes"], 3))
                yield Product(
                    asin=f"W{rng.randrange(16**9):09X}",
                    title=f"{brand} {first} {second} {kind}".title(),
                    description=f"A {kind} by {brand}.",
                    bullets=(f"Sold in our {department} department", f"It is {hidden}"),
                    query=kind,
                    categories=(department, kind),
                    prices=(rng.randrange(8, 60) + 0.99,),
                    options={
                        "color": sorted(rng.sample(words["colors"], rng.randint(3, 5))),
                        "size": own["sizes"][rng.randrange(2) :],
                    },
                    attributes=attributes,
                    wishes=tuple((f"Find me {a} {kind} with {b}", (a, b)) for a, b in combinations(attributes, 2)),
                    nouns=(kind,),
                )
