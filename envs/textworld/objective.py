"""Reads a game's objective as errands. The directions in it are left out, so that an agent has to find its own way."""

from __future__ import annotations

import re
from dataclasses import dataclass

_WHERE = r"(?: (?:that's )?(?:in|within|inside) the .+?)?"
_THING, _OTHER = r"the (?P<thing>.+?)", r"the (?P<other>.+?)"
_PHRASINGS = (
    ("unlock", rf"\binto {_THING}(?:'s lock)?{_WHERE}(?:'s lock)? to unlock it"),
    ("lock", rf"\binto {_THING}(?:'s lock)?{_WHERE}(?:'s lock)? to lock it"),
    ("unlock", rf"\bunlock {_THING}{_WHERE}(?: (?:with|using) .+)?"),
    ("lock", rf"\block {_THING}{_WHERE}(?: (?:with|using) .+)?"),
    ("unlock", rf"\b{_THING}{_WHERE} is unlocked.*"),
    ("lock", rf"\b{_THING}{_WHERE} is locked.*"),
    ("open", rf"\b{_THING}{_WHERE} is (?:open|opened|wide open|ajar)"),
    ("close", rf"\b{_THING}{_WHERE} is (?:closed|shut)"),
    ("open", rf"\bopen {_THING}{_WHERE}"),
    ("close", rf"\b(?:close|shut) {_THING}{_WHERE}"),
    ("take", rf"\b(?:take|retrieve|recover|pick[ -]up|lift) {_THING}(?: from .+)?{_WHERE}"),
    ("drop", rf"\b(?:place|drop|ditch|throw|toss|deposit) {_THING} on the floor(?: of {_OTHER})?"),
    ("put", rf"\b(?:put|place|sit|rest) {_THING} on {_OTHER}{_WHERE}"),
    ("insert", rf"\b(?:insert|put|place|deposit) {_THING} (?:into|inside|in) {_OTHER}{_WHERE}"),
    ("eat", rf"\beat {_THING}"),
)
_SENTENCE = re.compile(r"([^,.!?]{1,300})[.!?]")


@dataclass(frozen=True)
class Errand:
    """A verb of the game, what it applies to, and for `put`, `insert` and `drop` where that goes."""

    verb: str
    thing: str
    other: str | None = None


def errands(objective: str) -> list[Errand]:
    """What the objective asks for, in order. Only a sentence's last clause asks; those before it recall.

    >>> errands("First, go north. After opening the safe, take the key from the safe. That's it!")
    [Errand(verb='take', thing='key', other=None)]
    """
    found = []
    for clause in _SENTENCE.findall(objective):
        for verb, phrasing in _PHRASINGS:
            if match := re.search(f"{phrasing}$", clause, re.IGNORECASE):
                found.append(Errand(verb, **match.groupdict()))
                break
    return found
