"""The tasks: games generated from a number, and the official games in a folder that the user has downloaded."""

from __future__ import annotations

import os
import tomllib
import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from random import Random

from wmgym.core.errors import ConfigError, DataError, short_repr
from wmgym.core.records import digest_of
from wmgym.envs.alfworld.game import SENTENCES, TREATMENTS, Game, Goal, read_file


@dataclass(frozen=True, kw_only=True)
class Stock:
    """How likely a room is to have a kind of thing, and how many it has at most."""

    kind: str
    chance: float
    most: int


def _stocks(text: str) -> tuple[Stock, ...]:
    entries = (entry.split(":") for entry in text.split())
    return tuple(Stock(kind=kind, chance=float(chance), most=int(most)) for kind, chance, most in entries)


_DATA = tomllib.loads(Path(__file__).with_name("catalogue.toml").read_text(encoding="utf-8"))

TRAITS: dict[str, list[str]] = {trait: kinds.split() for trait, kinds in _DATA["traits"].items()}
FIXED = TRAITS.pop("fixed")
DOORS: dict[str, float] = _DATA["doors"]
ACCEPTS: dict[str, list[str]] = {receptacle: kinds.split() for receptacle, kinds in _DATA["accepts"].items()}
RECEPTACLES = {room: _stocks(stock["receptacles"]) for room, stock in _DATA["rooms"].items()}
OBJECTS = {room: _stocks(stock["objects"]) for room, stock in _DATA["rooms"].items()}


# Generated games. A task id keeps its meaning only while the order of the random draws stays the same.

EVALUATION = range(1_000)
TRAINING = range(1_000_000, 2_000_000)
_ROOMS_FOR = {
    "place": ("kitchen", "bedroom", "livingroom", "bathroom"),
    "look": ("bedroom", "bedroom", "livingroom"),
    "clean": ("kitchen", "kitchen", "kitchen", "bathroom"),
    "heat": ("kitchen",),
    "cool": ("kitchen",),
    "two": ("kitchen", "bedroom", "livingroom", "bathroom"),
}
Facts = dict[str, list[tuple[str, ...]]]


def generate(number: int) -> Game:
    """Game `number`. It can be won and is not won yet. The six task types take turns.

    Every 17th training game is in the older dialect, so that a learned model meets both.
    """
    rng = Random(number)
    job = list(SENTENCES)[number % len(SENTENCES)]
    room = rng.choice(_ROOMS_FOR[job])
    size = rng.choice((0.3, 0.45, 0.6, 1.0))
    goal = _choose_goal(rng, job, room)
    furniture, things = _draw(rng, RECEPTACLES[room], size), _draw(rng, OBJECTS[room], size)
    things[goal.thing] = max(things.get(goal.thing, 0), rng.randint(2, 3) if job == "two" else rng.randint(1, 2))
    (things if job == "look" else furniture).setdefault(goal.place, rng.choice((1, 1, 2)))
    furniture.setdefault("garbagecan", 1)
    furniture.setdefault("shelf" if job == "look" or room == "bedroom" else "countertop", 1)
    if job in TREATMENTS:
        furniture.setdefault(TREATMENTS[job].appliance, 1)

    facts: Facts = defaultdict(list)
    facts["atlocation"].append(("agent1", "loc_bar_000"))
    _furnish(rng, facts, furniture)
    _scatter(rng, facts, things, goal)
    facts["cancontain"] = [(f"{r}type", f"{o}type") for r in furniture for o in ACCEPTS.get(r, ()) if o in things]
    sentence = rng.choice(SENTENCES[job]).format(goal.thing, goal.place)
    dialect = "put" if number in TRAINING and number % 17 == 0 else "move"
    return Game(facts=dict(facts), goal=goal, sentence=sentence, dialect=dialect, digest=digest_of(facts, sentence))


def _choose_goal(rng: Random, job: str, room: str) -> Goal:
    if job == "look":
        kinds = [stock.kind for stock in OBJECTS[room] if stock.kind not in FIXED]
        return Goal(job=job, thing=rng.choice(kinds), place=rng.choice(("desklamp",) * 9 + ("floorlamp",)))
    thing, place = rng.choice(_things_and_places(job, room))
    return Goal(job=job, thing=thing, place=place)


@cache
def _things_and_places(job: str, room: str) -> list[tuple[str, str]]:
    kinds = [stock.kind for stock in OBJECTS[room] if stock.kind not in FIXED]
    if job in TREATMENTS:
        kinds = [kind for kind in kinds if kind in TRAITS[TREATMENTS[job].trait]]
    return [(o, stock.kind) for stock in RECEPTACLES[room] for o in ACCEPTS.get(stock.kind, ()) if o in kinds]


@cache
def _habits(kind: str) -> tuple[frozenset[str], list[str]]:
    """The kinds of receptacle that take a kind of object, and its traits."""
    traits = [trait for trait, kinds in TRAITS.items() if kind in kinds] + ["pickupable"] * (kind not in FIXED)
    return frozenset(home for home, kinds in ACCEPTS.items() if kind in kinds), traits


def _draw(rng: Random, stocks: Sequence[Stock], size: float) -> dict[str, int]:
    """How many of each kind the room has. Low counts are the likelier ones."""
    present = [stock for stock in stocks if rng.random() < stock.chance * size]
    return {s.kind: 1 + int(rng.random() ** 1.5 * max(s.most * size, min(s.most, 3))) for s in present}


