"""Symbols that stand for a scenario's names and fixed texts, so that a small model can see what is the same.

The substitution is lossless, and depends only on the scenario. It knows nothing about what actions do.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import cache

from jinja2 import StrictUndefined
from jinja2.sandbox import ImmutableSandboxedEnvironment

from wmgym.core.errors import ConfigError, DataError, reraise_as, short_repr
from wmgym.core.records import Scenario, Turn
from wmgym.core.registry import make_target, target_names

MAX_SYMBOLS = 10_000
_MAX_CACHED_SCENARIOS = 1024
_OPEN, _CLOSE = "⟦", "⟧"
_SYMBOL = re.compile(f"{_OPEN}[^{_OPEN}{_CLOSE}]*{_CLOSE}")
_WORD_OR_SIGN = re.compile(r"\w+|\S")
_INSIDE_WORD = re.compile(r"(?<=\w)(?=\w)")


class Symbols:
    """The symbols of one scenario. A text is replaced only as whole words, and the longest text wins.

    >>> symbols = Symbols({"mug": "goal", "red mug": "thing 1"})
    >>> symbols.encode("Take the red mug, not the mug or the mugs.")
    'Take the ⟦thing 1⟧, not the ⟦goal⟧ or the mugs.'
    >>> symbols.decode(symbols.encode("take ⟦goal⟧"))  # Typing a symbol does not name the thing.
    'take ⟦goal⟧'

    Args:
        labels: The label of each text. No two texts may have the same label.
    """

    def __init__(self, labels: Mapping[str, str]) -> None:
        # The empty label stands for an opening bracket that was in the text itself.
        symbols = {text: f"{_OPEN}{label}{_CLOSE}" for text, label in {_OPEN: "", **labels}.items()} if labels else {}
        self._texts = {symbol: text for text, symbol in symbols.items()}
        if len(self._texts) < len(symbols):
            raise ValueError("two texts have the same label")
        self._symbols = symbols
        lengths = defaultdict(set)
        for text in symbols:
            lengths[next(_WORD_OR_SIGN.finditer(text))[0]].add(len(text))
        self._lengths_by_first_word = {word: sorted(found, reverse=True) for word, found in lengths.items()}

    def encode(self, text: str) -> str:
        """Return the text with symbols in it."""
        lengths = self._lengths_by_first_word
        if not any(word in text for word in lengths):
            return text
        pieces, done, position = list[str](), 0, 0
        while found := next((word for word in _WORD_OR_SIGN.finditer(text, position) if word[0] in lengths), None):
            start, position = found.span()
            for length in lengths[found[0]]:
                end = start + length
                if end <= len(text) and text[start:end] in self._symbols and not _INSIDE_WORD.match(text, end):
                    pieces += text[done:start], self._symbols[text[start:end]]
                    done = position = end
                    break
        return "".join(pieces) + text[done:]

    def decode(self, text: str) -> str:
        """Undo `encode`. A symbol that this scenario does not have stays as it is."""
        return _SYMBOL.sub(lambda symbol: self._texts.get(symbol[0], symbol[0]), text) if _OPEN in text else text

    def encode_turn(self, turn: Turn) -> Turn:
        """Return the turn with symbols in its action, notes and reply. The reply includes any patch."""
        if not self._texts:
            return turn
        action, notes, reply = map(self.encode, (turn.action, turn.notes, turn.reply))
        return replace(turn, action=action, notes=notes, observation=reply, patch=())


class SymbolTemplate:
    """A Jinja template over the fields of a `Scenario` that calls `symbol(text, role)` for each text to replace.

    The label of a symbol is its role and a number that counts the texts of that role. A third argument replaces the
    number. The template is sandboxed, because it can come from a checkpoint.
    """

    def __init__(self, source: str) -> None:
        self._template = ImmutableSandboxedEnvironment(undefined=StrictUndefined).from_string(source)
        self._cache: dict[str, Symbols] = {}

    def symbols(self, scenario: Scenario) -> Symbols:
        """Return the symbols of a scenario."""
        if (symbols := self._cache.get(scenario.digest)) is None:
            with reraise_as(DataError, f"cannot choose the symbols of {scenario.task}"):
                symbols = Symbols(self._labels(scenario))
            if len(self._cache) >= _MAX_CACHED_SCENARIOS:
                self._cache = {}
            self._cache[scenario.digest] = symbols
        return symbols

    def _labels(self, scenario: Scenario) -> dict[str, str]:
        labels, taken, counts = dict[str, str](), set[str](), Counter[str]()

        def symbol(value: object, role: str, name: object = None) -> str:
            if (text := str(value).strip()) not in labels and text not in ("", _OPEN):
                counts[role] += 1
                label = f"{role} {counts[role] if name is None else name}".strip()
                if not label or label in taken or _OPEN in label or _CLOSE in label:
                    raise ValueError(f"the label {short_repr(label)} is empty, is used twice or has a bracket")
                if len(labels) >= MAX_SYMBOLS:
                    raise ValueError(f"a scenario can have at most {MAX_SYMBOLS:,} symbols")
                labels[text] = label
                taken.add(label)
            return ""

        self._template.render(vars(scenario), symbol=symbol)
        return labels


NO_SYMBOLS = Symbols({})
compile_template = cache(SymbolTemplate)


class Outliner:
    """Asks a target for the outlines of scenarios, and remembers the recent ones."""

    def __init__(self, target: str) -> None:
        if target not in target_names():  # The name can come from a checkpoint, so it must not import a module.
            raise ConfigError(f"the model reads outlines of {short_repr(target)}; register that target first")
        self._target = make_target(target)
        self._cache: dict[str, tuple[str, Symbols]] = {}

    def outline(self, scenario: Scenario) -> tuple[str, Symbols]:
        """Return the text of a scenario's outline, and its symbols."""
        if (found := self._cache.get(scenario.digest)) is None:
            with reraise_as(DataError, f"cannot outline {scenario.task}"):
                outline = self._target.outline(scenario)
                found = outline.text, Symbols(outline.labels)
            if len(self._cache) >= _MAX_CACHED_SCENARIOS:
                self._cache = {}
            self._cache[scenario.digest] = found
        return found


outliner_of = cache(Outliner)


def symbols_of(source: str, scenario: Scenario, outline: str = "") -> Symbols:
    """Return the symbols that a template gives a scenario, or else the target that `outline` names, or else none."""
    if outline:
        return outliner_of(outline).outline(scenario)[1]
    return compile_template(source).symbols(scenario) if source else NO_SYMBOLS
