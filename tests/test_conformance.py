"""What every env promises, under every backend and wrapper."""

import pickle
import re
import warnings
from contextlib import closing
from functools import partial
from itertools import product

import gymnasium as gym
import pytest
from gymnasium.utils.env_checker import check_env

import wmgym
from tests.doubles import OPEN_WORLDS, REAL, SIM, STAIRS_REAL, STAIRS_SIM, TARGETS, Mirror, Scripted, true_stairs
from tests.envs.tools.shop import Inventor
from tests.hostile import HOSTILE, hostile_actions
from wmgym.wrappers import AnchorObservations, CompareDrift, InjectFaults, PinReplies, StateCheckReward

ENVS = {
    "learned": lambda **options: gym.make(SIM, **options),
    "diffusion": lambda **options: gym.make(SIM, model="bundled-diffusion", **options),
    "pinned": lambda **options: PinReplies(
        gym.make(SIM, model="bundled-diffusion", **options), {"prefix": "You are"}, actions="^inventory$"
    ),
    "rules": lambda **options: gym.make(SIM, model="rules", **options),
    "real": lambda **options: gym.make(REAL, **options),
    "own sim": lambda **options: gym.make(STAIRS_SIM, model=Scripted(true_stairs), **options),
    "own real": lambda **options: gym.make(STAIRS_REAL, **options),
    "anchored": lambda **options: AnchorObservations(gym.make(SIM, **options), every=2),
    "state-checked": lambda **options: StateCheckReward(gym.make(SIM, **options)),
    "compared": lambda **options: CompareDrift(gym.make(SIM, **options)),
}
ENVS |= {
    f"{name} {twin}": partial(gym.make, f"wmgym/{name}-{twin}-v0") for name in TARGETS[1:] for twin in ("Sim", "Real")
}
ENVS |= {
    "tools sim": lambda **options: gym.make("wmgym/Tools-Sim-v0", model=Inventor(), **options),
    "tools real": partial(gym.make, "wmgym/Tools-Real-v0"),
    "faulty": lambda **options: InjectFaults(
        gym.make(SIM, model="rules", **options), partial=0.5, at={60: "transient"}
    ),
}
ENVS |= {f"{name} Real": partial(gym.make, f"wmgym/{name}-Real-v0") for name in OPEN_WORLDS}
ENVS |= {f"{name} Sim": partial(gym.make, f"wmgym/{name}-Sim-v0", model=Mirror(name)) for name in OPEN_WORLDS[1:]}
ENVS["WebShop Sim"] = partial(gym.make, "wmgym/WebShop-Sim-v0")
EASY_TASKS = {"WebShop": "boutique/5", "ScienceWorld": wmgym.tasks("ScienceWorld")[17], "TextWorld": "coin/0"}


@pytest.fixture(params=ENVS)
def make(request):
    opened = []
    yield lambda **options: opened.append(ENVS[request.param](**options)) or opened[-1]
    for env in opened:
        env.close()


def test_passes_check_env(make):
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        warnings.filterwarnings("ignore", message=".*different from the unwrapped")
        check_env(make())


def test_a_seed_picks_a_task_and_any_id_can_be_asked_for(make):
    env = make()
    tasks = env.unwrapped.tasks
    observation, info = env.reset(seed=len(tasks) + 1)
    assert info["task"] == tasks[1]
    assert env.reset(seed=0, options={"task": tasks[1]}) == (observation, info)
    assert {"task", "task_type", "success", "source"} <= info.keys() & env.step("look")[4].keys()


def test_a_win_pays_once_and_is_latched(make):
    env = make()
    task = EASY_TASKS.get(env.unwrapped.target.name, env.unwrapped.tasks[0])
    [episode] = wmgym.rollout(env, "scripted", tasks=[task])
    assert (episode.success, episode.reward) == (True, 1.0)
    observation, reward, terminated, truncated, info = env.step("look")
    assert (observation, reward, terminated, truncated) == (episode.turns[-1].observation, 0.0, True, False)
    assert info["success"] and len(env.unwrapped.history) == len(episode.turns)


