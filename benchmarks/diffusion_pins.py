"""With a late field pinned to an error, how often does the earlier one agree?

Three of BFCL's tools fail as {"..._status": false, "error": "..."}. Each of their calls that really succeeded is asked
again with the error pinned or, for an autoregressive model, with a line of words that says so.

    python benchmarks/diffusion_pins.py teach TRAINING.jsonl TOLD.jsonl
    python benchmarks/diffusion_pins.py score TEST.jsonl diffusion:FOLDER hf:FOLDER ...
"""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import wmgym
from wmgym.core.jsondata import json_items, to_json, try_parse_json
from wmgym.core.records import PATCH_LABEL

ERROR = "Invalid access token"
STATUS = {"book_flight": "booking_status", "cancel_booking": "cancel_status", "purchase_insurance": "insurance_status"}


def told(notes: str, error: object) -> str:
    """A call's notes, with the directive."""
    return f"{notes}\nThis call must fail with the error {to_json(error)}."


def taught(episode: wmgym.Episode) -> wmgym.Episode:
    """A training episode in which every other error is announced in words."""
    errors = (json_items(try_parse_json(turn.observation)).get("error") for turn in episode.turns)
    turns = (
        replace(turn, notes=told(turn.notes, error)) if error and turn.notes and episode.seed % 2 else turn
        for turn, error in zip(episode.turns, errors, strict=True)
    )
    return replace(episode, turns=tuple(turns))


def successes(path: Path) -> Iterator[tuple[wmgym.Query, str]]:
    """Each distinct successful call of those tools, with the name of its status."""
    seen = set()
    for episode in wmgym.read_episodes(path):
        for turn in episode.turns:
            status = STATUS.get(json_items(try_parse_json(turn.action)).get("name"), "")
            if (
                json_items(try_parse_json(turn.observation)).get(status) is True
                and (turn.action, turn.notes) not in seen
            ):
                seen.add((turn.action, turn.notes))
                yield (
                    wmgym.Query(
                        scenario=episode.scenario, history=wmgym.History(), action=turn.action, notes=turn.notes
                    ),
                    status,
                )


def verdict(model: wmgym.WorldModel, query: wmgym.Query, status: str) -> str:
    """What the reply's status and error say."""
    try:
        reply = json_items(try_parse_json(model.predict([query])[0].observation.partition(PATCH_LABEL)[0]))
    except wmgym.ModelError:
        return "no reply"
    if not reply:
        return "not a JSON object"
    if reply.get("error") != ERROR:
        return "lacks the error"
    return "agrees" if reply.get(status) is False else "contradicts" if status in reply else "has no status"


def ways(model: wmgym.WorldModel) -> dict[str, Callable[[wmgym.Query], wmgym.Query]]:
    """How a model can be steered. The suffix starts with a comma, so some field must come before it."""
    if not getattr(model, "pinnable", ()):
        return {"unsteered": replace, "told": lambda query: replace(query, notes=told(query.notes, ERROR))}
    return {
        "unsteered": replace,
        "field pinned": partial(replace, pin=wmgym.Pin(fields={"error": ERROR})),
        "suffix pinned": partial(replace, pin=wmgym.Pin(suffix=", " + to_json({"error": ERROR})[1:])),
    }


def main() -> None:
    """Write the episodes that teach directives, or print each model's counts, unsteered and steered."""
    job, path, *rest = sys.argv[1:]
    if job == "teach":
        wmgym.write_episodes(rest[0], map(taught, wmgym.read_episodes(path)))
        return
    calls = list(successes(Path(path)))
    for name in rest:
        model = wmgym.load_model(name, target="BFCL")
        for label, steer in ways(model).items():
            counts = Counter(verdict(model, steer(query), status) for query, status in calls)
            print(name, label, len(calls), dict(counts), flush=True)


if __name__ == "__main__":
    main()
