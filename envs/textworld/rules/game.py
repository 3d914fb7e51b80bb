"""The parts of a game that no action changes, and the JSON form in which a scenario carries them."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from hashlib import blake2b

from wmgym.core.records import Json
from wmgym.envs.textworld.rules.grammar import DIRECTIONS, Grammar, dictionary_word, grammar_of
from wmgym.envs.textworld.texts import is_understood

PLAYER = "P"
COOKED = ("grilled", "roasted", "fried")
CUT = ("sliced", "diced", "chopped")
MAX_ENTITIES = 5000

Fact = tuple[str, ...]
"""A predicate and the ids of its arguments, such as ("in", "f_0", "c_1"). The id of the inventory is "I"."""

_OPPOSITES = {"north": "south", "south": "north", "east": "west", "west": "east"}
KINDS = {"c": "container", "s": "supporter", "d": "door", "k": "key", "f": "food", "o": "object"}
_HEAT = {"oven": "roasted", "stove": "fried", "toaster": "grilled"}
_SUBTYPE = re.compile(r"^type (\w+) *: *(\w+)", re.MULTILINE)
_LINE_BREAK = re.compile(r"[ \t]*\n\s*")
_OBJECTIVE_CHUNK = 200
_DEFAULT_CAPACITY = 100
_KNOWN_LOGICS = frozenset({"c76b11e074188976", "f7f5dfa99e2e866c", "76457b32e10d76a5", "784d111c85c976c0"})
"""Hashes of TextWorld 1.8's logic: the default, the coin collector's, and cooking without and with `--drop`."""


@dataclass(frozen=True, kw_only=True)
class Thing:
    """Something that a command can name.

    Attributes:
        kind: "container", "supporter", "door", "key", "food", "object", "direction" or "player".
        text: Its description, in Inform 7.
        the: Its definite article and a space. Doors and the player have none.
        key: The id of the key that fits its lock.
        heat: What food becomes when it is cooked with this thing.
        phrases: The sequences of dictionary words that refer to it, longest first.
    """

    name: str
    kind: str
    text: str = ""
    the: str = "the "
    article: str | None = None
    key: str | None = None
    heat: str | None = None
    phrases: tuple[tuple[str, ...], ...] = ()

    @property
    def fixed(self) -> bool:
        """Whether it is fixed in place."""
        return self.kind in ("container", "supporter", "door")


@dataclass(frozen=True, kw_only=True)
class Room:
    """A room. `exits` gives the room in each direction, and `doors` gives the door, where there is one."""

    name: str
    text: str
    exits: Mapping[str, str]
    doors: Mapping[str, str]


@dataclass(frozen=True, kw_only=True)
class Quest:
    """A quest. It pays `reward` when all facts of one event in `win` hold. An event in `lose` ends the game."""

    reward: int
    optional: bool
    repeatable: bool
    win: tuple[tuple[Fact, ...], ...]
    lose: tuple[tuple[Fact, ...], ...]


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Where the meal is prepared, and each ingredient with the way in which it must be cooked and cut."""

    room: str
    meal: str
    ingredients: tuple[tuple[str, str, str], ...]


@dataclass(frozen=True, kw_only=True, eq=False)
class Game:
    """A game. Rooms and things are identified by TextWorld's ids, such as "r_0" and "f_2".

    Attributes:
        required: The positions of the quests that must be completed to win.
        max_score: The winning score, or `None` if a quest can pay again and again.
        capacity: How many things the player can carry.
        sought: The things that a quest's winning conditions name, and that the player cannot see at the start.
        standard: Whether the game has only the logic and the kinds of text that TextWorld's own generators write.
        ids: The id of each thing and room, by its name.
        named_by: The things whose name can start with each dictionary word.
    """

    rooms: Mapping[str, Room]
    things: Mapping[str, Thing]
    quests: tuple[Quest, ...]
    required: frozenset[int]
    max_score: int | None
    objective: str
    recipe: Recipe | None
    capacity: int
    sought: frozenset[str]
    standard: bool
    grammar: Grammar
    ids: Mapping[str, str]
    named_by: Mapping[str, frozenset[str]]


