"""Runs a model-written tool on a copy of the records.

This file runs as a script inside the sandbox, so it cannot import wmgym. Requests and replies are lines of JSON.
"""

import json
import os
import random
import resource
import sys
from typing import Any


def run_tool(request: dict[str, Any], stored: dict[str, str]) -> dict[str, Any]:
    """Return the reply and the changed collections. Only the collections that the source names are copied for it."""
    records = {name: json.loads(text) for name, text in stored.items() if name in request["source"]}
    namespace: dict[str, Any] = {"__name__": "tool"}
    random.seed(request["seed"])
    exec(request["source"], namespace)
    if "tool" not in namespace:
        raise NameError("the code defines no function called tool")
    reply = namespace["tool"](request["arguments"], records)
    changed = {name: value for name, value in records.items() if json.dumps(value) != stored.get(name)}
    return {"reply": reply, "collections": changed}


def main() -> None:
    """Answer requests until the input ends."""
    resource.setrlimit(resource.RLIMIT_AS, (int(sys.argv[1]), int(sys.argv[1])))
    # What the code prints or reads must not get mixed up with the requests and replies.
    requests, replies = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    for stream in (0, 1, 2):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    stored: dict[str, str] = {}
    print("null", file=replies, flush=True)
    for line in requests:
        request = json.loads(line)
        if "source" not in request:
            stored |= {name: json.dumps(value) for name, value in request["collections"].items()}
            stored, reply = {name: stored[name] for name in request["names"]}, "null"
        else:
            try:
                reply = json.dumps(run_tool(request, stored), allow_nan=False)
            except (Exception, SystemExit) as error:
                reply = json.dumps({"error": f"{type(error).__name__}: {error}"})
        print(reply, file=replies, flush=True)


if __name__ == "__main__":
    main()
