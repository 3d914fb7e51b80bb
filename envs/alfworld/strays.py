"""Actions off the path: idle, curious, nearly right and plainly wrong."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from random import Random
from string import ascii_lowercase

from wmgym.envs.alfworld.catalogue import ACCEPTS
from wmgym.envs.alfworld.goal import TREATMENTS
from wmgym.envs.alfworld.rules import RULES
from wmgym.envs.alfworld.state import State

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
