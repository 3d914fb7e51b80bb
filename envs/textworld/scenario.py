"""The hidden state of a game, read from the JSON file that TextWorld writes beside the story file."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from wmgym.core.records import Json
from wmgym.envs.textworld.messages import normalise
from wmgym.envs.textworld.rules.game import KINDS, parse_fact
from wmgym.envs.textworld.texts import join_phrases, render, with_article


@dataclass(frozen=True, kw_only=True)
class _Context:
    """The state in which a text is shown to a world model.

    Attributes:
        listings: What is in or on each thing, in words. An empty thing has no entry.
    """

    facts: Mapping[str, Collection[str]]
    listings: Mapping[str, str]

    def is_in_state(self, thing: str, state: str) -> bool:
        if state in ("filled", "empty"):
            return (thing in self.listings) == (state == "filled")
        facts = self.facts.get(thing, ())
        return state in facts or (state == "closed" and "locked" in facts)

    def listing(self, holder: str, style: str) -> str:
        return self.listings.get(holder, "nothing") if style == "a list" else ""


def _content_sentences(source: str, holder: str) -> dict[str, str]:
    """Return what a room's text adds when a container or supporter is "full" (with * for its contents) or "empty"."""
    sentences = {}
    for name, listings in (("full", {holder: "*"}), ("empty", {})):
        context = _Context(facts={holder: ("open",)}, listings=listings)
        matches = re.finditer(rf"\[if [^]]*the {re.escape(holder)}\b[^]]*][^[]*(\[a list[^]]*][^[]*)?\[end if]", source)
        sentences[name] = " ".join("".join(render(branch[0], context) for branch in matches).split())
    return sentences


_PORTABLE = ("o", "k", "f", "meal")
_DIRECTIONS = ("north", "south", "east", "west")
_LOCK_STATES = ("open", "closed", "locked")
_ADJECTIVES = ("sliced", "diced", "chopped", "needs_cooking", "burned", "fried", "roasted", "grilled")
"""The facts that are printed before a food's name, in the order in which they are printed."""


class World:
    """A game's entities and facts, by id."""

    def __init__(self, game: Json) -> None:
        self.entities = {key: info for key, info in sorted(game["infos"], key=lambda pair: pair[0]) if info["name"]}
        self.names = {key: info["name"] for key, info in self.entities.items()} | {"P": "player", "I": "inventory"}
        self.facts: dict[str, list[str]] = defaultdict(list)
        self.relations: dict[str, list[list[str]]] = defaultdict(list)
        for predicate, *arguments in sorted(map(parse_fact, game["world"])):
            self.relations[predicate].append(arguments)
            if len(arguments) == 1:
                self.facts[arguments[0]].append(predicate)
        self.places = {thing: place for relation in ("at", "in", "on") for thing, place in self.relations[relation]}
        contents = defaultdict(list)
        for key, info in self.entities.items():
            place = self.places.get(key, "")
            if self.entities.get(place, {}).get("type") != "r" or info["type"] in _PORTABLE:
                contents[place].append(self._noun_phrase(key))
        self.listings = {place: join_phrases(phrases) for place, phrases in contents.items()}

    def describe_room(self, key: str) -> Json:
        """Return a room's name and exits, and its text as it is first printed."""
        name, info = self.names[key], self.entities[key]
        text = render(info["desc"] or "", _Context(facts=self.facts, listings=self.listings))
        floor = f"There is {self.listings[key]} on the floor." if key in self.listings else ""
        doors = {neighbour: self.names[door] for room, door, neighbour in self.relations["link"] if room == key}
        exits = {
            direction: {"room": self.names[neighbour], "door": doors.get(neighbour)}
            for direction in _DIRECTIONS
            for neighbour, room in self.relations[f"{direction}_of"]
            if room == key
        }
        return {"name": name, "text": normalise(f"-= {name.title()} =-\n{text}\n\n{floor}"), "exits": exits}

    def describe_thing(self, key: str) -> Json:
        """Return a thing's facts, its description, and the sentences that depend on its state."""
        name, info, place = self.names[key], self.entities[key], self.places.get(key, "")
        fixed, mark, varying = (info["desc"] or "").partition("[if ")

        def render_in_state(source: str, state: str = "") -> str:
            context = _Context(facts={key: (state,)}, listings={})
            return normalise(render(source, context, key, name))

        thing = {
            "name": name,
            "phrase": self._noun_phrase(key),
            "kind": KINDS.get(info["type"], info["type"]),
            "place": self.names.get(place),
            "facts": self.facts[key],
            "key": next((self.names[key_id] for key_id, lock in self.relations["match"] if lock == key), None),
            "contents": self.listings.get(key),
            "text": render_in_state(fixed),
            "endings": mark and {state: render_in_state(mark + varying, state) for state in _LOCK_STATES},
        }
        if info["type"] not in _PORTABLE and place in self.entities:
            thing |= _content_sentences(self.entities[place]["desc"] or "", key)
        return {field: value for field, value in thing.items() if value}

    def conditions(self, events: Json) -> list[list[list[str]]]:
        """Return the facts that trigger each event, with names in place of ids."""
        conditions = []
        for event in events:
            facts = sorted(map(parse_fact, event["condition"]["preconditions"]))
            conditions.append([[predicate, *(self.names.get(key, key) for key in keys)] for predicate, *keys in facts])
        return conditions

    def _noun_phrase(self, key: str) -> str:
        adjectives = [fact.replace("needs_cooking", "raw") for fact in _ADJECTIVES if fact in self.facts[key]]
        return with_article(" ".join([*adjectives, self.names[key]]), self.entities[key]["indefinite"])


def hidden_state(game: Json) -> Json:
    """Return the rooms, things and goals of a game."""
    world = World(game)
    rooms = [key for key, info in world.entities.items() if info["type"] == "r"]
    return {
        "start": world.names[world.places["P"]],
        "carrying": world.listings.get("I"),
        "rooms": [world.describe_room(key) for key in rooms],
        "things": [world.describe_thing(key) for key in world.entities if key not in rooms],
        "goals": [
            {"win": world.conditions(quest["win_events"]), "lose": world.conditions(quest["fail_events"])}
            for quest in game["quests"]
        ],
        "max_score": sum(quest["reward"] for quest in game["quests"]),
    }


def walkthrough(game: Json) -> list[str]:
    """Return the commands that win the game."""
    quest_commands = (quest["commands"] for quest in game["quests"])
    return game["metadata"].get("walkthrough") or max(quest_commands, key=len, default=[])
