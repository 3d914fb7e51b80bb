"""Finding the order of a list's items. It may depend on arguments such as `sort_by`."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wmgym.learning.conditions import join_tests, tests_of
from wmgym.learning.scope import Mask, Scope
from wmgym.programs.functions import MISSING, sort_key
from wmgym.programs.language import Expr, const, free_variables

_MAX_KEYS = 3
_TOLERATED_MISTAKES = 0.03
_MAX_CHOICES = 10


class Order(NamedTuple):
    """Stable sorts, with the most important first.

    Attributes:
        steps: The expression of each sort's key, and the expression that says whether it descends.
        backwards: Whether members that tie come in the opposite of the collection's order.
    """

    item: Expr
    steps: Sequence[tuple[Expr, Expr]]
    backwards: bool

    def apply(self, collection: Expr, skip: int = 0) -> Expr:
        """Return the sorted collection. The first `skip` sorts are left out."""
        collection = ("reversed", ("filter", self.item, collection, const(True))) if self.backwards else collection
        for key, descending in reversed(self.steps[skip:]):
            collection = ("sort", self.item, collection, key, descending)
        return collection

    def apply_first(self, page: Expr, count: int) -> Expr:
        """Return a page after the first sorts, for a tool that sorts each page by itself."""
        return Order(self.item, self.steps[:count], backwards=False).apply(page)


class _Pairs(NamedTuple):
    """Items that follow each other. `signs` has, for each key and pair, 1 if the key rises and -1 if it falls."""

    keys: list[Expr]
    costs: NDArray[np.float64]
    signs: NDArray[np.int8]
    is_backwards: Mask
    parents: NDArray[np.intp]


_Case = tuple[list[Expr], list[tuple[Expr, bool]]]
"""The tests on the arguments, and the keys that are used when they pass."""


def find_order(loop: Scope, members: Sequence[Sequence[int]]) -> Order:
    """Return the order of the rows of a loop, given the rows that each call returned."""
    first, second = np.array([pair for rows in members for pair in pairwise(rows)], np.intp).reshape(-1, 2).T
    if not (first > second).any() or (first > second).all():
        return Order(loop.item, (), backwards=bool(len(first)) and bool((first > second).all()))
    keys, costs, signs = [], [], []
    features = [each for each in loop.features if each.kind in ("text", "number", "bool") and not each.inherited]
    columns = [(each.expr, each.cost, each.values) for each in features]
    for each in features:
        if each.kind == "text" and each.cost < 3:
            columns.append((("lower", each.expr), each.cost + 1, loop.evaluate(("lower", each.expr))))
    for expr, cost, values in columns:
        ranks = {key: rank for rank, key in enumerate(sorted(set(map(sort_key, values))))}
        ranked = np.array([ranks[sort_key(value)] for value in values])
        keys.append(expr)
        costs.append(cost)
        signs.append(np.sign(ranked[second] - ranked[first]))
    tests = tests_of(loop)
    for index in tests.cheapest(300, only_inner=True):
        if "arguments" in free_variables(tests.exprs[index]) or tests.exprs[index][0] in ("equal", "exists"):
            keys.append(("not", ("not", tests.exprs[index])))
            costs.append(tests.costs[index] + 3)
            signs.append(tests.matrix[second, index].astype(np.int8) - tests.matrix[first, index])
    pairs = _Pairs(keys, np.array(costs), np.array(signs, np.int8), first > second, loop.parent_rows[first])
    cases, _, backwards = _split_by_arguments(loop, pairs, np.ones(len(first), bool), 2)
    steps = []
    for place in range(max(len(found) for _, found in cases)):
        picks = [found[place] if place < len(found) else (const(0), False) for _, found in cases]
        key, descending = picks[-1][0], const(picks[-1][1])
        for (conditions, _), (other, falls) in reversed(list(zip(cases, picks, strict=True))[:-1]):
            test = join_tests("and", conditions)
            key = key if other == key else ("if", test, other, key)
            descending = descending if const(falls) == descending else ("if", test, const(falls), descending)
        steps.append((key, descending))
    return Order(loop.item, steps, backwards)


def _split_by_arguments(loop: Scope, pairs: _Pairs, chosen: Mask, depth: int) -> tuple[list[_Case], int, bool]:
    """Return the cases, how many pairs they put in the wrong order, and whether ties run backwards."""
    keys, mistakes, backwards = _find_keys(pairs, chosen)
    best: tuple[list[_Case], int, bool] = [([], keys)], mistakes, backwards
    assert loop.parent
    arguments = [
        each
        for each in loop.parent.features
        if each.is_argument and each.expr[0] == "get" and each.kind in ("text", "bool")
    ]
    for argument in arguments[:12] if depth and mistakes > _TOLERATED_MISTAKES * chosen.sum() else ():
        codes = argument.codes[pairs.parents]
        values, rows, counts = np.unique(codes[chosen & (codes >= 0)], return_index=True, return_counts=True)
        if len(values) <= _MAX_CHOICES or np.sort(counts)[-_MAX_CHOICES:].sum() > 0.85 * counts.sum():
            parents = pairs.parents[chosen & (codes >= 0)][rows]
            top = np.argsort(-counts)[:_MAX_CHOICES]
            groups: list[tuple[list[Expr], Mask]] = [
                ([("equal", argument.expr, const(argument.values[parents[place]]))], codes == values[place])
                for place in top
                if counts[place] > 3
            ]
        else:
            groups = [
                (
                    [("is_set", argument.expr)],
                    np.array([argument.values[row] not in (MISSING, "") for row in pairs.parents]),
                )
            ]
        groups.append(([], ~np.any([mask for _, mask in groups] or [np.zeros_like(chosen)], axis=0)))
        cases, total = list[_Case](), 0
        for conditions, mask in groups if len(groups) > 1 else ():
            inner, wrong, _ = _split_by_arguments(loop, pairs, chosen & mask, depth - 1)
            cases += [([*conditions, *more], found) for more, found in inner]
            total += wrong
        if cases and total + 2 * len(cases) < 0.8 * best[1] + 2 * len(best[0]):
            best = cases, total, False
    return best


def _find_keys(pairs: _Pairs, chosen: Mask) -> tuple[list[tuple[Expr, bool]], int, bool]:
    """Choose keys until the pairs that still tie are in the collection's order, or in the opposite order."""
    keys, mistakes, tied = list[tuple[Expr, bool]](), 0, chosen.copy()
    while len(keys) < _MAX_KEYS and pairs.is_backwards[tied].any() and not (keys and pairs.is_backwards[tied].all()):
        rises, falls = (pairs.signs[:, tied] > 0).sum(1), (pairs.signs[:, tied] < 0).sum(1)
        scores = np.array([rises - 10.0 * falls, falls - 10.0 * rises]) - 0.4 * pairs.costs
        descending, key = np.unravel_index(scores.argmax(), scores.shape)
        if scores[descending, key] <= 1:
            break
        keys.append((pairs.keys[key], bool(descending)))
        mistakes += int((rises if descending else falls)[key])
        tied &= pairs.signs[key] == 0
    wrong = int(pairs.is_backwards[tied].sum())
    backwards = wrong > 1 and wrong == tied.sum()
    return keys, mistakes + (0 if backwards else wrong), backwards
