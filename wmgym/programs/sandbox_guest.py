"""Runs a model-written tool on a copy of the records.

This file runs as a script inside the sandbox, so it cannot import wmgym. Requests and replies are lines of JSON.
"""

import io
import json
import resource
import sys
from contextlib import redirect_stderr, redirect_stdout
from typing import Any


def run_tool(source: str, arguments: dict[str, Any], stored: dict[str, str]) -> dict[str, Any]:
    """Return the reply and the changed collections. Only the collections that the source names are copied for it."""
    records = {name: json.loads(text) for name, text in stored.items() if name in source}
    namespace: dict[str, Any] = {}
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        exec(source, namespace)
        reply = namespace["tool"](arguments, records)
    return {
        "reply": reply,
        "collections": {name: value for name, value in records.items() if json.dumps(value) != stored.get(name)},
    }


def main() -> None:
    """Answer requests until the input ends."""
    resource.setrlimit(resource.RLIMIT_AS, (int(sys.argv[1]), int(sys.argv[1])))
    stored: dict[str, str] = {}
    print("null", flush=True)
    for line in sys.stdin:
        request = json.loads(line)
        if "source" not in request:
            stored |= {name: json.dumps(value) for name, value in request["collections"].items()}
            stored, reply = {name: stored[name] for name in request["names"]}, "null"
        else:
            try:
                reply = json.dumps(run_tool(request["source"], request["arguments"], stored))
            except (Exception, SystemExit) as error:
                reply = json.dumps({"error": f"{type(error).__name__}: {error}"})
        print(reply, flush=True)


if __name__ == "__main__":
    main()
