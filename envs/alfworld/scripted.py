"""An agent that reads only the text, and searches the room as a person would."""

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
    """What the observations have said so far. If a world model gave a wrong observation, the beliefs are wrong too.

    Attributes:
        here: The receptacles known to be within reach.
        contents: What each receptacle held when the agent last looked into it.
        done: The objects that were treated, or the lamps that were switched on.
        refused: The actions that were refused since the last action that worked.
        old_dialect: Whether the game has shown that it expects the verb `put`.
    """

    goal: Goal
    receptacles: tuple[str, ...]
    here: frozenset[str] = frozenset()
    closed: frozenset[str] = frozenset()
    contents: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    holding: str | None = None
    done: frozenset[str] = frozenset()
    refused: frozenset[str] = frozenset()
    old_dialect: bool = False


def scripted(transcript: Transcript) -> str:
    """Search likely places first, remember what was seen, and believe what the game says."""
    first = transcript.first_observation
    beliefs = transcript.history.fold((scripted, first), lambda: _initial_beliefs(first), _update_beliefs)
    return next((action for action in _candidate_actions(beliefs) if action not in beliefs.refused), "look")


def _initial_beliefs(text: str) -> Beliefs:
    view, _, sentence = text.partition("Your task is to: ")
    if (goal := Goal.from_sentence(sentence.strip())) is None:
        raise AgentError(f"the scripted agent needs one of ALFWorld's templated task sentences, got {sentence!r}")
    # The engine lists the highest numbers first. The agent searches the lowest numbers first.
    names = sorted(re.findall(_NAME, view), key=lambda name: int(name.split()[1]))
    return Beliefs(goal=goal, receptacles=tuple(names))


def _update_beliefs(beliefs: Beliefs, turn: Turn) -> Beliefs:
    text = turn.observation
    destination = frozenset(re.findall(f"^go to ({_NAME})", turn.action))
    if text == REFUSAL:
        # `go to` is refused only when the receptacle is already within reach.
        return replace(beliefs, here=beliefs.here | destination, refused=beliefs.refused | {turn.action})
    beliefs = replace(beliefs, refused=frozenset())
    if text.startswith("You arrive at"):
        beliefs = replace(beliefs, here=destination, old_dialect=text.startswith("You arrive at loc "))
    if match := re.search(f"The ({_NAME}) is closed", text):
        return replace(beliefs, closed=beliefs.closed | {match[1]})
    if match := re.search(f"(?:On the|The) ({_NAME})(?: is open. In it)?, you see (.*)", text):
        contents = {**beliefs.contents, match[1]: tuple(re.findall(_NAME, match[2]))}
        return replace(beliefs, contents=contents, closed=beliefs.closed - {match[1]})
    if match := re.match(f"You pick up the ({_NAME}) from the ({_NAME})", text):
        remaining = tuple(thing for thing in beliefs.contents.get(match[2], ()) if thing != match[1])
        return replace(beliefs, holding=match[1], contents={**beliefs.contents, match[2]: remaining})
    if match := re.match(rf"You (?:move|put) the ({_NAME}) \S+ the ({_NAME})", text):
        filled = (*beliefs.contents.get(match[2], ()), match[1])
        return replace(beliefs, holding=None, contents={**beliefs.contents, match[2]: filled})
    if match := re.match(f"You (?:clean|heat|cool|turn on) the ({_NAME})", text):
        return replace(beliefs, done=beliefs.done | {match[1]})
    return beliefs


def _candidate_actions(beliefs: Beliefs) -> list[str]:
    """Return the actions worth trying, the best first."""
    goal, held, here = beliefs.goal, beliefs.holding, beliefs.here
    places = _of_kind(beliefs.receptacles, goal.place)
    # Both objects of a pair must go to the same place, so prefer the place that already holds the most.
    places.sort(key=lambda place: (-len(_of_kind(beliefs.contents.get(place, ()), goal.thing)), place not in here))
    if held is None:
        delivered = places[:1] if goal.job == "two" else []
        sightings = [(thing, place) for thing, place in _sightings(beliefs, goal.thing) if place not in delivered]
        steps = [_step_towards(beliefs, place, f"take {thing} from {place}") for thing, place in sightings]
        return steps + _search_actions(beliefs, goal.thing)
    if goal.job == "look":
        steps = [_step_towards(beliefs, place, f"use {lamp}") for lamp, place in _sightings(beliefs, goal.place)]
        return steps + _search_actions(beliefs, goal.place)
    if goal.job in TREATMENTS and held not in beliefs.done:
        appliances = _of_kind(beliefs.receptacles, TREATMENTS[goal.job].appliance)
        return [f"{goal.job} {held} with {place}" if place in here else f"go to {place}" for place in appliances]
    put_template = "put {} in/on {}" if beliefs.old_dialect else "move {} to {}"
    return [_step_towards(beliefs, place, put_template.format(held, place)) for place in places]


def _step_towards(beliefs: Beliefs, receptacle: str, action: str) -> str:
    """Return `action` if it can be done at the receptacle now, or else the step that must come first."""
    if receptacle not in beliefs.here:
        return f"go to {receptacle}"
    if receptacle in beliefs.closed:
        return f"open {receptacle}"
    return action if receptacle in beliefs.contents else f"examine {receptacle}"


def _search_actions(beliefs: Beliefs, kind: str) -> list[str]:
    """Return a step towards each receptacle that has not been searched, the most promising first."""

    def priority(receptacle: str) -> float:
        furniture = receptacle.split()[0]
        fits = furniture in _LAMP_STANDS if kind.endswith("lamp") else kind in ACCEPTS.get(furniture, ())
        # One of many drawers is less likely to hold the object than the only table, and opening a door costs a step.
        odds = len(ACCEPTS.get(furniture, "-")) ** 0.5 / len(_of_kind(beliefs.receptacles, furniture)) ** 0.5
        odds *= 1 if fits else 0.02
        return odds / (2 if furniture in DOORS else 1) * (4 if receptacle in beliefs.here else 1)

    unseen = [receptacle for receptacle in beliefs.receptacles if receptacle not in beliefs.contents]
    return [_step_towards(beliefs, receptacle, "look") for receptacle in sorted(unseen, key=priority, reverse=True)]


def _sightings(beliefs: Beliefs, kind: str) -> list[tuple[str, str]]:
    pairs = [(thing, receptacle) for receptacle, things in beliefs.contents.items() for thing in _of_kind(things, kind)]
    return sorted(pairs, key=lambda pair: pair[1] not in beliefs.here)


def _of_kind(names: tuple[str, ...], kind: str) -> list[str]:
    return [name for name in names if name.startswith(f"{kind} ")]
