"""Habits of Java and Scala that show in the engine's replies: random numbers, the order of sets, and rounding."""

import math
from collections.abc import Iterable

_MULTIPLIER, _SEED_MASK, _INT_MASK = 0x5DEECE66D, 2**48 - 1, 2**32 - 1
_SLOTS_BEFORE_END = 122
_SIZES_AT_GROWTH = (230, 460, 921)


def next_int(seed: int, bound: int) -> tuple[int, int]:
    """Return the next seed and a number below `bound`, by the generator that `java.util.Random` documents.

    >>> next_int(42 ^ 0x5DEECE66D, 10)[1]  # new Random(42).nextInt(10)
    0
    """
    while True:
        seed = (seed * _MULTIPLIER + 11) & _SEED_MASK
        bits = seed >> 17
        if bound & (bound - 1) == 0:
            return seed, (bound * bits) >> 31
        if bits - bits % bound + bound - 1 < 2**31:
            return seed, bits % bound


def set_order(things: Iterable[int]) -> list[int]:
    """Return distinct things in the order in which the engine's mutable set gives them back.

    All things have the same hash, so they fill the table from one slot onwards. In a large table that slot is near the
    end, so the later things wrap round to the front. The table is read in that order each time that it grows, too.
    """
    order = list(dict.fromkeys(things))
    for size in (*_SIZES_AT_GROWTH, len(order)):
        if _SLOTS_BEFORE_END < size <= len(order):
            order[:size] = order[_SLOTS_BEFORE_END:size] + order[:_SLOTS_BEFORE_END]
    return order


def hash_rank(text: str) -> list[int]:
    """Return a sort key that orders strings as an immutable `HashSet` of Scala 2.12 does."""
    code = 0
    for character in text:
        code = (31 * code + ord(character)) & _INT_MASK
    code = (code + ~(code << 9)) & _INT_MASK
    code ^= code >> 14
    code = (code + (code << 4)) & _INT_MASK
    code ^= code >> 10
    return [(code >> shift) & 31 for shift in range(0, 32, 5)]


def whole_number(number: float) -> str:
    """Format a number without decimals as Java does, with halves rounded away from zero.

    >>> whole_number(12.5), whole_number(-0.2)
    ('13', '-0')
    """
    return f"{math.copysign(math.floor(abs(number) + 0.5), number):.0f}"
