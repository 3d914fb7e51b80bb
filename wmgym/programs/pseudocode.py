"""A program as text that reads like Python. It is for people, and is never run."""

import json
import keyword
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from wmgym.core.jsondata import to_json
from wmgym.core.records import Json
from wmgym.programs.language import (
    LOOPS,
    NOTHING,
    OLD,
    RECORDS,
    Expr,
    free_variables,
    key_variable,
    operands,
    walk,
)
from wmgym.programs.program import ALWAYS, Case, ToolProgram

LEGEND = """\
# `args` has the call's arguments. Records are read as they were before the call; updated(x) is x with the changes.
# Anything computed from a missing value is missing, and a test of it is false, except for `not` and `is not`."""
WIDTH = 116
_INDENT = "    "
_MAX_CONSTANT = 100
_LONGEST_UNNAMED = 12
"""An expression of more parts than this gets a name if it is used twice."""

# How tightly an expression binds. An operand that binds less tightly than its position asks gets brackets.
_CHOICE, _OR, _AND, _NOT, _TEST, _SUM, _PRODUCT, _ATOM = range(8)


class _Form(NamedTuple):
    """The text of an operator, its own binding, and the binding that each operand needs."""

    text: str
    binding: int = _ATOM
    needs: tuple[int, ...] = (_CHOICE,) * 3


def _test(text: str) -> _Form:
    return _Form(text, _TEST, (_SUM, _SUM))


_FORMS = {
    "add": _Form("{0} + {1}", _SUM, (_SUM, _PRODUCT)),
    "subtract": _Form("{0} - {1}", _SUM, (_SUM, _PRODUCT)),
    "multiply": _Form("{0} * {1}", _PRODUCT, (_PRODUCT, _ATOM)),
    "divide": _Form("{0} / {1}", _PRODUCT, (_PRODUCT, _ATOM)),
    "remainder": _Form("{0} % {1}", _PRODUCT, (_PRODUCT, _ATOM)),
    "equal": _test("{0} == {1}"),
    "unequal": _test("{0} != {1}"),
    "less": _test("{0} < {1}"),
    "at_most": _test("{0} <= {1}"),
    "exists": _test("{0} exists"),
    "contains": _test("{1} in {0}"),
    "lacks": _test("{1} not in {0}"),
    "contains_any_case": _test("lower({1}) in lower({0})"),
    "lacks_any_case": _test("lower({1}) not in lower({0})"),
    "not": _Form("not {0}", _NOT, (_ATOM,)),
    "if": _Form("{1} if {0} else {2}", _CHOICE, (_OR, _OR, _CHOICE)),
    "default": _Form("{0} or_if_missing {1}", _CHOICE, (_SUM, _SUM)),
    "absent": _Form("missing"),
    "size": _Form("len({0})"),
    "is_set": _Form("not_empty({0})"),
    "optional": _Form("only_if_present({0})"),
    "guess": _Form("not_learned(example={0})"),
    "fresh": _Form("new_id(like={1})"),
    "slice": _Form("slice({0}, start={1}, count={2})"),
    "time_text": _Form("time_text({0}, like={1})"),
}
_NEGATED_FORMS = {"is_set": _Form("is_empty({0})"), "exists": _test("{0} is missing"), "equal": _test("{0} is not {1}")}
_LOOP_FORMS = {
    "map": "[{body} for {item} in {source}]",
    "filter": "[{item} for {item} in {source} if {body}]",
    "any": "any({body} for {item} in {source})",
    "sort": "sorted({source}, key=lambda {item}: {body}{reverse})",
}
_VARIABLE_NAMES = {"arguments": "args", "old": "old_value"}
_COMPOUND_ASSIGNMENTS = {"add": "+=", "subtract": "-="}
_NAME_STEMS = {
    **dict.fromkeys(("filter", "having", "having_any_case", "sort"), "matches"),
    **dict.fromkeys(("first", "last", "at"), "found"),
    **dict.fromkeys(("first_key", "last_key"), "key"),
    "fresh": "new_key",
    "sum": "total",
    "size": "count",
    "template": "label",
}
_TOKEN = re.compile(r'"(?:\\.|[^"\\])*"|[(\[{]|[)\]}]|, |\.where\b| (?:for|else|if|or|and|[-+]) ')
_BREAKS = ((", ",), (" for ",), (" else ",), (" if ",), (" or ",), (" and ",), (" + ", " - "), (".where",))
"""Where a long line is broken, in order of preference."""


