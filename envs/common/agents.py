"""Tools for writing an agent as a generator, which yields actions and receives their observations."""

import re
import string
from collections.abc import Callable, Generator, Hashable, Iterable, Mapping, Sequence
from itertools import repeat
from random import Random

from wmgym.core.records import History, Transcript

ActionGenerator = Generator[str, str, None]
_MAX_PAUSED = 4096
_SLOT = re.compile(r"{(\w+)}")
_NOISE_CHANCE = 0.4
_ALPHABETS = (string.ascii_lowercase, string.ascii_letters, string.digits, string.punctuation, string.printable[:95])


class GeneratorAgent:
    """Turns a generator function into an agent.

    The generator of each episode is paused between steps. If there is no paused generator for a transcript, as after
    a rewind, a new generator is started and is sent all the earlier observations.

    Args:
        name: The name that is stored in episodes.
        start: Creates the generator for an episode.
        idle: The action to repeat after the generator has ended.
        reads_observations: False if the agent is given the hidden state or the gold path.
        covers: Says whether the agent can play a task id. `wmgym check` gives it only those tasks.
    """

    def __init__(
        self,
        name: str,
        start: Callable[[Transcript], ActionGenerator],
        *,
        idle: str,
        reads_observations: bool = True,
        covers: Callable[[str], bool] | None = None,
    ) -> None:
        self.name = name
        self.reads_observations = reads_observations
        self.covers = covers
        self._start = start
        self._idle = idle
        self._paused: dict[Hashable, ActionGenerator] = {}

    def __call__(self, transcript: Transcript) -> str:
        """Return the next action."""
        history = transcript.history

        def key(turns: History) -> Hashable:
            return transcript.task, transcript.seed, transcript.first_observation, turns.digest

        generator = self._paused.pop(key(history.prefix(len(history) - 1)), None) if history else None
        if generator:
            action = generator.send(history.last.observation)
        else:
            generator = self._then_idle(self._start(transcript))
            action = next(generator)
            for turn in history:
                action = generator.send(turn.observation)
        if len(self._paused) >= _MAX_PAUSED:
            self._paused.clear()
        self._paused[key(history)] = generator
        return action

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_paused": {}}

    def _then_idle(self, generator: ActionGenerator) -> ActionGenerator:
        """This generator outlives its episode, so it must not hold the transcript, whose tools may be large."""
        yield from generator
        yield from play_actions(repeat(self._idle))


def play_actions(actions: Iterable[str]) -> ActionGenerator:
    """Play these actions and ignore the observations."""
    for action in actions:  # noqa: UP028 - `yield from` would send the observations on to the iterator.
        yield action


def sample_action(weights: Mapping[str, float], names: Mapping[str, Sequence[str]], rng: Random) -> str:
    """Draw an action from weighted patterns such as "open {door}|close {door}".

    Each slot in braces is filled with one of `names[slot]`. A pattern is skipped if a slot has no names.
    """
    while True:
        pattern = rng.choice(rng.choices(list(weights), list(weights.values()))[0].split("|"))
        if all(names[slot] for slot in _SLOT.findall(pattern)):
            return _SLOT.sub(lambda slot: rng.choice(names[slot[1]]), pattern)


def with_action_noise(generator: ActionGenerator, rng: Random) -> ActionGenerator:
    """Insert noise between the actions of an endless generator, which never sees the replies to the noise."""
    observation, action = "", next(generator)
    while True:
        while rng.random() < _NOISE_CHANCE:
            yield sample_noise_action(action, observation, rng)
        observation = yield action
        action = generator.send(observation)


def sample_noise_action(action: str, observation: str, rng: Random) -> str:
    """Draw a nonsense action from the words of an action, the words of an observation, and random characters."""
    pieces = (_noise_piece(action.split(), observation.split(), rng) for _ in range(rng.choice((1, 1, 2, 3))))
    change_case = rng.choice((str, str, str.upper, str.title))
    return change_case(rng.choice((" ", " ", " ", "")).join(pieces))


def _noise_piece(action_words: list[str], observation_words: list[str], rng: Random) -> str:
    start, alphabet = rng.randint(0, len(observation_words)), rng.choice(_ALPHABETS)
    pieces = (
        " ".join(action_words[: rng.randint(0, 2)]),
        " ".join(observation_words[start : start + rng.randint(1, 8)]),
        "".join(rng.choices(alphabet, k=rng.randint(1, 12))),
        "".join(rng.choices(alphabet, k=rng.randint(1, 4))) * rng.choice((1, 1, 1, 1, 1, 1, 5, 30)),
    )
    return rng.choice(pieces)
