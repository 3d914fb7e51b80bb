"""The app `api_docs`, whose answers are all in the manual."""

from __future__ import annotations

import sqlite3
from contextlib import suppress

from wmgym.core.records import Json
from wmgym.envs.appworld.listings import matching, paged
from wmgym.envs.appworld.manual import Manual
from wmgym.envs.common.tools.call import Call


def looked_up(call: Call, manual: Manual) -> Json:
    """The reply to one of its calls."""
    docs, asked = [api.doc for api in manual.apis.values()], call.arguments
    if call.name == "api_docs__show_app_descriptions":
        return manual.apps
    if call.name == "api_docs__search_api_docs":
        texts = (f"{doc['app_name']} {doc['api_name']} {doc['description']}" for doc in docs)
        found: list[int] = []
        with suppress(sqlite3.Error, ValueError):
            found = matching(asked.get("query", ""), dict(enumerate(texts)))
        return paged([docs[place] for place in dict.fromkeys([*found, *range(len(docs))])], asked)
    docs = [doc for doc in docs if all(doc[key] == name.strip().lower() for key, name in asked.items())]
    if not docs:
        return {"error": f"There is no {'.'.join(asked.values())[:200]}.", "status": 422}
    if call.name == "api_docs__show_api_doc":
        return docs[0]
    return [{"name": doc["api_name"], "description": doc["description"].strip()} for doc in docs]
