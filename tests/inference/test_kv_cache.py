from os.path import commonprefix

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from wmgym.inference.kv_cache import KVCache
from wmgym.inference.tokens import shared_length

TEXTS = st.text("ab", min_size=1, max_size=6)


def allocate(tokens):
    return np.zeros((1, 2, 1, tokens, 1))


def fill(trace, prompt):
    known = len(trace.tokens)
    trace.reserve(len(prompt) - known, allocate)
    trace.store[0, 0, 0, known : len(prompt), 0], trace.tokens = [*map(ord, prompt[known:])], prompt


@given(st.lists(st.lists(TEXTS, max_size=5), max_size=6))
def test_each_prompt_gets_a_trace_of_its_own_with_the_longest_known_prefix(batches):
    memory, seen = KVCache(allocate, 2**30), [""]
    for prompts in batches:
        traces = memory.check_out([("task", prompt) for prompt in prompts])
        assert len(set(traces)) == len(prompts)
        for trace, prompt in zip(traces, prompts, strict=True):
            assert trace.tokens == max((commonprefix([prompt[:-1], old]) for old in seen), key=len)  # noqa: RUF071
            fill(trace, prompt)
            assert trace.store[0, 0, 0, : len(prompt), 0].tolist() == [*map(ord, prompt)]
            memory.check_in(trace)
        seen += prompts


def test_a_batch_that_outgrows_the_budget_still_finds_what_fits():
    memory = KVCache(allocate, 3 * allocate(64).nbytes)
    for length in range(1, 6):
        traces = memory.check_out([(group, "a" * length) for group in range(5)])
        assert sum(bool(trace.tokens) for trace in traces) == (3 if length > 1 else 0)
        for trace in traces:
            fill(trace, "a" * length)
            memory.check_in(trace)
        assert memory.size == memory.budget


@given(TEXTS, TEXTS)
def test_the_shared_length_is_that_of_the_common_prefix(a, b):
    assert shared_length(a, b) == len(commonprefix([a, b]))  # noqa: RUF071
