"""A target's prompt file: how its scenarios are shown to a small model, and how its text is cut into tokens."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Self

from wmgym.core.records import Scenario
from wmgym.prompts.episode_tokenizer import OUTCOME_MARKERS, ContextConfig, ScenarioTemplate

DEFAULT_PROMPT = Path(__file__).with_name("prompt.toml")
_MARKER = re.compile("|".join(re.escape(marker) for marker in OUTCOME_MARKERS.values() if marker))
_WORD = re.compile(r"\w[\w'-]*")


@dataclass(frozen=True, kw_only=True)
class PromptFile:
    """The keys of a prompt file. `docs/guides/training.md` explains them."""

    scenario: ScenarioTemplate
    names: str
    apart: str | None = None
    words: ScenarioTemplate | None = None
    swap: tuple[ScenarioTemplate, ...] = ()
    context_config: ContextConfig = field(default_factory=ContextConfig)

    @classmethod
    def read(cls, path: Path) -> Self:
        """Parse a prompt file."""
        keys = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        return cls(
            scenario=ScenarioTemplate(keys["scenario"]),
            names=keys["names"],
            apart=keys.get("apart"),
            words=ScenarioTemplate(keys["words"]) if "words" in keys else None,
            swap=tuple(map(ScenarioTemplate, keys.get("swap", ()))),
            context_config=ContextConfig(**{key: keys[key] for key in asdict(ContextConfig()) if key in keys}),
        )

    def fill_placeholders(self, scenarios: Iterable[Scenario]) -> PromptFile:
        """Replace `{words}` in `names` by the words of these scenarios, and then `{names}` in `apart` by `names`."""
        texts = map(self.words.render, scenarios) if self.words else ()
        distinct = {word for text in texts for word in _WORD.findall(text)}
        words = "|".join(map(re.escape, sorted(distinct, key=lambda word: (-len(word), word))))
        names = self.names.replace("{words}", f"(?:{words})")
        return replace(self, names=names, apart=self.apart and self.apart.replace("{names}", f"(?:{names})"))

    def pieces(self, text: str) -> list[str]:
        """Split a text into the pieces that may become tokens."""
        return split_pieces(text, self.names, self.apart)


def split_pieces(text: str, names: str, apart: str | None = None) -> list[str]:
    """Split a text before and after each match of `apart`. If `apart` is not set, split it after each name."""
    cuts = {0, len(text), *(cut for marker in _MARKER.finditer(text) for cut in marker.span())}
    for match in re.finditer(apart or names, text):
        cuts.update(match.span() if apart else (match.end(),))
    return [text[start:end] for start, end in pairwise(sorted(cuts))]
