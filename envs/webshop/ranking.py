"""The product search: BM25 with the same settings and English text analysis as WebShop's Lucene index."""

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

    words = [_POSSESSIVE.sub("", word) for word in _WORD.findall(text.lower())]
    return [word for word in words if word not in STOPWORDS_EN]


class SearchIndex:
    """A search index over texts, which are given by id."""

    def __init__(self, texts: Mapping[str, str]) -> None:
        from bm25s import BM25

        self._ids = sorted(texts)
        self._index = BM25(k1=0.9, b=0.4, method="lucene")
        self._index.index([_stem_words(texts[text_id]) for text_id in self._ids], show_progress=False)

    def __call__(self, query: str) -> list[str]:
        """Return the ids of the best hits. In a tie, the lower id comes first."""
        stems = _stem_words(query)
        scores = self._index.get_scores(stems) if stems else np.zeros(0)
        best = np.argsort(-scores, kind="stable")[:_MAX_HITS]
        return [self._ids[position] for position in best if scores[position] > 0]


def _stem_words(text: str) -> list[str]:
    from Stemmer import Stemmer

    # Lucene's Porter stemmer leaves words of two letters alone.
    stemmer = Stemmer("porter", 0)
    words = split_words(text.encode(errors="replace").decode())
    return [stemmer.stemWord(word) if len(word) > 2 else word for word in words]
