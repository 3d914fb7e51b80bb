"""Agents that see the hidden state and err on purpose, to make training and test data."""

from __future__ import annotations

from collections.abc import Callable
from random import Random

from wmgym.core.records import Scenario, Transcript
from wmgym.envs.alfworld import strays
from wmgym.envs.alfworld.errand import Errand, shortest_plan, solutions
from wmgym.envs.alfworld.goal import TREATMENTS
from wmgym.envs.alfworld.messages import REFUSAL
from wmgym.envs.alfworld.rules import RULES
from wmgym.envs.alfworld.state import State

MAX_ACTIONS = 200


class Walk:
    """One episode, worked out in advance with the rules."""

    def __init__(self, scenario: Scenario, rng: Random) -> None:
        self.start = self.state = State.initial(scenario)
        self.rng = rng
        self.actions: list[str] = []

    @property
    def over(self) -> bool:
        """Whether there is nothing more to work out."""
        return len(self.actions) >= MAX_ACTIONS or self.state.won

    def do(self, action: str) -> bool:
        """Add an action and say whether it worked."""
        if self.over:
            return False
        self.state, observation = RULES.step(self.state, action)
        self.actions.append(action)
        return observation != REFUSAL


def noisy(walk: Walk) -> None:
    """Follow the shortest path 40% of the time; else do something admissible, plausible or malformed."""
    rng = walk.rng
    while not walk.over:
        state, roll = walk.state, rng.random()
        if roll < 0.4 and (path := shortest_plan(state)):
            walk.do(path[0])
        elif roll < 0.8:
            walk.do(strays.valid(state, rng))
        else:
            walk.do((strays.plausible if roll < 0.96 else strays.malformed)(state, rng, walk.actions))


def explorer(walk: Walk) -> None:
    """Run errands that nearly meet the goal before those that do, straying on the way and checking on what moved."""
    rng = walk.rng
    distraction = rng.choice((0.15, 0.3, 0.4, 0.55))
    for _ in range(rng.choice((0, 0, 0, 2, 4, 12))):
        _visit(walk, rng.choice(list(walk.state.room.spots)))
    for _ in range(rng.choice((0, 1, 1, 2, 2, 3))):
        _run(walk, _near_miss(walk.state, rng), distraction)
    _finish(walk, distraction)


def rummager(walk: Walk) -> None:
    """Move things about among a few well-stocked receptacles and keep looking into them, then meet the goal."""
    rng, room = walk.rng, walk.state.room
    weights = [len(walk.state.contents(r)) + 0.1 + 2 * (room.kinds[r] == room.goal.place) for r in room.spots]
    haunts = rng.choices(list(room.spots), weights, k=rng.randint(2, 4))
    for _ in range(rng.randint(3, 11)):
        held = walk.state.holding
        receptacle = rng.choice([r for r in haunts if held is None or room.fits(held, r)] * 4 + haunts)
        _visit(walk, receptacle)
        things = walk.state.contents(receptacle)
        if held:
            walk.do(room.put_command(held, receptacle))
        elif things:
            weights = [0.2 + sum(room.fits(thing, r) for r in set(haunts) - {receptacle}) for thing in things]
            walk.do(f"take {rng.choices(things, weights)[0]} from {receptacle}")
        if rng.random() < 0.7:
            walk.do(f"examine {receptacle}" if rng.random() < 0.9 else "look")
    _finish(walk, distraction=0.1)


def _finish(walk: Walk, distraction: float) -> None:
    while not walk.over:
        for errand in walk.rng.choice(list(solutions(walk.state)) or [()]):
            _run(walk, errand, distraction)
        walk.do(strays.valid(walk.state, walk.rng))


def _near_miss(state: State, rng: Random) -> Errand:
    room, goal = state.room, state.room.goal
    movable = sorted({thing for thing, _ in state.inside} & room.traits["pickupable"]) or room.of_kind(goal.thing)
    suiting = [thing for thing in movable if any(room.fits(thing, r) for r in room.of_kind(goal.place)[:1])]
    thing = rng.choice(rng.choice((room.of_kind(goal.thing), room.of_kind(goal.thing), suiting, movable)) or movable)
    fitting = [receptacle for receptacle in room.spots if room.fits(thing, receptacle)]
    stocked = [receptacle for receptacle in fitting if state.contents(receptacle)]
    places = rng.choices((room.of_kind(goal.place), stocked, fitting, list(room.spots)), (5, 3, 1, 1))[0]
    verbs = [verb for verb, treatment in TREATMENTS.items() if room.of_kind(treatment.appliance)]
    verb = rng.choice((None, None, goal.job if goal.job in verbs else None, rng.choice(verbs or [""]) or None))
    return Errand(thing=thing, place=rng.choice(places or list(room.spots)), verb=verb)


