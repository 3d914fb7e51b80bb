"""If a reply's last field is pinned to an error, how often does its earlier status field agree?

Three of BFCL's tools fail as {"..._status": false, "error": "..."}. Each of their calls that really succeeded is asked
again with the error pinned or, for an autoregressive model, with a directive in words.

    python benchmarks/diffusion_pins.py teach TRAINING.jsonl TOLD.jsonl
    python benchmarks/diffusion_pins.py score TEST.jsonl diffusion:FOLDER hf:FOLDER ...
"""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import wmgym
from wmgym.core.jsondata import json_items, to_json, try_parse_json
from wmgym.core.records import PATCH_LABEL
from wmgym.core.traits import ModelTraits

ERROR = "Invalid access token"
STATUS = {"book_flight": "booking_status", "cancel_booking": "cancel_status", "purchase_insurance": "insurance_status"}


def add_directive(notes: str, error: object) -> str:
    """Append the directive to a call's notes."""
    return f"{notes}\nThis call must fail with the error {to_json(error)}."


def announce_errors(episode: wmgym.Episode) -> wmgym.Episode:
    """Add the directive to each failing call, in training episodes with an odd seed."""
    errors = (json_items(try_parse_json(turn.observation)).get("error") for turn in episode.turns)
    turns = (
        replace(turn, notes=add_directive(turn.notes, error)) if error and turn.notes and episode.seed % 2 else turn
        for turn, error in zip(episode.turns, errors, strict=True)
    )
    return replace(episode, turns=tuple(turns))


def successful_calls(path: Path) -> Iterator[tuple[wmgym.Query, str]]:
    """Yield each distinct successful call of the three tools, with the name of its status field."""
    calls = set()
    for episode in wmgym.read_episodes(path):
        for turn in episode.turns:
            status = STATUS.get(json_items(try_parse_json(turn.action)).get("name"), "")
            succeeded = json_items(try_parse_json(turn.observation)).get(status) is True
            if succeeded and (turn.action, turn.notes) not in calls:
                calls.add((turn.action, turn.notes))
                query = wmgym.Query(scenario=episode.scenario, history=wmgym.History(), action=turn.action)
                yield replace(query, notes=turn.notes), status


def classify_reply(model: wmgym.WorldModel, query: wmgym.Query, status: str) -> str:
    """Predict a reply, and say whether its status agrees with the error."""
    try:
        reply = json_items(try_parse_json(model.predict([query])[0].observation.partition(PATCH_LABEL)[0]))
    except wmgym.ModelError:
        return "no reply"
    if not reply:
        return "not a JSON object"
    if reply.get("error") != ERROR:
        return "lacks the error"
    if status not in reply:
        return "has no status"
    return "agrees" if reply[status] is False else "contradicts"


def steering_methods(model: wmgym.WorldModel) -> dict[str, Callable[[wmgym.Query], wmgym.Query]]:
    """Return the ways to steer a model. The suffix starts with a comma, so some field must come before it."""
    if not ModelTraits(model).pinnable:
        return {"unsteered": replace, "told": lambda query: replace(query, notes=add_directive(query.notes, ERROR))}
    return {
        "unsteered": replace,
        "field pinned": partial(replace, pin=wmgym.Pin(fields={"error": ERROR})),
        "suffix pinned": partial(replace, pin=wmgym.Pin(suffix=", " + to_json({"error": ERROR})[1:])),
    }


def main() -> None:
    """Write the episodes that teach directives, or print each model's counts, unsteered and steered."""
    job, path, *rest = sys.argv[1:]
    if job == "teach":
        wmgym.write_episodes(rest[0], map(announce_errors, wmgym.read_episodes(path)))
        return
    calls = list(successful_calls(Path(path)))
    for name in rest:
        model = wmgym.load_model(name, target="BFCL")
        for label, steer in steering_methods(model).items():
            counts = Counter(classify_reply(model, steer(query), status) for query, status in calls)
            print(name, label, len(calls), dict(counts), flush=True)


if __name__ == "__main__":
    main()
