"""Near misses: winning plays that are spoiled in one small way.

The mutations know nothing about any target. They find names and values in the actions and observations of the plays.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Self

from wmgym.core.episode import Episode
from wmgym.core.errors import ConfigError, reraise_as
from wmgym.core.jsondata import NOT_JSON, json_items, to_json, try_parse_json
from wmgym.core.records import History, Json, Turn
from wmgym.core.rules import lists_actions
from wmgym.core.target import Target
from wmgym.evaluation.matching import verb_of

_MAX_ALTERNATIVES = 12
"""For each name in an action, from each source of other names."""
_MAX_NAME_WORDS = 5
_MAX_SCANNED_CHARACTERS = 20_000
_STOP_WORDS = (
    "a an the some and or is are you your see which it called containing "
    "in on to into onto in/on from with at of up off"
)
_SEPARATOR = re.compile(
    rf"[^\w /.'-]|[.'](?!\w)|(?<!\w)'|(?<![\w/.-])(?:{_STOP_WORDS.replace(' ', '|')})(?![\w/-]|\.\w)", re.IGNORECASE
)
_SLOT = "\0"
_CHANGES = {
    "none": "",
    "target": "one of the target's near misses",
    "drop": "leaving out {}",
    "swap": "playing {} one step late",
    "repeat": "repeating {}",
    "last first": "playing the final {} first",
    "verb": "replacing {} with another command",
    "object": "using another name from {} on",
    "argument": "giving {} another argument",
    "extra step": "an extra {} with another argument",
    "detour": "an extra {}",
}


@dataclass(frozen=True, kw_only=True)
class Probe:
    """A list of actions to try in both twins.

    Attributes:
        mutation: The kind of change that made it from a winning play, such as "drop".
        verb: The kind of action that was changed.
        description: The change in words.
    """

    task: str
    seed: int
    actions: tuple[str, ...]
    mutation: str = "none"
    verb: str = ""
    description: str = "change nothing"

    @classmethod
    def of(cls, episode: Episode) -> Self:
        """Return the probe that repeats an episode unchanged."""
        return cls(task=episode.task, seed=episode.seed, actions=tuple(episode.actions))

    @property
    def kind(self) -> tuple[str, str]:
        """The mutation and the verb."""
        return self.mutation, self.verb

    @property
    def change(self) -> str:
        """The kind in words, such as "leaving out `open`". It is empty for an unspoiled play."""
        return _CHANGES[self.mutation].format(f"`{self.verb}`")


@dataclass(frozen=True)
class _Replacement:
    """Another name for an action's object, tool, place or argument, and the whole play with that name."""

    old: str
    new: str
    actions: Sequence[str]


