"""The real twin of the made-up web: SQLite's full-text search over its pages."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing

from wmgym.core.errors import ConfigError
from wmgym.core.jsondata import to_json
from wmgym.core.records import History, Turn
from wmgym.envs.common.tools.call import Call, error_reply
from wmgym.envs.search.scenario import HITS, NO_PAGE, SEARCH, Inquiry

_RANKED = (
    "SELECT url, title, snippet(pages, 2, '', '', '...', 24) FROM pages(?) ORDER BY bm25(pages, 0, 10), url LIMIT ?"
)


class Index:
    """A page matches if it has any word of the query. A word in its title counts ten times."""

    version = "SQLite FTS5"

    def __init__(self, inquiry_of: Callable[[str], Inquiry]) -> None:
        self._inquiry_of = inquiry_of

    def reset(self, task: str) -> str:
        """Start a task and return its question."""
        self._inquiry = self._inquiry_of(task)
        return self._inquiry.scenario.observation

    def step(self, action: str) -> Turn:
        """Run one call."""
        if turn := self._inquiry.own_answer(History(), action, {}):
            return turn
        if (call := Call.parse(action)).name == SEARCH:
            hits = [
                {"url": url, "title": title, "snippet": snippet}
                for url, title, snippet in self._hits(call.arguments["query"])
            ]
            reply = to_json({"results": hits})
        elif page := self._inquiry.page(call.arguments["url"]):
            reply = to_json({"title": page.name, "text": page.text()})
        else:
            reply = error_reply(NO_PAGE)
        return Turn(action=action, observation=reply, notes=self._inquiry.notes(History(), call, {}))

    def admissible_actions(self) -> Sequence[str]:
        """There are none."""
        raise ConfigError("a tool world has no admissible actions; see info['tools']")

    def close(self) -> None:
        """It holds nothing: an index of so few pages is built in a millisecond."""

    def _hits(self, query: str) -> list[tuple[str, str, str]]:
        # In quotes, no word is an operator.
        words = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", query))
        pages = [(own.url, own.name, own.text()) for own in self._inquiry.almanac.entities.values()]
        with closing(sqlite3.connect(":memory:")) as index:
            index.execute("CREATE VIRTUAL TABLE pages USING fts5(url UNINDEXED, title, text, tokenize = porter)")
            index.executemany("INSERT INTO pages VALUES (?, ?, ?)", pages)
            return index.execute(_RANKED, (words, HITS)).fetchall() if words else []
