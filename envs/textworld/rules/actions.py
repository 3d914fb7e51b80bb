"""What each action does and prints.

The replies are those of Inform 7's Standard Rules (Graham Nelson; Artistic License 2.0) and of TextWorld
(Microsoft; MIT License).
"""

from collections.abc import Callable
from functools import partial

from wmgym.envs.textworld.rules.game import PLAYER
from wmgym.envs.textworld.rules.grammar import DIRECTIONS
from wmgym.envs.textworld.rules.parser import Command
from wmgym.envs.textworld.rules.state import State
from wmgym.envs.textworld.texts import render

Result = tuple[State, str]

_INTANGIBLE = "You must name something more substantial."
_HELP = """Available commands:
look: describe the current room
goal: print the goal of this game
inventory: print player's inventory
go <dir>: move the player north, east, south or west
examine ...: examine something more closely
eat ...: eat edible food
open ...: open a door or a container
close ...: close a door or a container
drop ...: drop an object on the floor
take ...: take an object that is on the floor
put ... on ...: place an object on a supporter
take ... from ...: take an object from a container or a supporter
insert ... into ...: place an object into a container
lock ... with ...: lock a door or a container with a key
unlock ... with ...: unlock a door or a container with a key"""

# The actions that change nothing. {the} is the noun with its article, and {that} and {it} are its pronouns.
_REPLIES = {
    "answer": "There is no reply.",
    "apologise": "Oh, don't apologise.",
    "attack": "Violence isn't the answer to this one.",
    "burn": "This dangerous act would achieve little.",
    "buy": "Nothing is on sale.",
    "climb": "Little is to be achieved by that.",
    "consult": "You discover nothing of interest in {the}.",
    "cut": "You need to specify how you want to cut {the}. Either slice, dice, or chop it.",
    "exit": "But you aren't in anything at the moment.",
    "get_off": "But you aren't on {the} at the moment.",
    "give": "You can't give {the} to yourself.",
    "help": _HELP,
    "jump": "You jump on the spot.",
    "kiss": "You don't get much from that.",
    "listen": "You hear nothing unexpected.",
    "look_under": "You find nothing of interest.",
    "push_away": "{The} cannot be pushed from place to place.",
    "refuse_cut": "Cutting {it} up would achieve little.",
    "refuse_drink": "There's nothing suitable to drink here.",
    "reply": "That was a rhetorical question.",
    "rub": "You rub {the}.",
    "set": "No, you can't set {that} to anything.",
    "sleep": "You aren't feeling especially drowsy.",
    "smell": "You smell nothing unexpected.",
    "squeeze": "You achieve nothing by this.",
    "swing": "There's nothing sensible to swing here.",
    "switch": "It isn't something you can switch.",
    "take_all": "You have to be more specific!",
    "take_off": "You aren't wearing {the}.",
    "taste": "You taste nothing unexpected.",
    "tell": "You talk to yourself a while.",
    "think": "What a good idea.",
    "tie": "You would achieve nothing by this.",
    "touch": "You feel nothing unexpected.",
    "wait": "Time passes.",
    "wake": "That seems unnecessary.",
    "wake_up": "The dreadful truth is, this is not a dream.",
    "wave_hands": "You wave.",
    "wear": "You can't wear {that}!",
}
_REPLIES_ABOUT_THE_PLAYER = {
    "close": "You aren't something you can close.",
    "drop": "You lack the dexterity.",
    "eat": "You're plainly inedible.",
    "open": "You aren't something you can open.",
    "push": "You might not like that.",
    "squeeze": "You might not like that.",
    "switch": "You aren't something you can switch.",
    "take": "You are always self-possessed.",
    "touch": "You achieve nothing by this.",
}
_CUTTING = {"slice": "sliced", "dice": "diced", "chop": "chopped"}
_NOUN_UNTOUCHED = ("go", "examine", "look_under")
_SECOND_UNTOUCHED = ("show", "throw", "push_away")
_NOUN_CARRIED = ("wear", "give", "show", "throw", "drink", "cook", *_CUTTING)
_SECOND_CARRIED = ("lock", "unlock", *_CUTTING)


def perform(state: State, command: Command) -> Result:
    """Run a command. Return the new state, and what the game prints before it checks the quests."""
    if not command.several:
        return _attempt(state, command)
    lines = []
    for thing in command.several:
        state, text = _attempt(_with_it(state, thing), command._replace(noun=thing))
        lines.append(f"{state.name(thing)}: {text}")
    return state, "\n".join(lines)


