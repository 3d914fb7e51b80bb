"""The task's goals and score."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from wmgym.core.records import Json, Outcome
from wmgym.envs.scienceworld.rules.circuits import trace
from wmgym.envs.scienceworld.rules.commands import Command
from wmgym.envs.scienceworld.rules.names import title
from wmgym.envs.scienceworld.rules.variations import Goal, Task
from wmgym.envs.scienceworld.rules.world import Fire, Thing, World, terminals

Asks = Mapping[str, Json]
_MAX_CONTAINERS = 20
_MAX_PARTS_IN_CIRCUIT = 10
_REMEMBERED_ACTIONS = ("look at", "read", "use")


@dataclass(kw_only=True, eq=False, slots=True)
class Progress:
    """How far the agent has got with its task. A step changes a `copy`.

    Attributes:
        reached: How many of the ordered goals are behind the agent.
        pending: The bonus goals that are not yet met.
        keys: The keys of the goals that are met.
        focus: The thing that the agent last focused on. Ordered goals are judged only while there is one.
        subject: The thing that met the last ordered goal.
        past: The commands so far that a goal can ask for.
        notes: What goals remember, such as the temperature at which they first saw the focus.
        first_score: The score before the first action.
    """

    task: Task
    pending: tuple[Goal, ...]
    reached: int = 0
    failed: bool = False
    keys: frozenset[str] = frozenset()
    focus: int | None = None
    subject: int | None = None
    past: tuple[Command, ...] = ()
    notes: dict[Goal | str, Any] = field(default_factory=dict)
    first_score: float = 0.0

    def copy(self) -> Progress:
        """Return a progress that can change without changing this one."""
        return replace(self, notes=self.notes.copy())

    @property
    def outcome(self) -> Outcome:
        """Whether the task is won, lost or ongoing."""
        if self.failed:
            return Outcome.FAILURE
        return Outcome.SUCCESS if self.reached == len(self.task.ordered) else Outcome.ONGOING

    @property
    def score(self) -> float:
        """The engine's score: -100 after a failure, and otherwise 0 to 100."""
        if self.failed:
            return -100.0
        ordered, bonus = len(self.task.ordered), len(self.task.bonus)
        extra = 0.0
        for _ in range(bonus - len(self.pending)):  # Added one by one, so that halves round as in the engine.
            extra += 1 / (ordered + 1) / bonus
        return float(round(100 * min(self.reached / ordered + extra, 1.0)))

    def record(self, command: Command) -> None:
        """Note a command, whether or not it was refused."""
        if command.name == "focus on":
            (self.focus,) = command.things
        elif command.name in _REMEMBERED_ACTIONS:
            self.past += (command,)

    def judge(self, world: World) -> None:
        """Mark the goals that the world now meets."""
        while self._advance(world):
            pass
        unmet = world.memo(world.room, _unmet_room_goals)
        while met := [
            goal
            for goal in self.pending
            if goal not in unmet and goal.after <= self.keys and self._earn_bonus(world, goal, unmet)
        ]:
            self.pending = tuple(goal for goal in self.pending if goal not in met)

    def _advance(self, world: World) -> bool:
        """Try the next ordered goal, and the later ones if it may be skipped. Return whether one was met."""
        if self.focus is None:
            return False
        for position, goal in enumerate(self.task.ordered[self.reached :], self.reached):
            outcome = self._judge_goal(world, goal) if goal.after <= self.keys else Outcome.ONGOING
            if outcome is Outcome.SUCCESS:
                self.reached, self.subject, self.keys = position + 1, self.focus, self.keys | {goal.key}
                self.focus = None if goal.drops_focus else self.focus
                return True
            self.failed |= outcome is Outcome.FAILURE
            if outcome is Outcome.FAILURE or not goal.skippable:
                break
        return False

    def _earn_bonus(self, world: World, goal: Goal, unmet: set[Goal]) -> bool:
        if self._judge_goal(world, goal) is not Outcome.SUCCESS:
            if goal.kind in _ROOM_GOALS and goal.kind not in _BEYOND_THE_ROOM:
                unmet.add(goal)
            return False
        self.keys |= {goal.key}
        return True

    def _judge_goal(self, world: World, goal: Goal) -> Outcome:
        if test := _ROOM_GOALS.get(goal.kind):
            return _met_if(test(world, goal.asks))
        if remembering_test := _REMEMBERING_GOALS.get(goal.kind):
            return _met_if(remembering_test(world, goal, self))
        if self.focus is None:
            return Outcome.ONGOING
        same_thing = goal.asks.get("sameAsLastObj") or goal.asks.get("sameAsLastDevice") or goal.kind in _ABOUT_SUBJECT
        if same_thing and self.subject not in (None, self.focus):
            return Outcome.ONGOING
        return _FOCUS_GOALS[goal.kind](Focus(world, self.focus, self.notes), goal)


