"""An agent that reads only the text, and searches the room as a person would."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from wmgym.core.errors import AgentError
from wmgym.core.records import Transcript, Turn
from wmgym.envs.alfworld.game import TREATMENTS, Goal
from wmgym.envs.alfworld.messages import REFUSAL
from wmgym.envs.alfworld.tasks import ACCEPTS, DOORS

_NAME = r"[a-z]+ \d+"
_LAMP_STANDS = ("desk", "sidetable", "dresser", "shelf", "coffeetable")


@dataclass(frozen=True, kw_only=True)
class Beliefs:
    """What the observations have said so far. It is only as true as they are.

    Attributes:
        here: The receptacles known to be within reach.
        seen: What each receptacle held when it was last looked into.
        done: The things that were treated, or the lamps that were switched on.
        refused: The actions that did nothing since the last one that worked.
        old_dialect: Whether the game has shown that it wants `put`.
    """

    goal: Goal
    receptacles: tuple[str, ...]
    here: frozenset[str] = frozenset()
    closed: frozenset[str] = frozenset()
    seen: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    holding: str | None = None
    done: frozenset[str] = frozenset()
    refused: frozenset[str] = frozenset()
    old_dialect: bool = False


def scripted(transcript: Transcript) -> str:
    """Search likely places first, remember what was seen, and believe what the game says."""
    first = transcript.first_observation
    beliefs = transcript.history.fold((scripted, first), lambda: _read_intro(first), _read)
    return _decide(beliefs)


def _read_intro(text: str) -> Beliefs:
    view, _, sentence = text.partition("Your task is to: ")
    if (goal := Goal.from_sentence(sentence.strip())) is None:
        raise AgentError(f"the scripted agent reads ALFWorld's templated tasks only, not {sentence!r}")
    # The room is listed from the highest number down.
    names = sorted(re.findall(_NAME, view), key=lambda name: int(name.split()[1]))
    return Beliefs(goal=goal, receptacles=tuple(names))


def _read(beliefs: Beliefs, turn: Turn) -> Beliefs:
    text = turn.observation
    destination = frozenset(re.findall(f"^go to ({_NAME})", turn.action))
    if text == REFUSAL:
        # The only receptacle that cannot be walked to is one within reach.
        return replace(beliefs, here=beliefs.here | destination, refused=beliefs.refused | {turn.action})
    beliefs = replace(beliefs, refused=frozenset())
    if text.startswith("You arrive at"):
        beliefs = replace(beliefs, here=destination, old_dialect=text.startswith("You arrive at loc "))
    if match := re.search(f"The ({_NAME}) is closed", text):
        return replace(beliefs, closed=beliefs.closed | {match[1]})
    if match := re.search(f"(?:On the|The) ({_NAME})(?: is open. In it)?, you see (.*)", text):
        seen = {**beliefs.seen, match[1]: tuple(re.findall(_NAME, match[2]))}
        return replace(beliefs, seen=seen, closed=beliefs.closed - {match[1]})
    if match := re.match(f"You pick up the ({_NAME}) from the ({_NAME})", text):
        left = tuple(thing for thing in beliefs.seen.get(match[2], ()) if thing != match[1])
        return replace(beliefs, holding=match[1], seen={**beliefs.seen, match[2]: left})
    if match := re.match(rf"You (?:move|put) the ({_NAME}) \S+ the ({_NAME})", text):
        filled = (*beliefs.seen.get(match[2], ()), match[1])
        return replace(beliefs, holding=None, seen={**beliefs.seen, match[2]: filled})
    if match := re.match(f"You (?:clean|heat|cool|turn on) the ({_NAME})", text):
        return replace(beliefs, done=beliefs.done | {match[1]})
    return beliefs


def _decide(beliefs: Beliefs) -> str:
    """The first option that has not just been refused."""
    return next((action for action in _options(beliefs) if action not in beliefs.refused), "look")


def _options(beliefs: Beliefs) -> list[str]:
    goal, held = beliefs.goal, beliefs.holding
    places = _of_kind(beliefs.receptacles, goal.place)
    # Both things of a pair go to one place: the one that has the most of them already.
    places.sort(key=lambda r: (-len(_of_kind(beliefs.seen.get(r, ()), goal.thing)), r not in beliefs.here))
    if held is None:
        delivered = places[:1] if goal.job == "two" else []
        finds = [(thing, r) for thing, r in _sightings(beliefs, goal.thing) if r not in delivered]
        return [_at(beliefs, r, f"take {thing} from {r}") for thing, r in finds] + _search(beliefs, goal.thing)
    if goal.job == "look":
        lamps = _sightings(beliefs, goal.place)
        return [_at(beliefs, r, f"use {lamp}") for lamp, r in lamps] + _search(beliefs, goal.place)
    if goal.job in TREATMENTS and held not in beliefs.done:
        appliances = _of_kind(beliefs.receptacles, TREATMENTS[goal.job].appliance)
        return [f"{goal.job} {held} with {r}" if r in beliefs.here else f"go to {r}" for r in appliances]
    putting = "put {} in/on {}" if beliefs.old_dialect else "move {} to {}"
    return [_at(beliefs, r, putting.format(held, r)) for r in places]


def _at(beliefs: Beliefs, receptacle: str, action: str) -> str:
    """`action`, or else the step that must come before it can be done at the receptacle."""
    if receptacle not in beliefs.here:
        return f"go to {receptacle}"
    if receptacle in beliefs.closed:
        return f"open {receptacle}"
    return action if receptacle in beliefs.seen else f"examine {receptacle}"


def _search(beliefs: Beliefs, kind: str) -> list[str]:
    """Steps towards each receptacle not yet seen, the most promising first."""

    def promise(receptacle: str) -> float:
        furniture = receptacle.split()[0]
        fits = furniture in _LAMP_STANDS if kind.endswith("lamp") else kind in ACCEPTS.get(furniture, ())
        # One of many drawers is a poorer bet than the only table, and a door costs a step.
        odds = len(ACCEPTS.get(furniture, "-")) ** 0.5 / len(_of_kind(beliefs.receptacles, furniture)) ** 0.5
        return (
            odds * (1 if fits else 0.02) / (2 if furniture in DOORS else 1) * (4 if receptacle in beliefs.here else 1)
        )

    unseen = [receptacle for receptacle in beliefs.receptacles if receptacle not in beliefs.seen]
    return [_at(beliefs, receptacle, "look") for receptacle in sorted(unseen, key=promise, reverse=True)]


def _sightings(beliefs: Beliefs, kind: str) -> list[tuple[str, str]]:
    pairs = [(thing, r) for r, things in beliefs.seen.items() for thing in _of_kind(things, kind)]
    return sorted(pairs, key=lambda pair: pair[1] not in beliefs.here)


def _of_kind(names: tuple[str, ...], kind: str) -> list[str]:
    return [name for name in names if name.startswith(f"{kind} ")]
