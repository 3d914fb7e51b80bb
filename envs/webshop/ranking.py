"""The product search: BM25 with the same settings and English text analysis as WebShop's Lucene index."""

from __future__ import annotations

import re
from collections.abc import Mapping

import numpy as np

_MAX_HITS = 50
# As in Unicode, a full stop or an apostrophe joins two letters, and a full stop or a comma joins two digits.
_WORD = re.compile(r"\w+(?:(?:(?<=[^\W\d])[.:'\u2019](?=[^\W\d])|(?<=\d)[.,;'](?=\d))\w+)*")
_POSSESSIVE = re.compile(r"['\u2019]s$")


def split_words(text: str) -> list[str]:
    """Return the words of a text in lower case, without stop words.

    >>> split_words("The Men's 3.5-inch hat")
    ['men', '3.5', 'inch', 'hat']
    """
    from bm25s.stopwords import STOPWORDS_EN  # Lucene's list. The package is slow to import.

    return [word for token in _WORD.findall(text.lower()) if (word := _POSSESSIVE.sub("", token)) not in STOPWORDS_EN]


class SearchIndex:
    """A search index over texts, which are given by id."""

    def __init__(self, texts: Mapping[str, str]) -> None:
        from bm25s import BM25

        self._ids, self._index = sorted(texts), BM25(k1=0.9, b=0.4, method="lucene")
        self._index.index([_stem_words(texts[text_id]) for text_id in self._ids], show_progress=False)

    def __call__(self, query: str) -> list[str]:
        """Return the ids of the best hits. In a tie, the lower id comes first."""
        scores = self._index.get_scores(stems) if (stems := _stem_words(query)) else np.zeros(0)
        return [
            self._ids[position] for position in np.argsort(-scores, kind="stable")[:_MAX_HITS] if scores[position] > 0
        ]


def _stem_words(text: str) -> list[str]:
    from Stemmer import Stemmer

    # Lucene's Porter stemmer leaves words of two letters alone.
    stemmer = Stemmer("porter", 0)
    return [
        stemmer.stemWord(word) if word[2:] else word for word in split_words(text.encode(errors="replace").decode())
    ]
