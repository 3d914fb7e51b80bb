import pickle
from dataclasses import replace

import gymnasium as gym
import pytest

import wmgym
from tests.doubles import SIM
from wmgym import History, Pin, Query
from wmgym.envs.alfworld.target import ALFWorld
from wmgym.models.diffusion.sampler import DenoiseRequest


def load(**options):
    return wmgym.load_model("bundled-diffusion", target="ALFWorld", **options)


@pytest.fixture(scope="module")
def steps():
    episodes = wmgym.rollout(gym.make(SIM, model="rules", max_steps=8), "explorer", 3)
    return [
        (Query(scenario=episode.scenario, history=History.of(episode.turns[:i]), action=turn.action, seed=i), turn)
        for episode in episodes
        for i, turn in enumerate(episode.turns)
    ]


def test_the_model_is_mostly_right_and_wrong_samples_have_low_confidence(steps):
    queries = [query for query, _ in steps]
    greedy, sampled = load().predict(queries), load(temperature=3, steps=1, max_tokens=2000).predict(queries[:8])
    assert sum(answer.as_turn("").matches(turn) for answer, (_, turn) in zip(greedy, steps, strict=True)) > 0.9 * len(
        steps
    )
    wrong = [
        answer.confidence
        for answer, (_, turn) in zip(sampled, steps, strict=False)
        if not answer.as_turn("").matches(turn)
    ]
    assert wrong and max(wrong) < 0.5 < sorted(answer.confidence for answer in greedy)[len(steps) // 4]


@pytest.mark.parametrize("options", [{}, {"temperature": 1.5, "block": 4}])
def test_caching_and_batching_change_no_answer(steps, options):
    queries = [query for query, _ in steps]
    queries[3] = replace(queries[3], pin=Pin(prefix="You"))
    batched, stepwise, uncached = load(**options), load(**options), load(memory_gib=0, batch=1, **options)
    expected = batched.predict(queries)
    for model in (stepwise, uncached):
        answers = [model.predict([query])[0] for query in queries]
        assert [answer.observation for answer in answers] == [answer.observation for answer in expected]
        assert [answer.confidence for answer in answers] == pytest.approx(
            [answer.confidence for answer in expected], abs=1e-3
        )
    assert stepwise.denoiser.tokens_computed < uncached.denoiser.tokens_computed / 5


def test_a_later_token_changes_an_earlier_prediction_inside_a_block(steps):
    model = load()
    codec, mask, end = model.codec, model.denoiser.mask, min(model.denoiser.ends)
    prompt, _ = codec.prompt(replace(steps[0][0], action="inventory"))
    [mug] = codec.encode(" mug 1")
    blocks = [(mask, mask, mask, last) for last in (end, end, mug)]
    requests = [DenoiseRequest(prompt, block) for block in blocks]
    first, again, other = (logits[0, :mask] for logits in model.denoiser.logits(requests))
    assert (first - again).abs().max() < 1e-3 and (first - other).abs().max() > 0.1


def test_the_model_survives_pickling_with_its_options(steps):
    model, queries = load(temperature=2.0), [query for query, _ in steps[:4]]
    assert pickle.loads(pickle.dumps(model)).predict(queries) == model.predict(queries)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: load(block=0), "option block"),
        (lambda: load(prompt="plain"), "no option 'prompt'"),
        (lambda: load(device="abacus"), "cannot use device"),
        (lambda: wmgym.load_model("bundled-diffusion"), "pass target="),
        (lambda: wmgym.load_model("bundled-diffusion", target="TextWorld"), "TextWorld has no model"),
        (lambda: wmgym.load_model(f"diffusion:{ALFWorld.bundled}"), "is an autoregressive model"),
    ],
)
def test_the_error_names_a_bad_choice(call, cause):
    with pytest.raises(wmgym.ConfigError, match=cause):
        call()


def test_a_reply_that_does_not_end_is_an_error(steps):
    with pytest.raises(wmgym.ModelError, match="max_tokens=1"):
        load(max_tokens=1).predict([steps[0][0]])
