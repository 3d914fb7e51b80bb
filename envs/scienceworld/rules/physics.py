"""One tick of time: heat, fire, changes of state, and the things that act by themselves."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from wmgym.envs.scienceworld.rules import circuits, life
from wmgym.envs.scienceworld.rules.variations import product
from wmgym.envs.scienceworld.rules.world import UNIVERSE, ByClass, Fire, Material, Slope, World

MAX_IN_SEWER = 64
"""Time stops in a sewer with more things than this, because a running tap would make each tick slower than the last."""
_HEAT_RATE = 0.1
_FLAME_MARGIN = 200
_DOUSED_MARGIN = 10
_GRAVITY = 0.10000000149011612  # 0.1 in single precision.
_FLUSH_TICKS = 5

Contact = tuple[int, int, float]
"""Two things that touch, and the lower of their thermal conductivities."""


def pass_time(world: World) -> None:
    """Advance every thing by one tick, each container before its contents."""
    bees_moved: set[int] = set()
    for place in world.memo(UNIVERSE, _inner_things):
        if not (world[place].is_a("Sewer") and len(world[place].contents) > MAX_IN_SEWER):
            _tick(world, place, bees_moved)
    world.spare, world.used_up = world.spare + world.used_up, ()


def _tick(world: World, thing: int, bees_moved: set[int]) -> None:
    if (rest := world.memo(thing, _find_rest)) and _pass_at_rest(world.temperatures, rest):
        return
    kind = world.things[thing].kind
    if "Bee" in kind.classes:
        if thing in bees_moved:
            return
        bees_moved.add(thing)
    if behaviour := _BEHAVIOURS[kind.classes]:
        behaviour.act(world, thing)
    if kind.material:
        _burn(world, thing, kind.material)
    if contacts := world.memo(thing, _find_contacts):
        _exchange_heat(world.temperatures, contacts)
    if kind.material:
        _change_state(world, thing, kind.material)
        if kind.material.conducts and world.is_wired(thing):
            circuits.conduct(world, thing)
    for content in world.memo(thing, _inner_things):
        _tick(world, content, bees_moved)
    if kind.is_device:
        for drain, liquid in _draining(world, thing):
            world.put(liquid, world.beyond(drain, thing))


def _inner_things(world: World, container: int) -> list[int]:
    return [thing for thing in world[container].contents if not world.things[thing].is_a("Terminal")]


# Heat and fire


def _find_contacts(world: World, container: int) -> list[Contact]:
    """Return each content with the container, and then each content with every earlier one."""
    materials = ((thing, world.things[thing].kind.material) for thing in world.memo(container, _inner_things))
    solids = [(thing, material.conductivity) for thing, material in materials if material]
    walls = world[container].kind.material
    contacts = [(container, thing, min(walls.conductivity, rate)) for thing, rate in solids] if walls else []
    for position, (thing, rate) in enumerate(solids):
        contacts += [(thing, other, rate if rate < theirs else theirs) for other, theirs in solids[:position]]
    return contacts


def _exchange_heat(temperatures: list[float], contacts: Sequence[Contact]) -> None:
    for first, second, conductivity in contacts:
        ours, theirs = temperatures[first], temperatures[second]
        temperatures[first] = ours = ours + (theirs - ours) * conductivity * _HEAT_RATE
        temperatures[second] = theirs + (ours - theirs) * conductivity * _HEAT_RATE


def _change_state(world: World, thing: int, material: Material) -> None:
    temperature = world.temperatures[thing]
    phase = "solid" if temperature < material.melts else "gas" if temperature > material.boils else "liquid"
    if phase != world[thing].phase:
        world.change(thing, phase=phase, name=material.names.get(phase, world[thing].name))


def _burn(world: World, thing: int, material: Material) -> None:
    """Set a hot thing alight. A fire ends in ash, unless there is water in or beside the thing."""
    temperatures, state = world.temperatures, world[thing]
    if not state.fuel or (state.fire is not Fire.BURNING and temperatures[thing] < material.ignites):
        return
    world.change(thing, fuel=state.fuel - 1, fire=Fire.BURNING if state.fuel > 1 else Fire.BURNT)
    temperatures[thing] = max(temperatures[thing], material.ignites + _FLAME_MARGIN)
    if state.fuel == 1:
        temperatures[world.create(product("ash"), state.parent, fire=Fire.BURNT)] = temperatures[thing]
        world.spill(thing)
        world.delete(thing)
        return
    for other in (*state.contents, *(() if state.parent is None else world[state.parent].contents)):
        liquid = world[other].kind.material if world[other].phase == "liquid" else None
        if liquid and liquid.substance == "water":
            temperatures[other], temperatures[thing] = temperatures[thing], material.ignites - _DOUSED_MARGIN
            world.change(thing, fire=Fire.BURNT)
            return


# Most of the house is at rest, and only passes heat. Treating such parts as a whole makes a tick several times faster.


class Rest(NamedTuple):
    """A thing in which nothing happens but the exchange of heat, while all its `parts` are between two temperatures."""

    contacts: list[Contact]
    parts: list[int]
    coldest: float
    hottest: float


def _find_rest(world: World, thing: int) -> Rest | None:
    state = world[thing]
    behaviour = _BEHAVIOURS[state.kind.classes]
    if (behaviour and behaviour.is_busy(world, thing)) or state.fire is Fire.BURNING or world.is_wired(thing):
        return None
    if state.kind.is_device and _draining(world, thing):
        return None
    rests = []
    for content in world.memo(thing, _inner_things):
        if not (rest := world.memo(content, _find_rest)):
            return None
        rests.append(rest)
    contacts, parts, coldest, hottest = [*world.memo(thing, _find_contacts)], [], -math.inf, math.inf
    if material := state.kind.material:
        limits = {
            "solid": (-math.inf, material.melts),
            "liquid": (material.melts, material.boils),
            "gas": (max(material.melts, material.boils), math.inf),
        }
        parts, coldest, hottest = [thing], limits[state.phase][0], min(limits[state.phase][1], material.ignites)
    for rest in rests:
        contacts += rest.contacts
        parts += rest.parts
        coldest, hottest = max(coldest, rest.coldest), min(hottest, rest.hottest)
    return Rest(contacts, parts, coldest, hottest)


def _pass_at_rest(temperatures: list[float], rest: Rest) -> bool:
    """Exchange heat, unless the thing might not stay at rest. Return whether it stayed.

    An exchange only brings temperatures closer together, so it is enough to check them before the tick.
    """
    contacts, parts, coldest, hottest = rest
    distinct = {temperatures[part] for part in parts}
    if distinct and not coldest < min(distinct) <= max(distinct) < hottest:
        return False
    if len(distinct) > 1:
        _exchange_heat(temperatures, contacts)
    return True


# Things that act by themselves


class Behaviour(NamedTuple):
    """What a thing does at each tick. `is_busy` may be false only if `act` would do nothing."""

    act: Callable[[World, int], None]
    is_busy: Callable[[World, int], bool] = lambda world, thing: True


def _is_on(world: World, device: int) -> bool:
    return world[device].is_on


def _is_counting(world: World, device: int) -> bool:
    return world[device].is_on or world[device].timer > 0


def _is_dry(world: World, container: int) -> bool:
    return not world.contents_of_class(container, "Water")


def _has_load(world: World, device: int) -> bool:
    return world[device].is_on and bool(world.shown(device))


def _heat_or_cool(world: World, thing: int) -> None:
    device = world[thing]
    direction = 1 if device.is_a("HeatSource") else -1
    for content in world.memo(thing, _inner_things) if device.is_on else ():
        gap = device.kind.setting - world.temperatures[content]
        if gap * direction > 0:
            world.temperatures[content] += gap * _HEAT_RATE


def _top_up(world: World, container: int) -> None:
    if _is_dry(world, container):
        world.create(product("water"), container)


def _needs_watering(world: World, pot: int) -> bool:
    return "selfWateringFlowerPots" in world.simplifications and _is_dry(world, pot)


def _water_pot(world: World, pot: int) -> None:
    if _needs_watering(world, pot):
        _top_up(world, pot)


def _run_tap(world: World, fixture: int) -> None:
    if _is_counting(world, fixture):
        for container in (*world[fixture].contents, fixture):
            if world[container].is_open:
                _top_up(world, container)


def _flush(world: World, toilet: int) -> None:
    """Run water down the drain for five ticks. At any other time the drain is closed."""
    state, (drain,) = world[toilet], world[toilet].portals
    if state.is_on and not state.timer:
        world.change(drain, is_open=True)
    _run_tap(world, toilet)
    timer = max(state.timer, 1) + 1 if _is_counting(world, toilet) else 0
    if timer > _FLUSH_TICKS:
        world.change(toilet, is_on=False, timer=0)
    else:
        world.count(toilet, timer=timer)
    if not world[toilet].timer and world[drain].is_open:
        world.change(drain, is_open=False)


def _is_flushing(world: World, toilet: int) -> bool:
    return _is_counting(world, toilet) or any(world[drain].is_open for drain in world[toilet].portals)


def _draining(world: World, fixture: int) -> list[tuple[int, int]]:
    """Return each liquid that is about to run away, with its drain."""
    drains = [drain for drain in world[fixture].portals if world[drain].is_open]
    return [(drain, thing) for drain in drains for thing in world[fixture].contents if world[thing].phase == "liquid"]


def _keep_time(world: World, watch: int) -> None:
    state = world[watch]
    if state.is_on:
        world.count(watch, timer=state.timer + 1, reading=state.timer + 1)
    elif state.timer:
        world.change(watch, timer=0)


def sliding_speed(slope: Slope | None) -> float:
    """Return the share of a plane's length that a solid slides in one tick."""
    return _GRAVITY * math.sin(math.radians(slope.angle)) * (1 - slope.friction) if slope else 0.0


