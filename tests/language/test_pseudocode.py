from textwrap import dedent

import pytest

from tests.language.build import argument, path, program
from wmgym.programs.language import OLD, const
from wmgym.programs.program import Case, ToolProgram
from wmgym.programs.pseudocode import WIDTH, format_program

BOOK, ITEM = path("books", argument("id")), ("var", "item1")
A, B, C = map(argument, "abc")


def test_a_name_is_defined_where_its_value_exists():
    def total(books):
        return "sum", ("map", ITEM, books, ("multiply", path("copies", start=ITEM), path("price", start=ITEM)))

    before, after = total(path("books")), total(("after", path("books")))
    cases = (
        Case(when=("not", ("exists", BOOK)), reply=const({"error": "no such book"})),
        Case(
            effect=("do", ("set", path("copies", start=BOOK), ("subtract", OLD, const(1)))),
            reply=("list", before, before, after, after),
            confidence=0.5,
        ),
    )
    assert format_program("lend", ToolProgram(cases=cases)) == dedent("""\
        lend:
            book = books[args.id]
            if book is missing:
                return {"error": "no such book"}  # confidence 1.00
            total = sum([book2.copies * book2.price for book2 in books])
            book.copies -= 1
            total2 = sum([book2.copies * book2.price for book2 in updated(books)])
            return [total, total, total2, total2]  # confidence 0.50""")


def test_a_value_that_changes_between_writes_gets_no_name():
    latest = path(argument("id"), start=("after", path("books")))
    text = format_program("copy", program(const("ok"), ("set", path("a"), latest), ("set", path("b"), latest)))
    assert text.splitlines()[1:3] == ["    a = updated(books)[args.id]", "    b = updated(books)[args.id]"]


@pytest.mark.parametrize(
    ("expr", "text"),
    [
        (("subtract", A, ("subtract", B, C)), "args.a - (args.b - args.c)"),
        (("add", ("multiply", A, B), C), "args.a * args.b + args.c"),
        (("multiply", ("add", A, B), C), "(args.a + args.b) * args.c"),
        (("and", ("or", A, B), C), "(args.a or args.b) and args.c"),
        (("not", ("and", A, ("not", B))), "not args.a or args.b"),
        (("not", ("less", A, B)), "not (args.a < args.b)"),
        (("template", const("No "), path("x y", start=A)), "f\"No {args.a['x y']}\""),
        (const(list(range(100))), "[0, 1, 2, ... 97 more]"),
    ],
)
def test_how_an_expression_reads(expr, text):
    assert format_program("tool", program(expr)) == f"tool:\n    return {text}  # confidence 1.00"


def test_a_long_line_is_broken_outside_its_texts():
    fields = [part for number in range(9) for part in (const(f"field, or ({number}"), argument(f"name{number}"))]
    lines = format_program("tool", program(("object", *fields))).splitlines()
    assert max(map(len, lines)) <= WIDTH and lines[2] == '        "field, or (0": args.name0,'


def test_a_write_that_was_not_learned_is_not_shown_as_a_success():
    case = Case(effect=("delete", BOOK), reply=const("deleted"), learned=False)
    assert (
        format_program("drop", ToolProgram(cases=(case,)))
        == "drop:\n    fail  # this write was not learned; confidence 0"
    )
