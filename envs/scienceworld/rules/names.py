"""What things are called, and which things the agent can refer to."""

import re
from collections import Counter
from collections.abc import Callable, Iterable

from wmgym.envs.scienceworld.rules.jvm import next_int, set_order
from wmgym.envs.scienceworld.rules.world import ByClass, Fire, Thing, World, terminals

_CONTAINING = " containing "
_RENAMING_ROUNDS = 10


def title(thing: Thing) -> str:
    """Return the name under which the engine prints a thing."""
    kind, name = thing.kind, thing.name
    if kind.ends:
        return "door between {} and {}".format(*kind.ends)
    if kind.slope:
        name = f"{name} {kind.slope.suffix}".strip()
    elif kind.stages and thing.is_a("Animal"):
        stage = kind.stages[thing.stage]
        name = stage.title or (f"{kind.species} egg" if stage.name == "egg" else f"{stage.name} {kind.species}")
    return _with_fire(name, thing.fire)


def _with_fire(name: str, fire: Fire) -> str:
    if fire is Fire.UNBURNT:
        return name
    return f"{name} (on fire)" if fire is Fire.BURNING else f"burned {name}"


def plant_title(plant: Thing) -> str:
    """Return a name such as "apple seed", "apple tree" or "pea plant"."""
    form = "seed" if plant.stage_name == "seed" else "tree" if plant.is_a("FruitingTree") else "plant"
    return _with_fire(f"{plant.kind.species} {form}", plant.fire)


def looks(plant: Thing, *trait_names: str) -> str:
    """Return the values that a plant shows for those of the traits that it has, such as "round green"."""
    traits = zip(plant.kind.traits, plant.genes, strict=True)
    values = {trait.name: trait.dominant if any(alleles) else trait.recessive for trait, alleles in traits}
    return " ".join(values[name] for name in trait_names if name in values)


def features(plant: Thing) -> str:
    """Return the traits that can be seen at the plant's stage, such as "round green" or " with a tall height"."""
    if plant.stage_name == "seed":
        return looks(plant, "seed shape", "seed color")
    height, leaves = looks(plant, "plant height"), looks(plant, "leaf size", "leaf shape")
    phrases = [phrase for value, phrase in ((height, f"a {height} height"), (leaves, f"{leaves} leaves")) if value]
    return f" with {' and '.join(phrases)}" if phrases and plant.stage_name in ("adult", "reproducing") else ""


def own_names(world: World, thing: int) -> set[str]:
    """Return the names of a thing, in lower case. Each may be followed by "in" or "on" and its container's name."""
    return {name.lower() for name in _NAMERS[world[thing].kind.classes](world, thing) if name.strip()}


def _names_from_table(world: World, thing: int) -> Iterable[str]:
    kind, name, fire = world[thing].kind, world[thing].name, world[thing].fire
    templates = kind.texts[fire].names
    names = [template.replace("{name}", name) for template in templates if _CONTAINING not in template]
    if len(names) == len(templates):
        return names
    contents = " and ".join(sorted({title(world[content]) for content in world.shown(thing)})) or "nothing"
    return names + [f"{name}{_CONTAINING}{contents}" for name in names]


def _terminal_names(world: World, terminal: int) -> Iterable[str]:
    name, owner = world[terminal].name, world[world[terminal].owner].name
    return "terminal", name, f"{name} on {owner}", f"{owner} {name}"


def _door_names(world: World, door: int) -> Iterable[str]:
    first, second = world[door].kind.ends
    if door not in world[world.room].portals:
        return "door", f"door from {first} to {second}", f"door from {second} to {first}"
    other = world[world.beyond(door, world.room)].name
    return "door", f"door to {other}", f"{other} door"


def _drain_names(world: World, drain: int) -> Iterable[str]:
    fixture = world[world[drain].owner]
    return ("drain", f"{fixture.name} drain") if fixture.parent == world.room else ("drain",)


def _animal_names(world: World, thing: int) -> Iterable[str]:
    animal = world[thing]
    names = (animal.name, title(animal))
    others = (animal.kind.species,) if animal.is_a("Bee") else (f"{animal.stage_name} {name}" for name in names)
    return "living thing", "organism", *names, *others


