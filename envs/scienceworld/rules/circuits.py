"""Electricity. Voltage spreads by one terminal at each tick, and a terminal keeps it after the circuit is broken."""

from collections.abc import Iterator
from itertools import islice

from wmgym.envs.scienceworld.rules.world import World, terminals

_LIVE, _GROUND = 9, 0
_MAX_PARTS_TO_GROUND = 11
_MAX_CONTAINERS_OUTDOORS = 10


def trace(world: World, terminal: int) -> Iterator[int]:
    """Follow the connections from a terminal, and yield the terminal by which each part is entered.

    The path ends at a loose end or an open switch. A closed loop never ends.
    """
    while (entry := world[terminal].link) is not None:
        yield entry
        part = world[entry].owner
        if world[part].is_a("Switch") and not world[part].is_on:
            return
        terminal = sum(terminals(part)) - entry


def run_source(world: World, source: int) -> None:
    """Set the terminals of a battery or generator. Solar panels and wind generators run whenever they are outside."""
    if world[source].is_a("RenewableOutdoorGenerator") and world[source].is_on != _is_outdoors(world, source):
        world.change(source, is_on=not world[source].is_on)
    if not is_steady_source(world, source):
        for terminal, voltage in zip(terminals(source), (_LIVE, _GROUND), strict=True):
            world.change(terminal, voltage=voltage if world[source].is_on else None)


def is_steady_source(world: World, source: int) -> bool:
    """Return whether a source's terminals have caught up with its switch."""
    return world[source].is_on == (world[source + 1].voltage == _LIVE)


def run_load(world: World, load: int) -> None:
    """Turn a bulb, motor or buzzer on if current can pass from its cathode to its anode, and otherwise off."""
    anode, cathode = terminals(load)
    if world[load].is_on != _pass_current(world, cathode, anode):
        world.change(load, is_on=not world[load].is_on)


def conduct(world: World, thing: int) -> None:
    """Pass current through a wire or other conductor, in either direction."""
    first, second = terminals(thing)
    if not _pass_current(world, second, first):
        _pass_current(world, first, second)


def _pass_current(world: World, inlet: int, outlet: int) -> bool:
    supply = world[inlet].link
    if supply is None or world[supply].voltage != _LIVE or not _reaches_ground(world, outlet):
        return False
    world.count(outlet, voltage=_LIVE)
    return True


def _reaches_ground(world: World, terminal: int) -> bool:
    for entry in islice(trace(world, terminal), _MAX_PARTS_TO_GROUND):
        part = world[world[entry].owner]
        if part.is_a("Generator"):
            return world[entry].voltage == _GROUND
        if not (part.is_a("PolarizedElectricalComponent") or (part.kind.material and part.kind.material.conducts)):
            return False
    return False


def _is_outdoors(world: World, thing: int) -> bool:
    for container in islice(world.containers(thing), _MAX_CONTAINERS_OUTDOORS):
        if world[container].is_a("Outside"):
            return True
        if not world[container].is_open:
            break
    return False
