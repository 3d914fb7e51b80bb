"""The hidden state of a game, read from the JSON file that TextWorld writes beside the story file."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from wmgym.core.records import Json
from wmgym.envs.textworld.messages import normalise

# The texts in that file are written in Inform 7, with substitutions in brackets.

_BRACKETS = re.compile(r"\[([^][]*)]")
_EDGE_APOSTROPHE = re.compile(r"(?<![A-Za-z])'|'(?![A-Za-z])")
_LIST = re.compile(r"a list of things [io]n the (\w+)")
_FILLED = re.compile(r"there is something [io]n the (\w+)")
_BARE = re.compile(r"there is nothing on the (\w+)|the (\w+) contains nothing")
_STATE = re.compile(r"(?:(\w+) is )?(\w+)")


@dataclass(frozen=True, kw_only=True)
class Moment:
    """What a text can depend on, by the ids of things.

    Attributes:
        listings: What is in or on each thing, in words. An empty one has none.
        subject: The thing whose description this is.
    """

    facts: Mapping[str, Collection[str]]
    listings: Mapping[str, str]
    subject: str = ""
    subject_name: str = ""

    def holds(self, condition: str) -> bool:
        """Whether a condition is true. One that TextWorld's grammars never write is taken to be false."""
        return all(self._holds(clause) for clause in condition.split(" and "))

    def _holds(self, clause: str) -> bool:
        if filled := _FILLED.fullmatch(clause):
            return filled[1] in self.listings
        if bare := _BARE.fullmatch(clause):
            return (bare[1] or bare[2]) not in self.listings
        if state := _STATE.fullmatch(clause):
            facts = self.facts.get(state[1] or self.subject, ())
            return state[2] in facts or (state[2] == "closed" and "locked" in facts)
        return False


def render(source: str, moment: Moment) -> str:
    """The text at that moment. Inform's conditions do not nest."""
    printed, printing, decided = [], True, False
    for position, part in enumerate(_BRACKETS.split(source)):
        if position % 2 == 0:
            printed.append(_EDGE_APOSTROPHE.sub('"', part) * printing)
        elif part.startswith(("if ", "else if ")):
            decided = decided and part.startswith("else")
            printing = not decided and moment.holds(part.partition("if ")[2])
            decided |= printing
        elif part in ("otherwise", "else", "end if"):
            printing = part == "end if" or not decided
        elif printing and (listed := _LIST.fullmatch(part)):
            printed.append(moment.listings.get(listed[1], "nothing"))
        elif printing:
            printed.append({"noun": moment.subject_name, "line break": "\n"}.get(part, ""))
    return "".join(printed)


def branches(source: str, holder: str) -> dict[str, str]:
    """What a room's text adds when a container or supporter is `full`, with * for the things, or `empty`."""
    found = {}
    for name, listings in (("full", {holder: "*"}), ("empty", {})):
        moment = Moment(facts={holder: ("open",)}, listings=listings)
        own = re.finditer(rf"\[if [^]]*the {re.escape(holder)}\b[^]]*][^[]*(\[a list[^]]*][^[]*)?\[end if]", source)
        found[name] = " ".join("".join(render(branch[0], moment) for branch in own).split())
    return found


def listing(phrases: Sequence[str]) -> str:
    """Phrases joined as Inform joins them."""
    return " and ".join(filter(None, (", ".join(phrases[:-1]), phrases[-1])))


_KINDS = {"c": "container", "s": "supporter", "d": "door", "k": "key", "f": "food", "o": "object"}
_DIRECTIONS = ("north", "south", "east", "west")
_LOCK_STATES = ("open", "closed", "locked")
_ADJECTIVES = ("sliced", "diced", "chopped", "needs_cooking", "burned", "fried", "roasted", "grilled")
"""The facts that are printed before a food's name, in their order."""


