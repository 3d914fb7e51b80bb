"""A tokenizer in which an environment's names and stock phrases are one token each."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterable

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, pre_tokenizers, trainers

from wmgym.models.dialogue import END, MARKERS, REPLY

SUBWORDS = 400
MAX_PHRASES = 2_000
_COMMON_NAME, _COMMON_PHRASE = 5, 20


def train_tokenizer(texts: Iterable[str], names: str) -> Tokenizer:
    """Cut the texts at matches of `names`. Common pieces become tokens; the rest falls back to subwords and bytes."""
    cuts = "|".join([names, *(re.escape(marker) for marker in MARKERS.values() if marker)])
    splitter = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(cuts), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    pieces: Counter[tuple[str, str]] = Counter()
    for text, count in Counter(texts).items():
        for piece, (start, end) in splitter.pre_tokenize_str(text):
            pieces[piece, text[start:end]] += count
    common = {
        piece: text
        for (piece, text), count in pieces.most_common(MAX_PHRASES)
        if count >= (_COMMON_NAME if re.fullmatch(cuts, text) else _COMMON_PHRASE)
    }
    subwords = Tokenizer(models.BPE())
    subwords.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=SUBWORDS, initial_alphabet=alphabet, show_progress=False)
    subwords.train_from_iterator((text for piece, text in pieces if piece not in common), trainer)
    learned = json.loads(subwords.to_str())["model"]
    vocabulary = {token: i for i, token in enumerate(dict.fromkeys([*learned["vocab"], *sorted(common)]))}
    tokenizer = Tokenizer(models.BPE(vocabulary, [tuple(pair) for pair in learned["merges"]], ignore_merges=True))
    tokenizer.pre_tokenizer = splitter
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens([AddedToken(token, special=True) for token in (END, REPLY)])
    return tokenizer


def word_table(tokenizer: Tokenizer, names: str) -> list[list[int]]:
    """For each token, the numbers of the vectors that add up to its embedding: its words if it is a name, else its own."""
    numbers: dict[str | int, int] = {}
    table = []
    for token in range(tokenizer.get_vocab_size()):
        text = tokenizer.decode([token])
        parts = text.split() if re.fullmatch(names, text) and text.strip() else [token]
        table.append([numbers.setdefault(part, len(numbers)) for part in parts])
    return table
