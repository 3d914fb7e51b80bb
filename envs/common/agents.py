"""An agent written as a generator, which yields actions and is sent their observations."""

from __future__ import annotations

import re
import string
from collections.abc import Callable, Generator, Hashable, Iterable, Mapping, Sequence
from itertools import repeat
from random import Random

from wmgym.core.records import History, Transcript

ActionGenerator = Generator[str, str, None]
_MAX_PAUSED = 4096
_SLOT = re.compile(r"{(\w+)}")


class GeneratorAgent:
    """Makes a function of transcripts out of such a generator, which is run again from its start where it must be.

    Attributes:
        reads_observations: False for one that is told the hidden state or the gold path.
        covers: Whether it knows how to play a task, given its id. A check draws only from those.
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
        self.name, self.reads_observations, self.covers = name, reads_observations, covers
        self._start, self._idle = start, idle
        self._paused: dict[Hashable, ActionGenerator] = {}

    def __call__(self, transcript: Transcript) -> str:
        """The next action, or the idle one once the generator has ended."""
        history = transcript.history

        def key(seen: History) -> Hashable:
            return transcript.task, transcript.seed, transcript.first_observation, seen.digest

        if history and (play := self._paused.pop(key(history.prefix(len(history) - 1)), None)):
            action = play.send(history.last.observation)
        else:
            play = self._endless(self._start(transcript))
            action = next(play)
            for turn in history:
                action = play.send(turn.observation)
        if len(self._paused) >= _MAX_PAUSED:
            self._paused.clear()
        self._paused[key(history)] = play
        return action

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_paused": {}}

    def _endless(self, play: ActionGenerator) -> ActionGenerator:
        """It is kept after its episode, so it must not hold the transcript, whose tools may be large."""
        yield from play
        yield from play_actions(repeat(self._idle))


def play_actions(actions: Iterable[str]) -> ActionGenerator:
    """Play these actions, whatever the answers."""
    for action in actions:  # noqa: UP028 - `yield from` would send the answers on to the iterator.
        yield action


def sample_action(weights: Mapping[str, float], names: Mapping[str, Sequence[str]], rng: Random) -> str:
    """Draw an action from weighted patterns such as "open {door}|close {door}", with a name for each word in braces.

    Patterns that have no name to take are passed over.
    """
    while True:
        pattern = rng.choice(rng.choices(list(weights), list(weights.values()))[0].split("|"))
        if all(names[slot] for slot in _SLOT.findall(pattern)):
            return _SLOT.sub(lambda slot: rng.choice(names[slot[1]]), pattern)


_CHANCE = 0.4
_ALPHABETS = (string.ascii_lowercase, string.ascii_letters, string.digits, string.punctuation, string.printable[:95])


def with_action_noise(play: ActionGenerator, rng: Random) -> ActionGenerator:
    """An endless play, with nonsense made from its own words, from its observations and from nothing."""
    observation, action = "", next(play)
    while True:
        while rng.random() < _CHANCE:
            yield sample_noise_action(action, observation, rng)
        observation = yield action
        action = play.send(observation)


def sample_noise_action(action: str, observation: str, rng: Random) -> str:
    """One such piece of nonsense."""
    pieces = (_piece(action.split(), observation.split(), rng) for _ in range(rng.choice((1, 1, 2, 3))))
    return rng.choice((str, str, str.upper, str.title))(rng.choice((" ", " ", " ", "")).join(pieces))


def _piece(typed: list[str], read: list[str], rng: Random) -> str:
    start, alphabet = rng.randint(0, len(read)), rng.choice(_ALPHABETS)
    return rng.choice(
        (
            " ".join(typed[: rng.randint(0, 2)]),
            " ".join(read[start : start + rng.randint(1, 8)]),
            "".join(rng.choices(alphabet, k=rng.randint(1, 12))),
            "".join(rng.choices(alphabet, k=rng.randint(1, 4))) * rng.choice((1, 1, 1, 1, 1, 1, 5, 30)),
        )
    )
