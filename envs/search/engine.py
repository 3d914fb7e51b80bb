"""The real twin of Search: SQLite's full-text search over the invented pages."""

import re
import sqlite3
from collections.abc import Callable
from contextlib import closing

from wmgym.core.jsondata import to_json
from wmgym.core.records import History, Turn
from wmgym.envs.common.tools.call import Call, error_reply
from wmgym.envs.common.tools.target import ToolEngine
from wmgym.envs.search.scenario import HITS, NO_PAGE, SEARCH, SearchTask

_SEARCH_SQL = (
    "SELECT url, title, snippet(pages, 2, '', '', '...', 24) FROM pages(?) ORDER BY bm25(pages, 0, 10), url LIMIT ?"
)


class SearchEngine(ToolEngine):
    """A page matches if it has any word of the query. A word in the title counts ten times."""

    version = "SQLite FTS5"

    def __init__(self, find_task: Callable[[str], SearchTask]) -> None:
        self._find_task = find_task

    def reset(self, task: str) -> str:
        self._task = self._find_task(task)
        return self._task.scenario.observation

    def step(self, action: str) -> Turn:
        if turn := self._task.answer_without_tool(History(), action, {}):
            return turn
        call = Call.parse(action)
        if call.name == SEARCH:
            reply = to_json({"results": self._search(call.arguments["query"])})
        elif page := self._task.page(call.arguments["url"]):
            reply = to_json({"title": page.name, "text": page.text()})
        else:
            reply = error_reply(NO_PAGE)
        return Turn(action=action, observation=reply, notes=self._task.notes(History(), call, {}))

    def _search(self, query: str) -> list[dict[str, str]]:
        # The quotes keep words such as NOT from being read as operators.
        words = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", query))
        pages = [(page.url, page.name, page.text()) for page in self._task.pages]
        with closing(sqlite3.connect(":memory:")) as index:  # Indexing so few pages takes a millisecond.
            index.execute("CREATE VIRTUAL TABLE pages USING fts5(url UNINDEXED, title, text, tokenize = porter)")
            index.executemany("INSERT INTO pages VALUES (?, ?, ?)", pages)
            hits = index.execute(_SEARCH_SQL, (words, HITS)).fetchall() if words else []
        return [{"url": url, "title": title, "snippet": snippet} for url, title, snippet in hits]