class Mutator:
    """Makes near misses. It learns from `plays` which names can stand in the same place of an action."""

    def __init__(self, target: Target, plays: Iterable[Episode]) -> None:
        self._target = target
        # Dicts serve as ordered sets, so that every process makes the same probes.
        self._slot_values: dict[object, dict[str, None]] = defaultdict(dict)
        self._templates: dict[int, dict[str, None]] = defaultdict(dict)
        self._tools: dict[tuple[str, ...], dict[str, None]] = defaultdict(dict)
        for play in plays:
            for turn in play.turns:
                self._learn(turn)

    def near_misses(self, play: Episode) -> list[Probe]:
        """Return the distinct mutations of a play, those of `Target.near_misses` first."""
        probes = {tuple(play.actions): Probe.of(play)}
        for mutation, action, description, actions in self._mutate(play):
            if actions and tuple(actions) not in probes:
                probes[tuple(actions)] = Probe(
                    task=play.task,
                    seed=play.seed,
                    actions=tuple(actions),
                    mutation=mutation,
                    verb=verb_of(action),
                    description=description,
                )
        return list(probes.values())[1:]

    def _mutate(self, play: Episode) -> Iterator[tuple[str, str, str, Sequence[str]]]:
        """Yield the kind of mutation, the action that it changes, a description and the new actions."""
        with reraise_as(ConfigError, f"near_misses of {self._target.name} must yield (description, actions) pairs"):
            for description, changed in self._target.near_misses(play.scenario, play.turns):
                if isinstance(changed, str) or not all(isinstance(action, str) for action in changed):
                    raise TypeError("actions must be a list of str")
                yield "target", "", str(description), changed
        actions = play.actions
        for i, action in enumerate(actions):
            before, after = actions[:i], actions[i + 1 :]
            yield "drop", action, f"leave out `{action}`", [*before, *after]
            if after:
                yield "swap", action, f"play `{after[0]}` before `{action}`", [*before, after[0], action, *after[1:]]
                yield "repeat", action, f"play `{action}` twice", [*before, action, action, *after]
            elif before:
                yield "last first", action, f"play the last step, `{action}`, first", [action, *before]
            for other in self._other_verbs(action):
                yield "verb", action, f"play `{other}` in place of `{action}`", [*before, other, *after]
            for change in self._replacements(play, i):
                other = change.actions[i]
                if change.actions[:i] == before:  # This is the first use of the name.
                    yield "object", action, f"use `{change.new}` in place of `{change.old}` throughout", change.actions
                yield "argument", action, f"play `{other}` in place of `{action}`", [*before, other, *after]
                yield "extra step", action, f"also play `{other}`", [*before, other, action, *after]
        for i, detour in self._detours(play):
            yield "detour", detour, f"also play `{detour}`", [*actions[:i], detour, *actions[i:]]

    def _detours(self, play: Episode) -> Iterator[tuple[int, str]]:
        """Yield valid actions for each step, if the rules list them. They include commands that no win needs."""
        rules, history = self._target.rules, History.of(play.turns)
        if rules is None or not lists_actions(rules) or not rules.is_exact(play.scenario):
            return
        for i in range(len(history)):
            by_verb = defaultdict(list)
            for action in rules.admissible_actions(rules.state(play.scenario, history.prefix(i))):
                by_verb[verb_of(action)].append(action)
            yield from ((i, actions[i % len(actions)]) for actions in by_verb.values())

    def _learn(self, turn: Turn) -> None:
        if call := _parse_call(turn.action):
            self._tools[tuple(sorted(call["arguments"]))][call["name"]] = None
            for key, value in (*_scalars(call["arguments"]), *_scalars(try_parse_json(turn.observation))):
                self._slot_values[key][to_json(value)] = None
        elif not self._target.is_refusal(turn.observation):
            template, names = _split_action(turn.action)
            self._templates[len(names)][template] = None
            for slot, name in enumerate(names):
                self._slot_values[template, slot][name] = None

    def _other_verbs(self, action: str) -> list[str]:
        """Return other commands or tools with the same names or arguments."""
        if call := _parse_call(action):
            tools = self._tools[tuple(sorted(call["arguments"]))]
            others = (to_json(call | {"name": name}) for name in tools if name != call["name"])
        else:
            template, names = _split_action(action)
            templates = self._templates[len(names)]
            others = (_fill(other, names) for other in templates if other != template)
        return list(islice(others, _MAX_ALTERNATIVES))

    def _replacements(self, play: Episode, step: int) -> Iterator[_Replacement]:
        action = play.turns[step].action
        observations = [play.scenario.observation, *(turn.observation for turn in play.turns[:step])]
        if call := _parse_call(action):
            shown = [pair for text in reversed(observations) for pair in _scalars(try_parse_json(text))]
            for key, value in _scalars(call["arguments"]):
                for other in self._other_values(key, value, shown):
                    actions = [_replace_value(step_action, key, value, other) for step_action in play.actions]
                    yield _Replacement(f"{key}={to_json(value)}", f"{key}={to_json(other)}", actions)
            return
        template, names = _split_action(action)
        for slot, name in enumerate(names):
            pattern = _whole_words(name)
            for other in _other_names(name, self._slot_values[template, slot], observations):
                actions = [other.join(pattern.split(step_action)) for step_action in play.actions]
                yield _Replacement(name, other, actions)

    def _other_values(self, key: str, value: Json, shown: Sequence[tuple[str, Json]]) -> list[Json]:
        """Return values that look like a tool's argument: from replies, from other calls, or close to it."""
        if isinstance(value, bool):
            return [not value]
        fields = {key, *(field for field, other in shown if other == value)}
        same_field = [other for field, other in shown if field in fields]
        elsewhere = [try_parse_json(text) for field in sorted(fields) for text in self._slot_values[field]]
        near = [value + 1, value - 1] if isinstance(value, int | float) else [f"{value}2"]
        others = (other for other in (*near, *same_field, *elsewhere) if type(other) is type(value) and other != value)
        return list(dict.fromkeys(others))[:_MAX_ALTERNATIVES]


