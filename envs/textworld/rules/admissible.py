"""The commands that TextWorld offers in a state. They follow its logic files, and are not all that a game accepts."""

from collections.abc import Iterator

from wmgym.envs.textworld.rules.game import PLAYER
from wmgym.envs.textworld.rules.state import State


def admissible_actions(state: State) -> list[str]:
    """Return the admissible commands in alphabetical order."""
    room = state.game.rooms[state.holders[PLAYER]]
    commands = {"look", "inventory"}
    for direction in room.exits:
        if direction not in room.doors or "open" in state.facts[room.doors[direction]]:
            commands.add(f"go {direction}")
    for thing in state.visible_in(state.holders[PLAYER]):
        if thing != PLAYER:
            commands.update(_for_thing_in_room(state, thing))
    for thing in state.contents[PLAYER]:
        commands.update(_for_held_thing(state, thing))
    recipe = state.game.recipe
    in_kitchen = recipe is not None and recipe.room == state.holders[PLAYER]
    # TextWorld offers the meal as soon as the first ingredient is held, though the game needs all of them.
    if in_kitchen and any("ingredient_1" in state.facts[thing] for thing in state.contents[PLAYER]):
        commands.add("prepare meal")
    return sorted(commands)


def _for_thing_in_room(state: State, thing: str) -> Iterator[str]:
    game, facts, held = state.game, state.facts[thing], state.contents[PLAYER]
    info, holder = game.things[thing], state.holders[thing]
    if not (game.recipe and info.kind == "door"):
        yield f"examine {info.name}"
    if not info.fixed and len(held) < game.capacity:
        yield f"take {info.name}" if holder in game.rooms else f"take {info.name} from {state.name(holder)}"
    if info.kind == "supporter":
        yield from (f"put {name} on {info.name}" for name in state.inventory)
    if "open" in facts:
        yield f"close {info.name}"
        if info.kind == "container":
            yield from (f"insert {name} into {info.name}" for name in state.inventory)
    if "closed" in facts:
        yield f"open {info.name}"
    if info.key in held and "open" not in facts:
        yield f"{'unlock' if 'locked' in facts else 'lock'} {info.name} with {state.name(info.key)}"
    if info.heat:
        for food in held:
            if not state.facts[food].isdisjoint(("raw", "needs_cooking")) or state.facts[food] >= {"cooked", "edible"}:
                yield f"cook {state.name(food)} with {info.name}"


def _for_held_thing(state: State, thing: str) -> Iterator[str]:
    info, facts = state.game.things[thing], state.facts[thing]
    yield f"drop {info.name}"
    if not state.game.recipe:
        yield f"examine {info.name}"
    if info.kind == "food" and ("edible" in facts or not state.game.recipe):
        yield f"eat {info.name}"
    if "drinkable" in facts:
        yield f"drink {info.name}"
    for tool in state.contents[PLAYER]:
        if "uncut" in facts and "sharp" in state.facts[tool]:
            yield from (f"{verb} {info.name} with {state.name(tool)}" for verb in ("slice", "dice", "chop"))
