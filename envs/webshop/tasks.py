"""The tasks: a catalogue's products and shopping goals, read from WebShop's files or invented."""

import itertools
import json
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from random import Random
from typing import Self

from wmgym.core.errors import DataError, reraise_as
from wmgym.core.records import Json, digest_of
from wmgym.envs.webshop.ranking import SearchIndex, split_words

MAX_FILE_BYTES = 2**30
SPLITS = {"test": slice(500), "dev": slice(500, 1500), "train": slice(1500, None)}
_SEED = 42
_NO_MAX_PRICE = 1_000_000


@dataclass(frozen=True, kw_only=True)
class Product:
    """A product that the shop sells.

    Attributes:
        query: The search with which the product was scraped. It says what kind of product this is.
        prices: One price, or the two ends of a price range.
        requests: The instructions that ask for this product, each with the attributes that it names.
        nouns: The nouns in the title.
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
    requests: tuple[tuple[str, tuple[str, ...]], ...]
    nouns: tuple[str, ...]

    @property
    def price_text(self) -> str:
        """The price as a page shows it."""
        return " to ".join(f"${price}" for price in self.prices)

    @property
    def search_text(self) -> str:
        """The text that is indexed for searches."""
        options = ", and ".join(f"{name}: {', '.join(values)}" for name, values in self.options.items())
        return " ".join((self.title, self.description, *self.bullets[:1], options))


@dataclass(frozen=True, kw_only=True)
class Goal:
    """What the shopper must buy."""

    instruction: str
    product: Product
    attributes: tuple[str, ...]
    options: Mapping[str, str]
    max_price: float


class Catalogue:
    """Products and goals. The goals are in the order of Word2World's server. Prices and limits use a fixed seed."""

    def __init__(self, products: Sequence[Product]) -> None:
        rng = Random(_SEED)
        self.products = {product.asin: product for product in products}
        self.prices = {item.asin: rng.uniform(*item.prices) if item.prices[1:] else item.prices[0] for item in products}
        self.goals = [goal for product in products for goal in _make_goals(product, self.prices[product.asin], rng)]
        Random(_SEED).shuffle(self.goals)

    @cached_property
    def ranking(self) -> SearchIndex:
        """The search index."""
        return SearchIndex({asin: product.search_text for asin, product in self.products.items()})

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Read the smallest product file and the smallest attribute file in a folder, and `title_nouns.json` if any."""
        paths = sorted(folder.glob("items_*.json"), key=lambda path: path.stat().st_size)
        product_file = next((path for path in paths if "_ins" not in path.name), None)
        attribute_file = next((path for path in paths if path.name.startswith("items_ins")), None)
        if not (product_file and attribute_file):
            raise DataError(f"{folder} must contain WebShop's items_shuffle_1000.json and items_ins_v2_1000.json")
        nouns: Json = next(map(_read_json, sorted(folder.rglob("title_nouns.json"))), {})
        records, annotations = _read_json(product_file), _read_json(attribute_file)
        products: dict[str, Product] = {}
        with reraise_as(DataError, f"{product_file} and {attribute_file.name} are not in WebShop's format"):
            for record in records:
                asin = record["asin"]
                if asin != "nan" and len(asin) <= 10 and asin not in products:
                    products[asin] = _parse_product(record, annotations.get(asin, {}), nouns.get(asin))
        return cls(list(products.values()))


def _make_goals(product: Product, price: float, rng: Random) -> Iterator[Goal]:
    for request, attributes in product.requests:
        limits = [10.0 * step for step in range(1, 100) if 10 * step > price][:4]
        limit = max(rng.sample(limits, 2)) if len(limits) > 1 else _NO_MAX_PRICE
        for values in itertools.product(*(product.options[name] for name in sorted(product.options))):
            options = dict(zip(sorted(product.options), values, strict=True))
            text = request
            if options:
                text += " with " + ", and ".join(f"{name}: {value}" for name, value in options.items())
            if limit != _NO_MAX_PRICE:
                text += f", and price lower than {limit:.2f} dollars"
            yield Goal(instruction=text, product=product, attributes=attributes, options=options, max_price=limit)


def _parse_product(record: Json, annotation: Json, nouns: Sequence[str] | None) -> Product:
    bullets = record["small_description"]
    request = annotation.get("instruction")
    amounts = (record.get("pricing") or "$100").split("$")[1:3]
    options = (record["customization_options"] or {}).items()
    return Product(
        asin=record["asin"],
        title=record["name"],
        description=record["full_description"],
        bullets=tuple(bullets if isinstance(bullets, list) else [bullets]),
        query=record["query"].lower().strip(),
        categories=tuple(level.strip() for level in record["product_category"].split("\u203a")),
        prices=tuple(float(re.sub(r"[^\d.]", "", amount)) for amount in amounts),
        options={
            name.lower(): [choice["value"].strip().replace("/", " | ").lower() for choice in values]
            for name, values in options
            if values is not None
        },
        attributes=tuple(annotation.get("attributes", ())),
        requests=((request, tuple(annotation["instruction_attributes"])),) if request else (),
        nouns=tuple(split_words(record["name"]) if nouns is None else nouns),
    )


def _read_json(path: Path) -> Json:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise DataError(f"{path} is over {MAX_FILE_BYTES // 2**30} GiB; run WebShop's server for it, and pass url=")
    with reraise_as(DataError, f"{path} is not JSON"):
        return json.loads(path.read_bytes())


@cache
def toy_catalogue() -> Catalogue:
    """Return a tiny invented catalogue, so that WebShop runs without a download.

    A title names two attributes. A third attribute appears only among the features, where no search finds it.
    No goal of `train` asks for the same thing as a goal of `test`, so a model cannot memorise the test's searches.
    """
    catalogue = Catalogue(list(_toy_products(Random(0))))
    rng = Random(0)
    catalogue.goals.sort(key=lambda goal: digest_of(goal.product.query, sorted(goal.attributes)))
    for split in SPLITS.values():
        goals = catalogue.goals[split]
        catalogue.goals[split] = rng.sample(goals, len(goals))
    return catalogue


def _toy_products(rng: Random) -> Iterator[Product]:
    words = tomllib.loads(Path(__file__).with_name("toy_catalogue.toml").read_text(encoding="utf-8"))
    for department, stock in words["departments"].items():
        for kind, brand in itertools.product(stock["kinds"], words["brands"]):
            first, second, hidden = attributes = tuple(rng.sample(stock["attributes"], 3))
            pairs = itertools.combinations(attributes, 2)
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
                    "size": stock["sizes"][rng.randrange(2) :],
                },
                attributes=attributes,
                requests=tuple((f"Find me {pair[0]} {kind} with {pair[1]}", pair) for pair in pairs),
                nouns=(kind,),
            )
