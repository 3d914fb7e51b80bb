"""A game as a small model reads it: symbols for its names and fixed texts, and its state as a list of short facts.

A fact starts with "§", which no command may contain. The newest fact about a thing is the true one.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from wmgym.core.hooks import Outline
from wmgym.envs.textworld.rules.game import COOKED, CUT, PLAYER, Game, Thing, first_of
from wmgym.envs.textworld.rules.state import State
from wmgym.envs.textworld.texts import render, with_article

_FOOD_FACTS = frozenset((*CUT, *COOKED, "needs_cooking", "burned", "inedible", "drinkable"))
_ADJECTIVES = [" ".join(filter(None, pair)) for pair in product(("", *CUT), ("", "raw", "burned", *COOKED))]
_APPLIANCES = {"roasted": "oven", "fried": "stove", "grilled": "grill"}
_GOAL_NUMBER, _TRAP_NUMBER = 0, 99
_MESSAGE_WORDS = frozenset(("the", "and", "one", "lock", "food", "floor", "point", "chop"))
_CONDITION = re.compile(r"\[if [^]]*?\b([a-z]+_\d+)\b.*?\[end if]", re.DOTALL)
_SENTENCE_END = re.compile(r"[^.!?]*[.!?]")
_SPACE = re.compile(r"\s*")
_LIST = "\0"
_LIST_ENDING = re.compile(
    r"(?P<on> on the [^,.!]*)?(?P<so>, so there's that)?[^.!]*(?:\.|(?P<exclaims>!))"
    r"(?:(?P<paragraph>\n\n(?=\S))|(?P<remark> (?=\S))|\s*)"
)
"""How a sentence goes on after its list of things, and how it is joined to a remark after it."""


def list_facts(state: State) -> list[str]:
    """Return everything about a state that an action can change."""
    game, here = state.game, state.holders[PLAYER]
    rooms, things = game.rooms, game.things

    def items(holder: str) -> str:
        return "".join(
            [f"·{things[key].name}" for key in state.contents[holder] if not things[key].fixed and key != PLAYER]
        )

    facts = [f"§TURN {state.turns}", f"§HELD{items(PLAYER)}"]
    for key, room in sorted(rooms.items(), key=lambda pair: pair[0] != here):
        facts.append(f"§FLOOR {room.name}{items(key)}")
        for fixture in state.contents[key]:
            if things[fixture].kind in ("container", "supporter"):
                facts.append(f"§IN {room.name}·{_lock_state(state, fixture)} {things[fixture].name}{items(fixture)}")
        for direction, neighbour in room.exits.items():
            door = room.doors.get(direction)
            way = f"·{_lock_state(state, door)} {things[door].name}" if door else ""
            facts.append(f"§{direction.upper()} {room.name}{way}·TO {rooms[neighbour].name}")
    for key, thing in things.items():
        if thing.kind == "food":
            marks = sorted(state.facts[key] & _FOOD_FACTS) if key in state.holders else ["gone"]
            facts.append(f"§{'_'.join(['is', *marks]).upper()} {thing.name}")
    if game.recipe:
        facts.append(f"§NEEDS{''.join(_list_needs(state))}")
    return [*facts, f"§SCORE {state.score}"]


def _lock_state(state: State, thing: str) -> str:
    return first_of(("open", "locked", "closed"), state.facts[thing], "on").upper()


def _list_needs(state: State) -> Iterator[str]:
    """Yield what the recipe still lacks, in the order in which `prepare meal` checks it.

    "TAKE" is for an ingredient whose taking still earns a point, and "FETCH" for one that was put down again.
    """
    game = state.game
    for food, cooking, cutting in game.recipe.ingredients if game.recipe else ():
        needs = []
        if state.holders.get(food, PLAYER) != PLAYER:
            quests = (number for number, quest in enumerate(game.quests) if (("in", food, "I"),) in quest.win)
            needs.append("fetch" if state.completed.issuperset(quests) else "take")
        needs += [cooking] * (state.cooking_of(food) != cooking) + [cutting] * (state.cutting_of(food) != cutting)
        yield from (f"·{need.upper()} {game.things[food].name}" for need in needs)


def outline_game(state: State) -> Outline:
    """Return the outline of a game, from its first state."""
    game, labels = state.game, dict[str, str]()
    tags = _tag_entities(state)
    lines = [f"§{'COOKING' if game.recipe else 'QUEST'}, out of a possible {game.max_score}"]

    def add(text: str, label: str) -> bool:
        """Return whether the text has this label. It may have had another."""
        return bool(text.strip()) and labels.setdefault(text, label) == label

    things = {key: game.things[key] for key in tags if key in game.things}
    for key, thing in things.items():
        add(thing.name, tags[key])
        for adjectives in () if thing.fixed else _ADJECTIVES if game.recipe and thing.kind == "food" else [""]:
            add(
                with_article(f"{adjectives} {thing.name}".strip(), thing.article), f"a {tags[key]} {adjectives}".strip()
            )
    headings, same_when_locked = {}, defaultdict(list)
    for key, room in game.rooms.items():
        add(room.name, tags[key])
        intro, segments = _split_room(room.text, game)
        headings[key] = _tidy(f"-= {room.name.title()} =-\n{render(intro, _Assumed())}")
        headings[key] = headings[key] if segments else headings[key].rstrip()
        add(headings[key], f"heading {tags[key]}")
        lines.append(f"§ROOM {room.name}")
        for owner, source in segments:
            side = "".join(f" {direction}" for direction, door in room.doors.items() if door == owner)
            thing, flags, shared_remark = things[owner], ["shows", *side.split()], ""
            for look, assumed in _looks(thing, state.facts[owner], in_room=True).items():
                text, _, rest = _tidy(render(source, assumed)).partition(_LIST)
                if not add(text, f"sight {tags[owner]} {look}{side}") and look == "locked":
                    same_when_locked[owner].append("sight")
                if ending := _LIST_ENDING.match(rest):
                    # The model reads the names of these groups, so renaming one needs new weights.
                    flags += [flag for flag, found in ending.groupdict().items() if found]
                    if (remark := rest[ending.end() :]) and not add(remark, f"remark {tags[owner]}"):
                        shared_remark = f"·{remark}"
            lines.append(f"·{'_'.join(flags).upper()} {thing.name}{shared_remark}")
    for key, thing in things.items():
        for look, assumed in _looks(thing, state.facts[key], in_room=False).items():
            text = _tidy(render(thing.text, assumed, key, thing.name)).strip()
            for adjectives in _ADJECTIVES if game.recipe and thing.kind == "food" and "[noun]" in thing.text else [""]:
                named = text.replace(thing.name, f"{adjectives} {thing.name}".strip())
                if not add(named, f"text {tags[key]} {look or adjectives}".strip()) and look == "locked":
                    same_when_locked[key].append("text")
        if thing.key or "locked" in state.facts[key]:
            fits = f"·KEY {things[thing.key].name}" if thing.key else ""
            lines.append(f"§{'_'.join(['lock', *same_when_locked[key]]).upper()} {thing.name}{fits}")
    words = {thing.name: set(thing.name.split()) for thing in things.values()}
    lines += [f"§WITHIN {name}·LONGER {other}" for name, other in product(words, words) if words[name] < words[other]]
    for text, label in _name_parts(things, tags):
        add(text, label)
    return Outline(
        text="".join([*lines, *_list_goals(game), *list_facts(state), "§", headings[state.holders[PLAYER]]]),
        labels=labels,
    )


def _tag_entities(state: State) -> dict[str, str]:
    """Give each room and thing a role and a number. Those that a quest names have numbers of their own."""
    game = state.game
    roles = dict.fromkeys(game.rooms, "room")
    for key, thing in game.things.items():
        if thing.kind not in ("player", "direction"):
            roles[key] = "knife" if "sharp" in state.facts[key] else _APPLIANCES.get(thing.heat or "", thing.kind)
    special = dict[str, int]()
    if game.recipe:
        ingredients = {food: "ingredient" for food, _, _ in game.recipe.ingredients}
        roles = (
            ingredients | roles | ingredients | {game.recipe.meal: "meal"}
        )  # They are numbered in the recipe's order.
        special[game.recipe.room] = _GOAL_NUMBER
    for quest in () if game.recipe else game.quests:
        for number, events in ((_GOAL_NUMBER, quest.win), (_TRAP_NUMBER, quest.lose)):
            special = {key: number for event in events for fact in event for key in fact[1:]} | special
    tags, counts = dict[str, str](), Counter[str]()
    for key, role in roles.items():
        if key not in special or (tag := f"{role} {special[key]}") in tags.values():
            counts[role] += 1
            tag = f"{role} {counts[role] + (counts[role] >= _TRAP_NUMBER)}"
        tags[key] = tag
    return tags


def _list_goals(game: Game) -> Iterator[str]:
    """Yield the conditions of the quests. A recipe's conditions are among the facts."""
    names = {key: name for name, key in game.ids.items()}
    for quest in () if game.recipe else game.quests:
        for side, events in (("WIN", quest.win), ("LOSE", quest.lose)):
            for predicate, *keys in (fact for event in events for fact in event):
                words = [side, predicate.upper(), *(key for key in keys if key in (PLAYER, "I"))]
                yield f"§{'_'.join(words)} " + "·".join(names.get(key, "") for key in keys if key not in (PLAYER, "I"))


