"""A game's goal and initial facts, and ALFWorld's `game.tw-pddl` file format that stores them."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from wmgym.core.errors import DataError, reraise_as
from wmgym.core.records import digest_of


@dataclass(frozen=True, kw_only=True)
class Treatment:
    """Cleaning, heating or cooling: an object with `trait` is held at an `appliance`, and then `fact` holds."""

    verb: str
    appliance: str
    trait: str
    fact: str


TREATMENTS = {
    "clean": Treatment(verb="clean", appliance="sinkbasin", trait="cleanable", fact="isclean"),
    "heat": Treatment(verb="heat", appliance="microwave", trait="heatable", fact="ishot"),
    "cool": Treatment(verb="cool", appliance="fridge", trait="coolable", fact="iscool"),
}
TASK_TYPES = {
    "place": "pick_and_place_simple",
    "look": "look_at_obj_in_light",
    "clean": "pick_clean_then_place_in_recep",
    "heat": "pick_heat_then_place_in_recep",
    "cool": "pick_cool_then_place_in_recep",
    "two": "pick_two_obj_and_place",
}
SENTENCES = {
    "place": ("put a {} in {}.", "put some {} on {}."),
    "look": ("look at {} under the {}.", "examine the {} with the {}."),
    "clean": ("put a clean {} in {}.", "clean some {} and put it in {}."),
    "heat": ("put a hot {} in {}.", "heat some {} and put it in {}."),
    "cool": ("put a cool {} in {}.", "cool some {} and put it in {}."),
    "two": ("put two {} in {}.", "find two {} and put them in {}."),
}


@dataclass(frozen=True, kw_only=True)
class Goal:
    """The goal: bring an object of the kind `thing` to a receptacle of the kind `place`.

    `job` is "place", "look", "clean", "heat", "cool" or "two". For "look", `place` is a kind of lamp.
    """

    job: str
    thing: str
    place: str

    @classmethod
    def from_sentence(cls, sentence: str) -> Goal | None:
        """Parse a task sentence. Return `None` if it matches none of the templates."""
        for job, templates in SENTENCES.items():
            for template in templates:
                if match := re.fullmatch(template.format(r"(\w+)", r"(\w+)"), sentence):
                    return cls(job=job, thing=match[1], place=match[2])
        return None

    @classmethod
    def from_pddl(cls, formula: str) -> Self:
        """Parse a goal formula that is in lower case."""
        things = re.findall(r"\(objecttype \?\w+ (\w+)type\)", formula)
        places = re.findall(r"\(receptacletype \?\w+ (\w+)type\)", formula)
        if "(istoggled" in formula and len(things) == 2:
            return cls(job="look", thing=things[1], place=things[0])
        if len(set(things)) != 1 or len(set(places)) != 1 or "(issliced" in formula:
            raise ValueError("its goal is none of the six ALFWorld task types")
        for job, treatment in TREATMENTS.items():
            if f"({treatment.fact}" in formula:
                return cls(job=job, thing=things[0], place=places[0])
        return cls(job="two" if len(things) == 2 else "place", thing=things[0], place=places[0])

    def to_pddl(self) -> str:
        """Return the goal formula that the engine checks."""
        thing = f"(objectType ?o {self.thing}type)"
        if self.job == "look":
            lit = f"(objectType ?t {self.place}type) (toggleable ?t) (isToggled ?t) (inReceptacle ?t ?r)"
            near = "(receptacleAtLocation ?r ?l) (atLocation ?a ?l)"
            return (
                f"(and (exists (?t - object ?r - receptacle ?a - agent ?l - location) (and {lit} {near}))"
                f" (exists (?o - object ?a - agent) (and {thing} (holds ?a ?o))))"
            )
        condition = ""
        if treatment := TREATMENTS.get(self.job):
            condition = f"({treatment.trait} ?o) ({treatment.fact} ?o)"
        elif self.job == "two":
            second = f"(not (= ?o ?p)) (objectType ?p {self.thing}type) (inReceptacle ?p ?r)"
            condition = f"(exists (?p - object) (and {second}))"
        placed = f"(receptacleType ?r {self.place}type) (inReceptacle ?o ?r)"
        return f"(and (exists (?r - receptacle ?o - object) (and {thing} {placed} {condition})))"


MAX_GAME_BYTES = 8 * 2**20
_ARGUMENT_TYPES = {
    "atlocation": ("agent", "location"),
    "receptacleatlocation": ("receptacle", "location"),
    "objectatlocation": ("object", "location"),
    "receptacletype": ("receptacle", "rtype"),
    "objecttype": ("object", "otype"),
    "cancontain": ("rtype", "otype"),
}
_DOMAIN_CONSTANTS = dict.fromkeys(("sinktype", "sinkbasintype", "microwavetype", "fridgetype"), "rtype")
_DOMAIN_CONSTANTS |= dict.fromkeys(("knifetype", "butterknifetype"), "otype")
_PUT_DIALECT_GRAMMAR = {
    "move {o} to {r}": "put {o} in/on {r}",
    "You move the {o.name} to the {r.name}.": "You put the {o.name} in/on the {r.name}.",
    "You arrive at {r.name}.": "You arrive at {lend.name}.",
}


@dataclass(frozen=True, kw_only=True)
class Game:
    """One room and one goal.

    Attributes:
        facts: The arguments of each initial fact, by predicate. They are in lower case, as in the engine.
        dialect: "move", or "put" for releases before ALFWorld 0.4, which also print locations and have no `help`.
        digest: A hash of everything that the engine reads.
    """

    facts: Mapping[str, Sequence[tuple[str, ...]]]
    goal: Goal
    sentence: str
    dialect: str
    digest: str

    def to_file(self, domain: str, grammar: str) -> dict[str, Any]:
        """Return the content of a game file, given the domain and grammar that ship with the engine."""
        types = dict(_DOMAIN_CONSTANTS)
        for predicate, signature in _ARGUMENT_TYPES.items():
            for arguments in self.facts.get(predicate, ()):
                types.update(zip(arguments, signature, strict=True))
        objects = "\n".join(f"{name} - {kind}" for name, kind in types.items())
        facts = "\n".join(f"({name} {' '.join(row)})" for name, rows in self.facts.items() for row in rows)
        problem = f"(:objects\n{objects})\n(:init\n{facts})\n(:goal {self.goal.to_pddl()})"
        if self.dialect == "put":
            domain = domain[: domain.index("(:action help")] + ")"
            for newer, older in _PUT_DIALECT_GRAMMAR.items():
                grammar = grammar.replace(newer, older)
        return {
            "pddl_domain": domain,
            "grammar": grammar.replace("UNKNOWN GOAL.", self.sentence),
            "pddl_problem": f"(define (problem generated)\n(:domain alfred)\n{problem})\n",
            "solvable": True,
        }


def read_game_file(path: Path) -> dict[str, Any]:
    """Return the JSON content of a game file."""
    with reraise_as(DataError, f"{path} is not an ALFWorld game"):
        if path.stat().st_size > MAX_GAME_BYTES:
            raise ValueError(f"it is over the limit of {MAX_GAME_BYTES // 2**20} MiB")
        return dict(json.loads(path.read_bytes()))


def read_game(path: Path) -> Game:
    """Read a game file without the engine."""
    content = read_game_file(path)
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
