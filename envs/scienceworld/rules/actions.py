"""What each action does, and when the engine refuses it. The sentences are the engine's."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from wmgym.envs.scienceworld.rules.descriptions import describe, describe_exit, list_lines, read_temperature
from wmgym.envs.scienceworld.rules.mixtures import mix
from wmgym.envs.scienceworld.rules.names import title
from wmgym.envs.scienceworld.rules.variations import product
from wmgym.envs.scienceworld.rules.world import Fire, World, terminals

_LIGHTER_STEP = 10.0
_INTO_ITSELF = "You can't move something into itself."
_OCCUPIED = "is already connected, and must be disconnected before it can be connected to something else"


@dataclass(frozen=True, eq=False)
class Action:
    """One of the engine's actions. Both functions take the world, and then the things that the command names.

    Attributes:
        verbs: The ways to start the command. Menus use the first.
        perform: Changes the world and returns the reply.
        refuse: Returns the reply if the action cannot be done, and otherwise `None`.
        slots: How many things the command names.
        prepositions: The words that may stand between two things. Menus use the first.
        ticks: How much time passes, even if the action is refused.
    """

    verbs: tuple[str, ...]
    perform: Callable[..., str]
    refuse: Callable[..., str | None] = lambda world, *things: None
    slots: int = 1
    prepositions: tuple[str, ...] = ()
    ticks: int = 1

    @property
    def name(self) -> str:
        """The first verb."""
        return self.verbs[0]


# Doors and devices


def _refuse_opening(world: World, thing: int, *, opening: bool) -> str | None:
    state = world[thing]
    if not (state.kind.ends or state.kind.closable):
        return f"The {state.name} is not {'openable' if opening else 'closeable'}."
    return f"The {state.name} is already {'open' if opening else 'closed'}." if state.is_open == opening else None


def _open(world: World, thing: int, *, opening: bool) -> str:
    world.change(thing, is_open=opening)
    return f"The {world[thing].name} is now {'open' if opening else 'closed'}."


def _refuse_going(world: World, thing: int) -> str | None:
    if not (world[thing].is_a("Door") or world[thing].is_a("Location")):
        return f"Its not clear how to go to/through a {world[thing].name}."
    for door in world[world.room].portals:
        if thing in (door, world.beyond(door, world.room)):
            return None if world[door].is_open else "The door is not open."
    return "It's not clear how to get there from here."


def _go(world: World, thing: int) -> str:
    is_door = world[thing].is_a("Door")
    world.put(world.agent, world.beyond(thing, world.room) if is_door else thing)
    return f"You move {'through the door ' if is_door else ''}to the {world[world.room].name}."


def _refuse_teleporting(world: World, thing: int) -> str | None:
    is_room = world[thing].is_a("Location") and not world[thing].is_a("Universe")
    return None if is_room else f"Its not clear how to go to {world[thing].name}."


def _teleport(world: World, room: int) -> str:
    world.put(world.agent, room)
    return f"You teleport to the {world[room].name}."


def _refuse_switching(world: World, thing: int, *, on: bool) -> str | None:
    device = world[thing]
    if not device.kind.switchable:
        return f"The {device.name} is not something that can be activated."
    return f"The {device.name} is already {'activated' if on else 'deactivated'}." if device.is_on == on else None


def _switch(world: World, device: int, *, on: bool) -> str:
    if world[device].broken:
        return f"The {world[device].name} appears broken, and can't be activated or deactivated."
    world.change(device, is_on=on)
    return f"The {world[device].name} is now {'activated' if on else 'deactivated'}."


def _refuse_flushing(world: World, thing: int) -> str | None:
    if not world[thing].is_a("Toilet"):
        return "It's not clear how to flush that."
    return "That is already flushing." if world[thing].is_on else None


def _flush(world: World, toilet: int) -> str:
    world.change(toilet, is_on=True)
    return f"The {world[toilet].name} is now flushing."


# Looking


def _look_at(world: World, thing: int) -> str:
    if world[thing].kind.hidden:
        return "<ERROR: Could not retrieve object description>"
    return describe(world, thing, detailed=True)


def _refuse_looking_in(world: World, thing: int) -> str | None:
    if not world[thing].kind.has_inside:
        return "It's not clear how to look inside of that."
    return None if world[thing].is_open else f"The {world[thing].name} isn't open, so you can't see inside."


def _look_in(world: World, thing: int) -> str:
    container = world[thing]
    if not container.contents:
        return f"There is nothing in the {container.name}."
    exits = ", ".join(describe_exit(world, portal, thing) for portal in container.portals)
    listing = f"Inside the {container.name} is: \n{list_lines(world, thing)}\n"
    return f"{listing} You also see: {exits}." if exits else listing


def _inventory(world: World) -> str:
    return f"In your inventory, you see:\n{list_lines(world, world.inventory, detailed=True)}"


def _refuse_reading(world: World, thing: int) -> str | None:
    return None if world[thing].is_a("Document") else "It's not clear how to read that."


# Moving things


def _carry(world: World, thing: int, container: int, *, separator: str = "") -> str:
    """Put a thing in a container. If that pulls out its wires, return a remark that says so."""
    world.put(thing, container)
    if not world.is_wired(thing):
        return ""
    world.disconnect(thing)
    return f"(disconnecting {world[thing].name}){separator}"


def _refuse_moving(world: World, thing: int, container: int) -> str | None:
    state = world[thing]
    if not state.kind.movable:
        return f"The {state.name} is not moveable."
    if thing == container:
        return _INTO_ITSELF
    if state.phase == "liquid":
        advice = "Try pouring it from one container to another, or dunking empty containers into containers filled with"
        return f"You can't pick up a liquid directly. {advice} the liquid."
    if state.phase == "gas":
        return "You can't pick up a gas directly."
    return _refuse_closed(world, container) if world[container].kind.has_inside else "That can't be moved there."


def _refuse_closed(world: World, thing: int) -> str | None:
    container = world[thing]
    return None if container.is_open else f"That can't be moved there, because the {container.name} isn't open."


def _move(world: World, thing: int, container: int) -> str:
    return f"{_carry(world, thing, container)}You move the {world[thing].name} to the {world[container].name}."


def _refuse_pouring(world: World, thing: int, container: int) -> str | None:
    state = world[thing]
    if not state.kind.movable:
        return f"The {state.name} is not moveable."
    if state.kind.holds:
        if not state.is_open:
            return f"The {state.name} can't be poured out, because it's not open."
    elif state.parent is not None and not world[state.parent].kind.movable:
        return f"The {world[state.parent].name} the {state.name} is in is not movable."
    elif state.phase in ("solid", "gas"):
        return "I'm not sure how to pour a solid." if state.phase == "solid" else "You can't pour a gas directly."
    if not world[container].kind.has_inside:
        return "That can't be moved there, because it's not a container."
    if world[container].is_open and state.kind.holds and not state.contents:
        return f"The {state.name} is empty, so there's nothing to pour."
    return _refuse_closed(world, container)


def _pour(world: World, thing: int, container: int) -> str:
    if thing == container:
        return _INTO_ITSELF
    source = world[thing]
    poured = [content for content in source.contents if world[content].kind.movable] if source.kind.holds else [thing]
    remarks = "".join(_carry(world, content, container, separator="\n") for content in poured)
    what = f"contents of the {source.name}" if source.kind.holds else source.name
    return f"{remarks}You pour the {what} into the {world[container].name}."


def _liquids(world: World, container: int) -> list[int]:
    return [thing for thing in world[container].contents if world[thing].phase == "liquid"]


def _refuse_dunking(world: World, thing: int, source: int) -> str | None:
    cup = world[thing]
    if thing == source:
        return "You can't dunk something into itself."
    if not cup.kind.movable:
        return f"The {cup.name} is not moveable."
    if not cup.is_open:
        return f"The {cup.name} is not {'open' if cup.kind.has_inside else 'a container'}."
    if not (liquids := _liquids(world, source)):
        return f"The {world[source].name} does not contain any liquids to dunk into."
    can_move = any(world[liquid].kind.movable for liquid in liquids)
    return None if can_move else f"The liquids in {world[source].name} aren't able to move."


def _dunk(world: World, cup: int, source: int) -> str:
    liquids = [liquid for liquid in _liquids(world, source) if world[liquid].kind.movable]
    remarks = "".join(_carry(world, liquid, cup) for liquid in liquids)
    name, names = world[cup].name, ", ".join(world[liquid].name for liquid in liquids)
    return f"{remarks}You dunk the {name} in the {world[source].name}, moving the liquids ({names}) to the {name}."


def _refuse_eating(world: World, thing: int) -> str | None:
    return None if world[thing].edible else f"The {world[thing].name} is not edible."


def _eat(world: World, food: int) -> str:
    world.put(food, None)
    return f"The {world[food].name} was delicious."


# Tools


def _refuse_using(world: World, tool: int, thing: int) -> str | None:
    return None if world[tool].kind.usable else f"I'm not sure how to use the {world[tool].name}."


def _use(world: World, tool: int, thing: int) -> str:
    uses = {"Thermometer": _measure, "Lighter": _light, "Shovel": _dig, "Axe": _chop}
    return uses[world[tool].kind.classes[0]](world, tool, thing) or "I'm not sure how to use those two things together."


def _measure(world: World, thermometer: int, thing: int) -> str | None:
    if not world[thing].kind.material:
        return "That thing doesn't appear to have a temperature that the thermometer can read."
    return f"the thermometer measures a temperature of {read_temperature(world, thing)}"


def _light(world: World, lighter: int, thing: int) -> str | None:
    state, flame = world[thing], world[lighter].kind.setting
    if not state.kind.material:
        return "It's not clear how to use those items together."
    if state.kind.material.ignites > flame:
        world.temperatures[thing] += max(min(flame - world.temperatures[thing], _LIGHTER_STEP), 0.0)
        return f"The lighter heats up the {state.name} a small amount."
    if state.fire is Fire.BURNING:
        return f"The {state.name} is already on fire."
    if not state.fuel:
        return f"The {state.name} is not flammable."
    world.change(thing, fire=Fire.BURNING)
    return f"The {state.name} catches fire."


def _dig(world: World, shovel: int, thing: int) -> str | None:
    if not world[thing].is_a("Ground"):
        return None
    for name in ("hole", "soil"):
        world.create(product(name), world[thing].parent)
    return "You dig a hole in the ground, and place the soil nearby."


def _chop(world: World, axe: int, thing: int) -> str | None:
    state = world[thing]
    if state.kind.is_device:
        world.change(thing, broken=True)
        return f"You hit the {state.name} with the axe, causing it to break."
    if not state.is_a("Plant"):
        return None
    if state.stage_name == "seed":
        return "You can't chop a seed."
    world.create(product("wood"), state.parent)
    world.spill(thing)
    world.delete(thing)
    return f"You chop down the {title(state)}, creating wood."


# Wiring


def _choose_terminal(world: World, thing: int) -> int | str:
    """Return the terminal that is meant by a thing, or else the reason why there is none."""
    state = world[thing]
    if state.is_a("Terminal"):
        return thing
    rule = "Connections must specify specific points of contact on"
    if state.is_a("PolarizedElectricalComponent"):
        return f"{rule} polarized electrical components (e.g. anode, cathode)"
    if state.is_a("UnpolarizedElectricalComponent"):
        return f"{rule} unpolarized electrical components (e.g. terminal 1, terminal 2)"
    return next((end for end in terminals(thing) if world[end].link is None), f"{state.name} {_OCCUPIED}")


def _label(world: World, terminal: int) -> str:
    return f"{world[terminal].name} on {world[world[terminal].owner].name}"


def _refuse_connecting(world: World, first: int, second: int) -> str | None:
    start, end = _choose_terminal(world, first), _choose_terminal(world, second)
    if isinstance(start, str):
        return start
    if isinstance(end, str):
        return end
    if start == end:
        return "Something can't be connected to itself."
    taken = [terminal for terminal in (start, end) if world[terminal].link is not None]
    return f"{_label(world, taken[0])} {_OCCUPIED}" if taken else None


def _connect(world: World, first: int, second: int) -> str:
    start, end = int(_choose_terminal(world, first)), int(_choose_terminal(world, second))
    world.change(start, link=end)
    world.change(end, link=start)
    return f"{_label(world, start)} is now connected to {_label(world, end)}"


def _refuse_disconnecting(world: World, thing: int) -> str | None:
    if not world[thing].is_a("Terminal"):
        return None
    owner = world[world[thing].owner].name
    return f"You must disconnect entire objects (such as {owner}) instead of just single terminals"


def _disconnect(world: World, thing: int) -> str:
    world.disconnect(thing)
    return f"{world[thing].name} has been disconnected"


_GOING = ("go", "go through", "walk through", "move through", "go to", "walk to", "move to", "go into", "move into")
ACTIONS = (
    Action(("open",), partial(_open, opening=True), partial(_refuse_opening, opening=True)),
    Action(("close",), partial(_open, opening=False), partial(_refuse_opening, opening=False)),
    Action(_GOING, _go, _refuse_going),
    Action(("teleport", "teleport to", "teleport into"), _teleport, _refuse_teleporting),
    Action(("activate", "turn on"), partial(_switch, on=True), partial(_refuse_switching, on=True)),
    Action(("deactivate", "turn off"), partial(_switch, on=False), partial(_refuse_switching, on=False)),
    Action(("flush",), _flush, _refuse_flushing),
    Action(("look around", "look"), lambda world: describe(world, world.room), slots=0, ticks=0),
    Action(("look at", "look on", "examine"), _look_at),
    Action(("look in",), _look_in, _refuse_looking_in),
    Action(("inventory",), _inventory, slots=0, ticks=0),
    Action(("read",), lambda world, thing: world[thing].kind.reading, _refuse_reading),
    Action(("move", "put"), _move, _refuse_moving, 2, ("to", "in", "into", "on")),
    Action(
        ("pick up", "get", "take"),
        lambda world, thing: _move(world, thing, world.inventory),
        lambda world, thing: _refuse_moving(world, thing, world.inventory),
    ),
    Action(
        ("put down", "drop"),
        lambda world, thing: _move(world, thing, world.room),
        lambda world, thing: _refuse_moving(world, thing, world.room),
    ),
    Action(("pour",), _pour, _refuse_pouring, 2, ("in", "into", "on", "to")),
    Action(("dunk",), _dunk, _refuse_dunking, 2, ("in", "into")),
    Action(("eat", "consume"), _eat, _refuse_eating),
    Action(("mix", "stir"), mix, lambda world, thing: None if len(world[thing].contents) > 1 else ""),
    Action(("use",), _use, _refuse_using, 2, ("on", "with")),
    Action(("connect",), _connect, _refuse_connecting, 2, ("to", "in", "into")),
    Action(("disconnect",), _disconnect, _refuse_disconnecting),
    Action(("wait",), lambda world: "You decide to wait for 10 iterations.", slots=0, ticks=11),
    Action(("wait1",), lambda world: "You decide to wait for 1 iterations.", slots=0, ticks=2),
    # These two also concern the task, so `ScienceWorldRules` completes them.
    Action(("focus on", "focus"), lambda world, thing: f"You focus on the {title(world[thing])}."),
    Action(("task",), lambda world: "Task Description:\n", slots=0, ticks=0),
)