def test_the_step_limit_truncates(make):
    env = make(max_steps=2)
    env.reset(seed=0)
    assert [env.step("inventory")[1:4] for _ in range(3)] == [(0, False, False), (0, False, True), (0, False, True)]


def test_restore_rewinds_everything(make):
    env = make(max_steps=3)
    env.reset(seed=0)
    env.step("go to countertop 1")
    snapshot = pickle.loads(pickle.dumps(env.unwrapped.snapshot()))
    first = [env.step(action) for action in ("inventory", "examine countertop 1")]
    env.unwrapped.restore(snapshot)
    env.step("go to garbagecan 1")
    env.unwrapped.restore(snapshot)
    assert [env.step(action) for action in ("inventory", "examine countertop 1")] == first
    assert first[-1][3]


def test_no_action_crashes_or_wins(make):
    env = make()
    env.reset(seed=0)
    env.action_space.seed(0)
    for action in HOSTILE + [env.action_space.sample() for _ in range(10)]:
        observation, reward, terminated, _, _ = env.step(action)
        assert isinstance(observation, str) and not reward and not terminated


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda make: make(colour="red"), "colour"),
        (lambda make: make(split="nope"), "no split 'nope'"),
        (lambda make: make(max_steps=0), "max_steps"),
        (lambda make: make().reset(options={"task": "nope"}), "unknown.* task 'nope'"),
        (lambda make: make().reset(options={"task": 3}), "task id is a string"),
        (lambda make: make().reset(options={"tsak": "1"}), "unknown reset option 'tsak'"),
    ],
)
def test_bad_options_are_named(make, call, cause):
    with pytest.raises(wmgym.ConfigError, match=cause):
        call(make)


def test_stepping_needs_a_reset(make):
    with pytest.raises(gym.error.ResetNeeded):
        make().step("look")


@pytest.mark.parametrize(
    ("name", "twin", "mode"),
    [
        *product(TARGETS, ["Sim"], [None, "sync", "async"]),
        *product(TARGETS, ["Real"], ["async"]),
        ("TextWorld", "Real", None),
    ],
)
def test_vectors_return_the_text_that_single_envs_do(name, twin, mode):
    env_id, actions, expected = f"wmgym/{name}-{twin}-v0", ["inventory", "café ☕"], []
    with gym.make(env_id) as env:
        for seed, action in enumerate(actions):
            expected.append((env.reset(seed=seed)[0], env.step(action)[0]))
    with closing(gym.make_vec(env_id, 2, vectorization_mode=mode)) as envs:
        assert list(zip(envs.reset(seed=0)[0], envs.step(actions)[0], strict=True)) == expected
    assert re.search("carrying|inventory", expected[0][1])


@pytest.mark.parametrize("name", TARGETS)
def test_twins_agree_on_tasks_and_first_observations(name):
    with gym.make(f"wmgym/{name}-Sim-v0") as sim, gym.make(f"wmgym/{name}-Real-v0") as real:
        for options in ({"seed": 123}, {}):
            (ours, our_info), (theirs, their_info) = sim.reset(**options), real.reset(**options)
            assert (ours, our_info["task"]) == (theirs, their_info["task"])


@pytest.mark.parametrize("name", TARGETS)
def test_two_thousand_hostile_actions_crash_hang_and_win_nothing_in_either_twin(name):
    actions, width = hostile_actions(2000), 40
    with gym.make(f"wmgym/{name}-Real-v0", max_steps=len(actions), deadline=60) as real:
        real.reset(seed=0)
        theirs = [real.step(action) for action in actions]
    assert not any(reward or terminated for _, reward, terminated, _, _ in theirs)
    with closing(gym.make_vec(f"wmgym/{name}-Sim-v0", width)) as sims:
        sims.reset(seed=0)
        ours = [sims.step(actions[start : start + width]) for start in range(0, len(actions), width)]
    assert not any(rewards.any() or terminated.any() for _, rewards, terminated, _, _ in ours)
    screened = [info["source"] == "screen" for *_, info in theirs]
    assert screened == [source == "screen" for *_, infos in ours for source in infos["source"]]
    assert screened.count(False) > 100
