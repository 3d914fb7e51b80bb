"""The conversations in a JSON or JSON Lines file, each with its place."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from pathlib import Path

from wmgym.core.errors import DataError, reported_as
from wmgym.core.records import Json

MAX_FILE_BYTES = 2**31
_SOMETHING = re.compile(r"[^\s\ufeff]")
_DECODER = json.JSONDecoder()


def records(path: Path) -> Iterator[tuple[str, Json]]:
    """Each record, after the words that say where it is. A file holds records one after another, or a list of them."""
    with reported_as(DataError, f"cannot read {path} as UTF-8 text"):
        if path.stat().st_size > MAX_FILE_BYTES:
            raise DataError(f"{path} is over the limit of {MAX_FILE_BYTES // 2**30} GiB; split it")
        text = path.read_text(encoding="utf-8-sig")
    line, start, end = 1, 0, 0
    while found := _SOMETHING.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        try:
            value, end = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            # A line that is cut short is noticed only on the next one, so both are named.
            later = f" on line {error.lineno}" * (error.lineno != line)
            reason = f"{error.msg.removesuffix(' at')}{later}, column {error.colno}"
            raise DataError(f"{path}, line {line} starts a value that is not JSON: {reason}") from None
        except (RecursionError, ValueError):
            raise DataError(f"{path}, line {line} is nested too deeply or has too long a number") from None
        if isinstance(value, list) and not any(
            isinstance(own, dict) and {"role", "from"} & own.keys() for own in value
        ):
            yield from ((f"{path}, item {n} of the list on line {line}", own) for n, own in enumerate(value, start=1))
        else:
            yield f"{path}, line {line}", value
