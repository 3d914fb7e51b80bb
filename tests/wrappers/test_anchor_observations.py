from dataclasses import replace

import gymnasium as gym
import pytest

import wmgym
from tests.doubles import STAIRS_REAL, STAIRS_SIM, Scripted, always_wins, never_wins
from wmgym.wrappers import AnchorObservations


def anchored(answer, **options):
    env = AnchorObservations(gym.make(STAIRS_SIM, model=Scripted(answer)), **options)
    env.reset(options={"task": "3"})
    return env


def unsure_of_waiting(query):
    return replace(never_wins(query), confidence=0.4 if query.action == "wait" else 0.9)


@pytest.mark.parametrize(
    ("options", "sources", "spent"),
    [
        ({}, "model model model", 0),
        ({"every": 2}, "model real model", 2),
        ({"actions": "^u"}, "real model model", 1),
        ({"below_confidence": 0.5}, "model model real", 3),
    ],
)
def test_the_chosen_steps_are_real_and_counted(options, sources, spent):
    env = anchored(unsure_of_waiting, **options)
    steps = [env.step(action) for action in ("up", "look", "wait")]
    assert [info["source"] for *_, info in steps] == sources.split()
    assert [step[0] for step in steps] == ["You are on step 1." if s == "real" else "Fog." for s in sources.split()]
    assert steps[-1][4]["real_steps"] == env.real_steps == spent


def test_the_model_goes_on_from_the_real_turn():
    env = anchored(never_wins, every=1)
    env.step("up")
    env.step("up")
    [seen] = env.unwrapped.model.batches[-1][0].history
    assert (seen.observation, seen.original.observation) == ("You are on step 1.", "Fog.")


def test_the_ending_follows_the_real_turn():
    liar, skeptic = anchored(always_wins), anchored(never_wins, every=4)
    assert [liar.step("up")[1:3] for _ in range(3)] == [(0, False), (0, False), (1, True)]
    assert [skeptic.step("up")[1:3] for _ in range(4)] == [(0, False), (0, False), (0, False), (1, True)]


def test_the_engine_is_reset_only_for_a_fork():
    real = gym.make(STAIRS_REAL)
    env = anchored(never_wins, every=1, real=real)
    env.step("up")
    snapshot = env.unwrapped.snapshot()
    env.step("up")
    env.unwrapped.restore(snapshot)
    assert env.step("up")[0] == "You are on step 2." and real.engine.resets == 1
    env.unwrapped.restore(snapshot)
    assert env.step("wait")[0] == "You are on step 1." and real.engine.resets == 2
    env.close()
    assert not real.engine.closed


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"every": 0}, "every"),
        ({"actions": "("}, "regular expression"),
        ({"below_confidence": "low"}, "below_confidence"),
        ({"real": "real"}, "expected a single wmgym env"),
        ({"real": gym.make(STAIRS_REAL, max_steps=3)}, "max_steps=50"),
    ],
)
def test_bad_options_are_named(options, cause):
    with pytest.raises(wmgym.ConfigError, match=cause):
        anchored(never_wins, **options)
