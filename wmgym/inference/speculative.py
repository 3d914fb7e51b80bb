"""Guesses at how a reply goes on. One pass checks a whole guess, and a wrong one costs only time."""

from __future__ import annotations

from wmgym.inference.tokens import Tokens

_COPIES = ((12, 23), (6, 7), (3, 3))
"""After so many tokens that the text has had before, so many are guessed to follow as they did then."""
_HABIT_TOKENS = 7
_CONTEXTS = (3, 2, 1)
_MAX_HABITS = 2**17


class NgramDrafter:
    """Observations mostly copy: from the episode's own text, or else from what replies have commonly said.

    >>> drafts = NgramDrafter(ends="$")
    >>> drafts.propose("a mug.$see a m")
    'ug.'
    >>> drafts.learn("go>Nothing.$", 3)
    >>> drafts.propose("fly>No")
    'thing.'
    """

    def __init__(self, ends: Tokens) -> None:
        self._ends = ends
        self._habits: dict[Tokens, tuple[str, int]] = {}

    def propose(self, text: Tokens) -> Tokens:
        """The likely next tokens, short of any that ends a reply."""
        for matched, length in _COPIES:
            if (at := text.rfind(text[-matched:], 0, -1)) >= 0:
                return self._until_the_end(text[at + matched : at + matched + length])
        draft, habits = text[-3:], self._habits
        start = len(draft)
        while len(draft) < start + _HABIT_TOKENS:
            for size in _CONTEXTS:
                token, votes = habits.get(draft[-size:], ("", 0))
                if votes > 1:
                    break
            else:
                break
            if token in self._ends:
                return draft[start:]
            draft += token
        if len(draft) == start and (at := text.rfind(text[-1], 0, -1)) >= 0:
            return self._until_the_end(text[at + 1 : at + 4])
        return draft[start:]

    def learn(self, text: Tokens, start: int) -> None:
        """Let each token of the reply that begins at `start` vote on what follows its context."""
        if len(self._habits) > _MAX_HABITS:
            self._habits = {}
        habits = self._habits
        for i in range(max(start, 3), len(text)):
            token = text[i]
            for size in _CONTEXTS:
                usual, votes = habits.get(context := text[i - size : i], (token, 1))
                if usual != token:
                    habits[context] = (usual, votes - 1) if votes > 1 else (token, 1)
                elif votes < 5:
                    habits[context] = token, votes + 1

    def _until_the_end(self, draft: Tokens) -> Tokens:
        for end in self._ends:
            draft = draft.partition(end)[0]
        return draft