def _plant_names(world: World, thing: int) -> Iterable[str]:
    plant = world[thing]
    stage, full_name = plant.stage_name, plant_title(plant)
    names = {plant.name, title(plant), full_name}
    names |= {f"{name} in the {stage} stage" for name in names}
    names |= {"living thing", "organism", f"{stage} plant", f"{stage} {full_name}"}
    if plant.genes:
        names.add(plant.kind.species)
        if prefix := features(plant).removeprefix(" with a ").strip():
            # The engine reads the name as a pattern, so a name with "(on fire)" in it does not match itself.
            names |= {re.sub(full_name, f"{prefix} {full_name}", name) for name in names}
    return names | {f"sick {name}" for name in names if plant.sickly}


def _flower_names(world: World, flower: int) -> Iterable[str]:
    names = list(_names_from_table(world, flower))
    return names + [f"wilting {name}" for name in names if world[flower].timer]


def _pollen_names(world: World, thing: int) -> Iterable[str]:
    pollen = world[thing]
    return "pollen", pollen.name, title(pollen), f"{world[pollen.owner].kind.species} pollen"


_NAMERS = ByClass[Callable[[World, int], Iterable[str]]](
    {
        "Terminal": _terminal_names,
        "Door": _door_names,
        "LiquidDrain": _drain_names,
        "Animal": _animal_names,
        "Plant": _plant_names,
        "Flower": _flower_names,
        "Pollen": _pollen_names,
    },
    default=_names_from_table,
)


# What is within reach, in the engine's order. The order numbers the menus, and decides where a bee lands.


def reachable(world: World, container: int) -> list[int]:
    """Return what is in a thing or in open containers within it, with all terminals, drains and doors."""
    found: list[int] = []
    for thing in world[container].contents:
        found.append(thing)
        if not world[thing].is_a("Terminal"):
            found += terminals(thing)
            if world[thing].is_open:
                found += world.memo(thing, reachable)
    return set_order([*found, *world[container].portals])


def in_sight(world: World, container: int) -> list[int]:
    """Return what is in a thing or in open containers within it, without hidden terminals, drains or doors."""
    found: list[int] = []
    for thing in world.shown(container):
        found.append(thing)
        if world[thing].is_open:
            found += world.memo(thing, in_sight)
        elif not world[thing].is_a("Terminal"):
            found += [terminal for terminal in terminals(thing) if not world[terminal].kind.hidden]
    return set_order(found)


def with_exits(world: World, place: int) -> list[int]:
    """Return a place, followed by each of its doors or drains and the place behind it."""
    return [place, *(thing for portal in world[place].portals for thing in (portal, world.beyond(portal, place)))]


def pick_names(world: World, things: list[int], seed: int) -> tuple[list[str], int]:
    """Return the name that the engine lists for each thing, and its next random seed.

    That name is the first in the alphabet that no other thing has. If there is none, the engine picks at random.
    """
    choices = [sorted(_all_names(world, thing)) for thing in things]
    counts = Counter(name for names in choices for name in names)
    choices = [[name for name in names if counts[name] == 1] or names for names in choices]
    picks = [0] * len(things)
    unsettled = [i for i, names in enumerate(choices) if counts[names[0]] > 1]
    for attempt in range(2 * _RENAMING_ROUNDS):
        uses = Counter(choices[i][picks[i]] for i in unsettled)
        for i in unsettled:
            if uses[choices[i][picks[i]]] == 1:
                continue
            if attempt < _RENAMING_ROUNDS:
                picks[i] = (picks[i] + 1) % len(choices[i])
            else:
                seed, picks[i] = next_int(seed, len(choices[i]))
    return [names[pick] for names, pick in zip(choices, picks, strict=True)], seed


def _all_names(world: World, thing: int) -> set[str]:
    names, parent = own_names(world, thing), world[thing].parent
    places = () if parent is None else own_names(world, parent)
    return names | {f"{name} {word} {place}" for name in names for word in ("in", "on") for place in places}
