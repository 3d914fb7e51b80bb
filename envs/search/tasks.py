"""A seeded database of invented people, companies, towns and rivers, and questions that take several hops in it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from random import Random

_SYLLABLES = "bra cle dor fen gal hes ith jor kel lum mav nor oss pel quar ryn sol tev ulm vash wen yar zeth"
_PER_KIND = 12
# For each kind of entity its relations: the kind or the range of the value, and the sentence that states it.
RELATIONS: Mapping[str, Mapping[str, tuple[str | range, str]]] = {
    "person": {
        "birthplace": ("town", "{} was born in {}."),
        "employer": ("company", "{} works for {}."),
        "birth year": (range(1900, 2000), "{} was born in the year {}."),
    },
    "company": {
        "founder": ("person", "{} was founded by {}."),
        "seat": ("town", "{} has its seat in {}."),
        "staff": (range(20, 9000), "{} has a staff of {}."),
    },
    "town": {
        "mayor": ("person", "The mayor of {} is {}."),
        "river": ("river", "{} lies on the {}."),
        "population": (range(1000, 90_000), "{} has a population of {}."),
    },
    "river": {
        "source": ("town", "The {} rises near {}."),
        "length": (range(15, 900), "The {} is {} km long."),
    },
}


@dataclass(frozen=True, kw_only=True)
class Entity:
    """The subject of one page."""

    name: str
    kind: str
    facts: Mapping[str, str]

    @property
    def url(self) -> str:
        """Its page's address, under a domain that is reserved for examples."""
        return f"https://almanac.example/{self.name.replace(' ', '_')}"

    def text(self, without: Iterable[str] = ()) -> str:
        """Its facts as prose, but for some relations."""
        stated = (
            RELATIONS[self.kind][own][1].format(self.name, value)
            for own, value in self.facts.items()
            if own not in without
        )
        return " ".join((f"{self.name} is a {self.kind}.", *stated))


@dataclass(frozen=True, kw_only=True)
class Almanac:
    """One world and its question."""

    entities: Mapping[str, Entity]
    question: str
    answer: str
    hops: int


@lru_cache(maxsize=1024)
def almanac(number: int) -> Almanac:
    """The world of a number. Each task has its own, so that no model can learn the facts by heart."""
    rng = Random(number)
    words = _words(rng)
    forms = {"person": "{} {}", "company": "{} Works", "town": "{}", "river": "{} River"}
    names = {kind: [form.format(next(words), next(words)) for _ in range(_PER_KIND)] for kind, form in forms.items()}
    entities = {
        name: Entity(
            name=name,
            kind=kind,
            facts={
                own: str(rng.choice(names[of] if isinstance(of, str) else of))
                for own, (of, _) in RELATIONS[kind].items()
            },
        )
        for kind in names
        for name in names[kind]
    }
    hops = 2 + number % 3
    while True:
        path = [phrase := rng.choice(list(entities))]
        for hop in range(1, hops + 1):
            facts = entities[path[-1]].facts
            relation = rng.choice([own for own, value in facts.items() if value in entities or hop == hops])
            path, phrase = [*path, facts[relation]], f"the {relation} of {phrase}"
        if len(set(path)) == len(path):
            return Almanac(entities=entities, question=f"What is {phrase}?", answer=path[-1], hops=hops)


def _words(rng: Random) -> Iterator[str]:
    seen = set()
    while True:
        if (word := "".join(rng.sample(_SYLLABLES.split(), 3)).title()) not in seen:
            seen.add(word)
            yield word