def look(state: State) -> Result:
    """Describe the room."""
    here, things = state.holders[PLAYER], state.game.things
    room, present = state.game.rooms[here], [thing for thing in state.contents[here] if thing != PLAYER]
    text = f"-= {room.name.title()} =-\n{render(room.text, state)}"
    if loose := [thing for thing in present if not things[thing].fixed]:
        text += f"\n\nThere is {state.list_of(loose)} on the floor."
    return state.replace(it=present[-1]) if present else state, text


def _attempt(state: State, command: Command) -> Result:
    """Make the checks that all actions share, in the game's order, and then run the action."""
    action, noun, second = command.action, command.noun, command.second
    if noun is None:
        if action in _WITHOUT_NOUN:
            return _WITHOUT_NOUN[action](state)
        return state, _REPLIES[action]
    if action == "remove" and second is None:
        action = "take"
    if (noun in DIRECTIONS and action not in _NOUN_UNTOUCHED) or (
        second in DIRECTIONS and action not in _SECOND_UNTOUCHED
    ):
        return state, _INTANGIBLE
    if action in _CUTTING and (refusal := _why_not_cut(state, noun, second or "")):
        return state, refusal
    for thing, actions in ((noun, _NOUN_CARRIED), (second, _SECOND_CARRIED)):
        if thing and action in actions and state.holders[thing] != PLAYER:
            return _ask_to_take(state, thing)
    if noun == PLAYER and action in _REPLIES_ABOUT_THE_PLAYER:
        return state, _REPLIES_ABOUT_THE_PLAYER[action]
    if action in _REPLIES:
        that, it = ("you", "you") if noun == PLAYER else ("that", "it")
        return state, _REPLIES[action].format(the=state.the(noun), The=_subject(state, noun), that=that, it=it)
    if action == "enter":
        return _enter(state, noun, command.words)
    if action in ("put", "insert"):
        return _place(state, noun, second or "", action, bool(command.several))
    return _WITH_ONE_NOUN[action](state, noun) if second is None else _WITH_TWO_NOUNS[action](state, noun, second)


def _with_it(state: State, thing: str) -> State:
    return state if thing == PLAYER else state.replace(it=thing)


def _subject(state: State, thing: str) -> str:
    """Return a thing's name at the start of a sentence. The name of a door gets no capital."""
    return "You" if thing == PLAYER else state.game.things[thing].the.capitalize() + state.name(thing)


def _kind(state: State, thing: str) -> str:
    return state.game.things[thing].kind


def _ask_to_take(state: State, thing: str) -> Result:
    """Refuse to take a thing implicitly, as TextWorld does."""
    if state.game.things[thing].fixed:
        return state, f"The {state.name(thing)} is fixed in place."
    return _with_it(state, thing), f"You need to take the {state.name(thing)} first."


# Looking and moving


def _inventory(state: State) -> Result:
    held = state.contents[PLAYER]
    return state, f"You are carrying: {state.list_of(held)}." if held else "You are carrying nothing."


def _examine(state: State, thing: str) -> Result:
    info = state.game.things[thing]
    if info.kind == "direction":
        return state, "You see nothing unexpected in that direction."
    paragraphs = [render(info.text, state, thing, state.name(thing, True))] if info.text else []
    if (
        state.shows_contents(thing)
        and thing != PLAYER
        and (state.contents[thing] or (info.kind == "container" and not paragraphs))
    ):
        paragraphs.append(_search(state, thing)[1])
    return state, "\n\n".join(paragraphs) or f"You see nothing special about {state.the(thing, True)}."


def _search(state: State, thing: str) -> Result:
    kind, name = _kind(state, thing), state.the(thing)
    if kind not in ("container", "supporter"):
        return state, "You find nothing of interest."
    if not state.shows_contents(thing):
        return state, f"You can't see inside, since {name} is closed."
    if state.contents[thing]:
        return state, f"{'In' if kind == 'container' else 'On'} {name} {state.listing(thing, 'is-are a list')}."
    return state, f"{_subject(state, thing)} is empty." if kind == "container" else f"There is nothing on {name}."


def _go(state: State, direction: str) -> Result:
    room = state.game.rooms[state.holders[PLAYER]]
    if direction not in room.exits:
        return state, "You can't go that way."
    if (door := room.doors.get(direction)) and "open" not in state.facts[door]:
        return state, f"You have to open the {state.name(door)} first."
    state, text = look(state.enter(room.exits[direction]))
    return state, f"\n{text}"