def read_game(data: Json) -> Game:
    """Build a game from what `describe_game` returned."""
    cooking = data["recipe"] is not None
    things = {thing["id"]: _read_thing(thing) for thing in data["things"]}
    things[PLAYER] = Thing(name="yourself", kind="player", text="As good-looking as ever.", the="")
    for name, short in DIRECTIONS.items():
        phrases = tuple((dictionary_word(word),) for word in (name, short, "directions"))
        things[name] = Thing(name=name, kind="direction", phrases=phrases)
    named_by = defaultdict(set)
    for key, thing in things.items():
        adjectives = ("raw", "uncut", *COOKED, *CUT) if cooking and thing.kind == "food" else ()
        for word in (*(phrase[0] for phrase in thing.phrases), *adjectives):
            named_by[word].add(key)
    rooms = {
        room["id"]: Room(name=room["name"], text=room["text"], exits=room["exits"], doors=room["doors"])
        for room in data["rooms"]
    }
    quests = tuple(
        Quest(**quest | {side: _read_events(quest[side]) for side in ("win", "lose")}) for quest in data["quests"]
    )
    paying = [quest for quest in quests if not quest.optional or quest.reward > 0]
    recipe = data["recipe"]
    return Game(
        rooms=rooms,
        things=things,
        quests=quests,
        required=frozenset(number for number, quest in enumerate(quests) if quest.win and not quest.optional),
        max_score=None if any(quest.repeatable for quest in paying) else sum(quest.reward for quest in paying),
        objective=data["objective"],
        recipe=recipe and Recipe(**recipe | {"ingredients": tuple(map(tuple, recipe["ingredients"]))}),
        capacity=data["capacity"],
        sought=_sought_things(data, quests),
        standard=data["standard"],
        grammar=grammar_of(cooking),
        ids={entity["name"]: entity["id"] for entity in (*data["rooms"], *data["things"])},
        named_by={word: frozenset(keys) for word, keys in named_by.items()},
    )


def _sought_things(data: Json, quests: Sequence[Quest]) -> frozenset[str]:
    [room] = (room for room in data["rooms"] if room["id"] == data["start"])
    in_room = [thing for thing in data["things"] if thing.get("place") == room["id"]]
    showing = [thing["id"] for thing in in_room if thing["kind"] != "container" or "open" in thing.get("facts", ())]
    hidden = {thing["id"] for thing in data["things"] if thing.get("place") not in ("I", room["id"], *showing)}
    named = {key for quest in quests for event in quest.win for fact in event for key in fact[1:]}
    return frozenset(named & hidden).difference(room["doors"].values())


def _read_events(events: Json) -> tuple[tuple[Fact, ...], ...]:
    return tuple(tuple(map(tuple, event)) for event in events)


def _read_thing(data: Json) -> Thing:
    name = data["name"]
    words = [word for word in name.split() if word.lower() not in ("the", "of")]
    phrases = {tuple(map(dictionary_word, text.split())) for text in (name, *words, *data.get("synonyms", ()))}
    return Thing(
        name=name,
        kind=data["kind"],
        text=data.get("text", ""),
        the="" if data["kind"] == "door" else "the ",
        article=data.get("article"),
        key=data.get("key"),
        heat=data.get("heat"),
        phrases=tuple(sorted(filter(None, phrases), key=len, reverse=True)),
    )


def parse_fact(fact: Json) -> list[str]:
    """Return the predicate and the ids of a fact in TextWorld's JSON file."""
    return [fact["name"], *(argument["name"] for argument in fact["arguments"])]


def describe_game(file: Json) -> Json:
    """Return what the rules need from TextWorld's JSON file, which is many times larger.

    Things are listed in the order in which Inform creates them. Every listing and question of the game follows it.
    """
    infos = dict(file["infos"])
    if len(infos) > MAX_ENTITIES:
        raise ValueError(f"a game can have at most {MAX_ENTITIES:,} rooms and things, got {len(infos):,}")
    facts = sorted(map(parse_fact, file["world"]))
    relations = defaultdict(list)
    for predicate, *arguments in facts:
        relations[predicate].append(arguments)
    order = _order_of_mention(facts, infos)
    rooms = _describe_rooms([key for key in order if infos[key]["type"] == "r"], infos, facts)
    doors = {door: room["id"] for room in reversed(rooms) for door in room["doors"].values()}
    door_order = dict.fromkeys(door for room in rooms for door in room["doors"].values())
    places = {thing: place for relation in ("at", "in", "on") for thing, place in relations[relation]} | doors
    keys = {lock: key for key, lock in relations["match"]}
    properties = defaultdict(list)
    for predicate, *arguments in facts:
        if len(arguments) == 1:
            properties[arguments[0]].append(predicate)
    logic = file["KB"]["logic"]
    parents = dict(_SUBTYPE.findall(logic))
    things = []
    for key in dict.fromkeys([*door_order, *sorted(order, key=lambda key: infos[key]["type"])]):
        info = infos[key]
        if info["name"] and info["type"] not in ("r", "P", "I"):
            thing = {
                "id": key,
                "name": info["name"],
                "kind": _kind_of(info["type"], parents),
                "text": info["desc"],
                "article": info["indefinite"],
                "synonyms": info["synonyms"],
                "place": places.get(key),
                "facts": properties[key],
                "key": keys.get(key),
                "heat": _HEAT.get(info["type"]),
            }
            things.append({field: value for field, value in thing.items() if value})
    objective = _objective(file)
    texts = [objective, *(entity.get("text", "") for entity in (*rooms, *things))]
    return {
        "start": places[PLAYER],
        "objective": objective,
        "rooms": rooms,
        "things": things,
        "quests": [_describe_quest(quest) for quest in file["quests"]],
        "recipe": _describe_recipe(order, relations, properties),
        "capacity": sum(info["type"] == "slot" for info in infos.values()) or _DEFAULT_CAPACITY,
        "standard": logic_hash(logic) in _KNOWN_LOGICS
        and all(map(is_understood, texts))
        and len(relations["link"]) == 2 * len(doors),
    }