@cache
def _ids(kind: str, count: int) -> list[str]:
    # The engine names a basin after the fixture it belongs to.
    fixture = kind.removesuffix("basin")
    return [f"{fixture}_bar_{i:02}" + (f"_bar_{kind}" if fixture != kind else "") for i in range(count)]


def _furnish(rng: Random, facts: Facts, furniture: dict[str, int]) -> None:
    receptacles = [(name, kind) for kind, count in furniture.items() for name in _ids(kind, count)]
    spots = [f"loc_bar_{i + 1:03}" for i in rng.sample(range(len(receptacles)), len(receptacles))]
    crowding = rng.choice((0.05, 0.15, 0.3))
    for i, (name, kind) in enumerate(receptacles):
        if i and rng.random() < crowding:
            spots[i] = spots[rng.choice((i - 1, rng.randrange(i)))]
        facts["receptacletype"].append((name, f"{kind}type"))
        facts["receptacleatlocation"].append((name, spots[i]))
        if rng.random() < DOORS.get(kind, 0):
            facts["openable"].append((name,))


def _scatter(rng: Random, facts: Facts, things: dict[str, int], goal: Goal) -> None:
    spots = {name: spot for name, spot in facts["receptacleatlocation"]}  # noqa: C416
    by_kind = defaultdict(list)
    for name, kind in facts["receptacletype"]:
        by_kind[kind.removesuffix("type")].append(name)
    surfaces = [kind for kind in by_kind if kind not in DOORS]
    for kind, count in things.items():
        takers, traits = _habits(kind)
        fitting = [home for home in by_kind if home in takers]
        for i, name in enumerate(_ids(kind, count)):
            # A thing may start at the goal only if that leaves the task undone.
            at_goal_wins = kind == goal.thing and (goal.job == "place" or (goal.job == "two" and i > 0))
            barred = goal.place if at_goal_wins else None
            homes = [home for home in fitting if home != barred and rng.random() > 0.03]
            homes = homes or [home for home in surfaces if home != barred]
            home_kind = rng.choices(homes, [len(ACCEPTS.get(home, "-")) + 10 for home in homes])[0]
            home = rng.choice(by_kind[home_kind])
            facts["objecttype"].append((name, f"{kind}type"))
            facts["inreceptacle"].append((name, home))
            facts["objectatlocation"].append((name, spots[home]))
            for trait in traits:
                facts[trait].append((name,))
            if kind == goal.thing:
                continue
            # Two quirks of the official games: a thing in two places at once, and one that starts cold.
            if rng.random() < 0.015 and (second := rng.choice(by_kind[rng.choice(homes)])) != home:
                facts["inreceptacle"].append((name, second))
            if home_kind == "fridge" and kind in TRAITS["coolable"] and rng.random() < 0.1:
                facts["iscool"].append((name,))


# Official games

SIZES = {"train": 3553, "valid_seen": 140, "valid_unseen": 134}
GAME_FILE = "game.tw-pddl"
# The official release has folders for these tasks too, but no text games.
_NEVER_GAMES = ("movable", "Sliced")


def split_folder(data: Path | None, split: str) -> Path:
    """Where a split's games are. `data` may be the download's top folder or the `json_2.1.1` inside it."""
    root = data or Path(os.environ.get("ALFWORLD_DATA") or "~/.cache/alfworld").expanduser()
    for folder in (root / "json_2.1.1" / split, root / split):
        if folder.is_dir():
            return folder
    raise DataError(
        f"no ALFWorld games in {root / 'json_2.1.1' / split}; fetch them with `alfworld-download`,"
        " or point data= (--data) or $ALFWORLD_DATA at them"
    )


def list_tasks(data: Path | None, split: str) -> list[str]:
    """The ids of a split's solvable games, sorted. A short split draws a warning that names the gaps."""
    folder = split_folder(data, split)
    trials = sorted(path.relative_to(folder).as_posix() for path in folder.glob("*/*") if path.is_dir())
    missing = [trial for trial in trials if not (folder / trial / GAME_FILE).is_file()]
    present = sorted(set(trials) - set(missing))
    tasks = [f"{split}/{trial}" for trial in present if read_file(folder / trial / GAME_FILE).get("solvable", True)]
    if not tasks:
        raise DataError(f"no {GAME_FILE} files under {folder}; fetch them with `alfworld-download`")
    if len(tasks) != SIZES[split]:
        gaps = [trial for trial in missing if not any(word in trial for word in _NEVER_GAMES)]
        named = f" No {GAME_FILE} in: {', '.join(gaps[:20])}{' ...' * (len(gaps) > 20)}" if gaps else ""
        warnings.warn(
            f"{folder} has {len(tasks)} games and the official split has {SIZES[split]}, so seeds pick other tasks and"
            f" scores are not comparable; `alfworld-download` fetches them all.{named}",
            stacklevel=2,
        )
    return tasks


def game_path(data: Path | None, task: str) -> Path:
    """The file of an official task."""
    split, *names = task.split("/")
    well_formed = len(names) == 2 and all(name.replace("-", "_").isidentifier() and len(name) < 200 for name in names)
    if split not in SIZES or not well_formed:
        raise ConfigError(
            f"unknown ALFWorld task {short_repr(task)}; ids look like generated/7 or valid_unseen/TASK/TRIAL"
        )
    path = split_folder(data, split).joinpath(*names, GAME_FILE)
    if not path.is_file():
        raise ConfigError(f"unknown ALFWorld task {short_repr(task)}: there is no {path}")
    return path
