"""One question with its tools, and the pages that a world model is shown."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Self

from wmgym.core.records import History, Json
from wmgym.envs.common.tools.call import Call
from wmgym.envs.common.tools.scenario import ToolTask, format_notes
from wmgym.envs.common.tools.world import World
from wmgym.envs.search.tasks import RELATIONS, Entity, make_knowledge_base

SEARCH, OPEN, HITS = "web_search", "web_extractor", 5
NO_PAGE = "there is no such page"
_RELATION_NAMES = {relation for relations in RELATIONS.values() for relation in relations}
_INSTRUCTION = "Search for it, and give only the name or the number as your final answer."


def _object(**properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


_TEXT = {"type": "string"}
_SHORT = {"type": "string", "maxLength": 1000}
_TOOLS = (
    {
        "name": SEARCH,
        "description": f"Search the web, for up to {HITS} pages.",
        "parameters": _object(query=_SHORT),
        "returns": _object(results={"type": "array", "items": _object(url=_TEXT, title=_TEXT, snippet=_TEXT)}),
        "writes": (),
    },
    {
        "name": OPEN,
        "description": "Read a whole page.",
        "parameters": _object(url=_SHORT),
        "returns": _object(title=_TEXT, text=_TEXT),
        "writes": (),
    },
)
_RULE = f'Use no facts but those in PAGES. With none, a search finds nothing and {OPEN} fails with "{NO_PAGE}".'


@dataclass(frozen=True, eq=False)
class SearchTask(ToolTask):
    """A generated question. The answer is in the task's check, which no model sees."""

    number: int = 0

    @classmethod
    def generate(cls, task: str, number: int) -> Self:
        """Return the task with this id and number."""
        knowledge_base = make_knowledge_base(number)
        fields = {
            "id": task,
            "task": f"{knowledge_base.question} {_INSTRUCTION}",
            "type": f"{knowledge_base.hops} hops",
            "checks": [{"name": "answer", "answer": knowledge_base.answer}],
        }
        world = World.from_fields({"tools": _TOOLS, "tasks": [fields], "rules": _RULE}, "Search")
        return cls(world, world.tasks[0], number=number)

    @property
    def pages(self) -> Collection[Entity]:
        """All entities of the task's knowledge base."""
        return make_knowledge_base(self.number).entities.values()

    def notes(self, history: History, call: Call, records: Json, withheld: Collection[str] = ()) -> str:
        """Return the pages that a search finds, without the `withheld` relations, or the whole page that is opened."""
        if call.name == SEARCH:
            pages = self._pages_about(call.arguments["query"], withheld)
        else:
            opened = self.page(call.arguments["url"])
            pages = [opened] if opened else []
            withheld = ()
        shown = [{"url": page.url, "title": page.name, "text": page.text(withheld)} for page in pages]
        return format_notes({"PAGES": shown})

    def page(self, url: str) -> Entity | None:
        """Return the page at an address, or `None`."""
        return next((page for page in self.pages if page.url == url.strip()), None)

    def _pages_about(self, query: str, withheld: Collection[str]) -> list[Entity]:
        """Return the pages of the entities that the query names, and then the pages that mention those entities."""
        words = set(re.findall(r"\w+", query.title())) - {"Works", "River"}
        matches = {page.name: page for page in self.pages if words & set(page.name.split())}
        for page in self.pages:
            if any(words & set(value.split()) for relation, value in page.facts.items() if relation not in withheld):
                matches[page.name] = page
        return list(matches.values())[:HITS]

    def __reduce__(self) -> tuple[object, ...]:
        return SearchTask.generate, (self.task.id, self.number)


def withheld_relations(steering: Iterable[str]) -> set[str]:
    """Return the relations named in directives that start with "withhold". A directive that names none means all.

    >>> withheld_relations(["Withhold the mayor and the birth year from snippets."]) == {"mayor", "birth year"}
    True
    """
    withheld: set[str] = set()
    for directive in map(str.lower, steering):
        if directive.lstrip().startswith("withhold"):
            withheld |= {name for name in _RELATION_NAMES if re.search(rf"\b{name}s?\b", directive)} or _RELATION_NAMES
    return withheld
