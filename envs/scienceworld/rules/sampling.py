"""Drawing a plausible action for a state, and other words for an action.

The list of valid actions is too long to draw from quickly.
"""

from random import Random

from wmgym.envs.scienceworld.rules.commands import parse
from wmgym.envs.scienceworld.rules.names import in_sight, own_names, title
from wmgym.envs.scienceworld.rules.state import State
from wmgym.envs.scienceworld.rules.world import World, terminals

_AMBIGUOUS_SHARE = 0.2
"""The share of ambiguous actions that are kept. Their menus are long."""
_ACTION_WEIGHTS = {
    "look around|look around|look around|inventory|inventory|look": 10,
    "focus on {goal}|focus on {goal}|focus on {any}|focus on {touched}|focus on {alive}|focus on {box}": 16,
    "look at {any}|examine {any}|look at {touched}|look at {goal}|look in {holder}|look in {touched}|read {paper}": 12,
    "pick up {movable}|pick up {movable}|pick up {goal}|pick up {alive}|take {movable}|pick up {any}": 12,
    "move {held} to {holder}|move {movable} to {holder}|put {held} in {holder}|put down {held}|drop {held}": 9,
    "move {focus} to {box}|move {focus} to {box}|move {held} to {box}|move {goal} to {box}|move {goal} to {holder}": 9,
    "open {closable}|open {closable}|close {closable}|open door to {room}|close door to {room}|open {any}": 6,
    "activate {device}|activate {device}|deactivate {device}|turn on {device}|activate {any}": 5,
    "go to {room}|go {room}|teleport to {anywhere}|teleport to {anywhere}|go to {anywhere}|teleport {anywhere}": 6,
    "use thermometer on {goal}|use thermometer on {any}|use {held} on {any}|use {held} on {touched}": 4,
    "pour {vessel} into {holder}|pour {vessel} in {vessel}|pour {liquid} into {vessel}|dunk {vessel} in {holder}": 7,
    "mix {touched}|mix {vessel}": 2,
    "connect {end} to {end}|connect {end} to {end}|connect {goal} to {end}|connect {end} to {goal}": 6,
    "wait|wait1|wait1|eat {movable}|task|disconnect {touched}": 4,
}


def draw_action(state: State, rng: Random) -> str:
    """Return an action on things in sight, under any of the names that the engine accepts for them."""
    if state.menu:
        return str(rng.randrange(len(state.menu)))
    world, progress = state.world, state.progress
    seen = [thing for thing in world.memo(world.room, in_sight) if not world[thing].is_a("Terminal")]
    wanted = {str(value).lower() for goal in progress.task.ordered for value in goal.asks.values()}
    tests = {
        "any": lambda thing: world[thing].name not in ("air", "agent", "inventory") or rng.random() < 0.2,
        "goal": lambda thing: world[thing].name.lower() in wanted or world[thing].kind.slope,
        "focus": lambda thing: thing == progress.focus,
        "touched": lambda thing: thing in world.named,
        "held": lambda thing: world[thing].parent == world.inventory,
        "alive": lambda thing: world[thing].kind.species,
        "box": lambda thing: world[thing].is_a("AnswerBox"),
        "paper": lambda thing: world[thing].is_a("Document"),
        "holder": lambda thing: world[thing].kind.holds and thing != world.agent,
        "vessel": lambda thing: world[thing].kind.holds and world[thing].kind.movable,
        "liquid": lambda thing: world[thing].phase == "liquid",
        "movable": lambda thing: world[thing].kind.movable and world[thing].phase != "gas",
        "closable": lambda thing: world[thing].kind.closable,
        "device": lambda thing: world[thing].kind.switchable,
        "end": lambda thing: not world[thing + 1].kind.hidden,
    }

    def fill(slot: str) -> str:
        """Raise `IndexError` if nothing fits the slot."""
        if slot == "room":
            return world[world.beyond(rng.choice(world[world.room].portals), world.room)].name
        if slot == "anywhere":
            return rng.choice(list(world.rooms))
        number = rng.choice(list(filter(tests[slot], seen)))
        return _draw_name(world, rng.choice(terminals(number)) if slot == "end" else number, rng)

    while True:
        pattern = rng.choice(rng.choices(list(_ACTION_WEIGHTS), list(_ACTION_WEIGHTS.values()))[0].split("|"))
        try:
            action = " ".join(fill(word[1:-1]) if word.startswith("{") else word for word in pattern.split())
        except IndexError:
            continue
        if rng.random() < _AMBIGUOUS_SHARE or len(parse(world, action)) < 2:
            return action


def reword(world: World, action: str, rng: Random) -> str:
    """Return the same command with other names for its things, or perhaps another verb. Keep it if that fails."""
    commands = parse(world, action)
    if len(commands) != 1 or not commands[0].things:
        return action
    known = commands[0].action
    typed = max((verb for verb in known.verbs if action.lower().startswith(verb)), key=len, default=known.name)
    verb = rng.choice(known.verbs) if rng.random() < 0.2 else typed
    mostly_the_first = known.prepositions[:1] * 3 + known.prepositions
    preposition = f" {rng.choice(mostly_the_first or ('',))} "
    reworded = f"{verb} {preposition.join(_draw_name(world, thing, rng) for thing in commands[0].things)}"
    return reworded if parse(world, reworded) == commands else action


def _draw_name(world: World, number: int, rng: Random) -> str:
    thing, roll = world[number], rng.random()
    if thing.is_a("Terminal"):
        owner = world[thing.owner].name
        return f"{owner} {thing.name}" if roll < 0.7 else f"{thing.name} {rng.choice(('in', 'on'))} {owner}"
    name = title(thing) if roll < 0.65 and not thing.kind.ends else rng.choice(sorted(own_names(world, number)))
    return f"{name} in {world[thing.parent].name}" if thing.parent and rng.random() < 0.2 else name
