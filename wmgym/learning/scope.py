"""Examples as the rows of a table, whose columns are the values of expressions."""

from __future__ import annotations

import math
import time
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain, islice, zip_longest
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wmgym.core.records import Json
from wmgym.learning.shapes import is_table
from wmgym.programs.functions import FUNCTIONS, MISSING, apply, as_key, get, is_number, members
from wmgym.programs.language import ARGUMENTS, Expr, Variables, compile_expr, free_variables, key_variable, walk

Mask = NDArray[np.bool_]
Indices = NDArray[np.intp]
ACCEPTED = "accepted"
"""The label of the calls that were not refused."""
SAMPLE_ROWS = 32
_INHERITED_FEATURES = 90
_KINDS = {int: "number", float: "number", str: "text", bool: "bool", list: "list", dict: "object"}


class Proposal(NamedTuple):
    """An expression that may become a feature.

    Attributes:
        cost: How unlikely a program is to use it. It is about the number of steps from an argument or a collection.
        name: The name of the field that it reads.
        base: If it selects records, the collection that they come from.
        is_key: Whether it is the key or index of a record.
    """

    cost: float
    expr: Expr
    name: str = ""
    base: Expr | None = None
    is_key: bool = False


@dataclass(eq=False)
class Feature:
    """An expression with its value in each row. `inherited` is true if it does not depend on the innermost loop."""

    proposal: Proposal
    values: list[Json]
    scope: Scope
    inherited: bool = False

    def __post_init__(self) -> None:
        self.cost, self.expr, self.name, self.base, self.is_key = self.proposal
        self.sample = [self.values[row] for row in self.scope.sample]
        known = [value for value in self.sample if value is not MISSING and value is not None]
        known = known or list(islice((value for value in self.values if value is not MISSING and value is not None), 8))
        types = Counter(map(type, known))
        self.kind = _KINDS[types.most_common(1)[0][0]] if known else ""
        self.examples = [value for value in known if _KINDS[type(value)] == self.kind]
        self.is_mixed = len({_KINDS[each] for each in types}) > 1

    @cached_property
    def codes(self) -> NDArray[np.int64]:
        """A number for each distinct value. It is negative if the value is missing or is a container."""
        return self.scope.encode(self.values)

    @cached_property
    def numbers(self) -> NDArray[np.float64]:
        """The values that are numbers, and NaN for the others."""
        return to_numbers(self.values)

    @cached_property
    def defined(self) -> Mask:
        """Where the value is neither missing nor null."""
        return np.array([value is not MISSING and value is not None for value in self.values], bool)

    @cached_property
    def parts(self) -> frozenset[Expr]:
        """The expression, and all that are inside it."""
        return frozenset(walk(self.expr))

    @cached_property
    def picks_an_argument(self) -> bool:
        """Whether it reads only one item of an argument. That usually stands for a loop that has not been found."""
        return any(part[0] in ("first", "last") and part[1][:2] == ("get", ARGUMENTS) for part in self.parts)

    @cached_property
    def can_be_tested(self) -> bool:
        """Whether a condition may use it. A made-up id decides nothing."""
        return not (self.picks_an_argument or any(part[0] == "fresh" for part in self.parts))

    @cached_property
    def as_keys(self) -> frozenset[str]:
        """In the sample, the keys that an object has, or those that a text or a number could name."""
        if self.kind == "object":
            return frozenset().union(*{id(each): each for each in self.examples}.values())
        return frozenset(map(as_key, self.examples)) if self.is_scalar else frozenset()

    @cached_property
    def folded(self) -> list[Json]:
        """The sample with its texts in lower case, and with `MISSING` in place of what is no text or number."""
        return [each.lower() if type(each) is str else each if is_number(each) else MISSING for each in self.sample]

    @cached_property
    def is_collection(self) -> bool:
        """Whether it is a list, a table or a selection of records."""
        return self.kind == "list" or (self.kind == "object" and (self.base is not None or is_table(self.examples)))

    @property
    def is_scalar(self) -> bool:
        """Whether it is a text or a number."""
        return self.kind in ("text", "number")

    @cached_property
    def is_argument(self) -> bool:
        """Whether it is computed from the call alone."""
        names = free_variables(self.expr)
        return bool(names) and names <= {"arguments", *self.scope.argument_variables}


def to_numbers(values: Sequence[Json]) -> NDArray[np.float64]:
    """Return the values as floats, with NaN for anything else."""
    return np.array([value if is_number(value) and abs(value) < 1e18 else math.nan for value in values], float)


