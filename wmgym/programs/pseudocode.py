"""A program as text that reads like Python. It is for people, and is never run."""

import json
import re
from collections import Counter

from wmgym.programs.language import (
    ARGUMENTS,
    RECORDS,
    Expr,
    free_variables,
    operands,
    walk,
)
from wmgym.programs.program import ALWAYS, ToolProgram

_MAX_CONSTANT = 160
_INFIX = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "remainder": "%", "equal": "==", "unequal": "!=", "less": "<", "at_most": "<=", "and": "and", "or": "or", "default": "or else"}  # fmt: skip
_FORMS = {
    "exists": "{0} exists",
    "is_set": "{0}",
    "contains": "{1} in {0}",
    "lacks": "{1} not in {0}",
    "contains_any_case": "{1} in {0}, in any case",
    "lacks_any_case": "{1} not in {0}, in any case",
    "has_form": "{0} is {1}",
    "if": "{1} if {0} else {2}",
    "optional": "{0}, if there is one",
    "map": "[{2} for {0} in {1}]",
    "filter": "[{0} in {1} if {2}]",
    "any": "any({2} for {0} in {1})",
    "sort": "sort({0} in {1} by {2}, descending={3})",
    "absent": "nothing",
    "fresh": "fresh(like={1})",
}
_NEEDS_BRACKETS = {
    *_INFIX,
    "if",
    "not",
    "exists",
    "contains",
    "lacks",
    "contains_any_case",
    "lacks_any_case",
    "has_form",
}


def format_program(name: str, program: ToolProgram) -> str:
    """Return a tool's program, with each case's confidence in a comment."""
    if program.python:
        return f"{name}, in Python that a language model wrote:\n{program.python.strip()}"
    printer, lines = _Printer(program), list[str]()
    for case in program.cases:
        note = (
            f"confidence {case.confidence:.2f}" if case.learned else "not learned, so such calls fail with confidence 0"
        )
        test = printer.show(case.when)
        lines += printer.take_definitions()
        body = [*printer.statement(case.effect), f"return {printer.show(case.reply)}  # {note}"]
        lines += printer.take_definitions()
        lines += body if case.when == ALWAYS else [f"if {test}:", *_indent(body)]
    return "\n".join([f"{name}:", *_indent(lines)])


def _indent(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]


class _Printer:
    """Gives a name to each lookup and each long expression that is used more than once."""

    def __init__(self, program: ToolProgram) -> None:
        self._uses, self._names, self._definitions = Counter[Expr](), dict[Expr, str](), list[str]()
        waiting = [expr for case in program.cases for expr in (case.when, case.effect, case.reply)]
        while waiting:
            self._uses[expr := waiting.pop()] += 1
            waiting += operands(expr) if self._uses[expr] == 1 else ()

    def take_definitions(self) -> list[str]:
        """Return the lines that define the names which were used since the last call."""
        lines, self._definitions = self._definitions, []
        return lines

    def statement(self, statement: Expr) -> list[str]:
        """Return the lines of a statement."""
        operator, *parts = statement
        if operator == "do":
            return [line for part in parts for line in self.statement(part)]
        if operator in ("when", "each"):
            head = (
                f"if {self.show(parts[0])}:" if operator == "when" else f"for {parts[0][1]} in {self.show(parts[1])}:"
            )
            return [head, *_indent(self.statement(parts[-1]) or ["pass"])]
        place = self._render(parts[0])
        return [
            f"delete {place}"
            if operator == "delete"
            else f"{place} {'=' if operator == 'set' else '+='} {self.show(parts[1])}"
        ]

    def show(self, expr: Expr, *, bracketed: bool = False) -> str:
        """Return an expression, or its name."""
        is_lookup = expr[0] == "get" and expr[2][0] != "const"
        is_long = expr[0] not in ("get", "const") and sum(1 for _ in walk(expr)) > 12
        if (
            self._uses[expr] > 1
            and (is_lookup or is_long or expr[0] == "at")
            and free_variables(expr) <= {"arguments", "records", "earlier"}
        ):
            if expr not in self._names:
                text = self._render(expr)
                stem = (
                    re.sub(r"s$", "", re.findall(r"\w+", self._render(expr[1]))[-1])
                    if is_lookup
                    else "folder"
                    if expr[0] == "at"
                    else "value"
                )
                taken = sum(name.rstrip("0123456789") == stem for name in self._names.values())
                self._names[expr] = f"{stem}{taken + 1 if taken else ''}"
                self._definitions.append(f"{self._names[expr]} = {text}")
            return self._names[expr]
        text = self._render(expr)
        return f"({text})" if bracketed and expr[0] in _NEEDS_BRACKETS else text

    def _render(self, expr: Expr) -> str:
        operator, *parts = expr
        if operator == "const":
            return parts[0] if len(parts[0]) <= _MAX_CONSTANT else f"{parts[0][:_MAX_CONSTANT]}..."
        if operator == "var":
            return str(parts[0])
        if operator == "get":
            name = json.loads(parts[1][1]) if parts[1][0] == "const" else None
            if type(name) is str and (name.isidentifier() or parts[0] == RECORDS):
                return (
                    name
                    if parts[0] == RECORDS
                    else f"{'args' if parts[0] == ARGUMENTS else self.show(parts[0], bracketed=True)}.{name}"
                )
            return f"{self.show(parts[0], bracketed=True)}[{self.show(parts[1])}]"
        if operator == "not":
            is_lookup = parts[0][0] == "exists"
            return (
                f"{self.show(parts[0][1], bracketed=True)} is missing"
                if is_lookup
                else f"not {self.show(parts[0], bracketed=True)}"
            )
        if operator in ("having", "having_any_case") and parts[1][0] == "const":
            field = ".".join(map(str, json.loads(parts[1][1]))) or "value"
            return (
                f"{self.show(parts[0])}.where({field} {'==' if operator == 'having' else '=~'} {self.show(parts[2])})"
            )
        if operator == "template":
            pieces = (json.loads(part[1]) if part[0] == "const" else f"{{{self.show(part)}}}" for part in parts)
            return "f" + json.dumps("".join(map(str, pieces)), ensure_ascii=False)
        shown = [self.show(part, bracketed=operator in _NEEDS_BRACKETS) for part in parts]
        if operator == "object":
            return "{" + ", ".join(f"{key}: {value}" for key, value in zip(shown[::2], shown[1::2], strict=True)) + "}"
        if operator in _INFIX:
            return f" {_INFIX[operator]} ".join(shown)
        if operator == "list":
            return f"[{', '.join(shown)}]"
        return _FORMS[operator].format(*shown) if operator in _FORMS else f"{operator}({', '.join(shown)})"