def format_program(name: str, program: ToolProgram) -> str:
    """Return a tool's program, with each case's confidence in a comment. `LEGEND` says how to read it."""
    if program.python:
        head = f"{name}:  # Python that a language model wrote"
        return "\n".join([head, *_indent(program.python.strip().splitlines())])
    printer = _Printer(program)
    lines = _indent(line for case in program.cases for line in printer.case(case))
    return "\n".join([f"{name}:", *(part for line in lines for part in _wrap(line))])


def _indent(lines: Iterable[str]) -> list[str]:
    return [_INDENT + line for line in lines]


class _Printer:
    """Gives a name to each lookup and each long expression that is used more than once."""

    def __init__(self, program: ToolProgram) -> None:
        self._uses, self._names, self._definitions = Counter[Expr](), dict[Expr, str](), dict[Expr, str]()
        waiting = [expr for case in program.cases for expr in (case.when, case.effect, case.reply)]
        while waiting:
            self._uses[expr := waiting.pop()] += 1
            if self._uses[expr] == 1:
                waiting += operands(expr)
        collections = (_constant(expr[2]) for expr in self._uses if expr[:2] == ("get", RECORDS))
        self._reserved = {"args", "records", "earlier", "missing", *map(str, collections)}
        self._is_writing = False

    def case(self, case: Case) -> list[str]:
        """Return the lines of one case, after the definitions that its condition needs."""
        if case.when == ALWAYS:
            return self._body(case)
        test = self._show(case.when)
        definitions = self._take_definitions().values()
        with self._scope():
            return [*definitions, f"if {test}:", *_indent(self._body(case))]

    def _body(self, case: Case) -> list[str]:
        if not case.learned and case.effect != NOTHING:
            return ["fail  # this write was not learned; confidence 0"]
        self._is_writing = True
        writes = self._statement(case.effect)
        self._is_writing = False
        reply = self._show(case.reply)
        note = f"confidence {case.confidence:.2f}" if case.learned else "not learned; confidence 0"
        definitions = self._take_definitions()
        before = [line for expr, line in definitions.items() if not _reads_changes(expr)]
        after = [line for expr, line in definitions.items() if _reads_changes(expr)]
        return [*before, *writes, *after, f"return {reply}  # {note}"]

    def _take_definitions(self) -> dict[Expr, str]:
        lines, self._definitions = self._definitions, {}
        return lines

    @contextmanager
    def _scope(self) -> Iterator[None]:
        """Forget the names that are defined inside a branch when it ends."""
        outer = dict(self._names)
        yield
        self._names = outer

    @contextmanager
    def _loop_variable(self, variable: Expr, source: Expr) -> Iterator[str]:
        """Name a loop's item after its collection."""
        variables = variable, key_variable(variable)
        outer = {each: self._names[each] for each in variables if each in self._names}
        item = self._unused_name(_item_name(source))
        self._names |= dict(zip(variables, (item, f"key_of({item})"), strict=True))
        yield item
        self._names = {expr: name for expr, name in self._names.items() if expr not in variables} | outer

    def _unused_name(self, stem: str) -> str:
        taken, name, number = {*self._reserved, *self._names.values()}, stem, 1
        while name in taken or keyword.iskeyword(name):
            number += 1
            name = f"{stem}{number}"
        return name

    def _statement(self, statement: Expr) -> list[str]:
        operator, *parts = statement
        if operator == "do":
            return [line for part in parts for line in self._statement(part)]
        if operator == "when":
            return [f"if {self._show(parts[0])}:", *_indent(self._statement(parts[1]) or ["pass"])]
        if operator == "each":
            source = self._show(parts[1])
            with self._loop_variable(parts[0], parts[1]) as item:
                return [f"for {item} in {source}:", *_indent(self._statement(parts[2]) or ["pass"])]
        if operator not in ("set", "append", "delete"):
            return [self._show(statement)]
        place = self._render(parts[0])[0]  # A name here would look like an assignment to a variable.
        if operator == "delete":
            return [f"del {place}"]
        value = parts[1]
        if operator == "append":
            is_one_item = value[0] == "list" and len(value) == 2
            return [f"{place}.append({self._show(value[1])})" if is_one_item else f"{place} += {self._show(value)}"]
        sign = "="
        if value[0] in _COMPOUND_ASSIGNMENTS and value[1] == OLD:
            sign, value = _COMPOUND_ASSIGNMENTS[value[0]], value[2]
        return [f"{place} {sign} {self._show(value)}"]

    def _show(self, expr: Expr, needs: int = _CHOICE) -> str:
        """Return an expression or its name, in brackets if it binds less tightly than `needs`."""
        if expr in self._names:
            return self._names[expr]
        text, binding = self._render(expr)
        if self._deserves_name(expr):
            stem = _item_name(expr[1], "record") if expr[0] == "get" else _NAME_STEMS.get(expr[0], "value")
            self._names[expr] = self._unused_name(stem)
            self._definitions[expr] = f"{self._names[expr]} = {text}"
            return self._names[expr]
        return f"({text})" if binding < needs else text

    def _deserves_name(self, expr: Expr) -> bool:
        if self._uses[expr] < 2 or not free_variables(expr) <= {"arguments", "records", "earlier"}:
            return False
        if self._is_writing and _reads_changes(expr):
            return False  # Its value can change from one write to the next.
        if expr[0] == "get":
            return bool(expr[2][0] != "const")
        return expr[0] in ("at", "fresh") or len(list(walk(expr))) > _LONGEST_UNNAMED

    def _render(self, expr: Expr) -> tuple[str, int]:
        """Return an expression's text, and how tightly it binds."""
        operator, *parts = expr
        if operator in ("and", "or"):
            binding = _AND if operator == "and" else _OR
            return f" {operator} ".join(self._show(part, _NOT) for part in parts), binding
        if operator == "not" and parts[0] not in self._names:
            inner, *inner_parts = parts[0]
            if inner in _NEGATED_FORMS:
                return self._fill(_NEGATED_FORMS[inner], inner_parts)
            if inner == "and" and any(part[0] == "not" for part in inner_parts):
                return self._render(("or", *map(_negate, inner_parts)))
        if operator in _FORMS:
            return self._fill(_FORMS[operator], parts)
        return self._render_atom(operator, parts), _ATOM

    def _fill(self, form: _Form, parts: list[Expr]) -> tuple[str, int]:
        shown = (self._show(part, needs) for part, needs in zip(parts, form.needs, strict=False))
        return form.text.format(*shown), form.binding

    def _render_atom(self, operator: str, parts: list[Json]) -> str:
        if operator == "const":
            return _shorten(json.loads(parts[0]))
        if operator == "var":
            return str(_VARIABLE_NAMES.get(parts[0], parts[0]))
        if operator == "get":
            return self._render_member(*parts)
        if operator == "after":
            return f"updated({self._names.get(parts[0]) or self._render(parts[0])[0]})"
        if operator in _LOOP_FORMS:
            return self._render_loop(operator, *parts)
        if operator == "template" and len(parts) == 1:
            return f"text({self._show(parts[0])})"
        if operator == "template":
            return "f" + to_json("".join(map(self._render_piece, parts)))
        if operator in ("having", "having_any_case") and type(path := _constant(parts[1])) is list:
            field, wanted = "".join(f".{key}" for key in path) or "item", self._show(parts[2], _SUM)
            test = f"{field} == {wanted}" if operator == "having" else f"lower({field}) == lower({wanted})"
            return f"{self._show(parts[0], _ATOM)}.where({test})"
        shown = list(map(self._show, parts))
        if operator in ("highest", "highest_ever"):
            field = "" if parts[1] == ("const", "null") else f", field={shown[1]}"
            return f"{operator.replace('highest', 'highest_id')}({shown[0]}{field})"
        if operator == "table":
            return f"{shown[0]}[{', '.join(shown[1:])}]"
        if operator == "object":
            return "{" + ", ".join(f"{key}: {value}" for key, value in zip(shown[::2], shown[1::2], strict=True)) + "}"
        return f"[{', '.join(shown)}]" if operator == "list" else f"{operator}({', '.join(shown)})"

    def _render_member(self, container: Expr, key: Expr) -> str:
        name = _constant(key)
        if type(name) is str and name.isidentifier():
            return name if container == RECORDS else f"{self._show(container, _ATOM)}.{name}"
        return f"{self._show(container, _ATOM)}[{self._show(key)}]"

    def _render_loop(self, operator: str, variable: Expr, source: Expr, body: Expr, descending: Expr = NOTHING) -> str:
        collection = self._show(source, _OR)
        is_ascending = descending in (NOTHING, ("const", "false"))
        reverse = "" if is_ascending else f", reverse={self._show(descending)}"
        with self._loop_variable(variable, source) as item:
            shown = self._show(body, _OR)
        return _LOOP_FORMS[operator].format(item=item, source=collection, body=shown, reverse=reverse)

    def _render_piece(self, piece: Expr) -> str:
        if piece[0] == "const":
            return str(_constant(piece))
        return "{" + self._show(piece).replace('"', "'") + "}"


