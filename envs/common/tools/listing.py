"""Filtering and paging, computed from the records, so that a model need only put a page into words."""

from __future__ import annotations

import operator
from collections.abc import Callable
from contextlib import suppress
from typing import Literal

from pydantic import Field

from wmgym.core.jsondata import json_equal, json_items
from wmgym.core.records import Json
from wmgym.envs.common.tools.part import StrictModel

_TESTS: dict[str, Callable[[Json, Json], bool]] = {
    "==": json_equal,
    "!=": lambda value, wanted: not json_equal(value, wanted),
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "has": lambda value, wanted: wanted.casefold() in value.casefold() if isinstance(value, str) else wanted in value,
}


class Filter(StrictModel):
    """Keeps the records in which any of the fields passes the test against an argument."""

    field: str | tuple[str, ...]
    test: Literal["==", "!=", "<", "<=", ">", ">=", "has"] = "=="

    def keeps(self, record: Json, wanted: Json) -> bool:
        """A field that is missing, or of another type, does not pass."""
        for name in [self.field] if isinstance(self.field, str) else self.field:
            with suppress(LookupError, TypeError, AttributeError):
                if _TESTS[self.test](record[name], wanted):
                    return True
        return False


class Listing(StrictModel):
    """How a tool lists a collection. `docs/guides/tool-worlds.md` explains the keys."""

    of: str
    where: dict[str, str | Filter] = {}
    order: str | None = None
    page: str | None = None
    first_page: int = 1
    size: str | None = None
    default_size: int = Field(default=10, gt=0)
    max_size: int = Field(default=100, gt=0)

    def computed(self, records: Json, arguments: dict[str, Json]) -> Json:
        """How many records match, and those on the page asked for. Filters come first, then order, then pages."""
        found = list(json_items(records.get(self.of)).values())
        for argument, own in self.where.items():
            if (wanted := arguments.get(argument)) is not None:
                test = Filter(field=own) if isinstance(own, str) else own
                found = [record for record in found if test.keeps(record, wanted)]
        if order := self.order:
            found.sort(
                key=lambda record: _rank(json_items(record).get(order.removeprefix("-"))), reverse=order[0] == "-"
            )
        page = _number(arguments.get(self.page or ""), self.first_page)
        size = max(0, min(_number(arguments.get(self.size or ""), self.default_size), self.max_size))
        start = (page - self.first_page) * size
        return {"matching": len(found), "page": page, "records": found[start : start + size] if start >= 0 else []}


def _number(value: Json, default: int) -> int:
    return int(value) if isinstance(value, int | float) else default


def _rank(value: Json) -> tuple[int, Json]:
    return (0, value) if isinstance(value, int | float) else (1, value) if isinstance(value, str) else (2, 0)