def _unmet_room_goals(world: World, room: int) -> set[Goal]:
    """Return an empty cache for the goals that are found unmet. The world keeps it until the room changes."""
    return set()


def _met_if(condition: object) -> Outcome:
    return Outcome.SUCCESS if condition else Outcome.ONGOING


def _is_called(thing: Thing, name: str) -> bool:
    return name.lower() in (thing.name.lower(), title(thing).lower())


# Goals about the thing in focus. Only these can lose the task.


@dataclass(frozen=True, slots=True)
class Focus:
    """The thing in focus, with what a goal needs to judge it."""

    world: World
    number: int
    notes: dict[Goal | str, Any]

    @property
    def thing(self) -> Thing:
        """The state of the thing."""
        return self.world[self.number]

    @property
    def temperature(self) -> float:
        """The temperature of the thing, which means nothing if it has no material."""
        return self.world.temperatures[self.number]


def _answer(is_right: Callable[[Thing, Asks], object]) -> Callable[[Focus, Goal], Outcome]:
    """Return the test of a goal in which the focus is the agent's answer."""
    return lambda focus, goal: _right_or_wrong(is_right(focus.thing, goal.asks), goal)


def _right_or_wrong(is_right: object, goal: Goal) -> Outcome:
    if is_right:
        return Outcome.SUCCESS
    return Outcome.FAILURE if goal.asks.get("failIfWrong", True) else Outcome.ONGOING


def _find(focus: Focus, goal: Goal) -> Outcome:
    return _right_or_wrong(focus.thing.name.lower() == goal.asks["objectName"].lower(), goal)


def _is_plane(thing: Thing, **features: str) -> bool:
    slope = thing.kind.slope
    return bool(slope and thing.name == "inclined plane" and features.items() <= slope._asdict().items())


def _non_living(focus: Focus, goal: Goal) -> Outcome:
    return Outcome.FAILURE if focus.thing.is_a("LivingThing") else _met_if(focus.thing.kind.movable)


def _in_container(focus: Focus, goal: Goal) -> Outcome:
    names = [focus.world[thing].name for thing in islice(focus.world.containers(focus.number), _MAX_CONTAINERS)]
    if any(name in names for name in goal.asks["failureContainers"]):
        return Outcome.FAILURE
    return _met_if(goal.asks["containerName"].lower() in map(str.lower, names))


def _in_box_for_temperature(focus: Focus, goal: Goal) -> Outcome:
    asks, parent = goal.asks, focus.thing.parent
    box = None if parent is None or not focus.thing.kind.material else focus.world[parent].name
    if box == asks["containerNameAbove"]:
        return _right_or_wrong(focus.temperature >= asks["tempThreshold"], goal)
    if box == asks["containerNameBelow"]:
        return _right_or_wrong(focus.temperature <= asks["tempThreshold"], goal)
    return Outcome.ONGOING


def _in_state(focus: Focus, goal: Goal) -> Outcome:
    is_burning = goal.asks["combustionAllowed"] and focus.thing.fire is Fire.BURNING
    return _met_if(focus.thing.phase == goal.asks["changeToState"] or is_burning)


def _note_state(focus: Focus, goal: Goal) -> Outcome:
    if focus.thing.phase:
        focus.notes["phase"] = focus.thing.phase
    return _met_if(focus.thing.phase)


def _temperature_moved(focus: Focus, goal: Goal) -> Outcome:
    if not focus.thing.kind.material:
        return Outcome.ONGOING
    first = focus.notes.setdefault(goal, focus.temperature)
    if "minTempIncreaseC" in goal.asks:
        return _met_if(focus.temperature >= first + goal.asks["minTempIncreaseC"])
    return _met_if(focus.temperature <= first - goal.asks["minTempDecreaseC"])


def _in_stage(focus: Focus, goal: Goal) -> Outcome:
    is_species = goal.asks["lifeFormType"] in ("", focus.thing.kind.species)
    return _met_if(is_species and focus.thing.stage_name == goal.asks["lifeStageName"].lower())


def _in_circuit(focus: Focus, goal: Goal) -> Outcome:
    world = focus.world
    entries = () if focus.thing.is_a("Terminal") else trace(world, terminals(focus.number)[1])
    names = [world[world[entry].owner].name for entry in islice(entries, _MAX_PARTS_IN_CIRCUIT)]
    return _right_or_wrong(goal.asks["connectedPartName"] in names, goal)


