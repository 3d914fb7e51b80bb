"""The order of unmasking, against a denoiser with fixed probabilities."""

import math
from collections import Counter

import pytest
import torch

from wmgym.models.diffusion.sampler import Draft, Sampler, run_job
from wmgym.models.diffusion.settings import Sampling

END, MASK = 8, 9


class FixedDenoiser:
    """Predicts a fixed token with a fixed probability at each position, and gives the rest to token 7."""

    mask, ends, threshold, aligned = MASK, (END,), 0.9, False

    def __init__(self, beliefs, block):
        self.beliefs, self.block, self.shown = beliefs, block, []

    def logits(self, requests):
        [request] = requests
        self.shown.append("".join("_" if token == MASK else str(token) for token in request.block))
        probs = torch.zeros(len(request.block), 10)
        for row, (token, prob) in zip(probs, [*self.beliefs, *[(END, 1)] * 99][len(request.context) :], strict=False):
            row[7], row[token] = 1 - prob, prob
        return [probs[[token == MASK for token in request.block]].log() + 10]


def write(beliefs, block=4, seed=0, **settings):
    denoiser = FixedDenoiser(beliefs, block)
    return run_job(Sampler(denoiser, Sampling(**settings), "", seed).finish(Draft(), {}), denoiser, 1), denoiser.shown


BELIEFS = [(0, 0.6), (1, 0.95), (2, 0.7), (3, 0.99)]


@pytest.mark.parametrize(
    ("settings", "shown"),
    [
        ({}, ["____", "_1_3", "_123"]),
        ({"threshold": 1}, ["____", "___3", "_1_3", "_123"]),
        ({"threshold": 1, "steps": 2}, ["____", "_1_3"]),
        ({"steps": 1}, ["____"]),
    ],
)
def test_the_most_confident_tokens_come_first_and_the_confidence_is_their_product(settings, shown):
    draft, blocks = write(BELIEFS, **settings)
    assert (draft.tokens, draft.ended, blocks[: len(shown) + 1]) == ((0, 1, 2, 3), True, [*shown, "____"])
    assert math.exp(draft.score) == pytest.approx(0.6 * 0.95 * 0.7 * 0.99)


def test_a_reply_has_any_length_up_to_max_tokens():
    beliefs = [(position % 5, 0.99) for position in range(1001)]
    assert write(beliefs, max_tokens=1002)[0].tokens == tuple(token for token, _ in beliefs)
    cut, _ = write(beliefs, max_tokens=10)
    assert (len(cut.tokens), cut.ended) == (10, False)


def test_temperature_samples_from_the_seed():
    firsts = [write([(0, 0.75)], seed=seed, temperature=1)[0].tokens[0] for seed in [*range(400), *range(20)]]
    assert firsts[400:] == firsts[:20] and Counter(firsts[:400])[0] == pytest.approx(300, abs=30)


def test_the_penalty_avoids_repeated_tokens():
    beliefs = [(0, 0.99), (0, 0.6)]
    assert [write(beliefs, repetition_penalty=penalty)[0].tokens for penalty in (1, 1.3)] == [(0, 0), (0, 7)]
