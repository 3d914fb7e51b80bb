"""Turning real turns into examples."""

from wmgym.core.episode import Episode
from wmgym.core.errors import DataError
from wmgym.core.jsondata import parse_pointer
from wmgym.core.records import History, Json, Query, Scenario, Turn, model_turns
from wmgym.core.target import Target
from wmgym.learning.examples import Example, kind_of
from wmgym.learning.shapes import leaves
from wmgym.programs.situation import Situation, looks_refused

_MAX_NAMES = 500_000
_MAX_NAME_CHARACTERS = 60


class Recorder:
    """Makes examples, and collects the texts of the records so that it can tell data from the words of an error."""

    def __init__(self) -> None:
        self._names: set[str] = set()
        self._initial: Json = None

    def example(
        self, target: Target, scenario: Scenario, before: History, after: History, *, held_out: bool
    ) -> Example:
        """Return the example of the last turn of `after`."""
        turn = after.last
        situation = Situation.of(target, scenario, before, turn.action)
        if situation.initial is not self._initial and len(self._names) < _MAX_NAMES:
            self._initial = situation.initial
            self._add_names(situation.initial)
        for operation in turn.patch:
            self._add_names({parse_pointer(operation["path"])[-1]: operation.get("value")})
        return Example(
            situation=situation,
            observation=turn.observation,
            patch=turn.patch,
            after=target.readable_records(scenario, after),
            refused=target.is_refusal(turn.observation) or looks_refused(turn.observation),
            kind=kind_of(turn.observation, situation.arguments, self._names),
            held_out=held_out,
        )

    def examples_of(self, target: Target, episode: Episode, *, held_out: bool) -> list[Example]:
        """Return the calls of a recorded episode that a world model would have been asked about."""
        if episode.model is not None:
            raise DataError(
                f"episode {episode.task} was answered by the model {episode.model}; learn from real episodes"
            )
        history, examples = History(), []
        for turn in model_turns(episode.turns):
            before, history = history, history.append(turn)
            if (
                turn.action.startswith('{"name": ')
                and local_turn(target, episode.scenario, before, turn.action) is None
            ):
                examples.append(self.example(target, episode.scenario, before, history, held_out=held_out))
        return examples

    def _add_names(self, value: Json) -> None:
        self._names.update(
            leaf for _, leaf in leaves(value, 8) if type(leaf) is str and len(leaf) <= _MAX_NAME_CHARACTERS
        )
        for collection in value.values() if type(value) is dict else ():
            self._names.update(
                collection
                if type(collection) is dict and len(collection) != sum(map(str.isidentifier, collection))
                else ()
            )


def local_turn(target: Target, scenario: Scenario, history: History, action: str) -> Turn | None:
    """Return the sim's own answer to a call, or `None` if it would ask its model."""
    steps = target.consult(Query(scenario=scenario, history=history, action=action, needs_notes=False))
    try:
        next(steps)
    except StopIteration as stop:
        return stop.value
    return None
