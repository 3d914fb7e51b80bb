"""Plans for the tasks about animals and plants."""

import re
from collections.abc import Generator

from wmgym.envs.common.agents import ActionGenerator
from wmgym.envs.scienceworld.scripted.player import PlanFailedError, Player, expect

_BY_LIFESPAN = (
    "dragonfly|moth|butterfly|ant|chameleon|mouse|hedgehog|chipmunk|rabbit|blue jay|dove|frog|toad|beaver|wolf"
    "|turtle|brown bear|parrot|elephant|crocodile|giant tortoise"
)
_ANIMAL = re.compile(rf"^\tan? ((?:baby |juvenile |adult )?({_BY_LIFESPAN})(?: egg)?)$", re.MULTILINE)
_POTTED_PLANT = re.compile(r"(flower pot \d) \(containing (?:soil, )?an? ([a-z]+ (?:tree|plant)) in the ([a-z]+) stage")
_NON_LIVING = re.compile(
    r"^\tan? (axe|shovel|jug|chair|painting|picture|book shelf|finger painting|drawing)\b", re.MULTILINE
)
_FLOWER_POT = re.compile(r"(flower pot \d) \(containing ([^)]*)\)")
_FLOWER = r"you see: a ([a-z ]*)flower\b"
_LOOKS_OF_PART = {"plant": r"with an? (\w+) height", "leaf": r"(?:with|and) (\w+(?: \w+)?) leaves", "flower": _FLOWER}
_MAX_ANIMAL_WAITS = 12


def find_thing(player: Player, kind: str, box: str, room: str) -> ActionGenerator:
    """Focus on a thing of this kind, and carry it to the box."""
    pattern = {"plant": _POTTED_PLANT, "non-living thing": _NON_LIVING}.get(kind, _ANIMAL)
    match = expect(pattern, (yield from player.look_in("greenhouse" if kind == "plant" else "outside")))
    name = match[1]  # For a plant, this is its pot.
    yield from player.do(f"focus on {match[2]} in {name}" if kind == "plant" else f"focus on {name}")
    reply = yield from player.do(f"pick up {name}")
    taken = re.match(r"You move the (.+) to the inventory", reply)
    yield from player.go(room)
    yield from player.do(f"move {taken[1] if taken else name} to {box}")


def compare_life_spans(player: Player, first: str, second: str | None) -> ActionGenerator:
    """Focus on the animal with the "longest" or "shortest" life span, as `first` and then `second` say."""
    animals = _ANIMAL.findall((yield from player.look_in("outside")))
    ranked = [name for name, _ in sorted(animals, key=lambda animal: _BY_LIFESPAN.split("|").index(animal[1]))]
    for extreme in (first, second):
        if extreme and ranked:
            yield from player.do(f"focus on {ranked[-1 if extreme == 'longest' else 0]}")


def watch_animal(player: Player, stage_count: str, animal: str) -> ActionGenerator:
    """Watch a young animal grow, and focus on it each time that it looks different."""
    yield from player.go("outside")
    stages: set[str] = set()
    for _ in range(_MAX_ANIMAL_WAITS):
        stage = expect(r"^an? ([a-z ]+)", (yield from player.do(f"look at {animal}")))[1]
        if stage not in stages:
            stages.add(stage)
            yield from player.do(f"focus on {animal}")
        if len(stages) == int(stage_count):
            return
        yield from player.do("wait")


def order_plant_stages(player: Player, plant: str, room: str) -> ActionGenerator:
    """Focus on a potted plant in each stage. The plants keep growing, so a stage may need a short wait."""
    yield from player.go(room)
    for stage in ("seed", *(f"tree in the {name} stage" for name in ("seedling", "adult", "reproducing"))):
        pattern = rf"(self watering flower pot \d) \(containing [^\n]*?{plant} {stage}"
        pot = (yield from player.wait_for(pattern, wait="wait1", times=12))[1]
        yield from player.do(f"focus on {plant} {stage.split()[0]} in {pot}")