_FOCUS_GOALS: dict[str, Callable[[Focus, Goal], Outcome]] = {
    "GoalFind": _find,
    "GoalFindAnswerBox": lambda focus, goal: _find(focus, goal) if focus.thing.is_a("AnswerBox") else Outcome.ONGOING,
    "GoalFindLivingThingStage": _answer(
        lambda thing, asks: (
            (thing.kind.species, thing.stage_name) == (asks["livingThingType"].lower(), asks["lifeStage"])
        )
    ),
    "GoalFindInclinedPlane": _answer(lambda thing, asks: _is_plane(thing, surface=asks["surfaceName"])),
    "GoalFindInclinedPlaneNamed": _answer(lambda thing, asks: _is_plane(thing, label=asks["additionalName"])),
    "GoalFocusOnLivingThing": _answer(lambda thing, asks: thing.is_a("LivingThing")),
    "GoalFocusOnAnimal": _answer(lambda thing, asks: thing.is_a("Animal")),
    "GoalFocusOnPlant": _answer(lambda thing, asks: thing.is_a("Plant")),
    "GoalFocusOnNonlivingThing": _non_living,
    "GoalObjectInContainer": _in_container,
    "GoalObjectInContainerByName": _in_container,
    "GoalContainerByTemperature": _in_box_for_temperature,
    "GoalChangeStateOfMatter": _in_state,
    "GoalIsStateOfMatter": _note_state,
    "GoalIsDifferentStateOfMatter": lambda focus, goal: _met_if(
        focus.thing.phase not in ("", focus.notes.get("phase"))
    ),
    "GoalTemperatureIncrease": _temperature_moved,
    "GoalTemperatureDecrease": _temperature_moved,
    "GoalLifeStage": _in_stage,
    "GoalActivateDevice": lambda focus, goal: _met_if(
        focus.thing.name == goal.asks["deviceName"] and focus.thing.is_on
    ),
    "GoalElectricallyConnected": _in_circuit,
}
_ABOUT_SUBJECT = frozenset(
    {
        "GoalObjectInContainer",
        "GoalObjectInContainerByName",
        "GoalContainerByTemperature",
        "GoalChangeStateOfMatter",
        "GoalIsStateOfMatter",
        "GoalIsDifferentStateOfMatter",
        "GoalElectricallyConnected",
    }
)
"""These goals count only while the focus is on the thing that met the last ordered goal."""


# Goals about the agent's room. They see into closed containers and the inventory.


def _everything_in(world: World, container: int) -> list[int]:
    return [found for thing in world.shown(container) for found in (thing, *world.memo(thing, _everything_in))]


def _index_by_name(world: World, room: int) -> dict[str, list[int]]:
    index = defaultdict(list)
    for thing in world.memo(room, _everything_in):
        for name in world.memo(thing, _goal_names):
            index[name].append(thing)
    return index


def _goal_names(world: World, thing: int) -> set[str]:
    return {world[thing].name.lower(), title(world[thing]).lower()}


def _numbers_in_room(world: World, name: str) -> Iterable[int]:
    return world.memo(world.room, _index_by_name).get(name.lower(), ())


def _in_room(world: World, name: str) -> list[Thing]:
    return [world[thing] for thing in _numbers_in_room(world, name)]


def _is_among(thing: Thing, names: list[str]) -> bool:
    return thing.name in names or title(thing) in names


def _are_alone_together(world: World, asks: Asks) -> bool:
    names = asks["objectNames"]
    containers = {thing.parent for name in names for thing in _in_room(world, name)} - {world.room}
    listings = (world.shown(container) for container in containers if container is not None)
    return any(
        len(things) == len(names) and all(_is_among(world[thing], names) for thing in things) for things in listings
    )


def _container_holds(world: World, asks: Asks) -> bool:
    containers = _numbers_in_room(world, asks["containerName"])
    return any(_is_among(world[thing], asks["validObjectNames"]) for box in containers for thing in world.shown(box))


def _count_stages(world: World, room: int) -> list[tuple[str, str]]:
    things = (world[thing] for thing in world.memo(room, _everything_in))
    return [(thing.kind.species, thing.stage_name) for thing in things if thing.kind.species]


def _has_enough_in_stage(world: World, asks: Asks) -> bool:
    wanted = (asks["lifeFormType"], asks["lifeStageName"].lower())
    return world.memo(world.room, _count_stages).count(wanted) >= asks["minNumToFind"]


def _is_on_wire(world: World, asks: Asks) -> bool:
    for thing in _numbers_in_room(world, asks["objectName"]):
        is_polarized = world[thing].is_a("PolarizedElectricalComponent")
        wanted = (asks["anode"], asks["cathode"]) if is_polarized else (asks["terminal1"], asks["terminal2"])
        ends = [end for end, is_wanted in zip(terminals(thing), wanted, strict=True) if is_wanted]
        if any(part.is_a("Wire") for part in _connected_parts(world, ends)):
            return True
    return False


def _connected_parts(world: World, ends: Iterable[int]) -> list[Thing]:
    return [world[world[link].owner] for end in ends if (link := world[end].link) is not None]


