"""Drawing values from the records, so that the arguments of one call belong together."""

from collections.abc import Iterator
from itertools import islice, product
from random import Random
from typing import NamedTuple

from wmgym.core.records import Json
from wmgym.learning.shapes import is_scalar, is_table, leaves, names_an_id
from wmgym.programs.functions import MISSING, as_key, elements, follow, get, members, path_parts

_MAX_DEPTH = 6
_SURVEYED_MEMBERS, _SCANNED_MEMBERS = 4, 40
_MAX_RELATED = 400
_RELATED_SHARE, _RELATED_SHARE_INSIDE = 0.93, 0.3
"""How often the closest record of a collection is drawn, and how often the closest part within a record."""


class Column(NamedTuple):
    """All the values at one path. `None` in the path stands for any member. With `is_key`, the last member's key."""

    path: tuple[str | None, ...]
    is_key: bool = False

    @property
    def names(self) -> list[str]:
        """The names in the path, innermost first."""
        return [step for step in reversed(self.path) if step is not None]


def find_columns(value: Json, rng: Random, path: tuple[str | None, ...] = ()) -> Iterator[tuple[Column, Json]]:
    """Yield the columns of the records, each with one of its values."""
    if is_scalar(value):
        yield Column(path), value
    elif isinstance(value, dict | list) and value and len(path) < _MAX_DEPTH:
        is_collection = type(value) is list or (bool(path) and is_table([value]))
        if type(value) is dict and path and (is_collection or len({type(each) for each in value.values()}) <= 2):
            yield Column((*path, None), is_key=True), next(iter(value))
        if is_collection:
            for member in rng.sample(elements(value), min(len(value), _SURVEYED_MEMBERS)):
                yield from find_columns(member, rng, (*path, None))
        else:
            for name, member in members(value):
                yield from find_columns(member, rng, (*path, name))


class Context:
    """The values near those that a call has used so far. A newer or closer value has a higher rank."""

    def __init__(self, records: Json, rng: Random, ranks: dict[Json, float] | None = None) -> None:
        self.records, self._rng = records, rng
        self.ranks: dict[Json, float] = dict(list((ranks or {}).items())[-_MAX_RELATED:])
        self.numbers: list[Json] = []
        self.neighbours: dict[Json, list[Json]] = {}
        """For each text in an item of a used record's list, the item's other values."""
        self._top = max(self.ranks.values(), default=0)

    def draw(self, column: Column, favoured: dict[Json, float]) -> Json:
        """Return a value of a column, or `MISSING`. `favoured` outranks all else, and gets the value's neighbours."""
        node, key, visited = self.records, MISSING, list[tuple[Json, Json]]()
        for step in column.path:
            if step is None and isinstance(node, dict | list) and node:
                key = self._choose_member(node, favoured, _RELATED_SHARE_INSIDE if visited else _RELATED_SHARE)
                visited.append((key if type(node) is dict else MISSING, node[key]))
                node = node[key]
            elif step is None or (node := get(node, step)) is MISSING:
                return MISSING
        if not is_scalar(value := key if column.is_key else node):
            return MISSING
        for name, member in visited:
            self._note(name, member)
        favoured.update({leaf: self._top for _, member in visited[-1:] for _, leaf in islice(leaves(member, 1), 20)})
        self.use(value)
        return value

    def draw_here(self) -> Json:
        """Return a name in the current folder, if the records have a tree with a path beside it."""
        for holder in (
            self.records,
            *(each for each in self.records.values() if type(each) is dict and len(each) < 20),
        ):
            paths = [value for value in holder.values() if type(value) is str and value.startswith("/")]
            for path, tree, skipped in product(paths, holder.values(), (0, 1)):
                if type(folder := follow(tree, path_parts(path, skipped))) is dict and folder:
                    folders = [name for name, member in folder.items() if type(member) is dict]
                    return self._rng.choice(self._rng.choice((folders or [".."], list(folder), list(folder))))
        return MISSING

    def use(self, value: Json) -> None:
        """Note a value that the call has, and the records that it is the key of."""
        for collection in self.records.values() if type(value) is not float and type(self.records) is dict else ():
            if (
                type(collection) is dict
                and type(record := get(collection, value)) is dict
                and (type(value) is str or value > 20)
            ):
                self._note(value, record)
        self._top += 1
        self.ranks[value] = self._top

    def _note(self, key: Json, record: Json) -> None:
        self._top += 1
        for path, leaf in islice(leaves(record, 3), 60):
            if type(leaf) is not str and not names_an_id("".join(path[-1:])):
                self.numbers.append(leaf)
            if type(leaf) is str or (type(leaf) is int and names_an_id("".join(path[-1:]) or "id")):
                self.ranks[leaf] = self._top
        for items in (each for each in record.values() if type(each) is list) if type(record) is dict else ():
            for item in items[:12]:
                texts = [leaf for _, leaf in leaves(item, 1) if type(leaf) is str]
                self.neighbours = dict.fromkeys(texts, texts) | self.neighbours
        if key is not MISSING:
            self.ranks[key] = self._top + 0.5

    def _choose_member(self, collection: Json, favoured: dict[Json, float], related_share: float) -> Json:
        rng, ranks = self._rng, self.ranks
        keys = list(collection) if type(collection) is dict else range(len(collection))
        if rng.random() > related_share:
            return rng.choice(keys)
        if len(keys) > _SCANNED_MEMBERS:
            named = (
                [as_key(value) for value in ranks if as_key(value) in collection] if type(collection) is dict else []
            )
            keys = [*named, *rng.sample(keys, _SCANNED_MEMBERS)]

        def rank(value: Json) -> float:
            return 1e6 * (value in favoured) + ranks.get(value, 0)

        def closeness(key: Json) -> tuple[float, float]:
            member = collection[key]
            names = (
                (key, int(key))
                if type(key) is str and key.isdecimal() and len(key) < 19
                else (key,) * (type(key) is str)
            )
            links = (
                (value for name, value in members(member) if is_scalar(value) and _is_link(name, value))
                if type(member) is dict
                else ()
            )
            return max(max(map(rank, names), default=0), max(map(rank, links), default=0) / 1e3), rng.random()

        return max(keys, key=closeness)


def _is_link(name: str, value: Json) -> bool:
    return name != "id" and (
        names_an_id(name) or (type(value) is str and name not in ("status", "state", "type", "kind"))
    )
