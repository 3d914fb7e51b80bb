"""How much of an episode a small model reads."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

from wmgym.core.records import Turn, asked_turns, noted


@dataclass(frozen=True, kw_only=True)
class Reading:
    """The keys of that name in a prompt file, which its checkpoint keeps.

    Attributes:
        history: If false, each step is read alone, as its notes hold all that bears on it.
        omit: A regular expression for what is left out of an action and its notes.
    """

    history: bool = True
    omit: str = ""

    def __post_init__(self) -> None:
        re.compile(self.omit)

    def question(self, action: str, notes: str) -> str:
        """The text that the model answers."""
        return re.sub(self.omit, "", noted(action, notes)) if self.omit else noted(action, notes)

    def lessons(self, turns: Iterable[Turn]) -> list[list[Turn]]:
        """The runs of turns that are trained on, each in one piece. A lone turn without notes reaches no model."""
        asked = asked_turns(turns)
        return [asked] if self.history else [[turn] for turn in asked if turn.notes]