def _constant(expr: Expr) -> Json:
    return json.loads(expr[1]) if expr[0] == "const" else None


def _reads_changes(expr: Expr) -> bool:
    return any(part[0] == "after" for part in walk(expr))


def _negate(test: Expr) -> Expr:
    return test[1] if test[0] == "not" else ("not", test)


def _item_name(collection: Expr, default: str = "item") -> str:
    """Return a name for a member of a collection, such as "order" for `records.orders`."""
    while collection[0] in ("filter", "sort", "having", "having_any_case", "values", "slice", "reversed", "after"):
        collection = collection[2] if collection[0] in LOOPS else collection[1]
    plural = _constant(collection[2]) if collection[0] == "get" else None
    if type(plural) is not str or not plural.isidentifier() or not plural.endswith("s"):
        return default
    return re.sub(r"(?:(?<=ss)e|(?<=x)e)?s$", "", re.sub(r"ies$", "ys", plural)) or default


def _shorten(value: Json) -> str:
    """Return a constant as JSON. A long one loses its end, but keeps its closing quote or bracket."""
    text = to_json(value)
    if len(text) <= _MAX_CONSTANT or not isinstance(value, str | list | dict):
        return text
    if isinstance(value, str):
        return to_json(f"{value[:_MAX_CONSTANT]}...") if len(value) > _MAX_CONSTANT else text
    if isinstance(value, dict):
        items = [f"{to_json(key)}: {_shorten(member)}" for key, member in list(value.items())[:3]]
    else:
        items = list(map(_shorten, value[:3]))
    if len(value) > len(items):
        items.append(f"... {len(value) - len(items)} more")
    return f"{text[0]}{', '.join(items)}{text[-1]}"


