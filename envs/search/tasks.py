"""Seeded knowledge bases of invented people, companies, towns and rivers, each with a multi-hop question."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from random import Random

_SYLLABLES = "bra cle dor fen gal hes ith jor kel lum mav nor oss pel quar ryn sol tev ulm vash wen yar zeth"
_PER_KIND = 12
# The relations of each kind of entity: the value's kind or range, and the sentence that states the fact.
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
    "river": {"source": ("town", "The {} rises near {}."), "length": (range(15, 900), "The {} is {} km long.")},
}


@dataclass(frozen=True, kw_only=True)
class Entity:
    """The subject of one page."""

    name: str
    kind: str
    facts: Mapping[str, str]

    @property
    def url(self) -> str:
        """The page's address, under a domain that is reserved for examples."""
        return f"https://almanac.example/{self.name.replace(' ', '_')}"

    def text(self, without: Iterable[str] = ()) -> str:
        """Return the page's text, leaving out the relations in `without`."""
        sentences = [f"{self.name} is a {self.kind}."]
        for relation, value in self.facts.items():
            if relation not in without:
                sentences.append(RELATIONS[self.kind][relation][1].format(self.name, value))
        return " ".join(sentences)


@dataclass(frozen=True, kw_only=True)
class KnowledgeBase:
    """The entities of one task by name, and its question."""

    entities: Mapping[str, Entity]
    question: str
    answer: str
    hops: int


@lru_cache(maxsize=1024)
def make_knowledge_base(number: int) -> KnowledgeBase:
    """Generate the knowledge base of a task number. Every task has new facts, so that no model can memorise them."""
    rng = Random(number)
    words = _unique_words(rng)
    forms = {"person": "{} {}", "company": "{} Works", "town": "{}", "river": "{} River"}
    names = {kind: [form.format(next(words), next(words)) for _ in range(_PER_KIND)] for kind, form in forms.items()}
    entities = {}
    for kind in names:
        for name in names[kind]:
            facts = {
                relation: str(rng.choice(names[values] if isinstance(values, str) else values))
                for relation, (values, _) in RELATIONS[kind].items()
            }
            entities[name] = Entity(name=name, kind=kind, facts=facts)
    hops = 2 + number % 3
    while True:
        phrase = rng.choice(list(entities))
        path = [phrase]
        for hop in range(1, hops + 1):
            entity = entities[path[-1]]
            # Only the last hop may lead to a number.
            relation = rng.choice([key for key, value in entity.facts.items() if value in entities or hop == hops])
            path.append(entity.facts[relation])
            phrase = f"the {relation} of {phrase}"
        if len(set(path)) == len(path):
            return KnowledgeBase(entities=entities, question=f"What is {phrase}?", answer=path[-1], hops=hops)


def _unique_words(rng: Random) -> Iterator[str]:
    used = set()
    while True:
        word = "".join(rng.sample(_SYLLABLES.split(), 3)).title()
        if word not in used:
            used.add(word)
            yield word
