"""A game in words, for language models."""

from __future__ import annotations

from wmgym.core.hooks import Briefing
from wmgym.core.records import History, Json, Scenario
from wmgym.envs.alfworld.messages import listing
from wmgym.envs.alfworld.rules import RULES

MANUAL = """You are in one room, and can carry one object. Names have a number, as in "mug 1". The commands:
go to RECEPTACLE, open RECEPTACLE, close RECEPTACLE, take OBJECT from RECEPTACLE, {putting},
heat OBJECT with microwave 1, cool OBJECT with fridge 1, clean OBJECT with sinkbasin 1, slice OBJECT with KNIFE,
use LAMP, examine THING, inventory, look.
Go to a receptacle before you use it. Whatever is impossible or worded otherwise gets "Nothing happens.\""""
PUTTING = {"move": "move OBJECT to RECEPTACLE", "put": "put OBJECT in/on RECEPTACLE"}


def in_words(scenario: Scenario) -> Briefing:
    """Each receptacle with its contents, in the engine's order."""
    lines = [
        f"{own['name']}{' (' + own['door'] + ')' if own['door'] else ''}: {listing(own['contents'])}"
        for own in scenario.state["receptacles"]
    ]
    return Briefing(hidden="\n".join(lines), shown=scenario.observation)


def for_word2world(scenario: Scenario) -> Briefing:
    """As that project's checkpoints were shown it: sorted, without empty surfaces, and without the welcome."""
    state = scenario.state
    receptacles = sorted(state["receptacles"], key=lambda own: own["name"])
    lines = ["=== Objects on Receptacles ===", *(f" - {_line(r)}" for r in receptacles if r["contents"] or r["door"])]
    if lamps := state["traits"]["toggleable"]:
        lit = state["marks"].get("istoggled", ())
        lines += ["", "=== Toggle States ===", *sorted(f" - {own} is {'on' if own in lit else 'off'}" for own in lamps)]
    actions = ",".join(RULES.admissible_actions(RULES.state(scenario, History())))
    shown = "\n".join(scenario.observation.split("\n\n")[1:])
    return Briefing(hidden="\n".join(lines), shown=f"{shown}\nAVAILABLE ACTIONS: {actions}")


def _line(receptacle: Json) -> str:
    name, contents = receptacle["name"], ", ".join(f"a {thing}" for thing in sorted(receptacle["contents"]))
    if not receptacle["door"]:
        return f"On the {name}, you see {contents}"
    door = "is opened" if receptacle["door"] == "open" else "is closed, if opened"
    return f"{name} {door}, " + (f"on the {name}, you see {contents}" if contents else "in it, you see nothing.")
