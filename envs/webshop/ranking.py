"""The search: BM25 with the settings and the English analysis of WebShop's Lucene index."""

from __future__ import annotations

import re
from collections.abc import Mapping

import numpy as np

HITS = 50
# As in Unicode's word boundaries, a stop or an apostrophe joins two letters, and a stop or a comma two digits.
_WORD = re.compile(r"\w+(?:(?:(?<=[^\W\d])[.:'\u2019](?=[^\W\d])|(?<=\d)[.,;'](?=\d))\w+)*")
_POSSESSIVE = re.compile(r"['\u2019]s$")


def words(text: str) -> list[str]:
    """In lower case, and without stop words.

    >>> words("The Men's 3.5-inch hat")
    ['men', '3.5', 'inch', 'hat']
    """
    from bm25s.stopwords import STOPWORDS_EN  # Lucene's list. The package is slow to import.

    return [word for own in _WORD.findall(text.lower()) if (word := _POSSESSIVE.sub("", own)) not in STOPWORDS_EN]


class Ranking:
    """An index of texts by their ids."""

    def __init__(self, texts: Mapping[str, str]) -> None:
        from bm25s import BM25

        self._ids, self._index = sorted(texts), BM25(k1=0.9, b=0.4, method="lucene")
        self._index.index([_stems(texts[own]) for own in self._ids], show_progress=False)

    def __call__(self, query: str) -> list[str]:
        """The ids of the best hits. A tie goes to the lower id."""
        scores = self._index.get_scores(stems) if (stems := _stems(query)) else np.zeros(0)
        return [self._ids[place] for place in np.argsort(-scores, kind="stable")[:HITS] if scores[place] > 0]


def _stems(text: str) -> list[str]:
    from Stemmer import Stemmer

    # Lucene's Porter stemmer leaves words of two letters alone.
    stemmer = Stemmer("porter", 0)
    return [stemmer.stemWord(word) if word[2:] else word for word in words(text.encode(errors="replace").decode())]
