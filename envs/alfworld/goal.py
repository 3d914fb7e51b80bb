"""The six kinds of task, in words and in PDDL."""

from __future__ import annotations

import re
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Treatment:
    """Something done to a held object at an appliance."""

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
    """Bring a kind of `thing` to a kind of `place`, which is a lamp when `job` is "look"."""

    job: str
    thing: str
    place: str

    @classmethod
    def from_sentence(cls, sentence: str) -> Goal | None:
        """The goal that a templated task sentence states."""
        for job, templates in SENTENCES.items():
            for template in templates:
                if match := re.fullmatch(template.format(r"(\w+)", r"(\w+)"), sentence):
                    return cls(job=job, thing=match[1], place=match[2])
        return None

    @classmethod
    def from_pddl(cls, formula: str) -> Goal:
        """The goal that a lower-cased formula states."""
        things = re.findall(r"\(objecttype \?\w+ (\w+)type\)", formula)
        places = re.findall(r"\(receptacletype \?\w+ (\w+)type\)", formula)
        if "(istoggled" in formula and len(things) == 2:
            return cls(job="look", thing=things[1], place=things[0])
        if len(set(things)) != 1 or len(set(places)) != 1 or "(issliced" in formula:
            raise ValueError("its goal is none of the six ALFWorld task types")
        treated = [job for job, treatment in TREATMENTS.items() if f"({treatment.fact}" in formula]
        job = treated[0] if treated else "two" if len(things) == 2 else "place"
        return cls(job=job, thing=things[0], place=places[0])

    def to_pddl(self) -> str:
        """The formula that the engine checks."""
        thing = f"(objectType ?o {self.thing}type)"
        if self.job == "look":
            lit = f"(objectType ?t {self.place}type) (toggleable ?t) (isToggled ?t) (inReceptacle ?t ?r)"
            near = "(receptacleAtLocation ?r ?l) (atLocation ?a ?l)"
            return (
                f"(and (exists (?t - object ?r - receptacle ?a - agent ?l - location) (and {lit} {near}))"
                f" (exists (?o - object ?a - agent) (and {thing} (holds ?a ?o))))"
            )
        more = ""
        if treatment := TREATMENTS.get(self.job):
            more = f"({treatment.trait} ?o) ({treatment.fact} ?o)"
        elif self.job == "two":
            more = f"(exists (?p - object) (and (not (= ?o ?p)) (objectType ?p {self.thing}type) (inReceptacle ?p ?r)))"
        placed = f"(receptacleType ?r {self.place}type) (inReceptacle ?o ?r)"
        return f"(and (exists (?r - receptacle ?o - object) (and {thing} {placed} {more})))"