def _wrap(line: str, *, is_continued: bool = False) -> list[str]:
    """Break a long line at its outermost commas or operators, or else inside its largest brackets."""
    if len(line) <= WIDTH:
        return [line]
    text = line.lstrip()
    margin = line.removesuffix(text)
    separators, brackets = _outermost_parts(text)
    for choices in _BREAKS:
        if cuts := [match.start() + match[0].startswith(",") for match in separators if match[0] in choices]:
            first, *rest = (text[start:end].strip() for start, end in zip([0, *cuts], [*cuts, None], strict=True))
            further = margin if is_continued else margin + 2 * _INDENT
            later = (wrapped for part in rest for wrapped in _wrap(further + part, is_continued=True))
            return [*_wrap(margin + first, is_continued=is_continued), *later]
    start, end = max(brackets, key=lambda span: span[1] - span[0], default=(0, 0))
    if end - start < 20:
        return [line]
    inside = _wrap(margin + _INDENT + text[start:end], is_continued=True)
    return [margin + text[:start], *inside, *_wrap(margin + text[end:], is_continued=True)]


def _outermost_parts(text: str) -> tuple[list[re.Match[str]], list[tuple[int, int]]]:
    """Return the separators that are outside all brackets, and the span of what is in each outermost pair."""
    separators, brackets, opened = [], [], []
    for match in _TOKEN.finditer(text):
        if match[0] in "([{":
            opened.append(match.end())
        elif match[0] in ")]}":
            if len(opened) == 1:
                brackets.append((opened[0], match.start()))
            del opened[-1:]
        elif not opened and match.start() and match.end() < len(text) and not match[0].startswith('"'):
            separators.append(match)
    return separators, brackets
