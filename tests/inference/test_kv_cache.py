from os.path import commonprefix

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from wmgym.inference.kv_cache import KVCache
from wmgym.inference.tokens import shared_length

TEXTS = st.text("ab", min_size=1, max_size=6)


def allocate(tokens):
    return np.zeros((1, 2, 1, tokens, 1))


def fill(sequence, prompt):
    known = len(sequence.tokens)
    sequence.reserve(len(prompt) - known, allocate)
    sequence.store[0, 0, 0, known : len(prompt), 0], sequence.tokens = [*map(ord, prompt[known:])], prompt


@given(st.lists(st.lists(TEXTS, max_size=5), max_size=6))
def test_each_prompt_gets_a_separate_sequence_with_the_longest_cached_prefix(batches):
    kv_cache, earlier = KVCache(allocate, 2**30), [""]
    for prompts in batches:
        sequences = kv_cache.check_out([("task", prompt) for prompt in prompts])
        assert len(set(sequences)) == len(prompts)
        for sequence, prompt in zip(sequences, prompts, strict=True):
            assert sequence.tokens == max((commonprefix([prompt[:-1], old]) for old in earlier), key=len)  # noqa: RUF071
            fill(sequence, prompt)
            assert sequence.store[0, 0, 0, : len(prompt), 0].tolist() == [*map(ord, prompt)]
            kv_cache.check_in(sequence)
        earlier += prompts


def test_a_batch_that_outgrows_the_budget_still_finds_what_fits():
    kv_cache = KVCache(allocate, 3 * allocate(64).nbytes)
    for length in range(1, 6):
        sequences = kv_cache.check_out([(group, "a" * length) for group in range(5)])
        assert sum(bool(sequence.tokens) for sequence in sequences) == (3 if length > 1 else 0)
        for sequence in sequences:
            fill(sequence, "a" * length)
            kv_cache.check_in(sequence)
        assert kv_cache.size == kv_cache.budget


@given(TEXTS, TEXTS)
def test_the_shared_length_is_that_of_the_common_prefix(a, b):
    assert shared_length(a, b) == len(commonprefix([a, b]))  # noqa: RUF071
