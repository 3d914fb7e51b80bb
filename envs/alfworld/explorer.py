"""Agents that see the hidden state and make mistakes on purpose, to produce training and test data."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import permutations
from random import Random
from string import ascii_lowercase

from wmgym.core.records import Scenario, Transcript
from wmgym.envs.alfworld.game import TREATMENTS
from wmgym.envs.alfworld.messages import REFUSAL
from wmgym.envs.alfworld.rules import RULES, State
from wmgym.envs.alfworld.tasks import ACCEPTS
from wmgym.envs.common.agents import ActionGenerator, GeneratorAgent, play_actions

# Planning with full knowledge of the room


@dataclass(frozen=True, kw_only=True)
class _Delivery:
    """Take `thing`, treat it if there is a `verb`, and put it in `place`. If `place` is a lamp, turn the lamp on."""

    thing: str
    place: str
    verb: str | None = None

    def next_action(self, state: State) -> str | None:
        """Return the next action from any state, or `None` if the delivery is finished or impossible."""
        room = state.room
        untreated = self.verb is not None and (self.thing, TREATMENTS[self.verb].fact) not in state.marks
        if (self.thing, self.place) in state.inside and not untreated:
            return None
        if state.holding is None:
            return _step_towards(state, state.places_of(self.thing), f"take {self.thing} from {{}}")
        if state.holding != self.thing:
            fitting = [receptacle for receptacle in room.spots if room.fits(state.holding, receptacle)]
            return _step_towards(state, fitting, room.put_command(state.holding, "{}"))
        if self.verb and untreated:
            appliances = room.of_kind(TREATMENTS[self.verb].appliance)
            return _step_towards(state, appliances, f"{self.verb} {self.thing} with {{}}", must_open=False)
        if self.place in room.spots:
            return _step_towards(state, [self.place], room.put_command(self.thing, "{}"))
        action = _step_towards(state, state.places_of(self.place), f"use {self.place}", must_open=False)
        return None if action == f"use {self.place}" and (self.place, "istoggled") in state.marks else action


def _step_towards(state: State, receptacles: Sequence[str], command: str, *, must_open: bool = True) -> str | None:
    """Return the next step towards running `command` at whichever receptacle takes the fewest steps."""
    if not receptacles:
        return None
    receptacle = min(receptacles, key=lambda name: (name not in state.here) + (must_open and name in state.closed))
    if receptacle not in state.here:
        return f"go to {receptacle}"
    return f"open {receptacle}" if must_open and receptacle in state.closed else command.format(receptacle)


def _solutions(state: State) -> Iterator[tuple[_Delivery, ...]]:
    """Yield each choice of objects and a place that would meet the goal."""
    goal = state.room.goal
    verb = goal.job if goal.job in TREATMENTS else None
    for place in state.room.of_kind(goal.place):
        for things in permutations(state.room.of_kind(goal.thing), 2 if goal.job == "two" else 1):
            yield tuple(_Delivery(thing=thing, place=place, verb=verb) for thing in things)


def _plan(state: State, deliveries: Sequence[_Delivery]) -> list[str] | None:
    """Return the actions with which these deliveries win the game, or `None` if they do not win it."""
    actions = []
    for delivery in deliveries:
        while not state.won and (action := delivery.next_action(state)):
            state, observation = RULES.step(state, action)
            if observation == REFUSAL:
                return None
            actions.append(action)
    return actions if state.won else None


def shortest_plan(state: State) -> list[str] | None:
    """Return the shortest winning plan that makes one delivery after another, or `None` if there is none."""
    plans = (_plan(state, deliveries) for deliveries in _solutions(state))
    return min((actions for actions in plans if actions is not None), key=len, default=None)


# Off-path actions

_VERB_WEIGHTS = {"go": 5.0, "open": 5.0, "look": 0.7, "inventory": 0.7, "help": 0.03}
_COMMANDS = (
    *("go to {r}", "take {o} from {r}", "{put}") * 3,
    *("open {r}", "close {r}", "examine {r}", "examine {o}", "use {o}", "slice {o} with {held}"),
    *(f"{verb} {{o}} with {{r}}" for verb in TREATMENTS),
)
_INVALID_COMMANDS = (
    *("put {o} in/on {r}", "move {o} to {r}", "put {o} in {r}", "put {o} on {r}", "place {o} in {r}", "drop {o}"),
    *("go to {o}", "take {o}", "pick up {o}", "take {o} from {o}", "take {r} from {r}", "open {o}", "close {o}"),
    *("use {r}", "use {o} with {r}", "use {o} on {o}", "turn on {o}", "turn off {o}", "examine {o} with {o}"),
    *("look at {o}", "look in {r}", "look at {o} under {o}", "look around", "check {r}", "search {r}", "find {o}"),
    *("heat {o}", "cool {o}", "clean {o}", "wash {o} with {r}", "heat {o} in {r}", "go back", "wait", "done"),
)


def _admissible_action(state: State, rng: Random) -> str:
    """Draw an admissible action. The verb is drawn first, because otherwise nearly all would be `go to`."""
    by_verb = defaultdict(list)
    for action in RULES.admissible_actions(state):
        by_verb[action.partition(" ")[0]].append(action)
    weights = {verb: _VERB_WEIGHTS.get(verb, 2.0) for verb in by_verb}
    if not state.here:
        weights["look"] /= 4
    return rng.choice(by_verb[rng.choices(list(weights), list(weights.values()))[0]])


def _plausible_action(state: State, rng: Random, past_actions: Sequence[str]) -> str:
    """Draw a well-formed command, mostly about nearby or recently named things. It may not be admissible."""
    return _fill_template(rng.choice(_COMMANDS), state, rng, past_actions)


def _change_number(action: str, rng: Random) -> str:
    """Change a number in the action, so that it names another thing of the same kind, which may not exist."""
    words = action.split()
    if number_positions := [position for position, word in enumerate(words) if word.isdigit()]:
        position = rng.choice(number_positions)
        words[position] = str(max(1, int(words[position]) + rng.choice((-2, -1, -1, 1, 1, 2, 10))))
    return " ".join(words)


def _malformed_action(state: State, rng: Random, past_actions: Sequence[str]) -> str:
    """Draw an action that the game does not understand: a wrong phrasing, a typo or noise."""
    if rng.random() < 0.6:
        return _fill_template(rng.choice(_INVALID_COMMANDS), state, rng, past_actions)
    action = _admissible_action(state, rng)
    words, cut = action.split(), rng.randrange(len(action))
    noise = "".join(rng.choices(ascii_lowercase, k=rng.randint(1, 7)))
    position = rng.randrange(len(words))
    typos = (
        action.capitalize(),
        action[:cut] + action[cut + 1 :],
        " ".join(word for word in words if not word.isdigit()),
        " ".join([*words[:position], rng.choice(("the", "a", noise)), *words[position:]]),
        " ".join([*words[:position], noise, *words[position + 1 :]]),
        f"{action} {rng.choice(('again', 'and ' + _admissible_action(state, rng), noise))}",
    )
    return rng.choice(typos).strip()


def _fill_template(template: str, state: State, rng: Random, past_actions: Sequence[str]) -> str:
    room = state.room
    recent = " ".join(past_actions[-8:]) + " "
    mentioned = [name for name in room.kinds if f"{name} " in recent]
    random_thing = f"{rng.choice(rng.choice(list(ACCEPTS.values())))} {rng.randint(1, 3)}"
    things = {
        4.0: [thing for receptacle in state.here for thing in state.contents(receptacle)],
        1.0 if template.startswith("take") else 9.0: [state.holding] if state.holding else [],
        2.0: [name for name in mentioned if name not in room.spots],
        0.7: [name for name in room.kinds if name not in room.spots],
        0.4: room.of_kind(room.goal.thing) + room.of_kind(room.goal.place),
        0.2: [random_thing],
    }
    thing = _pick_name(things, rng)
    receptacles = {
        7.0: state.here,
        1.5: [name for name in mentioned if name in room.spots],
        1.2: state.places_of(thing),
        0.7: list(room.spots),
        0.2: [f"{rng.choice(list(ACCEPTS))} {rng.randint(1, 3)}"],
    }
    receptacle = _pick_name(receptacles, rng)
    second_thing = _pick_name(things, rng)
    held = state.holding or _pick_name(things, rng)
    template = template.replace("{o}", thing, 1)
    return template.format(o=second_thing, r=receptacle, held=held, put=room.put_command(thing, receptacle))


def _pick_name(pools: dict[float, list[str]], rng: Random) -> str:
    """Draw a name from one of the pools. The key of each pool is its weight."""
    weights = [weight for weight, pool in pools.items() if pool]
    return rng.choice(pools[rng.choices(weights, weights)[0]])


# The agents

_MAX_ACTIONS = 200


class _Player:
    """Plays one episode in advance against the rules, and records the actions."""

    def __init__(self, scenario: Scenario, rng: Random) -> None:
        self.start = self.state = RULES.start(scenario)
        self.rng = rng
        self.actions: list[str] = []

    @property
    def finished(self) -> bool:
        """Whether the game is won or the limit on actions is reached."""
        return len(self.actions) >= _MAX_ACTIONS or self.state.won

    def do(self, action: str) -> bool:
        """Play an action and return whether it worked."""
        if self.finished:
            return False
        self.state, observation = RULES.step(self.state, action)
        self.actions.append(action)
        return observation != REFUSAL


def make_agents(load_scenario: Callable[[str], Scenario]) -> dict[str, GeneratorAgent]:
    """Return the agents by name. Each plans its whole episode from the task and the seed, and reads no observations."""

    def play(strategy: Callable[[_Player], None], transcript: Transcript) -> ActionGenerator:
        player = _Player(load_scenario(transcript.task), Random(f"{transcript.task} {transcript.seed}"))
        strategy(player)
        return play_actions(player.actions)

    return {
        name: GeneratorAgent(name, partial(play, strategy), idle="look", reads_observations=False)
        for name, strategy in (("explorer", _explorer), ("rummager", _rummager), ("noisy", _noisy))
    }


def _noisy(player: _Player) -> None:
    """Follow the shortest plan 40% of the time. Otherwise play an admissible, plausible or malformed action."""
    rng = player.rng
    while not player.finished:
        state, roll = player.state, rng.random()
        if roll < 0.4 and (path := shortest_plan(state)):
            player.do(path[0])
        elif roll < 0.8:
            player.do(_admissible_action(state, rng))
        elif roll < 0.96:
            player.do(_plausible_action(state, rng, player.actions))
        else:
            player.do(_malformed_action(state, rng, player.actions))


def _explorer(player: _Player) -> None:
    """Make deliveries that nearly meet the goal, then meet it. On the way, take detours and look at what has moved."""
    rng = player.rng
    off_path_chance = rng.choice((0.15, 0.3, 0.4, 0.55))
    for _ in range(rng.choice((0, 0, 0, 2, 4, 12))):
        _visit(player, rng.choice(list(player.state.room.spots)))
    for _ in range(rng.choice((0, 1, 1, 2, 2, 3))):
        _deliver(player, _near_miss(player.state, rng), off_path_chance)
    _finish(player, off_path_chance)


def _rummager(player: _Player) -> None:
    """Move objects among a few full receptacles and keep looking into them, then meet the goal."""
    rng, room = player.rng, player.state.room
    goal_places = room.of_kind(room.goal.place)
    weights = [len(player.state.contents(place)) + 0.1 + (2 if place in goal_places else 0) for place in room.spots]
    favourites = rng.choices(list(room.spots), weights, k=rng.randint(2, 4))
    for _ in range(rng.randint(3, 11)):
        held = player.state.holding
        fitting = [place for place in favourites if held is None or room.fits(held, place)]
        receptacle = rng.choice(fitting * 4 + favourites)
        _visit(player, receptacle)
        things = player.state.contents(receptacle)
        if held:
            player.do(room.put_command(held, receptacle))
        elif things:
            others = set(favourites) - {receptacle}
            weights = [0.2 + sum(room.fits(thing, place) for place in others) for thing in things]
            player.do(f"take {rng.choices(things, weights)[0]} from {receptacle}")
        if rng.random() < 0.7:
            player.do(f"examine {receptacle}" if rng.random() < 0.9 else "look")
    _finish(player, off_path_chance=0.1)


def _finish(player: _Player, off_path_chance: float) -> None:
    while not player.finished:
        for delivery in player.rng.choice(list(_solutions(player.state)) or [()]):
            _deliver(player, delivery, off_path_chance)
        player.do(_admissible_action(player.state, player.rng))


def _near_miss(state: State, rng: Random) -> _Delivery:
    """Draw a delivery that may differ from the goal in its object, place or treatment."""
    room, goal = state.room, state.room.goal
    goal_things, goal_places = room.of_kind(goal.thing), room.of_kind(goal.place)
    movable = sorted({thing for thing, _ in state.inside} & room.traits["pickupable"]) or goal_things
    accepted_at_goal = [thing for thing in movable if goal_places and room.fits(thing, goal_places[0])]
    thing = rng.choice(rng.choice((goal_things, goal_things, accepted_at_goal, movable)) or movable)
    fitting = [receptacle for receptacle in room.spots if room.fits(thing, receptacle)]
    stocked = [receptacle for receptacle in fitting if state.contents(receptacle)]
    places = rng.choices((goal_places, stocked, fitting, list(room.spots)), (5, 3, 1, 1))[0]
    verbs = [verb for verb, treatment in TREATMENTS.items() if room.of_kind(treatment.appliance)]
    verb = rng.choice((None, None, goal.job if goal.job in verbs else None, rng.choice(verbs or [""]) or None))
    return _Delivery(thing=thing, place=rng.choice(places or list(room.spots)), verb=verb)


def _deliver(player: _Player, delivery: _Delivery, off_path_chance: float) -> None:
    rng = player.rng
    while not player.finished and (action := delivery.next_action(player.state)):
        if rng.random() < off_path_chance:
            _go_off_path(player, action, delivery)
        elif not player.do(action):
            return
        elif action.startswith(("take", "move", "put")) and rng.random() < 0.2:
            player.do(f"examine {' '.join(action.split()[-2:])}")


def _go_off_path(player: _Player, planned: str, delivery: _Delivery) -> None:
    state, rng, room = player.state, player.rng, player.state.room
    changed = sorted({receptacle for _, receptacle in state.inside ^ player.start.inside})
    shared_spots = [group for group in room.receptacles_at.values() if len(group) > 1]
    appliances = [(verb, name) for verb in TREATMENTS for name in room.of_kind(TREATMENTS[verb].appliance)]
    lamps = [lamp for lamp in sorted(room.traits["toggleable"]) if state.places_of(lamp)]
    roll = rng.random()
    if roll < 0.13:
        _visit(player, rng.choice(changed or list(room.spots)))
    elif roll < 0.25 and shared_spots:
        first, second = rng.sample(state.here if len(state.here) > 1 else rng.choice(shared_spots), 2)
        player.do(f"go to {first}")
        for _ in range(rng.randint(1, 2)):
            other = second if rng.random() < 0.75 else rng.choice(rng.choice(shared_spots))
            player.do(rng.choice((f"go to {other}", f"go to {other}", f"open {other}", f"examine {other}", "look")))
    elif roll < 0.31 and state.holding and appliances:
        verb, appliance = rng.choice(appliances)
        player.do(f"go to {appliance}")
        player.do(f"{verb} {state.holding} with {appliance}")
        player.do(rng.choice((f"examine {state.holding}", _admissible_action(player.state, rng))))
    elif roll < 0.31 and lamps:
        lamp = rng.choice(lamps)
        player.do(f"go to {state.places_of(lamp)[0]}")
        player.do(f"use {lamp}")
    elif roll < 0.38 and state.holding:
        receptacle = rng.choice(room.of_kind(rng.choice(sorted({room.kinds[name] for name in room.spots}))))
        _visit(player, receptacle)
        player.do(room.put_command(state.holding, receptacle))
    elif 0.38 < roll < 0.40 and state.holding is None:
        _slice_something(player)
    elif roll < 0.58:
        player.do(_admissible_action(state, rng))
    elif roll < 0.81:
        player.do(_plausible_action(state, rng, player.actions))
    elif roll < 0.86:
        player.do(delivery.next_action(RULES.step(state, planned)[0]) or planned)
    elif roll < 0.90:
        player.do(_change_number(planned, rng))
    elif roll < 0.94 and player.actions:
        for action in player.actions[-rng.choice((1, 1, 2, 3)) :] * rng.choice((1, 1, 1, 1, 3)):
            player.do(action)
    else:
        player.do(_malformed_action(state, rng, player.actions))


def _visit(player: _Player, receptacle: str) -> None:
    verb = "examine" if receptacle in player.state.here and player.rng.random() < 0.7 else "go to"
    player.do(f"{verb} {receptacle}")
    if receptacle in player.state.closed and player.rng.random() < 0.8:
        player.do(f"open {receptacle}")
        if player.rng.random() < 0.25:
            player.do(f"close {receptacle}")


def _slice_something(player: _Player) -> None:
    room = player.state.room
    knives, foods = room.of_kind("knife") + room.of_kind("butterknife"), sorted(room.traits["sliceable"])
    if not knives or not foods:
        return
    knife, food = player.rng.choice(knives), player.rng.choice(foods)
    for thing, command in ((knife, f"take {knife} from {{}}"), (food, f"slice {food} with {knife}")):
        for receptacle in player.state.places_of(thing)[:1]:
            _visit(player, receptacle)
            player.do(command.format(receptacle))
