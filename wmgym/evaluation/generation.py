"""Text generation metrics: how similar a model's replies are to the real replies, and how diverse they are."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from random import Random
from statistics import fmean
from typing import Any, Self, TypeVar

import numpy as np
from rapidfuzz.distance import LCSseq

from wmgym.core.errors import DataError, require_extra, reraise_as
from wmgym.core.jsondata import NOT_JSON, try_parse_json
from wmgym.evaluation.accuracy import StepPrediction

MAX_TOKENS = 512
"""Each reply is cut to this length, because ROUGE-L takes quadratic time."""
SELF_BLEU_REPLIES = 100
MAUVE_STEPS = 500
MAUVE_TOKENS = 128
Item = TypeVar("Item")
_TOKEN = re.compile(r"\w+|[^\w\s]")


@dataclass(frozen=True, kw_only=True)
class Diversity:
    """How much a set of replies differ from each other."""

    self_bleu: float | None
    distinct_1: float | None
    distinct_2: float | None

    @classmethod
    def of(cls, replies: Sequence[str]) -> Self:
        """Compute the metrics of replies whose tokens are separated by spaces."""
        return cls(self_bleu=_self_bleu(replies), distinct_1=_distinct(replies, 1), distinct_2=_distinct(replies, 2))


@dataclass(frozen=True, kw_only=True)
class Generation:
    """`docs/guides/check.md` defines these metrics. A failed prediction counts as an empty reply."""

    bleu_1: float
    rouge_l: float
    mauve: float | None = None
    predicted: Diversity
    real: Diversity

    @classmethod
    def of(cls, predictions: Sequence[StepPrediction], mauve_model: str | None = None) -> Generation | None:
        """Compute the metrics, or return `None` if there are no predictions. MAUVE needs a model for its features."""
        from sacrebleu import BLEU  # Slow to import.

        if not predictions:
            return None
        pairs = [
            (canonical(step.predicted.observation if step.predicted else ""), canonical(step.real.observation))
            for step in predictions
        ]
        predicted = [_tokenize(text) for text, _ in pairs]
        real = [_tokenize(text) for _, text in pairs]
        bleu_1 = BLEU(max_ngram_order=1, tokenize="none", force=True).corpus_score(predicted, [real]).score / 100
        return cls(
            bleu_1=min(1.0, bleu_1),
            rouge_l=fmean(map(_rouge_l, predicted, real)),
            mauve=_mauve(_fixed_sample(pairs, MAUVE_STEPS), mauve_model) if mauve_model else None,
            predicted=Diversity.of(predicted),
            real=Diversity.of(real),
        )


def canonical(observation: str) -> str:
    """Return JSON with sorted keys and no spaces, and any other text with single spaces.

    >>> canonical('{"b": 1, "a": [true]}')
    '{"a":[true],"b":1}'
    """
    data = try_parse_json(observation)
    if data is not NOT_JSON:
        observation = json.dumps(data, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return " ".join(observation.encode(errors="replace").decode().split())


def _tokenize(text: str) -> str:
    return " ".join(_TOKEN.findall(text)[:MAX_TOKENS])


def _rouge_l(predicted: str, real: str) -> float:
    """Return the F1 score of the longest common subsequence of tokens. Two empty replies score 1."""
    predicted_tokens, real_tokens = predicted.split(), real.split()
    total = len(predicted_tokens) + len(real_tokens)
    return 2 * LCSseq.similarity(predicted_tokens, real_tokens) / total if total else 1.0


def _self_bleu(replies: Sequence[str]) -> float | None:
    from sacrebleu import BLEU  # Slow to import.

    sample = _fixed_sample([reply for reply in replies if reply], SELF_BLEU_REPLIES)
    if len(sample) < 2:
        return None
    bleu = BLEU(tokenize="none", effective_order=True)
    return fmean(bleu.sentence_score(reply, sample[:i] + sample[i + 1 :]).score for i, reply in enumerate(sample)) / 100


def _distinct(replies: Sequence[str], n: int) -> float | None:
    ngrams = [tuple(tokens[i : i + n]) for tokens in map(str.split, replies) for i in range(len(tokens) - n + 1)]
    return len(set(ngrams)) / len(ngrams) if ngrams else None


@cache
def load_mauve_model(name: str) -> tuple[Any, Any]:
    """Load the tokenizer and the network that give MAUVE its features, from a Hugging Face id or a folder."""
    with require_extra("mauve", "MAUVE"):
        import mauve  # noqa: F401  A missing extra fails now, before the long wait.
        from transformers import AutoModel, AutoTokenizer
    with reraise_as(DataError, f"cannot load {name} for MAUVE"):
        return AutoTokenizer.from_pretrained(name), AutoModel.from_pretrained(name, dtype="float32").requires_grad_(
            False
        )


def _mauve(pairs: Sequence[tuple[str, str]], model: str) -> float | None:
    """Return the MAUVE (Pillutla et al., 2021) of (predicted, real) pairs, or `None` if all texts are the same."""
    tokenizer, network = load_mauve_model(model)
    from mauve import compute_mauve

    # As in the library, a text's features are its last token's final hidden state. Here each distinct text runs once.
    features = {}
    for text in {text for pair in pairs for text in pair}:
        tokens = tokenizer(text or " ", truncation=True, max_length=MAUVE_TOKENS, return_tensors="pt").input_ids
        features[text] = network(tokens).last_hidden_state[0, -1].numpy().copy()
    if len(features) < 2:
        return None
    predicted = np.stack([features[text] for text, _ in pairs])
    result = compute_mauve(p_features=np.stack([features[text] for _, text in pairs]), q_features=predicted)
    # With equal histograms the library's curve is a single point, and it reports 0.75 instead of 1.
    return 1.0 if np.array_equal(result.p_hist, result.q_hist) else float(result.mauve)


def _fixed_sample(items: list[Item], size: int) -> list[Item]:
    """Return at most `size` items, from the same positions in every call."""
    return Random(0).sample(items, min(size, len(items)))
