"""Run `Dump.java` on the installed engine, and read what it writes."""

import json
import subprocess
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from typing import Any

from wmgym.envs.scienceworld.tasks import TASK_TYPES, variations

_FRUITS = ("Apple", "Apricot", "Avocado", "Banana", "Cherry", "Grapefruit", "Lemon", "Orange", "Peach", "Pear")
_SANDWICHES = ("peanut butter", "jam", "banana", "peanut butter with jam", "peanut butter with banana")
_PAINTS = (
    "Violet",
    "Green",
    "Orange",
    "YellowOrange",
    "RedOrange",
    "VioletRed",
    "BlueViolet",
    "GreenBlue",
    "YellowGreen",
    "Brown",
)
PRODUCTS = (
    *(
        f"substance.{name}"
        for name in ("Water", "Ash", "Wood", "SaltWater", "SoapyWater", "SugarWater", "Rust", "SodiumAcetate")
    ),
    *(f"substance.food.{name}" for name in ("Dough", "Smores", "MixedNuts", "FruitSalad", *_FRUITS)),
    *(f"substance.food.Sandwich:{filling}" for filling in _SANDWICHES),
    *(f"substance.paint.{colour}Paint" for colour in _PAINTS),
    *(f"document.ColoredPaper:{colour}" for colour in ("red", "green", "blue", "orange", "yellow", "violet")),
    *(f"livingthing.plant.RandomGeneticsPlants{letter}" for letter in "BCDE"),
    *(f"livingthing.plant.{part}:livingthing.plant.Plant" for part in ("Flower", "Pollen")),
    "livingthing.plant.PeaPlant",
    "livingthing.plant.Soil",
    "environmentoutside.Hole",
)
"""The classes of the things that can appear during play, with the constructor's argument after a colon."""
_JAVA = ("java", "-XX:+UnlockExperimentalVMOptions", "-XX:hashCode=2", "-XX:+UseSerialGC", "-Xmx2g")
_VARIATIONS_PER_FILE = 200


def dump_all(folder: Path) -> list[Path]:
    """Dump every variation into the folder, and return the files. Files that are already there are kept."""
    folder.mkdir(parents=True, exist_ok=True)
    count = max(variations(name, "test").stop for name in TASK_TYPES)
    source, jar = Path(__file__).with_name("Dump.java").absolute(), files("scienceworld") / "scienceworld.jar"
    paths = []
    for first in range(0, count, _VARIATIONS_PER_FILE):
        path = folder / f"{first}.jsonl"
        if not path.exists():
            arguments = ["partial", str(first), str(min(first + _VARIATIONS_PER_FILE, count)), *PRODUCTS]
            access = "--add-opens=java.base/java.util=ALL-UNNAMED"
            subprocess.run([*_JAVA, access, "-cp", str(jar), str(source), *arguments], cwd=folder, check=True)
            (folder / "partial").rename(path)
        paths.append(path)
    return paths


def read_dump(path: Path) -> Iterator[dict[str, Any]]:
    """Yield each task and product of a file, with references resolved and each thing's `texts` added to it."""
    values: list[Any] = []
    with path.open(encoding="utf-8") as lines:
        for line in lines:
            row = json.loads(line, object_hook=lambda item: values[item["ref"]] if "ref" in item else item)
            if "value" in row:
                values.append(row["value"])
            elif "texts_of" in row:
                row["texts_of"]["texts"] = row["texts"]
            else:
                yield row
