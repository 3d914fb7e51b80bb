"""Training on the model's own mistakes: rounds in which new episodes join the stream of batches."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import count

import numpy as np

from wmgym.training.corpus import Row, make_batches

FIRST_ROUND, LAST_ROUND = 0.2, 0.9
"""The rounds are spread evenly between these shares of the budget."""
REPEATS = 3
"""How often each mistake is trained on."""


def mix_in_mistakes(
    stream: Iterator[list[Row]],
    rounds: int,
    progress: Callable[[int], float],
    read_round: Callable[[int], Sequence[Row]],
    batch_tokens: int,
) -> Iterator[list[Row]]:
    """Yield the stream's batches. While there are mistakes to train on, every second batch consists of them.

    Args:
        progress: Returns the share of the budget that is used up before a step.
        read_round: Returns the rows of a round's mistakes, given its number from 1.
    """
    waiting, done = deque[list[Row]](), 0
    for step in count():
        while done < rounds and progress(step) >= FIRST_ROUND + (LAST_ROUND - FIRST_ROUND) * done / max(rounds - 1, 1):
            done += 1
            rows, rng = read_round(done), np.random.default_rng(done)
            # The mistakes of an earlier model that are still waiting matter less than these.
            waiting = deque(batch for _ in range(REPEATS) for batch in make_batches(rows, batch_tokens, rng))
        yield waiting.popleft() if waiting and step % 2 else next(stream)
