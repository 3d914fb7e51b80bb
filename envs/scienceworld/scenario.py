"""The hidden state, read from a loaded simulator without changing it, and the briefing for language models."""

import json
import re
from collections.abc import Iterator
from typing import Any

from wmgym.core.hooks import Briefing
from wmgym.core.records import Json, Scenario

IGNORED_NAMES = {"terminal 1", "terminal 2", "anode", "cathode", "air"}
_CURSORY_DETAIL = 0
ROOM_TEMPERATURE = 10


def hidden_state(server: Any) -> Json:
    """Return each room as `look around` lists it, the things in each room, and the task's goals."""
    simulator = server.agentInterface().get()
    tree = json.loads(server.getObjectTree(""))
    rooms, things = [], list[Json]()
    for node, room in _children(tree, simulator.universe()):
        if node["name"] != "sewer":
            rooms.append(describe_room(node["name"], room.getDescription(_CURSORY_DETAIL)))
            things += _read_things(node, room, node["name"])
    return {
        "simplifications": re.findall(r"\w+", server.getSimplificationsUsed()),
        "start": simulator.agent().getContainer().get().name(),
        "rooms": rooms,
        "things": things,
        "goals": [_read_goal(goal) for goal in simulator.task().goalSequence().subgoals()],
    }


def describe_room(name: str, description: str) -> Json:
    """Split the reply to `look around` into the lines of the things and the lines of the doors."""
    listing, _, doors = description.partition("You also see:")
    return {"name": name, "lines": _split_lines(listing)[1:], "doors": _split_lines(doors)}


def present_facts(**facts: Json) -> Json:
    """Return the facts of a thing, except those that are `False` or `None`."""
    return {key: value for key, value in facts.items() if value is not None and value is not False}


def _read_things(parent: Json, handle: Any, room: str) -> Iterator[Json]:
    for node, thing in _children(parent, handle):
        container, device, material = (node[key] or {} for key in ("propContainer", "propDevice", "propMaterial"))
        is_closed = container.get("isClosable") and not container["isOpen"]
        temperature = round(material.get("temperatureC", ROOM_TEMPERATURE))
        facts = {
            "name": thing.getDescriptName(""),
            "room": room,
            "within": parent["name"] != room and parent["name"],
            "movable": (node["propMoveable"] or {}).get("isMovable"),
            "holds": bool(container),
            "closable": container.get("isClosable"),
            "opened": is_closed and _describe_opened(thing),
            "device": device.get("isActivable"),
            "broken": device.get("isBroken"),
            "alive": node["propLife"] is not None,
            "edible": node["propEdibility"] is not None,
            "conducts": material.get("electricallyConductive"),
            "phase": material.get("stateOfMatter") != "solid" and material.get("stateOfMatter"),
            "melts": not container and material.get("meltingPoint"),
            "temperature": temperature != ROOM_TEMPERATURE and temperature,
            "text": node["name"] == "recipe" and thing.readDocument(),
        }
        if node["name"] == "inclined plane":
            facts["slope"] = {"angle": thing.angleDeg(), "friction": thing.surfaceMaterial().frictionCoefficient()}
        yield present_facts(**facts)
        yield from _read_things(node, thing, room)


def _children(node: Json, handle: Any) -> Iterator[tuple[Json, Any]]:
    """Yield the JSON and the Java object of each thing directly inside a thing, in the engine's order."""
    nodes = {child["uuid"]: child for child in node["contents"].values() if child["name"] not in IGNORED_NAMES}
    if nodes:
        members = handle.getContainedObjects(True).iterator()
        while members.hasNext():
            member = members.next()
            if child := nodes.get(str(member.uuid())):
                yield child, member


def _describe_opened(container: Any) -> str:
    """Return the line that a closed container will have in a listing after it is opened."""
    properties = container.propContainer().get()
    set_open = getattr(properties, "isOpen_$eq")
    set_open(True)
    description = container.getDescription(_CURSORY_DETAIL)
    set_open(False)
    return re.sub(" +", " ", description)


def _read_goal(goal: Any) -> Json:
    """Return a goal's class and the names and numbers in its private fields."""
    facts = {"kind": goal.getClass().getSimpleName()}
    for field in goal.getClass().getDeclaredFields():
        field.setAccessible(True)
        value = field.get(goal)
        if type(value) in (str, float) and field.getName() != "description":
            facts[field.getName()] = value
    return facts


def _split_lines(text: str) -> list[str]:
    return [re.sub(" +", " ", line) for line in text.rstrip("\n").split("\n\t") if line.strip()]


def word2world_briefing(scenario: Scenario, tour: Json) -> Briefing:
    """Use the format that Word2World's models were trained on. `tour` is the result of `ScienceWorldEngine.tour`."""
    actions = "".join(f" - {action}\n" for action in tour["actions"])
    rooms = "".join(
        f"== Room: {room['name']} ==\n{room['look'].strip()}\nPossible Objects: {', '.join(room['objects'])}\n\n"
        for room in tour["rooms"]
    )
    sections = {"Goal Progress": f"{tour['progress']}\n", "Possible Actions": actions, "Per-Room Observations": rooms}
    hidden = "".join(f"\n=== {title} ===\n{text}" for title, text in sections.items())
    return Briefing(hidden=hidden, shown=scenario.observation.replace("\n\n", "\n", 1))