def _connected_wires(world: World, room: int) -> list[int]:
    return [thing for thing in world.memo(room, _everything_in) if world[thing].is_a("Wire") and world.is_wired(thing)]


def _wire_joins(world: World, *wanted: tuple[str, str]) -> bool:
    """Return whether one wire is connected to a part of each wanted class and name. An empty string allows any."""

    def fits(part: Thing, class_name: str, name: str) -> bool:
        return (not class_name or part.is_a(class_name)) and (not name or _is_called(part, name))

    joins = (_connected_parts(world, terminals(wire)) for wire in world.memo(world.room, _connected_wires))
    return any(all(any(fits(part, *each) for part in parts) for each in wanted) for parts in joins)


_ROOM_GOALS: dict[str, Callable[[World, Asks], object]] = {
    "GoalMoveToLocation": lambda world, asks: world[world.room].name == asks["locationToBeIn"],
    "GoalInRoomWithOpenDoor": lambda world, asks: any(world[door].is_open for door in world[world.room].portals),
    "GoalInRoomWithObject": lambda world, asks: _numbers_in_room(world, asks["objectName"]),
    "GoalObjectsInSingleContainer": _are_alone_together,
    "GoalSpecificObjectInDirectContainer": _container_holds,
    "GoalContainerOpen": lambda world, asks: any(box.is_open for box in _in_room(world, asks["containerName"])),
    "GoalActivateDeviceWithName": lambda world, asks: any(thing.is_on for thing in _in_room(world, asks["deviceName"])),
    "GoalDeactivateDeviceWithName": lambda world, asks: any(
        thing.kind.is_device and not thing.is_on for thing in _in_room(world, asks["deviceName"])
    ),
    "GoalTemperatureOnFire": lambda world, asks: any(
        thing.fire is Fire.BURNING for thing in _in_room(world, asks["objectName"])
    ),
    "GoalLifeStageAnywhere": _has_enough_in_stage,
    "GoalObjectConnectedToWire": _is_on_wire,
    "GoalWireConnectsObjectAndAnyPowerSource": lambda world, asks: _wire_joins(
        world, ("", asks["objectName"]), ("Generator", asks["powerSourceName"])
    ),
    "GoalWireConnectsObjectAndAnyLightBulb": lambda world, asks: _wire_joins(
        world, ("", asks["objectName"]), ("LightBulb", asks["lightBulbName"])
    ),
    "GoalWireConnectsPowerSourceAndAnyLightBulb": lambda world, asks: _wire_joins(
        world, ("Generator", ""), ("LightBulb", "")
    ),
}
_BEYOND_THE_ROOM = frozenset(("GoalInRoomWithOpenDoor", *(kind for kind in _ROOM_GOALS if "Wire" in kind)))
"""These goals look at doors, or at the far end of a wire. Those can change although nothing in the room does."""


# Goals about what has happened since they were first judged


def _has_left(world: World, goal: Goal, progress: Progress) -> bool:
    room = world[world.room].name
    return room == goal.asks["unlessInLocation"] or room != progress.notes.setdefault(goal, room)


def _has_stayed(world: World, goal: Goal, progress: Progress) -> bool:
    """The engine counts how often it asks, not ticks. It asks once, and once more if there is a focus."""
    if world[world.room].name != goal.asks["locationToBeIn"]:
        progress.notes[goal] = 0
        return False
    progress.notes[goal] = progress.notes.get(goal, 0) + (1 if progress.focus is None else 2)
    return progress.notes[goal] >= goal.asks["minSteps"]


def _done_since(goal: Goal, progress: Progress, name: str) -> list[tuple[int, ...]]:
    start = progress.notes.setdefault(goal, len(progress.past))
    return [command.things for command in progress.past[start:] if command.name == name]


def _has_used(world: World, goal: Goal, progress: Progress) -> bool:
    """It is enough for the engine if either the tool or the thing is the right one."""
    tool_name, thing_name = goal.asks["deviceName"].lower(), goal.asks["patientObjectName"].lower()
    uses = _done_since(goal, progress, "use")
    return any(
        world[tool].name.lower() == tool_name or title(world[thing]).lower() == thing_name for tool, thing in uses
    )


def _has_done(name: str, key: str) -> Callable[[World, Goal, Progress], bool]:
    return lambda world, goal, progress: any(
        _is_called(world[thing], goal.asks[key]) for (thing,) in _done_since(goal, progress, name)
    )


_REMEMBERING_GOALS: dict[str, Callable[[World, Goal, Progress], bool]] = {
    "GoalMoveToNewLocation": _has_left,
    "GoalStayInLocation": _has_stayed,
    "GoalPastActionExamineObject": _has_done("look at", "objectName"),
    "GoalPastActionReadObject": _has_done("read", "documentName"),
    "GoalPastActionUseObjectOnObject": _has_used,
}
