"""A world model that runs the programs of `wmgym learn`."""

from __future__ import annotations

from collections.abc import Sequence
from hashlib import blake2b
from pathlib import Path
from typing import Any

from wmgym.core.errors import ConfigError, short_repr
from wmgym.core.jsondata import to_json
from wmgym.core.pin import refuse_pins
from wmgym.core.protocols import WorldModel, call_model
from wmgym.core.records import Json, Prediction, Query
from wmgym.core.target import Target
from wmgym.core.traits import ModelTraits, Usage, name_of
from wmgym.programs.program import ProgramFile
from wmgym.programs.sandboxed import PythonRunner
from wmgym.programs.situation import Situation, looks_refused

FALLBACK_BELOW = 0.9
GUESS_CONFIDENCE = 0.1
NOT_LEARNED = "the simulation has not learned how to answer this call"


class ProgramModel:
    """Answers each tool call with that tool's program. A call that it has not learned fails, with a confidence of 0.

    Args:
        fallback: The model for the calls whose confidence is below `fallback_below`.
    """

    needs_hidden_state = True

    def __init__(
        self,
        path: Path,
        name: str,
        target: Target | None,
        fallback: WorldModel | None = None,
        fallback_below: float = FALLBACK_BELOW,
    ) -> None:
        if (
            isinstance(fallback_below, bool)
            or not isinstance(fallback_below, int | float)
            or not 0 <= fallback_below <= 1
        ):
            raise ConfigError(f"fallback_below must be a number from 0 to 1, got {short_repr(fallback_below)}")
        self.name, self.file, self._target = name, ProgramFile.read(path), target
        self._fallback, self._fallback_below, self._runner = fallback, fallback_below, PythonRunner()
        self.fingerprint = blake2b(path.read_bytes(), digest_size=16).hexdigest()
        self.needs_notes, self.steerable = fallback is not None, False
        self.concurrent = fallback is None or ModelTraits(fallback).concurrent

    @property
    def settings(self) -> Json:
        """Everything besides the name and the file that changes the model's answers."""
        fallback = self._fallback
        return fallback and {
            "fallback": name_of(fallback),
            "below": self._fallback_below,
            "settings": ModelTraits(fallback).settings,
        }

    @property
    def usage(self) -> Usage | None:
        """The counters of the fallback's language model."""
        return ModelTraits(self._fallback).usage

    def for_target(self, target: Target) -> ProgramModel:
        """Return a model with the same programs that reads this target's records."""
        clone = object.__new__(ProgramModel)
        vars(clone).update(vars(self), _target=target)
        if adapt := getattr(self._fallback, "for_target", None):
            clone._fallback = adapt(target)
        return clone

    def predict(self, queries: Sequence[Query]) -> list[Prediction]:
        """Return one prediction per query."""
        refuse_pins(self, queries)
        predictions = list(map(self._predict, queries))
        unsure = [i for i, each in enumerate(predictions) if self._fallback and each.confidence < self._fallback_below]
        if self._fallback and unsure:
            for i, prediction in zip(unsure, call_model(self._fallback, [queries[i] for i in unsure]), strict=True):
                predictions[i] = prediction
        return predictions

    def _predict(self, query: Query) -> Prediction:
        if not query.action.startswith('{"name": '):
            raise ConfigError(f"a program answers only tool calls, got {short_repr(query.action)}")
        situation = Situation.of(self._target, query.scenario, query.history, query.action)
        program, answer = self.file.tools.get(situation.tool), None
        if program:
            answer = (
                self._runner.answer(program.python, situation)
                if program.python
                else program.answer(situation, query.seed)
            )
        if not (program and answer) or not (program.cases[answer.case].learned or looks_refused(answer.observation)):
            error = f"Error: {NOT_LEARNED}" if self.file.text_errors else to_json({"error": NOT_LEARNED})
            return Prediction(observation=error, confidence=0.0, verbatim=True)
        case = program.cases[answer.case]
        confidence = min(case.confidence, GUESS_CONFIDENCE) if answer.guessed else case.confidence
        return Prediction(
            observation=answer.observation,
            patch=answer.patch if case.learned else (),
            confidence=confidence,
            verbatim=True,
        )

    def __deepcopy__(self, memo: dict[int, Any]) -> ProgramModel:
        return self
