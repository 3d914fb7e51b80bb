"""The measures of text generation: how like the real replies a model's are, and how varied."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from statistics import fmean
from types import SimpleNamespace
from typing import TypeVar

from wmgym.core.jsondata import NOT_JSON, try_parse_json
from wmgym.evaluation.accuracy import StepPrediction

MAX_TOKENS = 512
"""Of each reply, since ROUGE-L takes quadratic time."""
SELF_BLEU_REPLIES = 100
Item = TypeVar("Item")
_TOKEN = re.compile(r"\w+|[^\w\s]")


@dataclass(frozen=True, kw_only=True)
class Diversity:
    """How much some replies differ from each other."""

    self_bleu: float | None
    distinct_1: float | None
    distinct_2: float | None

    @classmethod
    def of(cls, replies: Sequence[str]) -> Diversity:
        """The figures of replies whose tokens are parted by spaces."""
        from sacrebleu import BLEU  # Slow to import.

        bleu, some = BLEU(tokenize="none", effective_order=True), sample(list(filter(None, replies)), SELF_BLEU_REPLIES)
        scores = [bleu.sentence_score(own, some[:i] + some[i + 1 :]).score for i, own in enumerate(some) if some[1:]]
        return cls(
            self_bleu=fmean(scores) / 100 if scores else None,
            distinct_1=_distinct(replies, 1),
            distinct_2=_distinct(replies, 2),
        )


@dataclass(frozen=True, kw_only=True)
class Generation:
    """`docs/guides/check.md` defines the figures. A failed prediction counts as an empty one."""

    bleu_1: float
    rouge_l: float
    mauve: float | None = None
    predicted: Diversity
    real: Diversity

    @classmethod
    def of(cls, guesses: Sequence[StepPrediction], mauve_model: str | None = None) -> Generation | None:
        """The figures of these guesses, if there are any. MAUVE needs a model for its features."""
        from rouge_score.rouge_scorer import RougeScorer
        from sacrebleu import BLEU

        if not guesses:
            return None
        texts = [
            (canonical(g.predicted.observation if g.predicted else ""), canonical(g.real.observation)) for g in guesses
        ]
        ours, real = (
            [" ".join(_TOKEN.findall(text)[:MAX_TOKENS]) for text in side] for side in zip(*texts, strict=True)
        )
        # Its own tokenizer would drop all that is not ASCII letters and digits.
        rouge = RougeScorer(["rougeL"], tokenizer=SimpleNamespace(tokenize=str.split))
        overlaps = [1.0 if a == b else rouge.score(b, a)["rougeL"].fmeasure for a, b in zip(ours, real, strict=True)]
        mauve = None
        if mauve_model:
            from wmgym.evaluation.mauve import STEPS, mauve_of

            mauve = mauve_of(sample(texts, STEPS), mauve_model)
        return cls(
            bleu_1=min(
                1.0, BLEU(max_ngram_order=1, tokenize="none", force=True).corpus_score(ours, [real]).score / 100
            ),
            rouge_l=fmean(overlaps),
            mauve=mauve,
            predicted=Diversity.of(ours),
            real=Diversity.of(real),
        )


def canonical(observation: str) -> str:
    """JSON with its keys sorted and no spaces, and other text with single spaces.

    >>> canonical('{"b": 1, "a": [true]}')
    '{"a":[true],"b":1}'
    """
    data = try_parse_json(observation)
    text = (
        json.dumps(data, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
        if data is not NOT_JSON
        else observation
    )
    return " ".join(text.encode(errors="replace").decode().split())


def sample(items: Sequence[Item], size: int) -> list[Item]:
    """At most so many of them, the same places each time."""
    return Random(0).sample(list(items), min(size, len(items)))


def _distinct(replies: Sequence[str], n: int) -> float | None:
    split = map(str.split, replies)
    grams = [tuple(tokens[i : i + n]) for tokens in split for i in range(len(tokens) - n + 1)]
    return len(set(grams)) / len(grams) if grams else None
