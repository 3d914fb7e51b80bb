"""A task in words, for language models."""

from __future__ import annotations

from wmgym.core.hooks import Briefing
from wmgym.core.records import Json, Scenario

MANUAL = """You do science experiments in a house: kitchen, bathroom, workshop, art studio, greenhouse, foundry,
bedroom, living room, hallway and outside. The commands:
look around, look at THING, look in THING, inventory, task, open door to ROOM, go to ROOM, open THING, close THING,
pick up THING, put down THING, move THING to THING, pour THING into THING, dunk THING in THING, mix THING,
activate THING, deactivate THING, connect THING to THING, disconnect THING, use THING on THING, read THING, eat THING,
focus on THING, wait, wait1.
"focus on" gives your answer, and focusing on the wrong thing loses the task. An ambiguous command gets a numbered menu,
which takes a number. What is not understood gets "No known action matches that input.\""""


def for_word2world(scenario: Scenario, tour: Json) -> Briefing:
    """As that project's checkpoints were shown it, given what the engine's `tour` found."""
    actions = "".join(f" - {action}\n" for action in tour["actions"])
    rooms = "".join(
        f"== Room: {room['name']} ==\n{room['look'].strip()}\nPossible Objects: {', '.join(room['objects'])}\n\n"
        for room in tour["rooms"]
    )
    sections = {"Goal Progress": f"{tour['progress']}\n", "Possible Actions": actions, "Per-Room Observations": rooms}
    hidden = "".join(f"\n=== {title} ===\n{text}" for title, text in sections.items())
    return Briefing(hidden=hidden, shown=scenario.observation.replace("\n\n", "\n", 1))
