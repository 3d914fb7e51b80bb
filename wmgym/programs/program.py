"""The program of one tool, and the file that holds the programs of a world."""

from __future__ import annotations

import json
import lzma
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

from wmgym.core.errors import DataError, reraise_as, short_repr
from wmgym.core.files import atomic_write
from wmgym.core.jsondata import to_json
from wmgym.core.records import Json
from wmgym.programs.functions import FAILURES, MISSING
from wmgym.programs.language import NOTHING, Evaluate, Expr, Run, compile_expr, const, read_expr, walk
from wmgym.programs.situation import Situation
from wmgym.programs.writes import NotApplicable, Writes

VERSION = 1
MAX_FILE_BYTES = 64 * 2**20
ALWAYS = const(True)


class Answer(NamedTuple):
    """What a program says to a call.

    Attributes:
        case: The index of the case that answered.
        guessed: Whether a value in the reply or the patch was never learned.
    """

    observation: str
    patch: tuple[Json, ...] = ()
    case: int = 0
    guessed: bool = False


@dataclass(frozen=True, kw_only=True)
class Case:
    """One branch of a tool. `reply` is evaluated after `effect`, and all else on the records before the call.

    Attributes:
        confidence: The share of such calls that it is expected to answer exactly.
        learned: If false, the case must not be used, because it could pass off a failed write as a success.
    """

    when: Expr = ALWAYS
    effect: Expr = NOTHING
    reply: Expr
    confidence: float = 1.0
    learned: bool = True

    @cached_property
    def compiled(self) -> tuple[Evaluate, ...]:
        """The functions of `when`, `effect` and `reply`."""
        return tuple(map(compile_expr, (self.when, self.effect, self.reply)))


@dataclass(frozen=True, kw_only=True)
class ToolProgram:
    """The first case whose condition holds gives the answer.

    Attributes:
        held_out: How many calls were kept from the learner, to score the program.
        right: How many of those got the true reply and patch.
        python: Code that a language model wrote. If it is set, it answers in the sandbox, for the only case.
    """

    cases: tuple[Case, ...]
    held_out: int = 0
    right: int = 0
    python: str = ""

    @cached_property
    def makes_ids(self) -> bool:
        """Whether it makes up any ids."""
        return any(
            part[0] == "fresh" for case in self.cases for expr in (case.effect, case.reply) for part in walk(expr)
        )

    def answer(self, situation: Situation, seed: int = 0, true_values: Sequence[Json] = ()) -> Answer | None:
        """Run the cases. Return `None` if they have no answer for these arguments and records."""
        run = Run(situation=situation, writes=Writes(situation.records), seed=seed, true_values=true_values)
        variables = run.variables
        try:
            for number, case in enumerate(self.cases):
                holds, change, reply = case.compiled
                if holds(variables):
                    change(variables)
                    run.writes.finish()
                    if (value := reply(variables)) is MISSING:
                        return None
                    return Answer(
                        value if type(value) is str else to_json(value), tuple(run.writes.patch), number, run.guessed
                    )
        except (NotApplicable, *FAILURES):
            return None
        return None


@dataclass(frozen=True, kw_only=True)
class ProgramFile:
    """The programs of a world, by the name of the tool.

    Attributes:
        target: The name of the target that they were learned on.
        text_errors: Whether the world's errors are texts that start with "Error", rather than JSON.
    """

    target: str
    tools: Mapping[str, ToolProgram]
    text_errors: bool = False

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read a file, which is compressed if its name ends in ".xz". Nothing in it is run as Python."""
        with reraise_as(DataError, f"cannot read the program file {path}"):
            with (lzma.open if path.suffix.lower() == ".xz" else open)(path, "rb") as file:
                content = file.read(MAX_FILE_BYTES + 1)
            if len(content) > MAX_FILE_BYTES:
                raise ValueError(f"it is over the limit of {MAX_FILE_BYTES // 2**20} MiB")
            data = json.loads(content)
            if not isinstance(data, dict) or "program_version" not in data:
                raise ValueError("it has no program_version; `wmgym learn` writes such files")
            if (version := data["program_version"]) != VERSION:
                raise ValueError(f"its format version is {short_repr(version)} and this wmgym reads {VERSION}")
        tools = {}
        for name, fields in data.get("tools", {}).items():
            with reraise_as(DataError, f"{path} has a damaged program for {short_repr(name)}"):
                tools[name] = ToolProgram(**fields | {"cases": tuple(map(_read_case, fields["cases"]))})
        return cls(target=str(data.get("target")), tools=tools, text_errors=bool(data.get("text_errors")))

    def write(self, path: Path) -> None:
        """Write the file, with one line for each tool."""
        head = json.dumps({"program_version": VERSION, "target": self.target, "text_errors": self.text_errors})
        lines = (f"{json.dumps(name)}:{_to_json(program)}" for name, program in self.tools.items())
        content = (head.removesuffix("}") + ', "tools": {\n' + ",\n".join(lines) + "\n}}\n").encode()
        with atomic_write(path) as partial:
            partial.write_bytes(lzma.compress(content) if path.suffix.lower() == ".xz" else content)


def _read_case(fields: Json) -> Case:
    case = Case(**fields | {part: read_expr(fields[part]) for part in ("when", "effect", "reply")})
    if not 0 <= case.confidence <= 1:
        raise ValueError(f"a confidence must be from 0 to 1, got {case.confidence}")
    _ = case.compiled
    return case


def _to_json(program: ToolProgram) -> str:
    names = ("when", "effect", "reply", "confidence", "learned")
    cases = [{name: getattr(case, name) for name in names} for case in program.cases]
    return json.dumps(
        {"cases": cases, "held_out": program.held_out, "right": program.right, "python": program.python},
        separators=(",", ":"),
    )
