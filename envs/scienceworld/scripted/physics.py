"""Plans for the tasks about electric circuits and inclined planes."""

import re
from collections.abc import Generator, Sequence

from wmgym.envs.common.agents import ActionGenerator
from wmgym.envs.scienceworld.scripted.player import POT, PlanFailedError, Player, expect

_WIRE = re.compile(r"\b[a-z]+ wire\b")
_POWER_SOURCES = {"renewable": "solar panel|wind generator", "nonrenewable": "(?:gas|nuclear) generator"}
_BLOCK = re.compile(r"\b(?:\w+ block|brick)\b")
_DISTANCE = re.compile(r"(\d{1,3})% down the plane|at the (top|bottom)")


def power_component(player: Player, component: str, source_kind: str | None) -> ActionGenerator:
    """Wire a component to the battery, or to a "renewable" or "nonrenewable" source."""
    view = yield from player.look_in("workshop")
    source = expect(_POWER_SOURCES.get(source_kind or "", "battery"), view)[0]
    wires = _find_wires(view, 2)
    yield from player.do(f"focus on {component}")
    if source_kind == "renewable":  # Sun and wind are only outside.
        parts = (source, component, *wires)
        for part in parts:
            yield from player.do(f"pick up {part}")
        yield from player.go("outside")
        for part in parts:
            yield from player.do(f"put down {part}")
    elif source_kind:
        yield from player.do(f"activate {source}")
    yield from _run_wire(player, f"{source} anode", wires[0], f"{component} cathode")
    yield from _run_wire(player, f"{component} anode", wires[1], f"{source} cathode")
    yield from player.wait_for(rf"{component}, which is on", wait="wait1", times=3)


def measure_conductivity(
    player: Player, thing: str, room: str, conductor_box: str, insulator_box: str
) -> ActionGenerator:
    """Wire a thing in series with the battery and a light bulb, and see whether the bulb lights."""
    name, _, title = thing.partition(" (")  # The parser does not accept the full name of a book.
    if name == "water":
        yield from player.fetch_pot()
        yield from player.fill_pot()
    else:
        yield from player.go(room)
        yield from player.do(f"pick up {name}", prefer=re.escape(title))
    held = f"water in {POT}" if name == "water" else f"{name} in inventory"
    yield from player.do(f"focus on {held}")
    view = yield from player.look_in("workshop")
    bulb, wires = expect(r"\b[a-z]+ light bulb", view)[0], _find_wires(view, 3)
    yield from _run_wire(player, "battery anode", wires[0], f"{bulb} cathode")
    yield from _run_wire(player, f"{bulb} anode", wires[1], held)
    yield from _run_wire(player, held, wires[2], "battery cathode")
    yield from player.do("wait1")
    lit = expect(r"which is (on|off)", (yield from player.do(f"look at {bulb}")))[1] == "on"
    box = conductor_box if lit else insulator_box
    yield from player.do(f"pour {POT} into {box}" if name == "water" else f"move {held} to {box}")


def compare_planes(player: Player, first: str, second: str, extreme: str, quantity: str) -> ActionGenerator:
    """Slide a block down each plane for the same time. It goes further on the steeper or the smoother plane."""
    block = expect(_BLOCK, (yield from player.look_in("workshop")))[0]
    distances = {}
    for label in (first, second):
        plane = f"inclined plane {label}" if quantity == "angle" else f"inclined plane with a {label} surface"
        distances[plane] = yield from _slide(player, block, plane)
    if len(set(distances.values())) < 2:
        raise PlanFailedError("the block slid equally far on both planes")
    ranked = sorted(distances, key=lambda plane: distances[plane])
    yield from player.do(f"focus on {ranked[-1 if extreme in ('steepest', 'least') else 0]}")


def _find_wires(view: str, count: int) -> Sequence[str]:
    wires = list(dict.fromkeys(_WIRE.findall(view)))
    if len(wires) < count:
        raise PlanFailedError(f"the room does not have {count} wires")
    return wires[:count]


def _run_wire(player: Player, start: str, wire: str, end: str) -> ActionGenerator:
    """Connect two terminals with a wire. If `start` or `end` names a whole thing, its first free terminal is used."""
    yield from player.do(f"connect {start} to {wire} terminal 1")
    yield from player.do(f"connect {wire} terminal 2 to {end}")


def _slide(player: Player, block: str, plane: str) -> Generator[str, str, int]:
    """Return how far a block slides in a fixed time, in percent. The time is too short to reach the bottom."""
    yield from player.do(f"move {block} to {plane}")
    for _ in range(4):
        yield from player.do("wait1")
    distance = expect(_DISTANCE, (yield from player.do(f"look at {plane}")))
    return int(distance[1] or (100 if distance[2] == "bottom" else 0))