def _name_parts(things: dict[str, Thing], tags: dict[str, str]) -> Iterator[tuple[str, str]]:
    """Yield each word that only one thing's name has, with its label. A command may use it in place of the name."""
    words = {key: re.findall(r"[A-Za-z]{3,}", thing.name) for key, thing in things.items()}
    owners = Counter(word for found in words.values() for word in set(found))
    for key, found in words.items():
        yield things[key].name.lower(), f"lower {tags[key]}"
        for place, word in enumerate(reversed(found)):
            if owners[word] == 1 and word not in _MESSAGE_WORDS:
                yield word, f"word{'s' * place} {tags[key]}"


class _Assumed(NamedTuple):
    """A `TextContext` in which the thing that a text asks about is in these states."""

    states: Sequence[str] = ()

    def is_in_state(self, thing: str, state: str) -> bool:
        return state in self.states

    def listing(self, holder: str, style: str) -> str:
        return _LIST


def _looks(thing: Thing, facts: frozenset[str], *, in_room: bool) -> dict[str, _Assumed]:
    """Return the states that a thing's description, or its part of a room's description, can be printed in."""
    looks = {"closed": _Assumed(["closed"])} if thing.kind in ("container", "door") else {}
    if looks and (thing.key or "locked" in facts) and not (in_room and thing.kind == "door"):
        looks["locked"] = _Assumed(["closed", "locked"])
    if in_room and thing.kind != "door":
        return looks | {"empty": _Assumed(["open", "empty"]), "full": _Assumed(["open", "filled"])}
    return looks | {"open" if looks else "": _Assumed(["open"])}


def _split_room(source: str, game: Game) -> tuple[str, list[tuple[str, str]]]:
    """Cut a room's text into its fixed first paragraph, and a segment for each thing whose state it shows."""
    ends: dict[str, int] = {}
    for match in _CONDITION.finditer(source):
        if thing := game.things.get(match[1]):
            sentence = _SENTENCE_END.match(source, match.end()) if thing.kind == "door" else None
            ends[match[1]] = (sentence or match).end()
    if not ends:
        return source, []
    start = len("".join(source[: source.index("[if ")].rpartition("\n\n")[:2]))
    intro, segments = source[:start], []
    for owner, end in sorted(ends.items(), key=lambda pair: pair[1]):
        end = len(source) if end == max(ends.values()) else end + len(_SPACE.findall(source, end)[0])
        segments.append((owner, source[start:end] if end < len(source) else source[start:].rstrip()))
        start = end
    return intro, segments


def _tidy(text: str) -> str:
    """Space a text as `normalise` does, but keep the space at its end."""
    return re.sub(r"\n{3,}", "\n\n", re.sub(r" *\n *", "\n", re.sub(" +", " ", text))).lstrip()
