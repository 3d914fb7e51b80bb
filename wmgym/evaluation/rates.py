"""Shares with 95% confidence intervals."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

_Z = 1.96


@dataclass(frozen=True)
class Rate:
    """`count` out of `total`, with its 95% interval. If `total` is 0, the interval is 0 to 1."""

    count: int = 0
    total: int = 0
    low: float = 0.0
    high: float = 1.0

    @classmethod
    def of(cls, results: Iterable[tuple[Hashable, bool]]) -> Rate:
        """Count pairs of a task and a yes-or-no result.

        The interval is Wilson's. Results from one task tend to agree, so they are worth less than independent results.
        The sample size is reduced to match the variance between tasks (Kish's design effect).

        >>> rate = Rate.of((task, task < 5) for task in range(20))
        >>> rate.value, round(rate.low, 2), round(rate.high, 2)
        (0.25, 0.11, 0.47)
        """
        counts, totals = Counter[Hashable](), Counter[Hashable]()
        for task, result in results:
            counts[task] += result
            totals[task] += 1
        count, total = counts.total(), totals.total()
        if not total:
            return cls()
        share = count / total
        variance = sum((counts[task] - share * totals[task]) ** 2 for task in totals) / total**2
        size = min(total, share * (1 - share) / variance) if variance > 1e-18 else total
        centre = share + _Z**2 / (2 * size)
        spread = _Z * math.sqrt(share * (1 - share) / size + _Z**2 / (4 * size**2))
        scale = 1 + _Z**2 / size
        low = (centre - spread) / scale if count else 0.0
        high = (centre + spread) / scale if count < total else 1.0
        return cls(count, total, low, high)

    @property
    def value(self) -> float | None:
        """The share, or `None` if nothing was counted."""
        return self.count / self.total if self.total else None

    @property
    def interval(self) -> tuple[float, float] | None:
        """The two bounds, or `None` if nothing was counted."""
        return (self.low, self.high) if self.total else None

    def __str__(self) -> str:
        return f"{self.count:,} of {self.total:,}"
