"""Guesses about data from its looks: which objects are tables, and which names belong together."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache

from wmgym.core.records import Json
from wmgym.programs.functions import is_number

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_ID_KEY = re.compile(r"\d\d|^\W?\d|[@ ]|\w\.\w")
_ID_WORDS = frozenset(("id", "uuid", "token", "key", "code", "number", "ref", "reference", "session", "sku", "isbn"))
_MAX_FIELDS = 60


@lru_cache(maxsize=2**14)
def words_of(name: str) -> frozenset[str]:
    """Return the words of a name, in the singular.

    >>> sorted(words_of("newItemIds")), sorted(words_of("shop.categories"))
    (['id', 'item', 'new'], ['category', 'shop'])
    """
    return frozenset(singular(word.lower()) for word in _WORD.findall(name))


@lru_cache(maxsize=2**14)
def singular(word: str) -> str:
    """Undo the usual English plurals."""
    return re.sub(r"(?<=ss)es$|(?<![su])s$", "", re.sub(r"ies$", "y", word))


def are_related(first: str, second: str) -> bool:
    """Return whether two names share a word, other than "id"."""
    return bool(words_of(first) & words_of(second) - {"id"})


@lru_cache(maxsize=2**14)
def names_an_id(name: str) -> bool:
    """Return whether a field of this name probably identifies something."""
    return not _ID_WORDS.isdisjoint(words_of(name))


def is_scalar(value: Json) -> bool:
    """Return whether a value is a text or a number."""
    return type(value) is str or is_number(value)


def has_data_keys(objects: Sequence[Json]) -> bool:
    """Return whether the keys of these objects are data, such as ids, and so are not the names of fields."""
    filled = [each for each in objects if each]
    if not filled or max(map(len, filled)) > _MAX_FIELDS:
        return bool(filled)
    keys = Counter(key for each in filled for key in each)
    if sum(count for key, count in keys.items() if type(key) is not str or _ID_KEY.search(key)) >= 0.5 * keys.total():
        return True
    return len(filled) > 4 and keys.most_common(1)[0][1] < 0.6 * len(filled) and len(keys) > 8


def is_table(objects: Sequence[Json]) -> bool:
    """Return whether these objects are collections: their keys are data, or all their members are alike."""
    members = [member for each in objects[:3] for member in list(each.values())[:8]]
    if members and all(type(member) is list for member in members):
        return (len(members) > 1 and len({len(each) for each in objects}) > 1) or has_data_keys(objects)
    if members and all(type(member) is dict for member in members):
        filled = [set(member) for member in members if member]
        if not filled or 2 * len(set.intersection(*filled)) >= len(filled[0]) or has_data_keys(members):
            return True
    return has_data_keys(objects)


def leaves(value: Json, depth: int, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Json]]:
    """Yield the texts and numbers in a value with their paths. The items of a list have the list's path."""
    if is_scalar(value):
        yield path, value
    elif depth and type(value) is dict:
        for key, member in value.items():
            yield from leaves(member, depth - 1, (*path, key))
    elif depth and type(value) is list:
        for item in value:
            yield from leaves(item, depth - 1, path)


def roundest(low: float, high: float) -> float:
    """Return the number with the fewest digits from `low` to `high`.

    >>> roundest(46.2, 51.0), roundest(0.0791, 0.0803), roundest(-3, 2)
    (50, 0.08, 0)
    """
    if low <= 0 <= high:
        return 0
    for digits in range(-12, 16):
        for step in (1, 2):  # The second step allows a last digit of 5.
            number = round(round((low + high) / 2 * step, digits) / step, digits + 1)
            if low <= number <= high:
                return int(number) if number == int(number) else number
    return (low + high) / 2