def _enter(state: State, thing: str, words: tuple[str, ...]) -> Result:
    for direction, door in state.game.rooms[state.holders[PLAYER]].doors.items():
        if door == thing:
            return _go(state, direction)
    postures = {"stand": "stand on", "sit": "sit down on", "lie": "lie down on"}
    posture = next((phrase for verb, phrase in postures.items() if verb in words), "enter")
    subject = "You're" if thing == PLAYER else "That's"
    return state, f"{subject} not something you can {posture}."


# Taking and putting


def _take(state: State, thing: str) -> Result:
    holder = state.holders[thing]
    if holder == PLAYER:
        return state, "You already have that."
    if state.game.things[thing].fixed:
        return state, "That's fixed in place."
    if len(state.contents[PLAYER]) >= state.game.capacity:
        return state, "You're carrying too many things already."
    if holder in state.game.rooms:
        return state.move(thing, PLAYER), f"You pick up {state.the(thing)} from the ground."
    return state.move(thing, PLAYER), f"You take {state.the(thing)} from {state.the(holder)}."


def _remove(state: State, thing: str, holder: str) -> Result:
    if state.holders[thing] != holder:
        return state, "But you aren't there now." if thing == PLAYER else "But it isn't there now."
    return (state, f"You aren't wearing {state.the(thing)}.") if holder == PLAYER else _take(state, thing)


def _drop(state: State, thing: str) -> Result:
    here = state.holders[PLAYER]
    if state.holders[thing] == here:
        return state, f"{_subject(state, thing)} is already here."
    if state.holders[thing] != PLAYER:
        return state, "You haven't got that."
    return state.move(thing, here), f"You drop {state.the(thing)} on the ground."


def _place(state: State, thing: str, holder: str, action: str, briefly: bool) -> Result:
    if state.holders[thing] != PLAYER:
        return _ask_to_take(state, thing)
    if thing == holder:
        return state, f"You can't put something {'on top of' if action == 'put' else 'inside'} itself."
    if action == "put" and _kind(state, holder) != "supporter":
        return state, f"Putting things on {state.the(holder)} would achieve nothing."
    if action == "insert" and _kind(state, holder) != "container":
        return state, f"{'You' if holder == PLAYER else 'That'} can't contain things."
    if not state.shows_contents(holder):
        return state, f"{_subject(state, holder)} is closed."
    text = f"You put {state.the(thing)} {'on' if action == 'put' else 'into'} {state.the(holder)}."
    return state.move(thing, holder), "Done." if briefly else text


def _push(state: State, thing: str) -> Result:
    return state, "It is fixed in place." if state.game.things[thing].fixed else "Nothing obvious happens."


def _wave(state: State, thing: str) -> Result:
    if state.holders[thing] == PLAYER:
        return state, f"You wave {state.the(thing)}."
    return state, f"But you aren't holding {'you' if thing == PLAYER else 'that'}."


def _throw(state: State, thing: str, target: str) -> Result:
    return state, "You lack the nerve when it comes to the crucial moment." if target == PLAYER else "Futile."


# Doors and containers


def _open(state: State, thing: str) -> Result:
    facts, name = state.facts[thing], state.name(thing)
    if _kind(state, thing) not in ("container", "door"):
        return state, "It isn't something you can open."
    if "locked" in facts:
        if key := state.game.things[thing].key:
            return state, f"You have to unlock the {name} with the {state.name(key)} first."
        return state, f"The {name} is welded shut."
    if "open" in facts:
        return state, "That's already open."
    revealed = f", revealing {state.list_of(state.contents[thing])}" if state.contents[thing] else ""
    return state.change(thing, ["open"], ["closed"]), f"You open {state.the(thing)}{revealed}."


def _close(state: State, thing: str) -> Result:
    if _kind(state, thing) not in ("container", "door"):
        return state, "It isn't something you can close."
    if "open" not in state.facts[thing]:
        return state, "That's already closed."
    return state.change(thing, ["closed"], ["open"]), f"You close {state.the(thing)}."