@dataclass(eq=False)
class Scope:
    """The rows are the examples, or, inside a loop, the members of a collection in each row of the scope around it.

    Attributes:
        rows: The variables of each row.
        labels: The kind of outcome of each row's example. The sample has some rows of each.
        deadline: The time, by `time.monotonic`, after which slow searches are left out.
        source: The collection of the loop.
        parent_rows: The row of the outer scope that each row belongs to. They are in ascending order.
        caches: What other modules have computed for this scope so far.
    """

    rows: list[Variables]
    labels: list[Hashable]
    tool: str
    deadline: float = math.inf
    parent: Scope | None = None
    source: Expr = ()
    parent_rows: Indices = field(default_factory=lambda: np.zeros(0, np.intp))
    features: list[Feature] = field(default_factory=list)
    loops: dict[Expr, Scope] = field(default_factory=dict)
    caches: dict[Hashable, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        parent = self.parent
        self.depth: int = parent.depth + 1 if parent else 0
        self.item: Expr = ("var", f"item{self.depth}")
        self.key = key_variable(self.item)
        self.argument_variables: set[str] = set(parent.argument_variables) if parent else set()
        if parent and free_variables(self.source) <= {"arguments", *self.argument_variables}:
            self.argument_variables |= {self.item[1], self.key[1]}
        self._codes: dict[Json, int] = parent._codes if parent else {}
        self._columns: dict[Expr, list[Json]] = {}
        self._known: dict[Hashable, Feature] = {}
        by_label = defaultdict(list)
        for row, label in enumerate(self.labels):
            by_label[label].append(row)
        spread = (rows[:: max(1, len(rows) // SAMPLE_ROWS)] for rows in by_label.values())
        in_turn = (row for row in chain.from_iterable(zip_longest(*spread)) if row is not None)
        accepted = by_label.get(ACCEPTED, [])
        more = accepted[:: max(1, len(accepted) // 12)]
        self.sample = list(dict.fromkeys((*islice(in_turn, SAMPLE_ROWS + len(by_label)), *more)))

    @property
    def is_late(self) -> bool:
        """Whether the time for this search is over."""
        return time.monotonic() > self.deadline

    def evaluate(self, expr: Expr, rows: Sequence[int] | None = None) -> list[Json]:
        """Return the value of an expression in these rows, or in all."""
        if (column := self._columns.get(expr)) is not None:
            return column if rows is None else [column[row] for row in rows]
        variables = self.rows if rows is None else [self.rows[row] for row in rows]
        if expr[0] == "const":
            return [compile_expr(expr)({})] * len(variables)
        if self.parent and free_variables(expr).isdisjoint((self.item[1], self.key[1])):
            outer, places = np.unique(
                self.parent_rows if rows is None else self.parent_rows[list(rows)], return_inverse=True
            )
            column = self.parent.evaluate(expr, outer.tolist())
            return [column[place] for place in places.tolist()]
        if expr[0] not in FUNCTIONS and not expr[0].startswith("having"):
            return list(map(compile_expr(expr), variables))
        columns = [self.evaluate(operand, rows) for operand in expr[1:]]
        if expr[0] in FUNCTIONS:
            return list(map(get if expr[0] == "get" else partial(apply, FUNCTIONS[expr[0]]), *columns))
        any_case = expr[0] != "having"
        selects = [partial(each["run"].situation.select, any_case=any_case) for each in variables]
        return list(map(apply, selects, *columns))

    def encode(self, values: Sequence[Json]) -> NDArray[np.int64]:
        """Return a number for each value, which is the same for equal texts, numbers, bools and nulls."""
        codes = self._codes

        def code(value: Json) -> int:
            kind = type(value)
            if kind is dict or kind is list or value is MISSING:
                return -1 if value is MISSING else -2
            return codes.setdefault((value,) if kind is bool else value, len(codes))

        return np.array(list(map(code, values)), np.int64)

    def add(self, proposal: Proposal, values: list[Json] | None = None, *, inherited: bool = False) -> Feature | None:
        """Add a feature, unless it is never defined or an earlier feature has the same values."""
        if proposal.expr in self._columns:
            return None
        values = self._columns[proposal.expr] = self.evaluate(proposal.expr) if values is None else values
        feature = Feature(proposal, values, self, inherited)
        if not feature.kind:
            return None
        if feature.kind in ("list", "object"):
            is_stored = proposal.expr[0] in ("get", "at", "var", "first", "last")
            fingerprint: Hashable = tuple(map(id if is_stored else _outline, values))
        else:
            fingerprint = feature.is_key, feature.codes.tobytes()
        if (twin := self._known.get(fingerprint)) and twin.cost <= proposal.cost + 1:
            return None
        self._known[fingerprint] = feature
        self.features.append(feature)
        for loop in self.loops.values() if feature.is_scalar and proposal.cost <= 3 else ():
            loop.inherit(feature)
        return feature

    def inherit(self, feature: Feature) -> None:
        """Add a feature of the outer scope."""
        values = feature.values
        self.add(
            feature.proposal._replace(cost=feature.cost),
            [values[row] for row in self.parent_rows.tolist()],
            inherited=True,
        )

    def loop_over(self, source: Expr, keys: Mapping[int, Sequence[Json]] | None = None) -> Scope:
        """Return the scope inside a loop, with only inherited features. `keys` limits the members of each row."""
        rows, parent_rows = [], []
        item, key_name = f"item{self.depth + 1}", f"key{self.depth + 1}"
        for row, collection in enumerate(self.evaluate(source)):
            if isinstance(collection, dict | list):
                for key, member in (
                    members(collection) if keys is None else ((key, collection[key]) for key in keys.get(row, ()))
                ):
                    rows.append(self.rows[row] | {item: member, key_name: key})
                    parent_rows.append(row)
        labels = [self.labels[row] for row in parent_rows]
        loop = Scope(rows, labels, self.tool, self.deadline, self, source, np.array(parent_rows, np.intp))
        for feature in sorted(self.features, key=lambda feature: feature.cost)[:_INHERITED_FEATURES]:
            loop.inherit(feature)
        return loop

    def fork(self) -> Scope:
        """Return a scope with the same features, to which more can be added without changing this one."""
        fork = copy(self)
        fork.features, fork.loops, fork.caches = list(self.features), {}, {}
        fork._columns, fork._known = dict(self._columns), dict(self._known)
        return fork


def _outline(value: Json) -> Hashable:
    """Return a short summary of a computed list or selection. Equal values have equal summaries."""
    if type(value) is dict:
        return len(value), *islice(value, 12), *map(id, islice(value.values(), 2))
    if type(value) is list:
        return -len(value), *(id(item) if isinstance(item, dict | list) else item for item in value[:12])
    return value
