from os.path import commonprefix

import torch
from hypothesis import given
from hypothesis import strategies as st

from wmgym.models.memory import Memory
from wmgym.models.network import Shape

SHAPE = Shape(
    vocab_size=2, hidden_size=2, intermediate_size=2, num_hidden_layers=1, num_attention_heads=1, num_key_value_heads=1
)


@given(st.lists(st.lists(st.lists(st.integers(0, 1), min_size=1, max_size=6), max_size=5), max_size=6))
def test_each_prompt_gets_a_trace_of_its_own_with_the_longest_known_prefix(batches):
    memory, seen = Memory(SHAPE, torch.device("cpu")), [[]]
    for prompts in batches:
        traces = memory.check_out([("task", prompt) for prompt in prompts])
        assert len(set(traces)) == len(prompts)
        for trace, prompt in zip(traces, prompts, strict=True):
            assert trace.tokens == max((commonprefix([prompt[:-1], old]) for old in seen), key=len)  # noqa: RUF071
            trace.reserve(len(prompt))
            trace.tokens = list(prompt)
        memory.check_in(traces)
        seen += prompts
