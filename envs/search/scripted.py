"""An agent that follows a question hop by hop, from what the tools return."""

from __future__ import annotations

import re

from wmgym.core.records import Transcript
from wmgym.envs.common.agents import ActionGenerator
from wmgym.envs.common.tools.call import Call
from wmgym.envs.search.scenario import OPEN, SEARCH
from wmgym.envs.search.tasks import RELATIONS

_SENTENCES = {relation: sentence for own in RELATIONS.values() for relation, (_, sentence) in own.items()}


def investigate(seen: Transcript) -> ActionGenerator:
    """Search for each name, and open the first hit if the snippets lack the fact."""
    *relations, name = seen.first_observation.removeprefix("What is ").partition("?")[0].split(" of ")
    for relation in reversed(relations):
        before, between, after = map(re.escape, _SENTENCES[relation.removeprefix("the ")].split("{}"))
        fact = re.compile(rf"{before}{re.escape(name)}{between}([A-Z0-9][\w ]*?){after}(?!\.)")
        text = yield str(Call(SEARCH, {"query": name}))
        if not fact.search(text) and (url := re.search(r'"url": "([^"]+)', text)):
            text = yield str(Call(OPEN, {"url": url[1]}))
        if not (found := fact.search(text)):
            return
        name = found[1]
    yield str(Call("final_answer", {"answer": name}))
