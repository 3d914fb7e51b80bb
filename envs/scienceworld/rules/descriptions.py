"""What the agent sees when it looks at a thing. The sentences are the engine's (allenai/ScienceWorld, Apache-2.0)."""

from collections.abc import Callable

from wmgym.envs.scienceworld.rules.jvm import whole_number
from wmgym.envs.scienceworld.rules.names import features, looks, plant_title, title
from wmgym.envs.scienceworld.rules.world import ByClass, Thing, World, terminals

_TOP_OF_PLANE = 0.9900000095367432  # 0.99 in single precision.


def describe(world: World, thing: int, *, detailed: bool = False) -> str:
    """Return a thing's line in a listing, or with `detailed`, the reply to `look at`."""
    return _DESCRIBERS[world[thing].kind.classes](world, thing, detailed)


def list_inline(world: World, container: int, *, with_drain: bool = False) -> str:
    """Return the contents of a thing, separated by commas."""
    drains = world[container].portals if with_drain else ()
    return (
        ", ".join(describe(world, thing) for thing in _by_name(world, [*world.shown(container), *drains])) or "nothing"
    )


def list_lines(world: World, container: int, *, detailed: bool = False) -> str:
    """Return the contents of a thing, each on its own line."""
    things = _by_name(world, world.shown(container))
    return "".join(f"\t{describe(world, thing, detailed=detailed)}\n" for thing in things) or "\tnothing"


def describe_exit(world: World, portal: int, place: int) -> str:
    """Describe a door or drain as it is seen from a place."""
    if world[portal].is_a("LiquidDrain"):
        return f"A drain, which is {_open_or_closed(world[portal])}"
    return f"A door to the {world[world.beyond(portal, place)].name} (that is {_open_or_closed(world[portal])})"


def read_temperature(world: World, thing: int) -> str:
    """Return what a thermometer shows for a thing."""
    return f"{whole_number(world.temperatures[thing])} degrees celsius"


def _by_name(world: World, things: list[int]) -> list[int]:
    return sorted(things, key=lambda thing: world.things[thing].name)


def _open_or_closed(thing: Thing) -> str:
    return "open" if thing.is_open else "closed"


def _on_or_off(thing: Thing) -> str:
    return "on" if thing.is_on else "off"


def _from_table(world: World, thing: int, detailed: bool) -> str:
    state = world[thing]
    texts = state.kind.texts[state.fire]
    return (texts.detailed if detailed else texts.brief).replace("{name}", state.name)


# Places and furniture


def _room(world: World, room: int, detailed: bool) -> str:
    name = world[room].name
    if world[room].is_a("Outside"):
        heading = f"This outside location is called the {name}. Here you see: "
    else:
        heading = f"This room is called the {name}. In it, you see: "
    doors = "".join(sorted(f"\t{describe_exit(world, door, room)}\n" for door in world[room].portals))
    return f"{heading}\n{list_lines(world, room)}You also see:\n{doors}"


def _portal(world: World, portal: int, detailed: bool) -> str:
    return describe_exit(world, portal, world.room)


def _container(world: World, container: int, detailed: bool) -> str:
    return f"a {title(world[container])} (containing {list_inline(world, container)})"


def _contents(world: World, thing: int, preposition: str, *, detailed: bool = False) -> str:
    listing = f"\n{list_lines(world, thing)}" if detailed else f"{list_inline(world, thing)}."
    return f"{preposition} the {title(world[thing])} is: {listing}"


def _behind_door(world: World, thing: int, *, detailed: bool) -> str:
    door = f"The {title(world[thing])} door is {_open_or_closed(world[thing])}. "
    return door + _contents(world, thing, "In", detailed=detailed) if world[thing].is_open else door


def _seat(world: World, seat: int, detailed: bool) -> str:
    return _table(world, seat, detailed=False)


def _table(world: World, table: int, detailed: bool) -> str:
    return f"a {title(world[table])}. {_contents(world, table, 'On', detailed=detailed)}"


def _cupboard(world: World, cupboard: int, detailed: bool) -> str:
    return f"a {title(world[cupboard])}. {_behind_door(world, cupboard, detailed=detailed)}"


def _drawer(world: World, drawer: int, detailed: bool) -> str:
    if not detailed:
        return f"a {title(world[drawer])}"
    inside = _contents(world, drawer, "In", detailed=True) if world[drawer].is_open else "The drawer is closed."
    return f"a {title(world[drawer])}. {inside}"


def _plane(world: World, plane: int, detailed: bool) -> str:
    riders = ", ".join(
        f"a {title(world[thing])} {_place_on_plane(world[thing].height)}" for thing in world.shown(plane)
    )
    return f"an {title(world[plane])}, with: {riders}" if riders else f"an {title(world[plane])}"


def _place_on_plane(height: float) -> str:
    if height == 0:
        return "at the bottom of the plane"
    if height >= _TOP_OF_PLANE:
        return "at the top of the plane"
    return f"approximately {whole_number(100 - 100 * height)}% down the plane"


