"""Plans for the tasks about temperature and states of matter."""

import re
from collections.abc import Generator
from dataclasses import dataclass

from wmgym.envs.common.agents import ActionGenerator
from wmgym.envs.scienceworld.scripted.player import POT, PlanFailedError, Player, ReturnsText, expect


@dataclass(frozen=True)
class _Appliance:
    name: str
    room: str
    has_door: bool = True
    always_on: bool = False


_STOVE = _Appliance("stove", "kitchen", has_door=False)
_OVEN = _Appliance("oven", "kitchen")
_FURNACE = _Appliance("blast furnace", "foundry")
_FREEZER = _Appliance("freezer", "kitchen", always_on=True)
_COLDEST_FREEZER = _Appliance("ultra low temperature freezer", "workshop", always_on=True)

_IN_POT = re.compile(rf"{POT} \(containing (?!nothing)(?:a substance called |an? )?([\w ]+)")
_READING = re.compile(r"(-?\d{1,9}) degrees")
_VESSEL = r"(metal pot|jug|\w+ cup)"
_MAX_READINGS = 50
_MOST_DEGREES_PER_WAIT = {_STOVE: 80, _FREEZER: 9}
"""A `wait` changes the temperature by up to this much. Closer to a limit, each reading lets one tick pass."""


def measure_temperature(
    player: Player, thing: str, room: str, limit: str, above_box: str, below_box: str, box_room: str
) -> ActionGenerator:
    """Measure a thing's temperature, and put the thing in the box for above or below `limit` degrees."""
    for name, place in (("thermometer", "kitchen"), (thing, room)):
        yield from player.look_in(place)
        yield from player.do(f"pick up {name}")
        yield from player.do(f"focus on {name}")
    reading = expect(_READING, (yield from player.do(f"use thermometer on {thing}")))
    yield from player.go(box_room)
    yield from player.do(f"move {thing} to {above_box if int(reading[1]) > float(limit) else below_box}")


def change_state(player: Player, verb: str, substance: str) -> ActionGenerator:
    """Melt, freeze or boil a substance. To melt a liquid, freeze it first. To freeze a solid, melt it first."""
    solid = yield from _put_in_pot(player, substance, ("kitchen", "workshop"))
    if verb == "boil":
        yield from _boil(player)
        return
    name = yield from _change(player, substance, heat=solid)
    if verb == ("freeze" if solid else "melt"):
        yield from _change(player, name, heat=not solid)


def measure_melting_point(
    player: Player, substance: str, room: str, limit: str, above_box: str, below_box: str, box_room: str
) -> ActionGenerator:
    """Bring a substance to `limit` degrees. If it is solid there, its melting point is above the limit."""
    yield from player.go("kitchen")
    yield from player.do("pick up thermometer")
    yield from player.do("focus on thermometer")
    solid = yield from _put_in_pot(player, substance, (room,))
    changed = yield from _changes_before(player, substance, float(limit), heat=solid)
    yield from player.go(box_room)
    yield from player.do(f"focus on {below_box if solid == changed else above_box}")


def _put_in_pot(player: Player, substance: str, rooms: tuple[str, ...]) -> Generator[str, str, bool]:
    """Find a substance, put it in the metal pot, and focus on it. Return whether it is solid."""
    yield from player.fetch_pot()
    if substance == "water":
        yield from player.fill_pot()
        yield from player.do(f"focus on water in {POT}")
        return False
    vessel = yield from _search(player, substance, rooms)
    yield from player.do(f"focus on {substance}")
    reply = yield from player.do(f"move {substance} to {POT} in inventory")
    solid = expect("You move|a liquid", reply)[0] == "You move"
    if not solid:
        yield from player.do(f"pour {vessel} containing {substance} into {POT} in inventory")
    return solid


def _search(player: Player, substance: str, rooms: tuple[str, ...]) -> ReturnsText:
    """Go to the room that has the substance. Return the vessel that holds it, or "" if there is none."""
    pattern = rf"(?:{_VESSEL} \(containing )?(?:a substance called |an? )?\b{re.escape(substance)}(?:[,.)]|$)"
    for room in rooms:
        yield from player.go(room)
        if room == "kitchen":
            yield from player.do("open fridge")
            yield from player.do("open freezer")
        if match := re.search(pattern, (yield from player.do("look around")), re.MULTILINE):
            return match[1] or ""
    raise PlanFailedError(f"cannot find {substance}")


def _load(player: Player, appliance: _Appliance) -> Generator[str, str, bool]:
    """Carry the pot to an appliance and put it in. Return false, and keep the pot, if the appliance is broken."""
    yield from player.go(appliance.room)
    if not appliance.always_on and "broken" in (yield from player.do(f"activate {appliance.name}")):
        return False
    if appliance.has_door:
        yield from player.do(f"open {appliance.name}")
    yield from player.do(f"move {POT} in inventory to {appliance.name}")
    return True


def _name_in_pot(player: Player) -> ReturnsText:
    """Return what the pot holds. A substance changes its name with its state, as in "liquid lead" or "ice"."""
    match = _IN_POT.search((yield from player.do("look around")))
    return match[1].strip() if match else ""


def _change(player: Player, name: str, *, heat: bool) -> ReturnsText:
    """Try stronger and stronger appliances until the substance changes its state. Return its new name."""
    # Some solids burn soon after they melt, so the first waits are short.
    waits = ["wait1"] * 4 + ["wait"] * 3 if heat else ["wait"] * 5
    for appliance in (_STOVE, _OVEN) if heat else (_FREEZER, _COLDEST_FREEZER):
        if (yield from _load(player, appliance)):
            new_name = name
            for wait in waits:
                yield from player.do(wait)
                if (new_name := (yield from _name_in_pot(player)) or name) != name:
                    break
            yield from player.do(f"pick up {POT} in {appliance.name}")
            if new_name != name:
                return new_name
    raise PlanFailedError(f"{name} did not change its state")


def _boil(player: Player) -> ActionGenerator:
    """Heat the pot on the stove and then in the furnace, until its contents boil or burn."""
    for appliance in (_STOVE, _FURNACE):
        if (yield from _load(player, appliance)):
            for _ in range(5):
                yield from player.do("wait")
                if re.search(r"steam|gaseous|on fire", (yield from player.do(f"look in {POT} in {appliance.name}"))):
                    return
            yield from player.do(f"pick up {POT} in {appliance.name}")


def _changes_before(player: Player, name: str, limit: float, *, heat: bool) -> Generator[str, str, bool]:
    """Heat or cool the pot past `limit` degrees. Return whether the substance changed its state on the way."""
    appliance, loaded = _STOVE if heat else _FREEZER, False
    for _ in range(_MAX_READINGS):
        reading = _READING.search((yield from player.do(f"use thermometer on {name} in {POT}")))
        if not reading:  # The parser does not know the old name of a substance that has changed its state.
            if loaded and (yield from _name_in_pot(player)) not in ("", name):
                return True
            raise PlanFailedError(f"the thermometer gave no reading for {name}")
        degrees_left = (limit - int(reading[1])) * (1 if heat else -1)
        if degrees_left < 0:
            return loaded and expect(_IN_POT, (yield from player.do("look around")))[1].strip() != name
        if not loaded:
            loaded = yield from _load(player, appliance)
            if not loaded:
                raise PlanFailedError(f"the {appliance.name} is broken")
        elif degrees_left > _MOST_DEGREES_PER_WAIT[appliance]:
            yield from player.do("wait")
    raise PlanFailedError(f"{name} did not reach {limit} degrees")