def grow_plant(player: Player, plant: str, seed_room: str) -> ActionGenerator:
    """Sow a seed, focus on it, and water it until it reproduces."""
    yield from _fetch_seeds(player, seed_room)
    [pot] = yield from _prepare_pots(player, 1)
    yield from player.do(f"move {plant} seed in seed jar to {pot}")
    yield from player.do(f"focus on {plant} seed in {pot}")
    yield from _keep_watered(player, pot)
    yield from player.wait_for("reproducing stage")


def grow_fruit(player: Player, fruit: str, seed_room: str) -> ActionGenerator:
    """Grow two trees, cross them, and focus on the fruit."""
    yield from _fetch_seeds(player, seed_room)
    pots = yield from _prepare_pots(player, 2)
    yield from _cross_two_plants(player, fruit, *pots)
    yield from player.wait_for(rf"you see: [^.]*\b{fruit}[,.]")
    yield from player.do(f"focus on {fruit} in {fruit} tree")


def find_dominant_trait(
    player: Player, trait: str, part: str, plant: str, dominant_box: str, recessive_box: str
) -> ActionGenerator:
    """Cross the two pure-bred plants in the seed jar. Their offspring shows the dominant trait.

    Args:
        player: The player of this episode.
        trait: The word for the trait, such as "tall".
        part: Where the trait shows: "seed", "plant", "leaf" or "flower".
        plant: The kind of plant, such as "pea".
        dominant_box: The answer if the trait is dominant.
        recessive_box: The answer if the trait is recessive.
    """
    father, mother, spare = yield from _prepare_pots(player, 3)
    yield from _cross_two_plants(player, plant, father, mother)
    looks = yield from player.wait_for(rf"you see: [^.]*?a ([a-z ]*){plant} seed")
    if part != "seed":
        yield from player.do(f"move {plant} seed to {spare}")
        yield from _keep_watered(player, spare)
        looks = yield from player.wait_for(_in_pot(spare, _LOOKS_OF_PART[part]))
    if not looks[1].strip():
        raise PlanFailedError(f"the {part} shows no trait")
    yield from player.do(f"focus on {dominant_box if trait in looks[1].split() else recessive_box}")


def _fetch_seeds(player: Player, room: str) -> ActionGenerator:
    yield from player.go(room)
    yield from player.do("pick up seed jar")


def _prepare_pots(player: Player, count: int) -> Generator[str, str, list[str]]:
    """Return the names of `count` flower pots in the greenhouse, after adding soil to the pots that have none."""
    view = yield from player.look_in("greenhouse")
    contents = dict(_FLOWER_POT.findall(view)[:count])
    if len(contents) < count:
        raise PlanFailedError(f"the greenhouse does not have {count} flower pots")
    without_soil = [pot for pot, inside in contents.items() if "soil" not in inside]
    if without_soil and "\tsoil" in view:
        yield from player.do(f"move soil in greenhouse to {without_soil.pop()}")
    if without_soil:
        yield from player.go("greenhouse" if "\ta shovel" in view else "outside")
        yield from player.do("pick up shovel")
        yield from player.go("outside")
        for _ in without_soil:
            yield from player.do("use shovel on ground")
            yield from player.do("pick up soil in outside")
        yield from player.go("greenhouse")
        for pot in without_soil:
            yield from player.do(f"move soil in inventory to {pot}")
    return list(contents)


def _keep_watered(player: Player, *pots: str) -> ActionGenerator:
    """Leave the pots under the running tap."""
    for pot in pots:
        yield from player.do(f"move {pot} to sink")
    yield from player.do("activate sink")


def _cross_two_plants(player: Player, plant: str, father: str, mother: str) -> ActionGenerator:
    """Grow a plant in each of two pots, and carry pollen from the first flower to the second by hand."""
    for pot in (father, mother):
        yield from player.do(f"move {plant} seed in seed jar to {pot}")
    yield from _keep_watered(player, father, mother)
    for pot in (father, mother):
        yield from player.wait_for(_in_pot(pot, _FLOWER))
    yield from player.do("move pollen to flower", prefer=rf"{father}.* to .*{mother}")


def _in_pot(pot: str, pattern: str) -> str:
    """Return a pattern that matches only within the description of this pot."""
    return rf"{pot} \(containing (?:(?!flower pot).)*?{pattern}"
