"""One question with its tools, and what a world model is told of its world."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from wmgym.core.jsondata import to_json
from wmgym.core.records import History, Json
from wmgym.envs.common.tools.call import Call
from wmgym.envs.common.tools.scenario import ToolTask
from wmgym.envs.common.tools.world import World
from wmgym.envs.search.tasks import RELATIONS, Almanac, Entity, almanac

SEARCH, OPEN, HITS = "web_search", "web_extractor", 5
NO_PAGE = "there is no such page"
_ALL = {relation for own in RELATIONS.values() for relation in own}


def _object(**properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


_TEXT, _SHORT = {"type": "string"}, {"type": "string", "maxLength": 1000}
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
class Inquiry(ToolTask):
    """The answer is in the task's check, which no model sees."""

    number: int = 0

    @classmethod
    def of(cls, task: str, number: int) -> Inquiry:
        """The task of a number."""
        own = almanac(number)
        asked = f"{own.question} Search for it, and give only the name or the number as your final answer."
        keys = {
            "id": task,
            "task": asked,
            "type": f"{own.hops} hops",
            "checks": [{"name": "answer", "answer": own.answer}],
        }
        world = World.of({"tools": _TOOLS, "tasks": [keys], "rules": _RULE}, "Search")
        return cls(world, world.tasks[0], number=number)

    @property
    def almanac(self) -> Almanac:
        """Its world."""
        return almanac(self.number)

    def notes(self, history: History, call: Call, records: Json, withheld: Collection[str] = ()) -> str:
        """The pages of the entities that a search names and of those that mention them, or the page that is opened."""
        if call.name == SEARCH:
            words = set(re.findall(r"\w+", call.arguments["query"].title())) - {"Works", "River"}
            entities = self.almanac.entities
            named = [own for own in entities.values() if words & set(own.name.split())]
            linked = [
                own
                for own in entities.values()
                if any(words & set(value.split()) for key, value in own.facts.items() if key not in withheld)
            ]
            pages = list({own.name: own for own in (*named, *linked)}.values())[:HITS]
        else:
            pages, withheld = [own for own in [self.page(call.arguments["url"])] if own], ()
        return "PAGES " + to_json([{"url": own.url, "title": own.name, "text": own.text(withheld)} for own in pages])

    def page(self, url: str) -> Entity | None:
        """The entity at an address."""
        return next((own for own in self.almanac.entities.values() if own.url == url.strip()), None)

    def __reduce__(self) -> tuple[object, ...]:
        return Inquiry.of, (self.task.id, self.number)


def withheld_by(steering: Iterable[str]) -> set[str]:
    """The relations that directives which start with "withhold" name, or all if one names none.

    >>> withheld_by(["Withhold the mayor and the birth year from snippets."]) == {"mayor", "birth year"}
    True
    """
    directives = [line.lower() for line in steering if line.lower().lstrip().startswith("withhold")]
    return {own for line in directives for own in [name for name in _ALL if re.search(rf"\b{name}s?\b", line)] or _ALL}
