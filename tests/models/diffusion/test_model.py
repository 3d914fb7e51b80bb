import pickle
from dataclasses import replace

import gymnasium as gym
import pytest

import wmgym
from tests.doubles import SIM
from wmgym import History, Pin, Query
from wmgym.envs.alfworld.target import ALFWorld
from wmgym.models.diffusion.protocols import Ask


def load(**options):
    return wmgym.load_model("bundled-diffusion", target="ALFWorld", **options)


@pytest.fixture(scope="module")
def steps():
    episodes = wmgym.rollout(gym.make(SIM, model="rules", max_steps=8), "explorer", 3)
    return [
        (Query(scenario=own.scenario, history=History.of(own.turns[:i]), action=turn.action, seed=i), turn)
        for own in episodes
        for i, turn in enumerate(own.turns)
    ]


def test_it_is_mostly_right_and_unsure_where_it_was_made_to_guess(steps):
    queries = [query for query, _ in steps]
    careful, wild = load().predict(queries), load(temperature=3, steps=1, max_tokens=2000).predict(queries[:8])
    assert sum(own.as_turn("").matches(turn) for own, (_, turn) in zip(careful, steps, strict=True)) > 0.9 * len(steps)
    wrong = [own.confidence for own, (_, turn) in zip(wild, steps, strict=False) if not own.as_turn("").matches(turn)]
    assert wrong and max(wrong) < 0.5 < sorted(own.confidence for own in careful)[len(steps) // 4]


@pytest.mark.parametrize("options", [{}, {"temperature": 1.5, "block": 4}])
def test_caching_and_batching_change_no_answer(steps, options):
    queries = [query for query, _ in steps]
    queries[3] = replace(queries[3], pin=Pin(prefix="You"))
    batched, stepwise, bare = load(**options), load(**options), load(memory_gib=0, batch=1, **options)
    expected = batched.predict(queries)
    for model in (stepwise, bare):
        answers = [model.predict([query])[0] for query in queries]
        assert [own.observation for own in answers] == [own.observation for own in expected]
        assert [own.confidence for own in answers] == pytest.approx([own.confidence for own in expected], abs=1e-3)
    assert stepwise.denoiser.tokens_computed < bare.denoiser.tokens_computed / 5


def test_a_later_token_changes_an_earlier_prediction_inside_a_block(steps):
    model = load()
    voice, mask, end = model.voice, model.denoiser.mask, min(model.denoiser.ends)
    prompt, _ = voice.prompt(replace(steps[0][0], action="inventory"))
    [mug] = voice.encode(" mug 1")
    blocks = [(mask, mask, mask, own) for own in (end, end, mug)]
    first, again, other = (own[0, :mask] for own in model.denoiser.logits([Ask(prompt, own) for own in blocks]))
    assert (first - again).abs().max() < 1e-3 and (first - other).abs().max() > 0.1


def test_it_survives_pickling_with_its_options(steps):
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
def test_bad_choices_are_named(call, cause):
    with pytest.raises(wmgym.ConfigError, match=cause):
        call()


def test_a_reply_that_does_not_end_is_an_error(steps):
    with pytest.raises(wmgym.ModelError, match="max_tokens=1"):
        load(max_tokens=1).predict([steps[0][0]])
