"""Token ids as the characters of a `str`, so that joining, comparing and searching them run in C."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

Tokens = str


def pack_tokens(ids: Iterable[int]) -> Tokens:
    """Pack token ids into a string.

    >>> unpack_tokens(pack_tokens([0, 55_296, 150_000])).tolist()
    [0, 55296, 150000]
    """
    return "".join(map(chr, ids))


def unpack_tokens(tokens: Tokens) -> NDArray[np.uint32]:
    """Return the token ids in a packed string."""
    return np.frombuffer(tokens.encode("utf-32-le", "surrogatepass"), np.uint32)


def shared_length(a: Tokens, b: Tokens) -> int:
    """Return the length of the common prefix."""
    low, high = 0, min(len(a), len(b))
    if a.startswith(b[:high]):
        return high
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if a[low:middle] == b[low:middle] else (low, middle)
    return low
