"""Rebuild the tables behind ScienceWorld's rules, by reading every variation from the installed engine.

python scripts/scienceworld_worlds/extract.py FOLDER

It needs a Java 17 JDK and takes about a quarter of an hour. It keeps its work in FOLDER, and resumes from there.
"""

import argparse
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from dump import dump_all, read_dump

from wmgym.envs.common.cache import write_bundle
from wmgym.envs.scienceworld.rules.variations import TABLES

Row = dict[str, Any]
_SHARED_GOAL_FIELDS = {"classes", "description", "satisfiedWithObject"}
_GOAL_FIELDS = {
    "key": "key",
    "after": "keysMustBeCompletedBefore",
    "skippable": "isOptional",
    "drops_focus": "defocusOnSuccess",
}
_MATERIAL_FIELDS = {
    "substance": "substanceName",
    "conductivity": "thermalConductivity",
    "melts": "meltingPoint",
    "boils": "boilingPoint",
    "ignites": "combustionPoint",
    "conducts": "electricallyConductive",
}


class Table:
    """A list in which equal rows are stored once."""

    def __init__(self) -> None:
        self.rows: list[Any] = []
        self._numbers: dict[str, int] = {}

    def add(self, row: Any) -> int:
        """Return the number of a row."""
        number = self._numbers.setdefault(json.dumps(row), len(self.rows))
        if number == len(self.rows):
            self.rows.append(row)
        return number


def build_tables(paths: Iterable[Path]) -> Row:
    """Return the tables that `wmgym.envs.scienceworld.rules.variations` reads."""
    things, nodes, goals, descriptions = Table(), Table(), Table(), Table()
    tasks, products = {}, {}

    def add_node(node: Row) -> int:
        if "number" not in node:
            contents = [add_node(child) for child in node["contents"] if "Terminal" not in child["thing"]["classes"]]
            node["number"] = nodes.add(
                [things.add(convert_thing(node["thing"])), contents, [*map(add_node, node["portals"])]]
            )
        return node["number"]

    for row in (row for path in paths for row in read_dump(path)):
        if "product" in row:
            products[row["node"]["thing"]["name"]] = things.add(convert_thing(row["node"]["thing"]))
            continue
        ordered, bonus = (
            [goals.add(convert_goal(goal)) for goal in row["goals"][key]]
            for key in ("subgoals", "optionalUnorderedSubgoals")
        )
        tasks[row["task"]] = [add_node(row["node"]), row["seed"], descriptions.add(row["description"]), ordered, bonus]
    tables = {"things": things, "nodes": nodes, "goals": goals, "descriptions": descriptions}
    return {name: table.rows for name, table in tables.items()} | {"tasks": tasks, "products": products}


def convert_goal(goal: Row) -> Row:
    """Return the fields of a `Goal`."""
    asks = {key: value for key, value in goal.items() if key not in {*_SHARED_GOAL_FIELDS, *_GOAL_FIELDS.values()}}
    return {"kind": goal["classes"][0], "asks": asks} | {ours: goal[theirs] for ours, theirs in _GOAL_FIELDS.items()}


def convert_thing(thing: Row) -> Row:
    """Return the fields of a `Kind` and of a `Thing`, without those that are empty or false."""
    material, container, device, portal, heater, cooler = (
        thing[f"prop{name}"] or {}
        for name in ("Material", "Container", "Device", "Portal", "HeatSource", "CoolingSource")
    )
    kind = {
        "classes": thing["classes"][:-1],
        "texts": [
            {"names": sorted(texts["names"]), "brief": texts["brief"], "detailed": texts["detailed"]}
            for texts in thing["texts"]
        ],
        "reading": thing["texts"][0]["reading"],
        "material": material
        and {ours: material[theirs] for ours, theirs in _MATERIAL_FIELDS.items()}
        | {"names": dict(material["nameInStateOfMatter"])},
        "movable": thing["propMoveable"]["isMovable"],
        "has_inside": bool(container),
        "holds": container.get("isContainer"),
        "closable": container.get("isClosable"),
        "is_device": bool(device),
        "switchable": device.get("isActivable"),
        "usable": device.get("isUsable"),
        "setting": heater.get("maxTemp", cooler.get("minTemp")),
        "slope": "angleDeg" in thing and _convert_slope(thing),
        "ends": portal and [portal["connectsFrom"], portal["connectsTo"]],
    }
    state = {
        "name": thing["name"],
        "is_open": (container or portal).get("isOpen"),
        "is_on": device.get("isActivated"),
        "broken": device.get("isBroken"),
        "edible": thing["propEdibility"] is not None,
        "phase": material.get("stateOfMatter"),
        "fuel": material.get("combustionTicks"),
    }
    if thing["propLife"]:
        kind |= {
            "species": thing["propLife"]["lifeformType"],
            "stages": [*map(_convert_stage, thing["lifecycle"]["stages"])],
        }
        state["stage"] = thing["lifecycle"]["curStage"]
    if pair := thing["propChromosomePairs"]:
        first, second = pair["parent1"]["chromosomes"], pair["parent2"]["chromosomes"]
        kind["traits"] = [
            {"name": gene["traitName"], "dominant": gene["valueDominant"], "recessive": gene["valueRecessive"]}
            for gene in first
        ]
        state["genes"] = [
            [gene["dominantOrRecessive"] == "dominant" for gene in genes] for genes in zip(first, second, strict=True)
        ]
    kind, state = ({key: value for key, value in fields.items() if value} for fields in (kind, state))
    return {"kind": kind, "state": state, "temperature": material.get("temperatureC", 0.0)}


def _convert_stage(stage: Row) -> Row:
    limits = {"duration": stage.get("stageDuration", 0), "drought": stage.get("maxDurationWithoutWater", 0)}
    return {"name": stage["stageName"], "title": stage["canonicalName"]} | limits


def _convert_slope(plane: Row) -> Row:
    surface, label = plane["surfaceMaterial"], plane["additionalName"]
    covering = (
        "" if "DefaultFrictionMaterialProp" in surface["classes"] else f"with a {surface['substanceName']} surface"
    )
    return {
        "angle": plane["angleDeg"],
        "friction": surface["frictionCoefficient"],
        "surface": surface["substanceName"],
        "label": label,
        "suffix": f"{label} {covering}".strip(),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    write_bundle(TABLES, build_tables(dump_all(parser.parse_args().folder)))
