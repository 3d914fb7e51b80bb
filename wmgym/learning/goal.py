"""The unit of the search: values that one expression should have in some rows."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from wmgym.core.records import Json
from wmgym.learning.scope import Feature, Mask, Scope
from wmgym.programs.language import Expr


@dataclass(frozen=True, kw_only=True, eq=False)
class Goal:
    """The wanted value in each of some rows. A value is `MISSING` where a field should be left out.

    Attributes:
        solver: Finds an expression for a goal. The searches for texts and lists call it for their parts.
        name: The name of the field that has these values.
        anchor: The value that these values replace, if they are written to the records.
        depth: How many goals this one is a part of.
    """

    scope: Scope
    rows: list[int]
    values: list[Json]
    solver: Callable[[Goal], Expr]
    name: str = ""
    anchor: Expr | None = None
    depth: int = 0

    def __len__(self) -> int:
        return len(self.rows)

    def solve(self) -> Expr:
        """Return the best expression that can be found. It may be wrong in some rows."""
        return self.solver(self)

    def where(self, kept: Iterable[object]) -> Goal:
        """Return the goal for only some of the rows."""
        flags = list(kept)
        return replace(self, rows=list(compress(self.rows, flags)), values=list(compress(self.values, flags)))

    def of_type(self, *types: type) -> Goal:
        """Return the goal for the rows whose value has one of these types."""
        return self.where(type(value) in types for value in self.values)

    def spread(self, size: int) -> Goal:
        """Return the goal for at most this many rows, from all over."""
        step = math.ceil(len(self) / size) or 1
        return replace(self, rows=self.rows[::step], values=self.values[::step])

    def part(self, values: Iterable[Json], name: str | None = None) -> Goal:
        """Return the goal of a part of these values, in the same rows."""
        name = self.name if name is None else name
        return replace(self, values=list(values), name=name, anchor=None, depth=self.depth + 1)

    def inside(self, loop: Scope, rows: Sequence[int], values: Iterable[Json]) -> Goal:
        """Return a goal in the rows of a loop."""
        return replace(self.part(values), scope=loop, rows=list(rows))

    def evaluate(self, expr: Expr) -> list[Json]:
        """Return the values that an expression has in these rows."""
        return self.scope.evaluate(expr, self.rows)

    def right(self, expr: Expr) -> Mask:
        """Return the rows in which an expression has the wanted value, apart from rounding errors."""
        return np.array(list(map(is_same, self.evaluate(expr), self.values)), bool)

    def features(self, *kinds: str) -> list[Feature]:
        """Return the features of these kinds, cheapest first."""
        return sorted((each for each in self.scope.features if each.kind in kinds), key=lambda each: each.cost)


def is_same(value: Json, wanted: Json) -> bool:
    """Compare two values. A bool is not a number, and floats may differ by a rounding error."""
    if value is wanted or value == wanted:
        return (type(value) is bool) == (type(wanted) is bool)
    return (
        type(value) is float
        and type(wanted) in (int, float)
        and abs(wanted) < 1e18
        and math.isclose(value, wanted, abs_tol=1e-9)
    )
