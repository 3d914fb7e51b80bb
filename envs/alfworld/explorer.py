"""Agents that see the hidden state and make mistakes on purpose, to produce training and test data."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations
from random import Random
from string import ascii_lowercase

from wmgym.core.records import Scenario, Transcript
from wmgym.envs.alfworld.game import TREATMENTS
from wmgym.envs.alfworld.messages import REFUSAL
from wmgym.envs.alfworld.rules import RULES, State
from wmgym.envs.alfworld.tasks import ACCEPTS

# Planning with full knowledge of the room


@dataclass(frozen=True, kw_only=True)
class Errand:
    """Take `thing`, treat it if there is a `verb`, and put it in `place`, or hold it there if that is a lamp."""

    thing: str
    place: str
    verb: str | None = None

    def next_action(self, state: State) -> str | None:
        """What to do from any state, or `None` if the errand is done or cannot be."""
        room = state.room
        untreated = self.verb is not None and (self.thing, TREATMENTS[self.verb].fact) not in state.marks
        if (self.thing, self.place) in state.inside and not untreated:
            return None
        if state.holding is None:
            return _at(state, state.places_of(self.thing), f"take {self.thing} from {{}}")
        if state.holding != self.thing:
            fitting = [receptacle for receptacle in room.spots if room.fits(state.holding, receptacle)]
            return _at(state, fitting, room.put_command(state.holding, "{}"))
        if self.verb and untreated:
            appliances = room.of_kind(TREATMENTS[self.verb].appliance)
            return _at(state, appliances, f"{self.verb} {self.thing} with {{}}", opened=False)
        if self.place in room.spots:
            return _at(state, [self.place], room.put_command(self.thing, "{}"))
        action = _at(state, state.places_of(self.place), f"use {self.place}", opened=False)
        return None if action == f"use {self.place}" and (self.place, "istoggled") in state.marks else action


def _at(state: State, receptacles: Sequence[str], command: str, *, opened: bool = True) -> str | None:
    """The next step towards running `command` at the handiest of these receptacles."""
    if not receptacles:
        return None
    receptacle = min(receptacles, key=lambda name: (name not in state.here) + (opened and name in state.closed))
    if receptacle not in state.here:
        return f"go to {receptacle}"
    return f"open {receptacle}" if opened and receptacle in state.closed else command.format(receptacle)


def solutions(state: State) -> Iterator[tuple[Errand, ...]]:
    """Each choice of things and a place that would meet the goal."""
    goal = state.room.goal
    verb = goal.job if goal.job in TREATMENTS else None
    for place in state.room.of_kind(goal.place):
        for things in permutations(state.room.of_kind(goal.thing), 2 if goal.job == "two" else 1):
            yield tuple(Errand(thing=thing, place=place, verb=verb) for thing in things)


def plan(state: State, errands: Sequence[Errand]) -> list[str] | None:
    """The actions with which these errands win the game, or `None` if they do not."""
    actions = []
    for errand in errands:
        while not state.won and (action := errand.next_action(state)):
            state, observation = RULES.step(state, action)
            if observation == REFUSAL:
                return None
            actions.append(action)
    return actions if state.won else None


def shortest_plan(state: State) -> list[str] | None:
    """The shortest of the plans that run one errand after another."""
    plans = (plan(state, errands) for errands in solutions(state))
    return min((actions for actions in plans if actions is not None), key=len, default=None)


# Off-path actions

_VERB_WEIGHTS = {"go": 5.0, "open": 5.0, "look": 0.7, "inventory": 0.7, "help": 0.03}
_COMMANDS = (
    *("go to {r}", "take {o} from {r}", "{put}") * 3,
    *("open {r}", "close {r}", "examine {r}", "examine {o}", "use {o}", "slice {o} with {held}"),
    *(f"{verb} {{o}} with {{r}}" for verb in TREATMENTS),
)
_NON_COMMANDS = (
    *("put {o} in/on {r}", "move {o} to {r}", "put {o} in {r}", "put {o} on {r}", "place {o} in {r}", "drop {o}"),
    *("go to {o}", "take {o}", "pick up {o}", "take {o} from {o}", "take {r} from {r}", "open {o}", "close {o}"),
    *("use {r}", "use {o} with {r}", "use {o} on {o}", "turn on {o}", "turn off {o}", "examine {o} with {o}"),
    *("look at {o}", "look in {r}", "look at {o} under {o}", "look around", "check {r}", "search {r}", "find {o}"),
    *("heat {o}", "cool {o}", "clean {o}", "wash {o} with {r}", "heat {o} in {r}", "go back", "wait", "done"),
)


def valid(state: State, rng: Random) -> str:
    """An admissible action. The verb is drawn first, or nearly all would be `go to`."""
    by_verb = defaultdict(list)
    for action in RULES.admissible_actions(state):
        by_verb[action.partition(" ")[0]].append(action)
    weights = {verb: _VERB_WEIGHTS.get(verb, 2.0) for verb in by_verb}
    if not state.here:
        weights["look"] /= 4
    return rng.choice(by_verb[rng.choices(list(weights), list(weights.values()))[0]])


def plausible(state: State, rng: Random, past: Sequence[str]) -> str:
    """A well-formed command about things that are near or were met. It may or may not be admissible."""
    return _filled(rng.choice(_COMMANDS), state, rng, past)


def renumbered(action: str, rng: Random) -> str:
    """The action about another thing of the same kind, which need not exist."""
    words = action.split()
    if numbers := [i for i, word in enumerate(words) if word.isdigit()]:
        i = rng.choice(numbers)
        words[i] = str(max(1, int(words[i]) + rng.choice((-2, -1, -1, 1, 1, 2, 10))))
    return " ".join(words)


def malformed(state: State, rng: Random, past: Sequence[str]) -> str:
    """Something that the game does not understand: another phrasing, a slip of the keys, or noise."""
    if rng.random() < 0.6:
        return _filled(rng.choice(_NON_COMMANDS), state, rng, past)
    action = valid(state, rng)
    words, cut = action.split(), rng.randrange(len(action))
    noise = "".join(rng.choices(ascii_lowercase, k=rng.randint(1, 7)))
    i = rng.randrange(len(words))
    slips = (
        action.capitalize(),
        action[:cut] + action[cut + 1 :],
        " ".join(word for word in words if not word.isdigit()),
        " ".join([*words[:i], rng.choice(("the", "a", noise)), *words[i:]]),
        " ".join([*words[:i], noise, *words[i + 1 :]]),
        f"{action} {rng.choice(('again', 'and ' + valid(state, rng), noise))}",
    )
    return rng.choice(slips).strip()


def _filled(template: str, state: State, rng: Random, past: Sequence[str]) -> str:
    room = state.room
    recent = " ".join(past[-8:]) + " "
    met = [name for name in room.kinds if f"{name} " in recent]
    stranger = f"{rng.choice(rng.choice(list(ACCEPTS.values())))} {rng.randint(1, 3)}"
    things = {
        4.0: [thing for receptacle in state.here for thing in state.contents(receptacle)],
        1.0 if template.startswith("take") else 9.0: [state.holding] if state.holding else [],
        2.0: [name for name in met if name not in room.spots],
        0.7: [name for name in room.kinds if name not in room.spots],
        0.4: room.of_kind(room.goal.thing) + room.of_kind(room.goal.place),
        0.2: [stranger],
    }
    thing = _pick(things, rng)
    receptacles = {
        7.0: state.here,
        1.5: [name for name in met if name in room.spots],
        1.2: state.places_of(thing),
        0.7: list(room.spots),
        0.2: [f"{rng.choice(list(ACCEPTS))} {rng.randint(1, 3)}"],
    }
    receptacle = _pick(receptacles, rng)
    put = room.put_command(thing, receptacle)
    template = template.replace("{o}", thing, 1)
    return template.format(o=_pick(things, rng), r=receptacle, held=state.holding or _pick(things, rng), put=put)


def _pick(pools: dict[float, list[str]], rng: Random) -> str:
    """A name from one of the pools, which are keyed by weight."""
    weights = [weight for weight, pool in pools.items() if pool]
    return rng.choice(pools[rng.choices(weights, weights)[0]])


# The agents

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
            walk.do(valid(state, rng))
        else:
            walk.do((plausible if roll < 0.96 else malformed)(state, rng, walk.actions))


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
        walk.do(valid(walk.state, walk.rng))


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
        walk.do(rng.choice((f"examine {state.holding}", valid(walk.state, rng))))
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
        walk.do(valid(state, rng))
    elif roll < 0.81:
        walk.do(plausible(state, rng, walk.actions))
    elif roll < 0.86:
        walk.do(errand.next_action(RULES.step(state, planned)[0]) or planned)
    elif roll < 0.90:
        walk.do(renumbered(planned, rng))
    elif roll < 0.94 and walk.actions:
        for action in walk.actions[-rng.choice((1, 1, 2, 3)) :] * rng.choice((1, 1, 1, 1, 3)):
            walk.do(action)
    else:
        walk.do(malformed(state, rng, walk.actions))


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
