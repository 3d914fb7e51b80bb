"""Answers kept in an SQLite file, which several processes can share."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import asdict
from pathlib import Path

from wmgym.core.errors import DataError, reraise_as
from wmgym.llm.records import Answer

_DATABASE_TIMEOUT_SECONDS = 120


class ResponseCache:
    """Answers in an SQLite file that processes can share. No connection stays open, so it survives a fork."""

    def __init__(self, path: Path, *, read_only: bool) -> None:
        self.path, self._mode = path.expanduser().absolute(), "ro" if read_only else "rwc"
        if read_only and not self.path.is_file():
            raise DataError(f"there are no recorded replies at {path}; to record them, leave out replay")
        if not read_only:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self._connection() as database:
                database.execute("CREATE TABLE IF NOT EXISTS answers_v1 (key TEXT PRIMARY KEY, answer TEXT NOT NULL)")

    def read(self, keys: Iterable[str]) -> dict[str, Answer]:
        """Return the stored answers for these keys. Keys without an answer are left out."""
        with self._connection() as database:
            select = "SELECT key, answer FROM answers_v1 WHERE key = ?"
            rows = [database.execute(select, [key]).fetchone() for key in keys]
            return {key: Answer(**json.loads(answer)) for key, answer in filter(None, rows)}

    def write(self, answers: Mapping[str, Answer]) -> dict[str, Answer]:
        """Store answers, and return what the file now holds. If another process wrote first, its answer wins."""
        rows = [(key, json.dumps(asdict(answer))) for key, answer in answers.items()]
        with self._connection() as database:
            database.executemany("INSERT OR IGNORE INTO answers_v1 VALUES (?, ?)", rows)
        return self.read(answers)

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        address = f"{self.path.as_uri()}?mode={self._mode}"
        with (
            reraise_as(DataError, f"cannot use {self.path} for recorded replies"),
            closing(sqlite3.connect(address, timeout=_DATABASE_TIMEOUT_SECONDS, uri=True)) as database,
            database,
        ):
            yield database
