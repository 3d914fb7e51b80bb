"""The hidden state of a game, read from the JSON file that TextWorld writes beside the story file."""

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
_EMPTY = re.compile(r"there is nothing on the (\w+)|the (\w+) contains nothing")
_STATE = re.compile(r"(?:(\w+) is )?(\w+)")


@dataclass(frozen=True, kw_only=True)
class TextContext:
    """The state that a text can depend on. Things are identified by their ids.

    Attributes:
        listings: What is in or on each thing, in words. An empty thing has no entry.
        subject: The thing that the text describes.
    """

    facts: Mapping[str, Collection[str]]
    listings: Mapping[str, str]
    subject: str = ""
    subject_name: str = ""

    def holds(self, condition: str) -> bool:
        """Return whether a condition is true. A condition that TextWorld's grammars never write counts as false."""
        return all(self._clause_holds(clause) for clause in condition.split(" and "))

    def _clause_holds(self, clause: str) -> bool:
        if filled := _FILLED.fullmatch(clause):
            return filled[1] in self.listings
        if empty := _EMPTY.fullmatch(clause):
            return (empty[1] or empty[2]) not in self.listings
        if state := _STATE.fullmatch(clause):
            facts = self.facts.get(state[1] or self.subject, ())
            return state[2] in facts or (state[2] == "closed" and "locked" in facts)
        return False


def _render(source: str, context: TextContext) -> str:
    """Return a text as the game prints it in this context. Inform's conditions do not nest."""
    printed, printing, decided = [], True, False
    for position, part in enumerate(_BRACKETS.split(source)):
        if position % 2 == 0:  # Plain text, outside the brackets.
            if printing:
                printed.append(_EDGE_APOSTROPHE.sub('"', part))
        elif part.startswith(("if ", "else if ")):
            decided = decided and part.startswith("else")
            printing = not decided and context.holds(part.partition("if ")[2])
            decided |= printing
        elif part in ("otherwise", "else", "end if"):
            printing = part == "end if" or not decided
        elif printing and (listed := _LIST.fullmatch(part)):
            printed.append(context.listings.get(listed[1], "nothing"))
        elif printing:
            printed.append({"noun": context.subject_name, "line break": "\n"}.get(part, ""))
    return "".join(printed)


def _content_sentences(source: str, holder: str) -> dict[str, str]:
    """Return what a room's text adds when a container or supporter is "full" (with * for its contents) or "empty"."""
    sentences = {}
    for name, listings in (("full", {holder: "*"}), ("empty", {})):
        context = TextContext(facts={holder: ("open",)}, listings=listings)
        matches = re.finditer(rf"\[if [^]]*the {re.escape(holder)}\b[^]]*][^[]*(\[a list[^]]*][^[]*)?\[end if]", source)
        sentences[name] = " ".join("".join(_render(branch[0], context) for branch in matches).split())
    return sentences


def _join_phrases(phrases: Sequence[str]) -> str:
    """Join phrases into a list as Inform does."""
    return " and ".join(filter(None, (", ".join(phrases[:-1]), phrases[-1])))


_KINDS = {"c": "container", "s": "supporter", "d": "door", "k": "key", "f": "food", "o": "object"}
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
        for predicate, *arguments in sorted(map(_parse_fact, game["world"])):
            self.relations[predicate].append(arguments)
            if len(arguments) == 1:
                self.facts[arguments[0]].append(predicate)
        self.places = {thing: place for relation in ("at", "in", "on") for thing, place in self.relations[relation]}
        contents = defaultdict(list)
        for key, info in self.entities.items():
            place = self.places.get(key, "")
            if self.entities.get(place, {}).get("type") != "r" or info["type"] in _PORTABLE:
                contents[place].append(self._noun_phrase(key))
        self.listings = {place: _join_phrases(phrases) for place, phrases in contents.items()}

    def describe_room(self, key: str) -> Json:
        """Return a room's name and exits, and its text as it is first printed."""
        name, info = self.names[key], self.entities[key]
        text = _render(info["desc"] or "", TextContext(facts=self.facts, listings=self.listings))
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
            context = TextContext(facts={key: (state,)}, listings={}, subject=key, subject_name=name)
            return normalise(_render(source, context))

        thing = {
            "name": name,
            "phrase": self._noun_phrase(key),
            "kind": _KINDS.get(info["type"], info["type"]),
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
            facts = sorted(map(_parse_fact, event["condition"]["preconditions"]))
            conditions.append([[predicate, *(self.names.get(key, key) for key in keys)] for predicate, *keys in facts])
        return conditions

    def _noun_phrase(self, key: str) -> str:
        adjectives = [fact.replace("needs_cooking", "raw") for fact in _ADJECTIVES if fact in self.facts[key]]
        words = " ".join([*adjectives, self.names[key]])
        return f"{self.entities[key]['indefinite'] or ('an' if words[0].lower() in 'aeiou' else 'a')} {words}"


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


def _parse_fact(fact: Json) -> list[str]:
    return [fact["name"], *(argument["name"] for argument in fact["arguments"])]
