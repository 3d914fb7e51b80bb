"""The hidden state of a game, with the engine's names and order, and its briefing for language models."""

from __future__ import annotations

from collections import Counter, defaultdict
from itertools import chain

from wmgym.core.hooks import Briefing
from wmgym.core.records import History, Json, Scenario
from wmgym.envs.alfworld import messages
from wmgym.envs.alfworld.game import TASK_TYPES, Game
from wmgym.envs.alfworld.messages import listing
from wmgym.envs.alfworld.rules import RULES

_TRAITS = ("pickupable", "cleanable", "heatable", "coolable", "sliceable", "toggleable", "isreceptacleobject")
_MARKS = ("isclean", "ishot", "iscool", "issliced", "istoggled")


def display_names(game: Game) -> dict[str, str]:
    """The name of each id, in id order. Within a class the first id gets the highest number."""
    ids = sorted(name for name in set().union(*chain.from_iterable(game.facts.values())) if "_bar_" in name)
    classes = [name.partition("_bar_")[0] + "basin" * ("basin" in name) for name in ids]
    left = Counter(classes)
    names = {}
    for name, noun in zip(ids, classes, strict=True):
        names[name] = f"{noun} {left[noun]}"
        left[noun] -= 1
    return names


def scenario_of(task: str, game: Game) -> Scenario:
    """The first observation and hidden state of a game. `docs/targets/alfworld.md` describes the state."""
    names = display_names(game)
    rank = {name: i for i, name in enumerate(names.values())}

    def having(predicate: str) -> list[str]:
        return sorted({names[row[0]] for row in game.facts.get(predicate, ())}, key=rank.__getitem__)

    def grouped(predicate: str, *, by: int) -> dict[str, list[str]]:
        groups = defaultdict(list)
        for row in sorted(set(game.facts.get(predicate, ()))):
            key, value = row[by], row[1 - by]
            groups[names.get(key) or key.removesuffix("type")].append(names.get(value) or value.removesuffix("type"))
        return groups

    kinds = grouped("receptacletype", by=0) | grouped("objecttype", by=0)
    spots = grouped("receptacleatlocation", by=0)
    contents = grouped("inreceptacle", by=1)
    doors = dict.fromkeys(having("openable"), "closed") | dict.fromkeys(having("opened"), "open")
    receptacles = having("receptacleatlocation")
    state = {
        "game": game.digest,
        "dialect": game.dialect,
        "goal": dict(vars(game.goal)),
        "start": names[game.facts["atlocation"][0][1]],
        "receptacles": [
            {"name": r, "kind": kinds[r][0], "spot": spots[r][0], "door": doors.get(r), "contents": contents[r]}
            for r in receptacles
        ],
        "shared_spots": [spot for spot, count in Counter(spots[r][0] for r in receptacles).items() if count > 1],
        "objects": [[name, kinds[name][0]] for name in having("objecttype")],
        "objects_at": dict(grouped("objectatlocation", by=1)),
        "objects_in": dict(grouped("inreceptacleobject", by=1)),
        "traits": {trait: having(trait) for trait in _TRAITS},
        "marks": {mark: having(mark) for mark in _MARKS if mark in game.facts},
        "accepts": dict(grouped("cancontain", by=0)),
    }
    beside = [r for r in receptacles if spots[r][0] == state["start"]]
    view = messages.facing(beside, []) if beside else messages.overview(receptacles)
    return Scenario(
        task=task,
        task_type=TASK_TYPES[game.goal.job],
        observation=messages.intro(view, game.sentence),
        state=state,
        goal=game.sentence,
    )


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