# Devices


def _turned(device: Thing) -> str:
    return f"a {title(device)}, which is turned {_on_or_off(device)}. "


def _stove(world: World, stove: int, detailed: bool) -> str:
    return _turned(world[stove]) + _contents(world, stove, "On")


def _oven(world: World, oven: int, detailed: bool) -> str:
    return _turned(world[oven]) + _behind_door(world, oven, detailed=detailed)


def _fridge(world: World, fridge: int, detailed: bool) -> str:
    heading = f"a {title(world[fridge])}. " if world[fridge].is_on else _turned(world[fridge])
    return heading + _behind_door(world, fridge, detailed=False)


def _sink(world: World, sink: int, detailed: bool) -> str:
    drains = "".join(f" The drain is {_open_or_closed(world[drain])}." for drain in world[sink].portals if detailed)
    return _turned(world[sink]) + _contents(world, sink, "In") + drains


def _toilet(world: World, toilet: int, detailed: bool) -> str:
    name, flushing = title(world[toilet]), ", which is flushing" if world[toilet].timer else ""
    return f"a {name}{flushing}. In the {name} is: {list_inline(world, toilet, with_drain=True)}."


def _stopwatch(world: World, thing: int, detailed: bool) -> str:
    watch = world[thing]
    line = f"a {title(watch)}, which is {'activated' if watch.is_on else 'deactivated'}. "
    return f"{line}The time reads {watch.reading} ticks." if detailed else line


def _thermometer(world: World, thermometer: int, detailed: bool) -> str:
    return f"a {title(world[thermometer])}, currently reading a temperature of {read_temperature(world, thermometer)}"


def _terminal(world: World, thing: int, detailed: bool) -> str:
    terminal = world[thing]
    if detailed:
        return f"a {terminal.name}. it is connected to: {_far_end(world, thing)}. "
    return f"a {terminal.name} on {world[terminal.owner].name}"


def _far_end(world: World, terminal: int) -> str:
    link = world[terminal].link
    return "nothing" if link is None else describe(world, link)


def _connections(world: World, thing: int) -> str:
    return "".join(f"its {world[end].name} is connected to: {_far_end(world, end)}. " for end in terminals(thing))


def _wire(world: World, wire: int, detailed: bool) -> str:
    return f"a {title(world[wire])}{_connections(world, wire) if detailed else ''}"


def _component(world: World, thing: int, detailed: bool) -> str:
    part = world[thing]
    line = f"a {title(part)}" if part.is_a("Battery") else f"a {title(part)}, which is {_on_or_off(part)}"
    return f"{line}. {_connections(world, thing)}" if detailed else line


# Living things


def _animal(world: World, animal: int, detailed: bool) -> str:
    dusted = detailed and world[animal].is_a("Bee") and world.contents_of_class(animal, "Pollen")
    return f"a {title(world[animal])}{', that is covered in pollen' if dusted else ''}"


def _plant(world: World, thing: int, detailed: bool) -> str:
    plant = world[thing]
    name = plant_title(plant)
    if plant.dead:
        return f"a dead {name}"
    if plant.stage_name == "seed":
        return f"a {features(plant)} {name}"
    line = f"a {name} in the {plant.stage_name} stage{features(plant)}{' (that looks unwell)' if plant.sickly else ''}"
    return f"{line}. On the {name} you see: {list_inline(world, thing)}. " if world.shown(thing) else line


def _flower(world: World, thing: int, detailed: bool) -> str:
    flower = world[thing]
    traits = looks(world[flower.owner], "flower size", "flower color")
    line = f"a {'wilting' if flower.timer else ''} {traits} {title(flower)}"
    return " ".join((f"{line}. Inside the flower is: {list_inline(world, thing)}" if detailed else line).split())


def _pollen(world: World, pollen: int, detailed: bool) -> str:
    return (world[world[pollen].owner].kind.species if detailed else "") + title(world[pollen])


_DESCRIBERS = ByClass[Callable[[World, int, bool], str]](
    {
        "Location": _room,
        "Portal": _portal,
        "Container": _container,
        "Sittable": _seat,
        **dict.fromkeys(("WoodTable", "SteelTable", "Desk", "Counter"), _table),
        **dict.fromkeys(("Cupboard", "Closet", "BeeHive"), _cupboard),
        "Drawer": _drawer,
        "InclinedPlane": _plane,
        **dict.fromkeys(("Stove", "HotPlate"), _stove),
        **dict.fromkeys(("Oven", "BlastFurnace"), _oven),
        "CoolingSource": _fridge,
        **dict.fromkeys(("Sink", "Bathtub"), _sink),
        "Toilet": _toilet,
        "StopWatch": _stopwatch,
        "Thermometer": _thermometer,
        "Terminal": _terminal,
        "UnpolarizedElectricalComponent": _wire,
        "PolarizedElectricalComponent": _component,
        "Animal": _animal,
        "Plant": _plant,
        "Flower": _flower,
        "Pollen": _pollen,
    },
    default=_from_table,
)
