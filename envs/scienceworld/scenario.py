"""The hidden state, read from a loaded simulator without changing it, and the briefing for language models."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from wmgym.core.hooks import Briefing
from wmgym.core.records import Json, Scenario

_PARTS = {"terminal 1", "terminal 2", "anode", "cathode", "air"}
_CURSORY = 0
_ROOM_TEMPERATURE = 10


def survey(server: Any) -> Json:
    """Each room as `look around` lists it, each thing in it, and what the task's goals ask for."""
    simulator = server.agentInterface().get()
    tree = json.loads(server.getObjectTree(""))
    rooms, things = [], list[Json]()
    for node, room in _children(tree, simulator.universe()):
        if node["name"] != "sewer":
            listing, _, doors = room.getDescription(_CURSORY).partition("You also see:")
            rooms.append({"name": node["name"], "lines": _lines(listing)[1:], "doors": _lines(doors)})
            things += _things(node, room, node["name"])
    return {
        "simplifications": re.findall(r"\w+", server.getSimplificationsUsed()),
        "start": simulator.agent().getContainer().get().name(),
        "rooms": rooms,
        "things": things,
        "goals": [_goal(goal) for goal in simulator.task().goalSequence().subgoals()],
    }


def _things(parent: Json, handle: Any, room: str) -> Iterator[Json]:
    for node, thing in _children(parent, handle):
        box, device, material = (node[key] or {} for key in ("propContainer", "propDevice", "propMaterial"))
        shut = box.get("isClosable") and not box["isOpen"]
        temperature = round(material.get("temperatureC", _ROOM_TEMPERATURE))
        facts = {
            "name": thing.getDescriptName(""),
            "room": room,
            "within": parent["name"] != room and parent["name"],
            "movable": (node["propMoveable"] or {}).get("isMovable"),
            "holds": bool(box),
            "closable": box.get("isClosable"),
            "opened": shut and _opened(thing),
            "device": device.get("isActivable"),
            "broken": device.get("isBroken"),
            "alive": node["propLife"] is not None,
            "edible": node["propEdibility"] is not None,
            "conducts": material.get("electricallyConductive"),
            "phase": material.get("stateOfMatter") != "solid" and material.get("stateOfMatter"),
            "melts": not box and material.get("meltingPoint"),
            "temperature": temperature != _ROOM_TEMPERATURE and temperature,
            "text": node["name"] == "recipe" and thing.readDocument(),
            "slope": node["name"] == "inclined plane" and _slope(thing),
        }
        yield {key: value for key, value in facts.items() if value is not None and value is not False}
        yield from _things(node, thing, room)


def _children(node: Json, handle: Any) -> Iterator[tuple[Json, Any]]:
    """The things directly in a thing, each as its JSON and its Java object, in the engine's order."""
    nodes = {child["uuid"]: child for child in node["contents"].values() if child["name"] not in _PARTS}
    if nodes:
        members = handle.getContainedObjects(True).iterator()
        while members.hasNext():
            member = members.next()
            if child := nodes.get(str(member.uuid())):
                yield child, member


def _opened(container: Any) -> str:
    """A closed container's line in a listing, as it will be once it is open."""
    properties = container.propContainer().get()
    set_open = getattr(properties, "isOpen_$eq")
    set_open(True)
    description = container.getDescription(_CURSORY)
    set_open(False)
    return re.sub(" +", " ", description)


def _slope(plane: Any) -> Json:
    return {"angle": plane.angleDeg(), "friction": plane.surfaceMaterial().frictionCoefficient()}


def _goal(goal: Any) -> Json:
    """A goal's class, and the names and numbers that it was built with. They are private fields."""
    facts = {"kind": goal.getClass().getSimpleName()}
    for field in goal.getClass().getDeclaredFields():
        field.setAccessible(True)
        if type(value := field.get(goal)) in (str, float) and field.getName() != "description":
            facts[field.getName()] = value
    return facts


def _lines(text: str) -> list[str]:
    return [re.sub(" +", " ", line) for line in text.rstrip("\n").split("\n\t") if line.strip()]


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
