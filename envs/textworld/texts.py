"""Texts as a game's JSON file holds them: in Inform 7, with conditions and substitutions in brackets."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Protocol

_BRACKETS = re.compile(r"\[([^][]*)]")
# Inform prints an apostrophe as a quotation mark unless it is inside a word, or is the 's after a substitution.
_EDGE_APOSTROPHE = re.compile(r"(?!\A's(?: |\Z))(?:(?<![A-Za-z])'|'(?![A-Za-z]))")
_LIST = re.compile(r"(is-are )?(a )?list of things [io]n the (\w+)")
_FILLED = re.compile(r"there is something [io]n the (\w+)")
_EMPTY = re.compile(r"there is nothing on the (\w+)|(?:the )?(\w+) contains nothing")
_STATE = re.compile(r"(?:(\w+) is )?(open|closed|locked)")

_Clause = tuple[str, str]
"""A thing's id, or "" for the subject of the text, and "open", "closed", "locked", "filled" or "empty"."""
_Piece = tuple[str, str, tuple[_Clause, ...]]
"""A kind of piece, its text or the id of its thing, and the clauses of its condition."""


class TextContext(Protocol):
    """The state that a text can depend on. Things are identified by their ids."""

    def is_in_state(self, thing: str, state: str) -> bool:
        """Return whether a thing is "open", "closed", "locked", "filled" or "empty"."""

    def listing(self, holder: str, style: str) -> str:
        """Return what is in or on a thing. The style is "a list", "list" or "is-are a list"."""


def render(source: str, context: TextContext, subject: str = "", subject_name: str = "") -> str:
    """Return a text as the game prints it. Inform's conditions do not nest. An unknown condition counts as false."""
    printed, printing, decided = [], True, False
    for kind, value, clauses in _split(source):
        if kind == "text":
            if printing:
                printed.append(value)
        elif kind in ("if", "else"):
            decided = decided and kind == "else"
            printing = not decided and all(context.is_in_state(thing or subject, state) for thing, state in clauses)
            decided |= printing
        elif kind == "end":
            printing = True
        elif printing and kind != "unknown":
            printed.append(subject_name if kind == "noun" else context.listing(value, kind))
    return "".join(printed)


def is_understood(source: str) -> bool:
    """Return whether `render` knows every condition and substitution of a text."""
    return all(kind != "unknown" and ("", "unknown") not in clauses for kind, _, clauses in _split(source))


def join_phrases(phrases: Sequence[str], conjunction: str = "and") -> str:
    """Join phrases into a list as Inform does."""
    return f"{', '.join(phrases[:-1])} {conjunction} {phrases[-1]}" if len(phrases) > 1 else "".join(phrases)


def with_article(words: str, article: str | None) -> str:
    """Put a thing's own indefinite article before its name, or else "a" or "an"."""
    return f"{article or ('an' if words[0].lower() in 'aeiou' else 'a')} {words}"


@lru_cache(maxsize=8192)
def _split(source: str) -> tuple[_Piece, ...]:
    parts = enumerate(_BRACKETS.split(source))
    return tuple(
        _read_brackets(part) if position % 2 else ("text", _EDGE_APOSTROPHE.sub('"', part), ())
        for position, part in parts
        if part
    )


def _read_brackets(words: str) -> _Piece:
    if words.startswith(("if ", "else if ")):
        return words.split()[0], "", tuple(map(_read_clause, words.partition("if ")[2].split(" and ")))
    if listed := _LIST.fullmatch(words):
        return words.partition(" of ")[0], listed[3], ()
    kinds = {"otherwise": "else", "else": "else", "end if": "end", "noun": "noun", "line break": "text"}
    return kinds.get(words, "unknown"), "\n", ()


def _read_clause(clause: str) -> _Clause:
    if filled := _FILLED.fullmatch(clause):
        return filled[1], "filled"
    if empty := _EMPTY.fullmatch(clause):
        return empty[1] or empty[2], "empty"
    if state := _STATE.fullmatch(clause):
        return state[1] or "", state[2]
    return "", "unknown"
