"""One tick in the life of an animal, a plant, a flower or a bee."""

from wmgym.envs.scienceworld.rules.names import in_sight, plant_title
from wmgym.envs.scienceworld.rules.variations import product
from wmgym.envs.scienceworld.rules.world import Genes, World, terminals

_MILD_TEMPERATURES = (0, 50)
_DEADLY_HARDSHIP = 5
"""A plant dies after this many ticks without soil, or too hot or too cold."""
_TICKS_TO_FRUIT = 5
_MAX_POLLEN_ON_BEE = 6


def age(world: World, thing: int) -> None:
    """Age an animal. Its last stage is death."""
    animal = world[thing]
    if animal.stage == len(animal.kind.stages) - 1:
        world.spill(thing)
    elif animal.timer + 1 < animal.kind.stages[animal.stage].duration:
        world.count(thing, timer=animal.timer + 1)
    else:
        _enter_stage(world, thing, animal.stage + 1)


def _enter_stage(world: World, thing: int, stage: int) -> None:
    world.change(thing, stage=stage, timer=0, hardships=(0, 0, 0))


# Plants


def grow(world: World, thing: int) -> None:
    """Grow a plant, which needs water and soil beside it."""
    plant = world[thing]
    name, is_seed = plant_title(plant), plant.stage_name == "seed"
    if (plant.name, plant.edible) != (name, is_seed):
        world.change(thing, name=name, edible=is_seed)
    if plant.stage_name == "dead":
        _wither(world, thing)
        return
    water, soil = _find_beside(world, thing, "water"), _find_beside(world, thing, "soil")
    is_young = plant.stage_name in ("seed", "seedling")
    if water is not None and not is_young:
        _drink(world, water)
    if not is_seed:
        _endure(world, thing, has_water=water is not None, has_soil=soil is not None)
    stage = plant.kind.stages[plant.stage]
    is_watered = water is not None or (not is_young and plant.hardships[0] + 1 < stage.drought // 2)
    if soil is None or not is_watered:
        return
    if plant.timer + 1 < stage.duration:
        world.count(thing, timer=plant.timer + 1)
    elif stage.name == "reproducing":
        world.count(thing, timer=0)
        if not world.contents_of_class(thing, "Flower"):
            world.create(product("flower"), thing, owner=thing)
    else:
        if water is not None and is_young:
            _drink(world, water)
        _enter_stage(world, thing, plant.stage + 1)


def _find_beside(world: World, thing: int, name: str) -> int | None:
    parent = world[thing].parent
    neighbours = () if parent is None else world[parent].contents
    return next((other for other in neighbours if world.things[other].name == name), None)


def _drink(world: World, water: int) -> None:
    """Use up water. A self-watering pot makes more at every tick, so the water's number is used again."""
    world.delete(water)
    if world.named.isdisjoint((water, *terminals(water))):
        world.used_up += (water,)


def _endure(world: World, thing: int, *, has_water: bool, has_soil: bool) -> None:
    """Count a plant's hardships. They make it look unwell, and then kill it."""
    plant = world[thing]
    coldest, hottest = _MILD_TEMPERATURES
    needs_met = (has_water, has_soil, coldest < world.temperatures[thing] < hottest)
    dry, soilless, extreme = (0 if met else ticks + 1 for met, ticks in zip(needs_met, plant.hardships, strict=True))
    drought = plant.kind.stages[plant.stage].drought
    world.count(thing, hardships=(dry, soilless, extreme))
    if plant.sickly != (dry >= drought // 2 or soilless >= _DEADLY_HARDSHIP // 2 or extreme > 0):
        world.change(thing, sickly=not plant.sickly)
    if dry >= drought or max(soilless, extreme) >= _DEADLY_HARDSHIP:
        _enter_stage(world, thing, len(plant.kind.stages) - 1)


def _wither(world: World, plant: int) -> None:
    """Drop all that is on a dead plant. Its flowers vanish, but not what is in them."""
    world.count(plant, dead=True)
    if (parent := world[plant].parent) is not None:
        for content in world[plant].contents:
            world.put(content, parent)
            if world[content].is_a("Flower"):
                world.spill(content)
                world.delete(content)


# Flowers


def bloom(world: World, thing: int) -> None:
    """Make pollen and accept the pollen of another plant of the species. A pollinated flower turns into a fruit."""
    flower = world[thing]
    if flower.timer:
        world.count(thing, timer=flower.timer + 1)
        if flower.timer >= _TICKS_TO_FRUIT and flower.parent is not None:
            _bear_fruit(world, thing)
        return
    if all(world[pollen].owner != flower.owner for pollen in world.contents_of_class(thing, "Pollen")):
        world.create(product("pollen"), thing, owner=flower.owner)
    for content in world[thing].contents:
        for pollen in [content] if world[content].is_a("Pollen") else world.contents_of_class(content, "Pollen"):
            father = world[pollen].owner
            if father != flower.owner and world[father].kind.species == world[flower.owner].kind.species:
                world.delete(pollen)
                world.change(thing, timer=1, genes=world[father].genes)
                return


def _bear_fruit(world: World, thing: int) -> None:
    flower = world[thing]
    mother = world[flower.owner]
    genes = _cross(world, mother.genes, flower.genes)
    if mother.is_a("RandomGeneticsPlants"):
        for _ in range(2 * len(genes)):  # The engine draws random genes for the seed, and then discards them.
            world.draw(2)
    world.create(product(mother.kind.species), flower.parent, genes=genes)
    world.spill(thing)
    world.delete(thing)


def _cross(world: World, mother: Genes, father: Genes) -> Genes:
    """For each trait, shuffle the four cells of the Punnett square and take the first."""
    child = []
    for mothers_alleles, fathers_alleles in zip(mother, father, strict=True):
        cells = [(first, second) for first in mothers_alleles for second in fathers_alleles]
        for last in (3, 2, 1):
            other = world.draw(last + 1)
            cells[last], cells[other] = cells[other], cells[last]
        child.append(cells[0])
    return tuple(child)


# Bees


def fly(world: World, bee: int) -> None:
    """Toss a coin between moving on and working. A bee's work is to enter a flower, or to gather the pollen there."""
    heads, place = world.draw(2), world[bee].parent
    if place is None:
        return
    if not world[place].is_a("Flower"):
        if not heads:
            _move_on(world, bee, place)
        elif flowers := world.memo(place, _flowers_in_sight):
            world.put(bee, flowers[world.draw(len(flowers))])
    elif heads:
        _move_on(world, bee, place)
    else:
        pollen = world.contents_of_class(place, "Pollen")
        if pollen and len(world.contents_of_class(bee, "Pollen")) < _MAX_POLLEN_ON_BEE:
            world.put(pollen[world.draw(len(pollen))], bee)


def _flowers_in_sight(world: World, place: int) -> list[int]:
    return [thing for thing in world.memo(place, in_sight) if world[thing].is_a("Flower")]


def _move_on(world: World, bee: int, place: int) -> None:
    """Fly through an open door or drain, or else out of open containers and into the room."""
    if exits := [portal for portal in world[place].portals if world[portal].is_open]:
        world.put(bee, world.beyond(exits[world.draw(len(exits))], place))
    elif world[place].is_open and not world[place].is_a("Location"):
        for container in world.containers(place):
            if world[container].is_a("Location"):
                world.put(bee, container)
                return
            if not world[place].is_open:  # The outermost container does not hold a bee back, even if it is closed.
                return
            place = container
