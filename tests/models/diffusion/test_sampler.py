"""The order of unmasking, against a denoiser whose beliefs are written out."""

import math
from collections import Counter

import pytest
import torch

from wmgym.models.diffusion.sampler import Draft, Sampler, run
from wmgym.models.diffusion.settings import Sampling

END, MASK = 8, 9


class Believer:
    """Holds each place of a reply to be a token with some probability, and else token 7."""

    mask, ends, threshold, aligned = MASK, (END,), 0.9, False

    def __init__(self, beliefs, block):
        self.beliefs, self.block, self.shown = beliefs, block, []

    def logits(self, asks):
        [ask] = asks
        self.shown.append("".join("_" if token == MASK else str(token) for token in ask.block))
        chances = torch.zeros(len(ask.block), 10)
        for row, (token, chance) in zip(chances, [*self.beliefs, *[(END, 1)] * 99][len(ask.context) :], strict=False):
            row[7], row[token] = 1 - chance, chance
        return [chances[[token == MASK for token in ask.block]].log() + 10]


def write(beliefs, block=4, seed=0, **settings):
    denoiser = Believer(beliefs, block)
    return run(Sampler(denoiser, Sampling(**settings), "", seed).finish(Draft(), {}), denoiser, 1), denoiser.shown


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
def test_the_surest_go_first_and_the_confidence_is_their_product(settings, shown):
    draft, seen = write(BELIEFS, **settings)
    assert (draft.tokens, draft.ended, seen[: len(shown) + 1]) == ((0, 1, 2, 3), True, [*shown, "____"])
    assert math.exp(draft.score) == pytest.approx(0.6 * 0.95 * 0.7 * 0.99)


def test_a_reply_has_any_length_up_to_max_tokens():
    beliefs = [(place % 5, 0.99) for place in range(1001)]
    assert write(beliefs, max_tokens=1002)[0].tokens == tuple(token for token, _ in beliefs)
    cut, _ = write(beliefs, max_tokens=10)
    assert (len(cut.tokens), cut.ended) == (10, False)


def test_temperature_samples_from_the_seed():
    firsts = [write([(0, 0.75)], seed=seed, temperature=1)[0].tokens[0] for seed in [*range(400), *range(20)]]
    assert firsts[400:] == firsts[:20] and Counter(firsts[:400])[0] == pytest.approx(300, abs=30)


def test_the_penalty_turns_away_from_what_is_written():
    beliefs = [(0, 0.99), (0, 0.6)]
    assert [write(beliefs, repetition_penalty=own)[0].tokens for own in (1, 1.3)] == [(0, 0), (0, 7)]
