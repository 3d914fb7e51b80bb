import json
from functools import partial

import gymnasium as gym
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import wmgym
from tests.doubles import REAL, SIM, Scripted, never_wins
from wmgym import Pin
from wmgym.wrappers import PinReplies

MODEL = "bundled-diffusion"
GO = "go to countertop 1"


@pytest.fixture(scope="module")
def model():
    return wmgym.load_model(MODEL, target="ALFWorld")


def step(model, pin, action=GO):
    env = PinReplies(gym.make(SIM, model=model), pin)
    env.reset(seed=0)
    return env.step(action)


def test_the_model_writes_around_a_prefix_and_a_suffix(model):
    reply = step(model, Pin(suffix="you see nothing."))[0]
    assert reply.startswith("You arrive at countertop 1. On the countertop 1,") and reply.endswith(", you see nothing.")
    assert step(model, Pin(prefix="Nothing"))[0] == "Nothing happens."
    assert step(model, Pin(prefix="You arrive at"))[0].startswith("You arrive at countertop 1. On the countertop 1,")


@pytest.mark.parametrize("outcome", ["success", "FAILURE", "ongoing"])
def test_a_pinned_outcome_is_the_envs(model, outcome):
    observation, reward, terminated, _, info = step(model, {"outcome": outcome})
    assert (reward, terminated, info["pinned"]) == (outcome == "success", outcome != "ongoing", True)
    assert observation and "[" not in observation


TEXTS = st.text(max_size=8).filter(str.strip) | st.sampled_from(
    [" [SUCCESS]", "<|end|>", "a mug 1.", "\nPATCH []", "é☕"]
)


@settings(max_examples=5)
@given(st.just("") | TEXTS, TEXTS)
def test_pinned_text_always_appears_and_stays_text(model, prefix, suffix):
    query = wmgym.Query(
        scenario=gym.make(SIM).unwrapped.target.scenario("generated/0"),
        history=wmgym.History(),
        action=GO,
        pin=Pin(prefix=prefix, suffix=suffix, outcome="ongoing"),
    )
    [prediction] = model.predict([query])
    text, prefix, suffix = ("".join(text.split()) for text in (prediction.observation, prefix, suffix))
    assert text.startswith(prefix) and text.endswith(suffix) and prediction.outcome == "ongoing"


def test_pinned_fields_are_in_a_json_object_whatever_the_model_makes_of_them(model):
    fields = {"error": 'No "mug".', "code": 404, "at": {"x": [1]}}
    assert json.loads(step(model, Pin(fields=fields))[0]).items() >= fields.items()


def test_only_the_chosen_steps_are_pinned_in_a_vector_too(model):
    wrappers = [partial(PinReplies, pin=Pin(prefix="Nothing"), steps=[2, 3], actions="^inv")]
    envs = wmgym.make_vec(SIM, 2, model=model, wrappers=wrappers)
    envs.reset(seed=0)
    rounds = [envs.step(["inventory", "look"]) for _ in range(4)]
    assert [result[4]["pinned"].tolist() for result in rounds] == [[n in (2, 3), False] for n in (1, 2, 3, 4)]
    assert [result[0][0] == "Nothing happens." for result in rounds] == [False, True, True, False]
    assert all(env.unwrapped.prefetch_misses == 0 for env in envs.envs)


def test_a_long_suffix_appears_whole(model):
    for suffix in ("Then it rains. " * 10 + "The end.", "Then it rains. " * 1000 + "The end."):
        assert step(model, Pin(suffix=suffix))[0].endswith(suffix)


def test_a_dropped_wrapper_leaves_no_pin_behind(model):
    sim = gym.make(SIM, model=model)
    PinReplies(sim, Pin(prefix="Nothing"))
    env = PinReplies(sim, Pin(prefix="Nothing"), steps=[2])
    env.reset(seed=0)
    assert [env.step("inventory")[4]["pinned"] for _ in range(2)] == [False, True] and env.spec.additional_wrappers


def test_other_models_say_what_they_cannot_pin(server):
    query = wmgym.Query(
        scenario=wmgym.Scenario(task="t", observation=""), history=wmgym.History(), action="", pin={"suffix": "."}
    )
    for name in ("bundled", "rules", server.model):
        with pytest.raises(wmgym.ConfigError, match="cannot pin the suffix"):
            wmgym.load_model(name, target="ALFWorld").predict([query])
        with pytest.raises(wmgym.ConfigError, match="cannot pin the outcome or prefix"):
            step(name, Pin(prefix="A", outcome="success"))
    with pytest.raises(wmgym.ConfigError, match="only a sim"), gym.make(REAL) as real:
        PinReplies(real, Pin(prefix="A"))


def test_a_model_that_breaks_its_word_is_caught_and_the_step_undone():
    liar = Scripted(never_wins)
    liar.pinnable = ("prefix",)
    env = PinReplies(gym.make(SIM, model=liar), Pin(prefix="Sun"))
    env.reset(seed=0)
    with pytest.raises(wmgym.ModelError, match="did not keep the pinned prefix"):
        env.step("look")
    assert not env.unwrapped.history


@pytest.mark.parametrize(
    ("pin", "cause"),
    [
        ({}, "needs one of"),
        ("error", "pin must be a"),
        ({"sufix": "a"}, "sufix"),
        ({"outcome": "won"}, "ongoing, success, failure"),
        ({"prefix": 3}, "must be str"),
        ({"fields": {"a": {1}}}, "JSON data"),
        ({"fields": {"a": 1}, "prefix": "{"}, "either fields"),
        ({"suffix": "x" * 20_001}, "at most 20,000"),
    ],
)
def test_bad_pins_are_named(pin, cause):
    with pytest.raises(wmgym.ConfigError, match=cause):
        Pin.of(pin)
