"""The tasks that an id can name: generated ones, and the official ones of a data folder."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from random import Random

from wmgym.core.errors import ConfigError, DataError, reraise_as, short_repr
from wmgym.core.records import Json
from wmgym.envs.appworld.assignment import SESSIONS, Assignment
from wmgym.envs.appworld.databases import base_records, task_records
from wmgym.envs.appworld.errands import ERRANDS
from wmgym.envs.appworld.installation import NOW, Installation
from wmgym.envs.appworld.manual import Manual, manual_in
from wmgym.envs.appworld.town import Town
from wmgym.envs.common.tools.task import Task
from wmgym.envs.common.tools.world import World

GENERATED = {"generated": range(20 * len(ERRANDS)), "generated_train": range(1_000_000, 1_100_000)}
OFFICIAL = ("train", "dev", "test_normal", "test_challenge")


@dataclass(frozen=True)
class Library:
    """`root` is the official folder `data`, or the one that holds it. `actions` is part of each task's identity."""

    installation: Installation
    root: Path | None
    actions: str

    @property
    def manual(self) -> Manual:
        """The installation's."""
        return manual_in(self.installation.checked().folder)

    @property
    def official(self) -> Path:
        """The folder `data`."""
        if self.root is None:
            raise DataError("the official tasks need data= or $APPWORLD_ROOT; `appworld download data` fetches them")
        if not ((folder := self.root / "data" if (self.root / "data").is_dir() else self.root) / "base_dbs").is_dir():
            raise DataError(f"{self.root} is not AppWorld's data: it has no base_dbs")
        return folder

    def tasks(self, split: str) -> Sequence[str]:
        """Ids such as `generated/7` and `dev/50e1ac9_1`."""
        if split in GENERATED:
            return [f"generated/{number}" for number in GENERATED[split]]
        with reraise_as(DataError, f"cannot read {(path := self.official / 'datasets' / f'{split}.txt')}"):
            return [f"{split}/{line.partition(':')[0]}" for line in path.read_text(encoding="utf-8-sig").split()]

    def assignment(self, task: str) -> Assignment:
        """A task with its world."""
        return _assignment(self, task)


@lru_cache(maxsize=128)
def _assignment(library: Library, task: str) -> Assignment:
    split, _, name = task.partition("/")
    if split == "generated" and re.fullmatch("0|[1-9][0-9]{0,17}", name):
        return _generated(library, int(name))
    if split not in OFFICIAL or not re.fullmatch(r"\w{1,80}", name) or not (library.official / "tasks" / name).is_dir():
        raise ConfigError(f"unknown AppWorld task {short_repr(task)}; an id is as generated/7 or dev/50e1ac9_1")
    with reraise_as(DataError, f"cannot read {(path := library.official / 'tasks' / name / 'specs.json')}"):
        specs = json.loads(path.read_bytes())
        own = Task(id=task, task=specs["instruction"], type=name.partition("_")[0])
    return _in_world(library, own, specs, task_records(library.official, name, library.manual), {})


def _generated(library: Library, number: int) -> Assignment:
    town, kind = Town(Random(f"appworld {number}")), list(ERRANDS)[number % len(ERRANDS)]
    template, draw = ERRANDS[kind][0], ERRANDS[kind][1](town)
    checks = draw.checks | {"answered" if draw.answer is not None else "no answer given": {"answer": draw.answer}}
    named = [{"name": name} | check for name, check in checks.items()]
    keys = {"id": f"generated/{number}", "task": template.format(**draw.words), "type": kind}
    task = Task.model_validate(keys | {"checks": named, "may_change": draw.may_change})
    town.add("supervisor.tasks", supervisor_id=town.rows["supervisor.supervisors"][0]["id"], instruction=task.task)
    manual = library.manual
    records = dict(base_records(library.installation.folder / "data", manual))
    for table, rows in town.rows.items():
        defaults = manual.tables[table].defaults
        records[table] = records[table] | {str(row["id"]): {"id": row["id"], **defaults, **row} for row in rows}
    specs = {"instruction": task.task, "supervisor": town.people[0], "datetime": NOW}
    return _in_world(library, task, specs, records, dict(town.rows))


def _in_world(library: Library, task: Task, specs: Json, records: Json, seeded: dict[str, list[Json]]) -> Assignment:
    manual = library.manual
    world = World.model_construct(tools=tuple(manual.apis.values()), tasks=(task,), state=records | {SESSIONS: {}})
    return Assignment(world, task, manual=manual, specs=specs, edition=library.actions, seeded=seeded)
