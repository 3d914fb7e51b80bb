from itertools import islice, pairwise, repeat

import numpy as np

from wmgym.training.copying import for_copying


def test_a_swap_is_the_same_all_through_an_episode_and_keeps_what_is_read_apart():
    row = np.array([~3, ~4, ~9, 4, 3, 9], dtype=np.int16)
    stream = for_copying(repeat([row]), [[3, 4, 5]], vocabulary=10, tokens=6, seed=0)
    rows = [batch[0].tolist() for batch in islice(stream, 400) if len(batch[0]) == len(row)]
    assert all(own == [~own[4], ~own[3], ~9, own[3], own[4], 9] for own in rows)
    assert {(own[3], own[4]) for own in rows} == {(a, b) for a in (3, 4, 5) for b in (3, 4, 5) if a != b}


def test_a_drill_asks_only_for_what_its_text_holds():
    [drill] = next(for_copying(iter(()), [], vocabulary=1000, tokens=1, seed=0))
    tokens = np.maximum(drill, ~drill).tolist()
    text = tokens[: np.argmax(drill >= 0)]
    asked = [(tokens[place - 1], tokens[place]) for place in np.flatnonzero(drill >= 0)]
    assert asked and set(asked) <= set(pairwise(text))