def deletions(actions: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    """Yield the play without one run of steps, for runs of half its length, a quarter, and so on down to one step."""
    size = len(actions) // 2
    while size:
        for start in range(0, len(actions) - size + 1, max(1, size // 2)):
            yield actions[:start] + actions[start + size :]
        size = size // 2 if size > 3 else size - 1


def _other_names(name: str, same_slot: Iterable[str], observations: Sequence[str]) -> list[str]:
    """Return names that could be mistaken for this one, given what the agent had seen."""
    shown = [_phrases(text) for text in reversed(observations)]
    known = dict.fromkeys(phrase.lower() for phrases in shown for phrase in phrases)
    words = name.lower().split()
    # Things that were listed together with it: the other objects on the same desk.
    listing = next((phrases for phrases in shown if name.lower() in map(str.lower, phrases)), [])
    neighbours = [phrase for phrase in listing if _shape(phrase) == _shape(name)]
    # Names with a word in common: "green box" for "red box".
    nouns = {word for word in words if not word.isdecimal()}
    similar = [phrase for phrase in known if len(phrase.split()) == len(words) and nouns & set(phrase.split())]
    # Names that other plays used in the same place. Those that this episode has shown come first.
    used = sorted(same_slot, key=lambda other: other.lower() not in known)
    used = [other for other in used if other.lower() in known] or used
    counted = []
    if number := re.search(r"\d{1,9}$", name):
        counted = [f"{name[: number.start()]}{int(number[0]) + step}" for step in (1, -1) if int(number[0]) + step > 0]
    others = (other for source in (neighbours, similar, used, counted) for other in source[:_MAX_ALTERNATIVES])
    cased = (other.lower() if name.islower() else other for other in others)
    return [other for other in dict.fromkeys(cased) if other.lower() != name.lower()]


def _phrases(text: str) -> list[str]:
    """Cut a text at punctuation and stop words, which leaves mostly noun phrases.

    >>> _phrases("On the desk 1, you see a red pen 2, and a notes.txt.")
    ['desk 1', 'red pen 2', 'notes.txt']
    """
    parts = (part.split() for part in _SEPARATOR.split(text[:_MAX_SCANNED_CHARACTERS]))
    return [" ".join(words) for words in parts if 0 < len(words) <= _MAX_NAME_WORDS]


def _shape(name: str) -> tuple[bool, bool]:
    """Return whether a name has a digit, and whether it is one word. Names in one list tend to agree in this."""
    has_digit = any(character.isdecimal() for character in name)
    return has_digit, has_digit and " " not in name


def _split_action(action: str) -> tuple[str, list[str]]:
    """Return an action with a slot in place of each name, and the names. The first word is the verb."""
    action = action.replace(_SLOT, "")
    verb = re.match(r"\W*[^\W\d]\w*", action)
    template, rest = (verb[0], action[verb.end() :]) if verb else ("", action)
    names = []
    for name in _phrases(rest):
        before, found, after = rest.partition(name)
        if found:
            template, rest = template + before + _SLOT, after
            names.append(name)
    return template + rest, names


def _fill(template: str, names: Sequence[str]) -> str:
    return "".join(part + name for part, name in zip(template.split(_SLOT), [*names, ""], strict=True))


def _whole_words(name: str) -> re.Pattern[str]:
    return re.compile(rf"(?<!\w){re.escape(name)}(?!\w)")


def _parse_call(action: str) -> dict[str, Json] | None:
    call = try_parse_json(action) if action.startswith("{") else None
    is_call = isinstance(call, dict) and isinstance(call.get("name"), str) and isinstance(call.get("arguments"), dict)
    return call if is_call else None


def _scalars(data: Json, key: str = "") -> Iterator[tuple[str, Json]]:
    """Yield each string, number and bool in JSON data, with the nearest key above it."""
    if isinstance(data, dict | list):
        for name, value in json_items(data).items():
            yield from _scalars(value, name if isinstance(data, dict) else key)
    elif data is not None and data is not NOT_JSON:
        yield key, data


def _replace_value(action: str, key: str, old: Json, new: Json) -> str:
    """Return a tool call in which each argument `key` with the old value has the new value."""

    def visit(data: Json, parent_key: str) -> Json:
        if isinstance(data, dict):
            return {name: visit(value, name) for name, value in data.items()}
        if isinstance(data, list):
            return [visit(value, parent_key) for value in data]
        return new if (parent_key, type(data), data) == (key, type(old), old) else data

    call = _parse_call(action)
    if call is None or (arguments := visit(call["arguments"], "")) == call["arguments"]:
        return action
    return to_json(call | {"arguments": arguments})
