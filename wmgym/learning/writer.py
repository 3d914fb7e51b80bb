"""Letting a language model write the tools that the search could not explain, and repair them from counterexamples."""

import re
import tomllib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from wmgym.core.jsondata import json_items, parse_pointer, to_json
from wmgym.core.records import Json
from wmgym.core.worker.sandbox import find_bubblewrap
from wmgym.learning.examples import Example
from wmgym.learning.learner import Learned
from wmgym.learning.scoring import score_program
from wmgym.learning.shapes import is_table, leaves
from wmgym.llm.client import Chat
from wmgym.llm.messages import Message, Question, escape_tags
from wmgym.programs.language import const
from wmgym.programs.program import Answer, Case, ProgramFile, ToolProgram
from wmgym.programs.pseudocode import format_program
from wmgym.programs.sandboxed import PythonRunner
from wmgym.prompts.format import render

WRITTEN_BELOW = 0.98
"""A tool goes to the writer if its program gets less than this share of the held-out calls right."""
REPAIRS = 3
_EXAMPLES, _COUNTEREXAMPLES, _CHECKED = 10, 4, 200
_MAX_CHARACTERS = 2500
_MAX_FAILURES = 10
_CODE = re.compile(r"```(?:python|py)?[ \t]*\r?\n(.*?)```", re.DOTALL)
_PROMPTS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


class Writer:
    """Asks the chat model that `name` names. Its code is kept only if it gets more held-out calls right."""

    def __init__(self, name: str, options: Mapping[str, Any]) -> None:
        find_bubblewrap()  # Fail now, not after the search.
        self.name, self._chat, self._runner = name, Chat(name, {"max_tokens": 4096} | dict(options)), PythonRunner()
        self.usage = self._chat.usage

    def improve(self, learned: Learned, tools: Iterable[Json], report: Callable[[str], object] = print) -> ProgramFile:
        """Return the programs, with Python in place of those that it beats. `tools` has the tools' definitions."""
        definitions, programs = {tool["function"]["name"]: tool["function"] for tool in tools}, dict(learned.file.tools)
        for name, program in learned.file.tools.items():
            if program.right < WRITTEN_BELOW * program.held_out:
                written = self._write(definitions.get(name, {"name": name}), program, learned.examples[name])
                programs[name] = written if written and written.right > program.right else program
                verdict = "kept" if programs[name] is written else "dropped"
                report(
                    f"{name}: the writer's code got {written.right if written else 0} of {program.held_out} right, and the search's {program.right}; {verdict}"
                )
        return replace(learned.file, tools=programs)

    def _write(self, definition: Json, searched: ToolProgram, examples: Sequence[Example]) -> ToolProgram | None:
        training, held_out = (
            [each for each in examples if not each.held_out],
            [each for each in examples if each.held_out],
        )
        unexplained = [each for each in training if not each.agrees_with(each.answer_of(searched))]
        shown = dict.fromkeys([*_varied(unexplained, _EXAMPLES // 2), *_varied(training, _EXAMPLES)][:_EXAMPLES])
        variables = {
            "definition": to_json(definition),
            "shape": _cut(_first_records(training[0].situation.records)),
            "attempt": format_program(definition["name"], searched)[: 2 * _MAX_CHARACTERS],
            "examples": list(map(_describe, shown)),
        }
        messages = [Message(role="user", content=escape_tags(render(_PROMPTS["write"], variables)))]
        checked, best = training[:: len(training) // _CHECKED + 1], (-1, "")
        for _ in range(1 + REPAIRS):
            reply = self._chat.ask([Question(messages=lambda _, sent=(*messages,): list(sent))])[0].text  # type: ignore[misc]
            source = (_CODE.findall(reply) or [reply])[-1]
            wrong = self._find_mistakes(source, checked)
            best = max(best, (len(checked) - len(wrong), source), key=lambda each: each[0])
            if not wrong:
                break
            cases = [_describe(example) | {"got": wrong[example]} for example in _varied(list(wrong), _COUNTEREXAMPLES)]
            complaint = render(_PROMPTS["repair"], {"wrong": len(wrong), "checked": len(checked), "examples": cases})
            messages += [Message(role="assistant", content=reply), Message(role="user", content=escape_tags(complaint))]
        if best[0] <= 0:
            return None
        program = ToolProgram(cases=(Case(reply=const("")),), python=best[1])
        return score_program(program, checked, held_out, partial(self._answer, best[1]))

    def _answer(self, source: str, example: Example) -> Answer | None:
        return self._runner.answer(source, example.situation)

    def _find_mistakes(self, source: str, examples: Sequence[Example]) -> dict[Example, str]:
        """Return what the code did for each example that it got wrong. Code that only ever fails is not run on all."""
        wrong, failures = dict[Example, str](), 0
        for number, example in enumerate(examples):
            answer = (
                None
                if failures >= _MAX_FAILURES + number / 2 - 1 and failures >= _MAX_FAILURES
                else self._answer(source, example)
            )
            failures += answer is None
            if not example.agrees_with(answer):
                wrong[example] = (
                    f"{_cut(answer.observation)}, with the change {_cut(answer.patch)}"
                    if answer
                    else self._runner.last_error
                )
        return wrong


def _varied(examples: Sequence[Example], count: int) -> list[Example]:
    """Return short examples, with each kind of outcome once before any kind twice."""
    seen: dict[object, int] = {}
    ranked = []
    for example in sorted(
        examples, key=lambda example: len(example.observation) if len(example.observation) > 2 else 99
    ):
        kind = example.kind, len(example.patch)
        seen[kind] = seen.get(kind, 0) + 1
        ranked.append((seen[kind], example.refused, len(ranked), example))
    return [example for *_, example in sorted(ranked)[:count]]


def _describe(example: Example) -> dict[str, str]:
    """Return a call with the records that it names, writes or returns, and those that they refer to."""
    records, arguments = example.situation.records, example.situation.arguments
    texts = {str(value) for _, value in leaves([arguments, example.reply], 5)}
    texts |= {key for operation in example.patch for key in parse_pointer(operation["path"])[1:2]}
    shown: dict[str, Json] = {}
    for _ in range(2):
        for name, value in records.items():
            is_small = len(json_items(value)) < 30 and len(to_json(value)) < _MAX_CHARACTERS / 2
            if (
                part := value
                if is_small
                else {key: member for key, member in json_items(value).items() if key in texts}
            ):
                shown.setdefault(name, part)
        texts |= {str(value) for _, value in leaves(shown, 3)}
    parts = {"arguments": arguments, "reply": example.observation, "patch": example.patch}
    return {name: _cut(value) for name, value in parts.items()} | {"records": to_json(shown)[: 2 * _MAX_CHARACTERS]}


def _first_records(value: Json, depth: int = 0) -> Json:
    """Return the records with only the first two members of each collection."""
    if type(value) is list:
        return [_first_records(item, depth + 1) for item in value[:2]]
    if type(value) is dict:
        kept = list(value.items())[: 2 if depth and is_table([value]) else None]
        return {key: _first_records(member, depth + 1) for key, member in kept}
    return value


def _cut(value: Json) -> str:
    text = to_json(value)
    return text if len(text) <= _MAX_CHARACTERS else f"{text[:_MAX_CHARACTERS]}... (cut)"
