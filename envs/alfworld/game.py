"""A game as a list of facts, read from and written to ALFWorld's `game.tw-pddl` format."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wmgym.core.errors import DataError, reraise_as
from wmgym.core.records import digest_of
from wmgym.envs.alfworld.goal import Goal

MAX_GAME_BYTES = 8 * 2**20
_ARGUMENT_TYPES = {
    "atlocation": ("agent", "location"),
    "receptacleatlocation": ("receptacle", "location"),
    "objectatlocation": ("object", "location"),
    "receptacletype": ("receptacle", "rtype"),
    "objecttype": ("object", "otype"),
    "cancontain": ("rtype", "otype"),
}
_DOMAIN_CONSTANTS = dict.fromkeys(("sinktype", "sinkbasintype", "microwavetype", "fridgetype"), "rtype") | {
    "knifetype": "otype",
    "butterknifetype": "otype",
}
_OLDER_GRAMMAR = {
    "move {o} to {r}": "put {o} in/on {r}",
    "You move the {o.name} to the {r.name}.": "You put the {o.name} in/on the {r.name}.",
    "You arrive at {r.name}.": "You arrive at {lend.name}.",
}


@dataclass(frozen=True, kw_only=True)
class Game:
    """One room and one goal.

    Attributes:
        facts: The arguments of each initial fact, by predicate, lower-cased as the engine has them.
        dialect: "move", or "put" for releases before ALFWorld 0.4, which also name locations and have no `help`.
        digest: A hash of all that the engine reads.
    """

    facts: Mapping[str, Sequence[tuple[str, ...]]]
    goal: Goal
    sentence: str
    dialect: str
    digest: str

    def to_file(self, domain: str, grammar: str) -> dict[str, Any]:
        """The content of a game file, given the domain and grammar that ship with the engine."""
        types = dict(_DOMAIN_CONSTANTS)
        for predicate, signature in _ARGUMENT_TYPES.items():
            for arguments in self.facts.get(predicate, ()):
                types.update(zip(arguments, signature, strict=True))
        objects = "\n".join(f"{name} - {kind}" for name, kind in types.items())
        facts = "\n".join(f"({name} {' '.join(row)})" for name, rows in self.facts.items() for row in rows)
        problem = f"(:objects\n{objects})\n(:init\n{facts})\n(:goal {self.goal.to_pddl()})"
        if self.dialect == "put":
            domain = domain[: domain.index("(:action help")] + ")"
            for newer, older in _OLDER_GRAMMAR.items():
                grammar = grammar.replace(newer, older)
        return {
            "pddl_domain": domain,
            "grammar": grammar.replace("UNKNOWN GOAL.", self.sentence),
            "pddl_problem": f"(define (problem generated)\n(:domain alfred)\n{problem})\n",
            "solvable": True,
        }


def read_file(path: Path) -> dict[str, Any]:
    """The content of a game file."""
    with reraise_as(DataError, f"{path} is not an ALFWorld game"):
        if path.stat().st_size > MAX_GAME_BYTES:
            raise ValueError(f"it is over the limit of {MAX_GAME_BYTES // 2**20} MiB")
        return dict(json.loads(path.read_bytes()))


def read_game(path: Path) -> Game:
    """Read a game file without the engine."""
    content = read_file(path)
    with reraise_as(DataError, f"{path} is not an ALFWorld game"):
        grammar = content["grammar"]
        problem = " ".join(re.sub(r";.*", "", content["pddl_problem"]).lower().split())
        initial, _, formula = problem.partition("(:init")[2].partition("(:goal")
        facts: dict[str, list[tuple[str, ...]]] = defaultdict(list)
        for predicate, arguments in re.findall(r"\((\w+) ([^()]*)\)", initial):
            facts[predicate].append(tuple(arguments.split()))
        facts.pop("distance", None)
        sentence = re.search(r'"Your task is to: ((?:[^"\\]|\\.)*)"', grammar)
        if sentence is None or "atlocation" not in facts:
            raise ValueError("it has no task sentence or no agent")
        return Game(
            facts=dict(facts),
            goal=Goal.from_pddl(formula),
            sentence=json.loads(f'"{sentence[1]}"'),
            dialect="put" if '"put {o} in/on {r}"' in grammar else "move",
            digest=digest_of(problem, grammar.split(), content["pddl_domain"].split()),
        )
