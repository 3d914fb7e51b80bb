"""A cache for functions of large values that never change, such as a tool world's records."""

from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any, TypeVar

Result = TypeVar("Result")


def cache_by_identity(size: int) -> Callable[[Callable[[Any], Result]], Callable[[Any], Result]]:
    """Like `functools.lru_cache` for one argument, but the argument is neither hashed nor compared.

    >>> copy_of = cache_by_identity(8)(list)
    >>> numbers = [1, 2]
    >>> copy_of(numbers) is copy_of(numbers), copy_of(numbers) is copy_of([1, 2])
    (True, False)
    """

    def decorate(function: Callable[[Any], Result]) -> Callable[[Any], Result]:
        entries = OrderedDict[int, tuple[object, Result]]()

        @wraps(function, updated=())
        def cached(value: Any) -> Result:
            # The entry keeps the value alive, so that its `id` is not reused.
            entry = entries.pop(id(value), None) or (value, function(value))
            entries[id(value)] = entry
            if len(entries) > size:
                with suppress(KeyError):  # Another thread was faster.
                    entries.popitem(last=False)
            return entry[1]

        return cached

    return decorate
