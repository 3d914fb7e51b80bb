"""The tasks: a catalogue's products and shopping goals, read from WebShop's files or invented."""

from __future__ import annotations

import itertools
import json
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from random import Random

from wmgym.core.errors import DataError, reraise_as
from wmgym.core.records import Json, digest_of
from wmgym.envs.webshop.ranking import Ranking, words

MAX_FILE_BYTES = 2**30
SPLITS = {"test": slice(500), "dev": slice(500, 1500), "train": slice(1500, None)}
_SEED = 42
_NO_CAP = 1_000_000


@dataclass(frozen=True, kw_only=True)
class Product:
    """One that the shop sells.

    Attributes:
        query: The search by which it was scraped, which says what kind of thing it is.
        prices: One, or the ends of a range.
        wishes: The instructions that ask for it, each with the attributes that it names.
        nouns: Those of the title.
    """

    asin: str
    title: str
    description: str
    bullets: tuple[str, ...]
    query: str
    categories: tuple[str, ...]
    prices: tuple[float, ...]
    options: Mapping[str, Sequence[str]]
    attributes: tuple[str, ...]
    wishes: tuple[tuple[str, tuple[str, ...]], ...]
    nouns: tuple[str, ...]

    @property
    def tag(self) -> str:
        """The price as it is shown."""
        return " to ".join(f"${price}" for price in self.prices)

    @property
    def indexed(self) -> str:
        """The text that a search looks at."""
        options = ", and ".join(f"{name}: {', '.join(values)}" for name, values in self.options.items())
        return " ".join((self.title, self.description, *self.bullets[:1], options))


@dataclass(frozen=True, kw_only=True)
class Goal:
    """What the shopper is sent for."""

    instruction: str
    product: Product
    attributes: tuple[str, ...]
    options: Mapping[str, str]
    cap: float


class Catalogue:
    """The goals are in the order of Word2World's server. Prices and price caps are drawn from a fixed seed."""

    def __init__(self, products: Sequence[Product]) -> None:
        rng, self.products = Random(_SEED), {own.asin: own for own in products}
        self.prices = {own.asin: rng.uniform(*own.prices) if own.prices[1:] else own.prices[0] for own in products}
        self.goals = [goal for own in products for goal in _goals(own, self.prices[own.asin], rng)]
        Random(_SEED).shuffle(self.goals)

    @cached_property
    def ranking(self) -> Ranking:
        """The search index."""
        return Ranking({asin: own.indexed for asin, own in self.products.items()})

    @classmethod
    def read(cls, folder: Path) -> Catalogue:
        """From the smallest file of products in a folder, the smallest of attributes, and any of title nouns."""
        named = sorted(folder.glob("items_*.json"), key=lambda path: path.stat().st_size)
        items, notes = ([own for own in named if re.match(form, own.name)] for form in ("(?!.*_ins)", "items_ins"))
        if not (items and notes):
            raise DataError(f"{folder} lacks WebShop's items_shuffle_1000.json or items_ins_v2_1000.json")
        nouns: Json = next(map(_document, sorted(folder.rglob("title_nouns.json"))), {})
        records, about, products = _document(items[0]), _document(notes[0]), dict[str, Product]()
        with reraise_as(DataError, f"{items[0]} and {notes[0].name} are not in WebShop's format"):
            for record in records:
                if (asin := record["asin"]) != "nan" and len(asin) <= 10 and asin not in products:
                    products[asin] = _product(record, about.get(asin, {}), nouns.get(asin))
        return cls(list(products.values()))


def _goals(product: Product, price: float, rng: Random) -> Iterator[Goal]:
    for wish, attributes in product.wishes:
        caps = [10.0 * step for step in range(1, 100) if 10 * step > price][:4]
        cap = max(rng.sample(caps, 2)) if caps[1:] else _NO_CAP
        limit = f", and price lower than {cap:.2f} dollars" * (cap != _NO_CAP)
        for values in itertools.product(*(product.options[name] for name in sorted(product.options))):
            options = dict(zip(sorted(product.options), values, strict=True))
            chosen = " with " * bool(options) + ", and ".join(f"{name}: {own}" for name, own in options.items())
            yield Goal(
                instruction=wish + chosen + limit, product=product, attributes=attributes, options=options, cap=cap
            )


def _product(record: Json, about: Json, nouns: Sequence[str] | None) -> Product:
    bullets, amounts = record["small_description"], (record.get("pricing") or "$100").split("$")[1:3]
    offered = (record["customization_options"] or {}).items()
    return Product(
        asin=record["asin"],
        title=record["name"],
        description=record["full_description"],
        bullets=tuple(bullets if isinstance(bullets, list) else [bullets]),
        query=record["query"].lower().strip(),
        categories=tuple(level.strip() for level in record["product_category"].split("\u203a")),
        prices=tuple(float(re.sub(r"[^\d.]", "", amount)) for amount in amounts),
        options={
            name.lower(): [own["value"].strip().replace("/", " | ").lower() for own in values]
            for name, values in offered
            if values is not None
        },
        attributes=tuple(about.get("attributes", ())),
        wishes=((about["instruction"], tuple(about["instruction_attributes"])),) if about.get("instruction") else (),
        nouns=tuple(words(record["name"]) if nouns is None else nouns),
    )


def _document(path: Path) -> Json:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise DataError(f"{path} is over {MAX_FILE_BYTES // 2**30} GiB; run WebShop's server for it, and pass url=")
    with reraise_as(DataError, f"{path} is not JSON"):
        return json.loads(path.read_bytes())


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
    words = tomllib.loads(Path(__file__).with_name("toy_catalogue.toml").read_text(encoding="utf-8"))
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
                    wishes=tuple(
                        (f"Find me {a} {kind} with {b}", (a, b)) for a, b in itertools.combinations(attributes, 2)
                    ),
                    nouns=(kind,),
                )