def logic_hash(logic: str) -> str:
    """Return a hash of a game's logic that ignores the order in which TextWorld read its files."""
    return blake2b("".join(sorted(map(str.strip, logic.splitlines()))).encode(), digest_size=8).hexdigest()


def _order_of_mention(facts: Sequence[list[str]], infos: Json) -> list[str]:
    """Return the ids in the order in which TextWorld meets them, reading the facts about rooms first."""
    about_rooms, others = [], []
    for predicate, first, *rest in facts:
        if infos[first]["type"] == "r":
            about_rooms += [first, *rest] if predicate.endswith("_of") else [first]
        else:
            others += [first, *rest] if predicate in ("match", "in", "on", "at") else [first]
    return list(dict.fromkeys([*about_rooms, *others]))


def _describe_rooms(keys: Sequence[str], infos: Json, facts: Sequence[list[str]]) -> list[Json]:
    doors = {(fact[1], fact[3]): fact[2] for fact in facts if fact[0] == "link"}
    exits: dict[str, dict[str, str]] = defaultdict(dict)
    for predicate, *rooms in facts:
        if opposite := _OPPOSITES.get(predicate.removesuffix("_of")):
            exits[rooms[0]][opposite] = rooms[1]
    return [
        {
            "id": key,
            "name": infos[key]["name"],
            # In Inform's source, one line break in a text is a space, and several are a new paragraph.
            "text": _LINE_BREAK.sub(lambda gap: " " if gap[0].count("\n") == 1 else "\n\n", infos[key]["desc"] or ""),
            "exits": exits[key],
            "doors": {direction: doors[key, room] for direction, room in exits[key].items() if (key, room) in doors},
        }
        for key in keys
    ]


def _kind_of(type_name: str, parents: Mapping[str, str]) -> str:
    for _ in parents:
        if type_name not in KINDS:
            type_name = parents.get(type_name, "o")
    return KINDS.get(type_name, "object")


def _objective(file: Json) -> str:
    """Return the objective in Inform 7. TextWorld cuts it into chunks, which affects an apostrophe at a cut."""
    objective = file["objective"]
    if objective is None:
        objective = "\nAND\n".join(quest["desc"] for quest in file["quests"] if quest["desc"])
    return "[line break]".join(
        "[]".join(line[start : start + _OBJECTIVE_CHUNK] for start in range(0, len(line), _OBJECTIVE_CHUNK))
        for line in objective.split("\n")
    )


def _describe_quest(quest: Json) -> Json:
    def conditions(events: Json) -> list[list[list[str]]]:
        return sorted(sorted(map(parse_fact, event["condition"]["preconditions"])) for event in events)

    return {
        "reward": quest["reward"],
        "optional": quest.get("optional", False),
        "repeatable": quest.get("repeatable", False),
        "win": conditions(quest["win_events"]),
        "lose": conditions(quest["fail_events"]),
    }


def _describe_recipe(order: Sequence[str], relations: Json, properties: Json) -> Json:
    if not relations["cooking_location"]:
        return None
    foods = {ingredient: food for food, ingredient in relations["base"]}
    ingredients = [
        [foods[key], first_of(COOKED, properties[key], "raw"), first_of(CUT, properties[key], "uncut")]
        for key in order
        if key in foods
    ]
    return {"room": relations["cooking_location"][0][0], "meal": relations["out"][0][0], "ingredients": ingredients}


def first_of(choices: Sequence[str], facts: Collection[str], default: str) -> str:
    """Return the first choice that is among the facts, or else the default."""
    for choice in choices:
        if choice in facts:
            return choice
    return default
