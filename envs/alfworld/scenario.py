"""The hidden state of a game, with the engine's names and order, and its briefing for language models."""

from collections import Counter, defaultdict
from itertools import chain

from wmgym.core.hooks import Briefing
from wmgym.core.records import History, Json, Scenario
from wmgym.envs.alfworld import messages
from wmgym.envs.alfworld.game import TASK_TYPES, Game
from wmgym.envs.alfworld.rules import RULES

_TRAITS = ("pickupable", "cleanable", "heatable", "coolable", "sliceable", "toggleable", "isreceptacleobject")
_MARKS = ("isclean", "ishot", "iscool", "issliced", "istoggled")


def _display_names(game: Game) -> dict[str, str]:
    """Return the name that the engine shows for each id, in id order. A class's first id gets its highest number."""
    ids = sorted(name for name in set().union(*chain.from_iterable(game.facts.values())) if "_bar_" in name)
    classes = [name.partition("_bar_")[0] + ("basin" if "basin" in name else "") for name in ids]
    remaining = Counter(classes)
    names = {}
    for name, noun in zip(ids, classes, strict=True):
        names[name] = f"{noun} {remaining[noun]}"
        remaining[noun] -= 1
    return names


def build_scenario(task: str, game: Game) -> Scenario:
    """Return a game's first observation and hidden state. `docs/targets/alfworld.md` describes the state."""
    names = _display_names(game)
    rank = {name: i for i, name in enumerate(names.values())}

    def names_with(predicate: str) -> list[str]:
        return sorted({names[row[0]] for row in game.facts.get(predicate, ())}, key=rank.__getitem__)

    def group_facts(predicate: str, *, by: int) -> dict[str, list[str]]:
        groups = defaultdict(list)
        for row in sorted(set(game.facts.get(predicate, ()))):
            key, value = row[by], row[1 - by]
            groups[names.get(key) or key.removesuffix("type")].append(names.get(value) or value.removesuffix("type"))
        return groups

    kinds = group_facts("receptacletype", by=0) | group_facts("objecttype", by=0)
    spots = group_facts("receptacleatlocation", by=0)
    contents = group_facts("inreceptacle", by=1)
    doors = dict.fromkeys(names_with("openable"), "closed") | dict.fromkeys(names_with("opened"), "open")
    receptacles = names_with("receptacleatlocation")

    def describe(name: str) -> Json:
        kind, spot = kinds[name][0], spots[name][0]
        return {"name": name, "kind": kind, "spot": spot, "door": doors.get(name), "contents": contents[name]}

    state = {
        "game": game.digest,
        "dialect": game.dialect,
        "goal": dict(vars(game.goal)),
        "start": names[game.facts["atlocation"][0][1]],
        "receptacles": [describe(name) for name in receptacles],
        "shared_spots": [spot for spot, count in Counter(spots[name][0] for name in receptacles).items() if count > 1],
        "objects": [[name, kinds[name][0]] for name in names_with("objecttype")],
        "objects_at": dict(group_facts("objectatlocation", by=1)),
        "objects_in": dict(group_facts("inreceptacleobject", by=1)),
        "traits": {trait: names_with(trait) for trait in _TRAITS},
        "marks": {mark: names_with(mark) for mark in _MARKS if mark in game.facts},
        "accepts": dict(group_facts("cancontain", by=0)),
    }
    beside = [name for name in receptacles if spots[name][0] == state["start"]]
    view = messages.facing(beside, []) if beside else messages.overview(receptacles)
    return Scenario(
        task=task,
        task_type=TASK_TYPES[game.goal.job],
        observation=messages.intro(view, game.sentence),
        state=state,
        goal=game.sentence,
    )


def plain_briefing(scenario: Scenario) -> Briefing:
    """List each receptacle with its contents, in the engine's order."""
    lines = []
    for receptacle in scenario.state["receptacles"]:
        door = f" ({receptacle['door']})" if receptacle["door"] else ""
        lines.append(f"{receptacle['name']}{door}: {messages.join_names(receptacle['contents'])}")
    return Briefing(hidden="\n".join(lines), shown=scenario.observation)


def word2world_briefing(scenario: Scenario) -> Briefing:
    """Use the format that Word2World's models were trained on: sorted, without empty surfaces or the welcome line."""
    state = scenario.state
    lines = ["=== Objects on Receptacles ==="]
    for receptacle in sorted(state["receptacles"], key=lambda receptacle: receptacle["name"]):
        if receptacle["contents"] or receptacle["door"]:
            lines.append(f" - {_word2world_line(receptacle)}")
    if lamps := state["traits"]["toggleable"]:
        lit = state["marks"].get("istoggled", ())
        lines += ["", "=== Toggle States ==="]
        lines += sorted(f" - {lamp} is {'on' if lamp in lit else 'off'}" for lamp in lamps)
    actions = ",".join(RULES.admissible_actions(RULES.state(scenario, History())))
    shown = "\n".join(scenario.observation.split("\n\n")[1:])
    return Briefing(hidden="\n".join(lines), shown=f"{shown}\nAVAILABLE ACTIONS: {actions}")


def _word2world_line(receptacle: Json) -> str:
    name = receptacle["name"]
    contents = ", ".join(f"a {thing}" for thing in sorted(receptacle["contents"]))
    if not receptacle["door"]:
        return f"On the {name}, you see {contents}"
    door = "is opened" if receptacle["door"] == "open" else "is closed, if opened"
    return f"{name} {door}, " + (f"on the {name}, you see {contents}" if contents else "in it, you see nothing.")
