"""Short ways to write and run programs in tests."""

from wmgym.programs.language import ARGUMENTS, RECORDS, const, field_of
from wmgym.programs.program import Case, ToolProgram
from wmgym.programs.situation import Situation


def path(*keys, start=RECORDS):
    for key in keys:
        start = ("get", start, key if isinstance(key, tuple) else const(key))
    return start


def argument(name):
    return field_of(ARGUMENTS, name)


def program(reply, *effects):
    return ToolProgram(cases=(Case(effect=("do", *effects), reply=reply),))


def situation(records, **arguments):
    return Situation(tool="tool", arguments=arguments, records=records, initial=records)