def _turn_key(verb: str, state: State, thing: str, key: str) -> Result:
    facts = state.facts[thing]
    if _kind(state, thing) not in ("container", "door"):
        subject = "You don't" if thing == PLAYER else "That doesn't"
        return state, f"{subject} seem to be something you can {verb}."
    if ("locked" in facts) == (verb == "lock"):
        return state, f"That's {verb}ed at the moment."
    if verb == "lock" and "open" in facts:
        return state, f"First you would have to close {state.the(thing)}."
    if state.game.things[thing].key != key:
        return state, "That doesn't seem to fit the lock."
    new, old = ("locked", "closed") if verb == "lock" else ("closed", "locked")
    return state.change(thing, [new], [old]), f"You {verb} {state.the(thing)}."


# Food


def _eat(state: State, thing: str) -> Result:
    facts = state.facts[thing]
    if _kind(state, thing) != "food" or "inedible" in facts:
        return (
            state,
            f"You should cook {state.the(thing)} first." if "needs_cooking" in facts else "That's plainly inedible.",
        )
    if state.holders[thing] != PLAYER:
        return _ask_to_take(state, thing)
    return state.move(thing, None).change(thing, ["consumed"]), f"You eat {state.the(thing)}. Not bad."


def _drink(state: State, thing: str) -> Result:
    if "drinkable" not in state.facts[thing]:
        return state, f"You cannot drink {state.the(thing)}."
    return state.move(thing, None).change(thing, ["consumed"]), f"You drink {state.the(thing)}. Not bad."


def _why_not_cut(state: State, thing: str, tool: str) -> str | None:
    if _kind(state, thing) != "food":
        return "Can only cut cuttable food."
    if (cutting := state.cutting_of(thing)) != "uncut":
        return f"{_subject(state, thing)} is already {cutting}."
    return None if "sharp" in state.facts[tool] else "Cutting something requires a knife."


def _cut(verb: str, state: State, food: str, tool: str) -> Result:
    return state.change(food, [_CUTTING[verb]], ["uncut"]), f"You {verb} the {state.name(food)}."


def _cook(state: State, food: str, appliance: str) -> Result:
    facts, heat = state.facts[food], state.game.things[appliance].heat
    if _kind(state, food) != "food":
        return state, "Can only cook food."
    if heat is None:
        return state, "Cooking requires a source of heat."
    if "cooked" in facts:
        return state.change(food, ["burned", "inedible"], ["edible"]), f"You burned the {state.name(food)}!"
    if "needs_cooking" in facts:
        state = state.change(food, ["edible"], ["needs_cooking", "inedible"])
    return state.change(food, ["cooked", heat], ["raw"]), f"You {heat} the {state.name(food)}."


def _prepare(state: State) -> Result:
    recipe = state.game.recipe
    assert recipe is not None
    if state.holders[PLAYER] != recipe.room:
        return state, f"Can only prepare meal in the -= {state.game.rooms[recipe.room].name.title()} =-."
    for food, cooking, cutting in recipe.ingredients:
        if state.holders.get(food) != PLAYER:
            return state, "You still miss something."
        if state.cooking_of(food) != cooking:
            return state, "Something still needs to be cooked."
        if state.cutting_of(food) != cutting:
            return state, "Something still needs to be cut."
    for food, _, _ in recipe.ingredients:
        state = state.move(food, None)
    state = state.move(recipe.meal, PLAYER).change(recipe.meal, ["raw"])
    return state.replace(it=recipe.meal), "Adding the meal to your inventory."


_WITHOUT_NOUN: dict[str, Callable[[State], Result]] = {
    "enter": lambda state: (state, "You must supply a noun."),
    "go": lambda state: (state, "You'll have to say which compass direction to go in."),
    "goal": lambda state: (state, render(state.game.objective, state)),
    "inventory": _inventory,
    "look": look,
    "prepare": _prepare,
}
_WITH_ONE_NOUN: dict[str, Callable[[State, str], Result]] = {
    "close": _close,
    "drink": _drink,
    "drop": _drop,
    "eat": _eat,
    "examine": _examine,
    "go": _go,
    "open": _open,
    "push": _push,
    "search": _search,
    "take": _take,
    "wave": _wave,
}
_WITH_TWO_NOUNS: dict[str, Callable[[State, str, str], Result]] = {
    "ask_for": lambda state, person, thing: _inventory(state),
    "cook": _cook,
    "remove": _remove,
    "show": lambda state, thing, person: _examine(state, thing),
    "throw": _throw,
    **{verb: partial(_turn_key, verb) for verb in ("lock", "unlock")},
    **{verb: partial(_cut, verb) for verb in _CUTTING},
}