def _run(walk: Walk, errand: Errand, distraction: float) -> None:
    rng = walk.rng
    while not walk.over and (action := errand.next_action(walk.state)):
        if rng.random() < distraction:
            _stray(walk, action, errand)
        elif not walk.do(action):
            return
        elif action.startswith(("take", "move", "put")) and rng.random() < 0.2:
            walk.do(f"examine {' '.join(action.split()[-2:])}")


def _stray(walk: Walk, planned: str, errand: Errand) -> None:
    state, rng, room = walk.state, walk.rng, walk.state.room
    changed = sorted({receptacle for _, receptacle in state.inside ^ walk.start.inside})
    shared = [group for group in room.standing.values() if len(group) > 1]
    appliances = [(t.verb, r) for t in TREATMENTS.values() for r in room.of_kind(t.appliance)]
    roll = rng.random()
    if roll < 0.13:
        _visit(walk, rng.choice(changed or list(room.spots)))
    elif roll < 0.25 and shared:
        first, second = rng.sample(state.here if len(state.here) > 1 else rng.choice(shared), 2)
        walk.do(f"go to {first}")
        for _ in range(rng.randint(1, 2)):
            other = second if rng.random() < 0.75 else rng.choice(rng.choice(shared))
            walk.do(rng.choice((f"go to {other}", f"go to {other}", f"open {other}", f"examine {other}", "look")))
    elif roll < 0.31 and state.holding and appliances:
        verb, appliance = rng.choice(appliances)
        walk.do(f"go to {appliance}")
        walk.do(f"{verb} {state.holding} with {appliance}")
        walk.do(rng.choice((f"examine {state.holding}", strays.valid(walk.state, rng))))
    elif roll < 0.31 and (lamps := [lamp for lamp in sorted(room.traits["toggleable"]) if state.places_of(lamp)]):
        lamp = rng.choice(lamps)
        walk.do(f"go to {state.places_of(lamp)[0]}")
        walk.do(f"use {lamp}")
    elif roll < 0.38 and state.holding:
        receptacle = rng.choice(room.of_kind(rng.choice(sorted({room.kinds[r] for r in room.spots}))))
        _visit(walk, receptacle)
        walk.do(room.put_command(state.holding, receptacle))
    elif 0.38 < roll < 0.40 and state.holding is None:
        _slice_something(walk)
    elif roll < 0.58:
        walk.do(strays.valid(state, rng))
    elif roll < 0.81:
        walk.do(strays.plausible(state, rng, walk.actions))
    elif roll < 0.86:
        walk.do(errand.next_action(RULES.step(state, planned)[0]) or planned)
    elif roll < 0.90:
        walk.do(strays.renumbered(planned, rng))
    elif roll < 0.94 and walk.actions:
        for action in walk.actions[-rng.choice((1, 1, 2, 3)) :] * rng.choice((1, 1, 1, 1, 3)):
            walk.do(action)
    else:
        walk.do(strays.malformed(state, rng, walk.actions))


def _visit(walk: Walk, receptacle: str) -> None:
    walk.do(f"{'examine' if receptacle in walk.state.here and walk.rng.random() < 0.7 else 'go to'} {receptacle}")
    if receptacle in walk.state.closed and walk.rng.random() < 0.8:
        walk.do(f"open {receptacle}")
        if walk.rng.random() < 0.25:
            walk.do(f"close {receptacle}")


def _slice_something(walk: Walk) -> None:
    room = walk.state.room
    knives, foods = room.of_kind("knife") + room.of_kind("butterknife"), sorted(room.traits["sliceable"])
    if not knives or not foods:
        return
    knife, food = walk.rng.choice(knives), walk.rng.choice(foods)
    for thing, command in ((knife, f"take {knife} from {{}}"), (food, f"slice {food} with {knife}")):
        for receptacle in walk.state.places_of(thing)[:1]:
            _visit(walk, receptacle)
            walk.do(command.format(receptacle))


class OpenLoopAgent:
    """Plays the walk that a style makes from the task and the seed. It reads no observation."""

    reads_observations = False

    def __init__(self, style: Callable[[Walk], None], scenario: Callable[[str], Scenario]) -> None:
        self.name = style.__name__
        self._style = style
        self._scenario = scenario

    def __call__(self, transcript: Transcript) -> str:
        """The walk's next action, or `look` once it is used up."""

        def work_out() -> tuple[str, ...]:
            walk = Walk(self._scenario(transcript.task), Random(f"{transcript.task} {transcript.seed}"))
            self._style(walk)
            return tuple(walk.actions)

        actions = transcript.history.fold((self, transcript.task, transcript.seed), work_out, lambda same, _: same)
        return actions[len(transcript.history)] if len(transcript.history) < len(actions) else "look"
