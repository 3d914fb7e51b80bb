from collections import Counter
from itertools import islice, pairwise, repeat

import numpy as np

from wmgym.training.copying import for_copying
from wmgym.training.vocabulary import train_tokenizer

NAMES = [" lantern", " biscuit", " marmot"]
TOKENIZER = train_tokenizer(Counter(dict.fromkeys(NAMES, 100)), Counter(), r" \w+")


def test_a_swap_is_the_same_all_through_an_episode_and_keeps_what_is_read_apart():
    names = [TOKENIZER.encode(name).ids[0] for name in NAMES]
    read = np.array(TOKENIZER.encode(" lantern; biscuit").ids, dtype=np.int16)
    stream = for_copying(repeat([np.concatenate((~read, read))]), [names], TOKENIZER, tokens=6, seed=0)
    rows = [row for [row] in islice(stream, 150, 600) if len(row) < 50]
    assert all((~row[row < 0]).tolist() == row[row >= 0].tolist() for row in rows)
    texts = {TOKENIZER.decode(row[row >= 0].tolist()) for row in rows}
    assert texts > {f"{first};{second}" for first in NAMES for second in NAMES if first != second}
    assert any(text.startswith(" martern;") for text in texts)


def test_a_drill_asks_only_for_what_its_text_holds():
    [drill] = next(for_copying(iter(()), [], TOKENIZER, tokens=1, seed=0))
    tokens = np.maximum(drill, ~drill).tolist()
    text = tokens[: np.argmax(drill >= 0)]
    asked = [(tokens[place - 1], tokens[place]) for place in np.flatnonzero(drill >= 0)]
    assert asked and set(asked) <= set(pairwise(text))
