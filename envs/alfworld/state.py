"""The true state of a game: a fixed room, and what has happened in it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from wmgym.core.records import Scenario
from wmgym.envs.alfworld.goal import TREATMENTS, Goal

Pairs = frozenset[tuple[str, str]]


@dataclass(frozen=True, kw_only=True, eq=False)
class Room:
    """What no action changes. `kinds` and `spots` are in the engine's listing order.

    Attributes:
        kinds: The kind of each object and receptacle: "mug" for "mug 2".
        spots: Where each receptacle stands.
        standing: The receptacles at each spot.
        traits: The objects that are "pickupable", "heatable" ...
        accepts: The kinds of object that each kind of receptacle takes.
        objects_in: The objects inside bowls, boxes and the like.
    """

    goal: Goal
    dialect: str
    kinds: Mapping[str, str]
    rank: Mapping[str, int]
    spots: Mapping[str, str]
    standing: Mapping[str, list[str]]
    doors: frozenset[str]
    traits: Mapping[str, frozenset[str]]
    accepts: Mapping[str, list[str]]
    objects_in: Mapping[str, list[str]]

    def of_kind(self, kind: str) -> list[str]:
        """The objects or receptacles of a kind."""
        return [name for name, its_kind in self.kinds.items() if its_kind == kind]

    def fits(self, thing: str, receptacle: str) -> bool:
        """Whether the receptacle takes the thing."""
        return self.kinds[thing] in self.accepts.get(self.kinds[receptacle], ())

    def put_command(self, thing: str, receptacle: str) -> str:
        """The command that puts a thing down, in this game's dialect."""
        return f"put {thing} in/on {receptacle}" if self.dialect == "put" else f"move {thing} to {receptacle}"


@dataclass(frozen=True, kw_only=True)
class State:
    """One moment of a game. The checks of `StateCheckReward` are given this.

    Attributes:
        spot: Where the agent stands.
        holding: The object in its hand.
        closed: The receptacles whose door is shut.
        inside: Pairs of object and receptacle. A few objects start in two receptacles at once.
        lying: Pairs of object and spot, which the engine keeps apart from `inside`.
        taken: Pairs of object and a receptacle that it was taken from and not put back in.
        marks: Pairs of object and "isclean", "ishot", "iscool", "issliced" or "istoggled".
    """

    room: Room
    spot: str
    holding: str | None = None
    closed: frozenset[str]
    inside: Pairs
    lying: Pairs
    taken: Pairs = frozenset()
    marks: Pairs

    @classmethod
    def initial(cls, scenario: Scenario) -> State:
        """The state in which a scenario starts."""
        data = scenario.state
        receptacles = data["receptacles"]
        kinds = dict(data["objects"]) | {r["name"]: r["kind"] for r in receptacles}
        standing = defaultdict(list)
        for receptacle in receptacles:
            standing[receptacle["spot"]].append(receptacle["name"])
        room = Room(
            goal=Goal(**data["goal"]),
            dialect=data["dialect"],
            kinds=kinds,
            rank={name: i for i, name in enumerate(kinds)},
            spots={r["name"]: r["spot"] for r in receptacles},
            standing=dict(standing),
            doors=frozenset(r["name"] for r in receptacles if r["door"]),
            traits={trait: frozenset(things) for trait, things in data["traits"].items()},
            accepts=data["accepts"],
            objects_in=data["objects_in"],
        )
        return cls(
            room=room,
            spot=data["start"],
            closed=frozenset(r["name"] for r in receptacles if r["door"] == "closed"),
            inside=frozenset((thing, r["name"]) for r in receptacles for thing in r["contents"]),
            lying=frozenset((thing, spot) for spot, things in data["objects_at"].items() for thing in things),
            marks=frozenset((thing, mark) for mark, things in data["marks"].items() for thing in things),
        )

    def but(self, **changes: Any) -> State:
        """What `dataclasses.replace` gives, in a fraction of its time."""
        changed = object.__new__(State)
        vars(changed).update(vars(self), **changes)
        return changed

    @property
    def here(self) -> list[str]:
        """The receptacles within reach."""
        return self.room.standing.get(self.spot, [])

    def contents(self, receptacle: str) -> list[str]:
        """What is in or on a receptacle, in the engine's order."""
        return sorted([thing for thing, place in self.inside if place == receptacle], key=self.room.rank.__getitem__)

    def places_of(self, thing: str) -> list[str]:
        """The receptacles that hold a thing."""
        return [receptacle for receptacle in self.room.spots if (thing, receptacle) in self.inside]

    @property
    def won(self) -> bool:
        """Whether the goal holds."""
        goal, kinds = self.room.goal, self.room.kinds
        if goal.job == "look":
            lit = [lamp for lamp, mark in self.marks if mark == "istoggled" and kinds[lamp] == goal.place]
            in_light = any((lamp, receptacle) in self.inside for lamp in lit for receptacle in self.here)
            return in_light and self.holding is not None and kinds[self.holding] == goal.thing
        placed = [pair for pair in self.inside if kinds[pair[0]] == goal.thing and kinds[pair[1]] == goal.place]
        if goal.job == "two":
            return len({place for _, place in placed}) < len(placed)
        if treatment := TREATMENTS.get(goal.job):
            return any((thing, treatment.fact) in self.marks for thing, _ in placed)
        return bool(placed)
