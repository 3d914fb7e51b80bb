"""The true state of a game, and the names and lists that the game prints for it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from wmgym.core.records import Json, Outcome
from wmgym.envs.textworld.rules.game import COOKED, CUT, PLAYER, Fact, Game, first_of, read_game
from wmgym.envs.textworld.texts import join_phrases, with_article

_NO_FACTS: frozenset[str] = frozenset()
_PROPERTIES = frozenset(
    ("open", "locked", "consumed", "needs_cooking", "burned", "sharp", "drinkable", "inedible", *COOKED, *CUT)
)


class Question(NamedTuple):
    """A question of the parser, which the next command may answer.

    Attributes:
        command: The command that raised it.
        position: Where in `command` the answer goes.
        reply_to_all: Whether the answer "all" is "accepted", "refused", or "inserted" like any other answer.
        all_count: How many earlier questions about this command were answered with "all".
        partners_before: `NounReader.partners` when the parser started on the command.
        partners: `NounReader.partners` when the parser asked.
    """

    command: str
    position: int
    reply_to_all: str
    all_count: int
    partners_before: tuple[str | None, ...] | None
    partners: tuple[str | None, ...] | None


@dataclass(frozen=True, kw_only=True)
class State:
    """The true state of a game at one step. The checks of `StateCheckReward` receive it.

    `room`, `inventory`, `place_of` and `has` use the names that the game prints. The fields use ids.

    Attributes:
        holders: The room, container, supporter or player that directly holds each thing. A thing that is out of play
            has no entry.
        contents: What each of those holds, in the order in which the game lists it: the last to arrive comes first.
        facts: TextWorld's facts about each thing, such as "locked" or "sliced".
        completed: The positions of the quests that are done.
        it: What the word "it" refers to.
        last_source: What the player failed to take things from in this turn, which one refusal prints by mistake.
        understood: The words of the last partly understood command, which one refusal prints by mistake.
        directions_only: Whether the last slot that the parser read accepts only directions.
        at_pattern_end: Whether the parser stopped at the end of a pattern. Both carry over into the next command.
    """

    game: Game
    holders: Mapping[str, str]
    contents: Mapping[str, tuple[str, ...]]
    facts: Mapping[str, frozenset[str]]
    score: int = 0
    turns: int = 1
    completed: frozenset[int] = frozenset()
    outcome: Outcome = Outcome.ONGOING
    question: Question | None = None
    it: str | None = None
    last_source: str | None = None
    understood: tuple[str, ...] = ()
    directions_only: bool = False
    at_pattern_end: bool = False

    @property
    def room(self) -> str:
        """The name of the room that the player is in."""
        return self.game.rooms[self.holders[PLAYER]].name

    @property
    def inventory(self) -> list[str]:
        """The names of the things that the player carries."""
        return [self.game.things[thing].name for thing in self.contents[PLAYER]]

    def place_of(self, name: str) -> str | None:
        """Return the name of what holds a thing, "inventory", or `None` if the thing is out of play."""
        holder = self.holders.get(self._id_of(name))
        if holder is None or holder == PLAYER:
            return holder and "inventory"
        return (self.game.rooms.get(holder) or self.game.things[holder]).name

    def has(self, name: str, fact: str) -> bool:
        """Return whether a fact such as "open", "locked", "sliced" or "fried" is true of a thing."""
        return fact in self.facts[self._id_of(name)]

    def _id_of(self, name: str) -> str:
        if name not in self.game.ids:
            raise ValueError(f"this game has no {name!r}; it has {', '.join(self.game.ids)}")
        return self.game.ids[name]

    def replace(self, **changes: Any) -> State:
        """Return a changed copy, like `dataclasses.replace` but much faster."""
        changed = object.__new__(State)
        vars(changed).update(vars(self), **changes)
        return changed

    def move(self, thing: str, holder: str | None) -> State:
        """Return the state with a thing first in a new holder, or out of play."""
        holders, contents = dict(self.holders), dict(self.contents)
        if old := holders.pop(thing, None):
            contents[old] = tuple([other for other in contents[old] if other != thing])
        if holder:
            holders[thing], contents[holder] = holder, (thing, *contents[holder])
        return self.replace(holders=holders, contents=contents)

    def enter(self, room: str) -> State:
        """Return the state with the player in a room. A door is always in the room that it was last seen from."""
        state = self.move(PLAYER, room)
        if doors := self.game.rooms[room].doors.values():
            for door in self.game.things:
                if door in doors and state.holders[door] != room:
                    state = state.move(door, room)
        return state

    def change(self, thing: str, add: Iterable[str], remove: Iterable[str] = ()) -> State:
        """Return the state with some facts about a thing changed."""
        return self.replace(facts={**self.facts, thing: self.facts[thing].difference(remove).union(add)})

    def shows_contents(self, thing: str) -> bool:
        """Return whether the player can see what a thing holds."""
        return self.game.things[thing].kind != "container" or "open" in self.facts[thing]

    def visible_in(self, holder: str) -> list[str]:
        """Return what can be seen in a room or thing, each thing before its contents. The inventory is left out."""
        visible = []
        for thing in self.contents[holder]:
            visible.append(thing)
            if self.contents[thing] and thing != PLAYER and self.shows_contents(thing):
                visible += self.visible_in(thing)
        return visible

    def cooking_of(self, food: str) -> str:
        """Return "raw", "grilled", "roasted" or "fried"."""
        return first_of(COOKED, self.facts[food], "raw")

    def cutting_of(self, food: str) -> str:
        """Return "uncut", "sliced", "diced" or "chopped"."""
        return first_of(CUT, self.facts[food], "uncut")

    def holds(self, fact: Fact) -> bool:
        """Return whether a condition of a quest is true. Those on the map and on keys are true in every state."""
        predicate, thing = fact[0], fact[1]
        if predicate in _PROPERTIES:
            return predicate in self.facts.get(thing, _NO_FACTS)
        if predicate in ("in", "on", "at"):
            return self.holders.get(thing) == (PLAYER if fact[2] == "I" else fact[2])
        if predicate == "eaten":
            return thing not in self.holders
        if predicate == "closed":
            return self.facts[thing].isdisjoint(("open", "locked"))
        if predicate in ("raw", "uncut"):
            return predicate in (self.cooking_of(thing), self.cutting_of(thing))
        if predicate == "cooked":
            return not self.facts[thing].isdisjoint(("cooked", "burned"))
        return predicate != "edible" or "inedible" not in self.facts[thing]

    def name(self, thing: str, adjectives: bool = False) -> str:
        """Return a thing's name. With `adjectives`, the name of a food says how it was cut and cooked."""
        name = self.game.things[thing].name
        if not (adjectives and self.game.recipe and (facts := self.facts[thing])):
            return name
        cooking = "raw" if "needs_cooking" in facts else "burned" if "burned" in facts else first_of(COOKED, facts, "")
        return " ".join(filter(None, (first_of(CUT, facts, ""), cooking, name)))

    def the(self, thing: str, adjectives: bool = False) -> str:
        """Return a thing's name with its definite article."""
        return self.game.things[thing].the + self.name(thing, adjectives)

    def list_of(self, things: Sequence[str]) -> str:
        """Return a list such as "a knife and some sliced cheese"."""
        phrases = [with_article(self.name(thing, True), self.game.things[thing].article) for thing in things]
        return join_phrases(phrases) or "nothing"

    def listing(self, holder: str, style: str) -> str:
        """Return what is in or on a thing, in a style of `TextContext.listing`."""
        things = self.contents.get(holder, ())
        if style == "list":
            return join_phrases([self.name(thing, True) for thing in things]) or "nothing"
        verb = "" if style == "a list" else "are " if len(things) > 1 else "is "
        return verb + self.list_of(things)

    def is_in_state(self, thing: str, state: str) -> bool:
        """Return whether a condition in a text is true. There, a locked thing is closed too."""
        if state in ("filled", "empty"):
            return bool(self.contents.get(thing)) == (state == "filled")
        facts = self.facts.get(thing, _NO_FACTS)
        return "open" not in facts if state == "closed" else state in facts


def first_state(data: Json) -> State:
    """Return the state of a game before its first room is described. `data` comes from `describe_game`."""
    game = read_game(data)
    holders = {PLAYER: data["start"]}
    holders |= {thing["id"]: thing["place"] for thing in data["things"] if "place" in thing}
    holders = {thing: PLAYER if place == "I" else place for thing, place in holders.items()}
    doors = {thing: holders.pop(thing) for thing in list(holders) if game.things[thing].kind == "door"}
    contents = defaultdict(list)
    for thing, place in holders.items():
        contents[place].append(thing)
    facts = {thing["id"]: frozenset(thing.get("facts", ())) for thing in data["things"]}
    state = State(
        game=game,
        holders=holders,
        contents={key: tuple(contents[key]) for key in (*game.rooms, *game.things)},
        facts=dict.fromkeys(game.things, _NO_FACTS) | facts,
    )
    for door, room in doors.items():
        state = state.move(door, data["start"] if door in game.rooms[data["start"]].doors.values() else room)
    return state