class World:
    """A game's entities and facts, by id."""

    def __init__(self, game: Json) -> None:
        self.entities = {key: info for key, info in sorted(game["infos"], key=lambda pair: pair[0]) if info["name"]}
        self.names = {key: info["name"] for key, info in self.entities.items()} | {"P": "player", "I": "inventory"}
        self.facts: dict[str, list[str]] = defaultdict(list)
        self.relations: dict[str, list[list[str]]] = defaultdict(list)
        for predicate, *arguments in sorted(map(_fact, game["world"])):
            self.relations[predicate].append(arguments)
            if len(arguments) == 1:
                self.facts[arguments[0]].append(predicate)
        self.places = {thing: place for how in ("at", "in", "on") for thing, place in self.relations[how]}
        contents = defaultdict(list)
        for key, info in self.entities.items():
            place = self.places.get(key, "")
            if self.entities.get(place, {}).get("type") != "r" or self._portable(info):
                contents[place].append(self._phrase(key))
        self.listings = {place: listing(phrases) for place, phrases in contents.items()}

    def room(self, key: str) -> Json:
        """A room, with its text as it is first printed."""
        name, info = self.names[key], self.entities[key]
        text = render(info["desc"] or "", Moment(facts=self.facts, listings=self.listings))
        floor = f"There is {self.listings[key]} on the floor." if key in self.listings else ""
        doors = {other: self.names[door] for own, door, other in self.relations["link"] if own == key}
        exits = {
            direction: {"room": self.names[other], "door": doors.get(other)}
            for direction in _DIRECTIONS
            for other, own in self.relations[f"{direction}_of"]
            if own == key
        }
        return {"name": name, "text": normalise(f"-= {name.title()} =-\n{text}\n\n{floor}"), "exits": exits}

    def thing(self, key: str) -> Json:
        """A thing, with its description and the sentences that depend on its state."""
        name, info, place = self.names[key], self.entities[key], self.places.get(key, "")
        fixed, mark, varying = (info["desc"] or "").partition("[if ")

        def printed(source: str, state: str = "") -> str:
            return normalise(render(source, Moment(facts={key: (state,)}, listings={}, subject=key, subject_name=name)))

        thing = {
            "name": name,
            "phrase": self._phrase(key),
            "kind": _KINDS.get(info["type"], info["type"]),
            "place": self.names.get(place),
            "facts": self.facts[key],
            "key": next((self.names[own] for own, lock in self.relations["match"] if lock == key), None),
            "contents": self.listings.get(key),
            "text": printed(fixed),
            "endings": mark and {state: printed(mark + varying, state) for state in _LOCK_STATES},
        }
        if not self._portable(info) and place in self.entities:
            thing |= branches(self.entities[place]["desc"] or "", key)
        return {field: value for field, value in thing.items() if value}

    def conditions(self, events: Json) -> list[list[list[str]]]:
        """For each event, the facts that make it happen, with names for ids."""
        facts = (sorted(map(_fact, event["condition"]["preconditions"])) for event in events)
        return [[[predicate, *(self.names.get(key, key) for key in keys)] for predicate, *keys in own] for own in facts]

    def _phrase(self, key: str) -> str:
        adjectives = [fact.replace("needs_cooking", "raw") for fact in _ADJECTIVES if fact in self.facts[key]]
        words = " ".join([*adjectives, self.names[key]])
        return f"{self.entities[key]['indefinite'] or ('an' if words[0].lower() in 'aeiou' else 'a')} {words}"

    @staticmethod
    def _portable(info: Json) -> bool:
        return info["type"] in ("o", "k", "f", "meal")


def hidden_state(game: Json) -> Json:
    """The rooms, things and goals of a game."""
    world = World(game)
    rooms = [key for key, info in world.entities.items() if info["type"] == "r"]
    return {
        "start": world.names[world.places["P"]],
        "carrying": world.listings.get("I"),
        "rooms": [world.room(key) for key in rooms],
        "things": [world.thing(key) for key in world.entities if key not in rooms],
        "goals": [
            {"win": world.conditions(quest["win_events"]), "lose": world.conditions(quest["fail_events"])}
            for quest in game["quests"]
        ],
        "max_score": sum(quest["reward"] for quest in game["quests"]),
    }


def walkthrough(game: Json) -> list[str]:
    """The commands that win the game."""
    return game["metadata"].get("walkthrough") or max(
        (quest["commands"] for quest in game["quests"]), key=len, default=[]
    )


def _fact(fact: Json) -> list[str]:
    return [fact["name"], *(argument["name"] for argument in fact["arguments"])]