def _slide(world: World, plane: int) -> None:
    speed = sliding_speed(world[plane].kind.slope)
    for thing in world.shown(plane):
        fixed_heights = {"liquid": 0.0, "gas": 1.0}
        world.count(thing, height=fixed_heights.get(world[thing].phase, max(world[thing].height - speed, 0.0)))


_BEHAVIOURS = ByClass[Behaviour | None](
    {
        **dict.fromkeys(("HeatSource", "CoolingSource"), Behaviour(_heat_or_cool, _has_load)),
        **dict.fromkeys(("Sink", "Bathtub"), Behaviour(_run_tap, _is_on)),
        **dict.fromkeys(("Fountain", "SelfWateringFlowerPot"), Behaviour(_top_up, _is_dry)),
        "FlowerPot": Behaviour(_water_pot, _needs_watering),
        "Toilet": Behaviour(_flush, _is_flushing),
        "StopWatch": Behaviour(_keep_time, _is_counting),
        "Ground": Behaviour(World.spill, lambda world, ground: bool(world[ground].contents)),
        "InclinedPlane": Behaviour(_slide, lambda world, plane: bool(world.shown(plane))),
        "RenewableOutdoorGenerator": Behaviour(circuits.run_source),
        "Generator": Behaviour(circuits.run_source, lambda world, source: not circuits.is_steady_source(world, source)),
        "Switch": None,
        "PolarizedElectricalComponent": Behaviour(circuits.run_load, _is_on),
        "Bee": Behaviour(life.fly),
        "Animal": Behaviour(life.age),
        "Plant": Behaviour(life.grow),
        "Flower": Behaviour(life.bloom),
    },
    default=None,
)
