"""An agent that answers a question one hop at a time, using only the tools' replies."""

import re

from wmgym.core.records import Transcript
from wmgym.envs.common.agents import ActionGenerator
from wmgym.envs.common.tools.call import Call
from wmgym.envs.search.scenario import OPEN, SEARCH
from wmgym.envs.search.tasks import RELATIONS

_SENTENCES = {relation: sentence for relations in RELATIONS.values() for relation, (_, sentence) in relations.items()}


def solve(transcript: Transcript) -> ActionGenerator:
    """Search for each name, and open the first hit if the snippets lack the fact."""
    *relations, name = transcript.first_observation.removeprefix("What is ").partition("?")[0].split(" of ")
    for relation in reversed(relations):
        before, between, after = map(re.escape, _SENTENCES[relation.removeprefix("the ")].split("{}"))
        fact = re.compile(rf"{before}{re.escape(name)}{between}([A-Z0-9][\w ]*?){after}(?!\.)")
        text = yield str(Call(SEARCH, {"query": name}))
        if not fact.search(text) and (url := re.search(r'"url": "([^"]+)', text)):
            text = yield str(Call(OPEN, {"url": url[1]}))
        match = fact.search(text)
        if not match:
            return
        name = match[1]
    yield str(Call("final_answer", {"answer": name}))
