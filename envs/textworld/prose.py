"""The texts of a game file as they will be printed. They are written in Inform 7, with substitutions in brackets."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

_BRACKETS = re.compile(r"\[([^][]*)]")
_EDGE_APOSTROPHE = re.compile(r"(?<![A-Za-z])'|'(?![A-Za-z])")
_LIST = re.compile(r"a list of things [io]n the (\w+)")
_FILLED = re.compile(r"there is something [io]n the (\w+)")
_BARE = re.compile(r"there is nothing on the (\w+)|the (\w+) contains nothing")
_STATE = re.compile(r"(?:(\w+) is )?(\w+)")


@dataclass(frozen=True, kw_only=True)
class Moment:
    """What a text can depend on, by the ids of things.

    Attributes:
        listings: What is in or on each thing, in words. An empty one has none.
        subject: The thing whose description this is.
    """

    facts: Mapping[str, Collection[str]]
    listings: Mapping[str, str]
    subject: str = ""
    subject_name: str = ""

    def holds(self, condition: str) -> bool:
        """Whether a condition is true. One that TextWorld's grammars never write is taken to be false."""
        return all(self._holds(clause) for clause in condition.split(" and "))

    def _holds(self, clause: str) -> bool:
        if filled := _FILLED.fullmatch(clause):
            return filled[1] in self.listings
        if bare := _BARE.fullmatch(clause):
            return (bare[1] or bare[2]) not in self.listings
        if state := _STATE.fullmatch(clause):
            facts = self.facts.get(state[1] or self.subject, ())
            return state[2] in facts or (state[2] == "closed" and "locked" in facts)
        return False


def render(source: str, moment: Moment) -> str:
    """The text at that moment. Inform's conditions do not nest."""
    printed, printing, decided = [], True, False
    for position, part in enumerate(_BRACKETS.split(source)):
        if position % 2 == 0:
            printed.append(_EDGE_APOSTROPHE.sub('"', part) * printing)
        elif part.startswith(("if ", "else if ")):
            decided = decided and part.startswith("else")
            printing = not decided and moment.holds(part.partition("if ")[2])
            decided |= printing
        elif part in ("otherwise", "else", "end if"):
            printing = part == "end if" or not decided
        elif printing and (listed := _LIST.fullmatch(part)):
            printed.append(moment.listings.get(listed[1], "nothing"))
        elif printing:
            printed.append({"noun": moment.subject_name, "line break": "\n"}.get(part, ""))
    return "".join(printed)


def branches(source: str, holder: str) -> dict[str, str]:
    """What a room's text adds when a container or supporter is `full`, with * for the things, or `empty`."""
    found = {}
    for name, listings in (("full", {holder: "*"}), ("empty", {})):
        moment = Moment(facts={holder: ("open",)}, listings=listings)
        own = re.finditer(rf"\[if [^]]*the {re.escape(holder)}\b[^]]*][^[]*(\[a list[^]]*][^[]*)?\[end if]", source)
        found[name] = " ".join("".join(render(branch[0], moment) for branch in own).split())
    return found


def listing(phrases: Sequence[str]) -> str:
    """Phrases joined as Inform joins them."""
    return " and ".join(filter(None, (", ".join(phrases[:-1]), phrases[-1])))
