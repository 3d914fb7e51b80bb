import os
import pickle
from contextlib import closing

import gymnasium as gym
import pytest

import wmgym
from tests.core.test_worker import descendants
from tests.doubles import StairsEngine
from wmgym.core.worker.pool import EnginePool, PooledEngine
from wmgym.wrappers import CompareDrift


class Engine(StairsEngine):
    def admissible_actions(self):
        return os.getpid(), self.resets


def leases(count, processes, *, share_process):
    pool = EnginePool(Engine, 60, processes, share_process=share_process)
    return [PooledEngine(pool, "stairs", str) for _ in range(count)]


@pytest.mark.parametrize("share_process", [True, False])
def test_more_envs_than_processes_keep_their_own_episodes(share_process):
    others, engines = descendants(os.getpid()), leases(5, 2, share_process=share_process)
    for engine in engines:
        engine.reset("9")
    for step in range(4):
        levels = [engine.step("up" if step < i else "wait").score for i, engine in enumerate(engines)]
    processes, resets = zip(*(engine.admissible_actions() for engine in engines), strict=True)
    assert levels == [0, 1, 2, 3, 4] and len(set(processes)) == 2 and (max(resets) == 1) == share_process
    for engine in engines:
        engine.close()
    assert descendants(os.getpid()) <= others


def test_a_crash_fails_one_env_and_its_neighbour_or_a_copy_goes_on():
    careless, neighbour = leases(2, 1, share_process=True)
    with closing(careless), closing(neighbour):
        assert (careless.reset("9"), neighbour.reset("9"), neighbour.step("up").score)[2] == 1
        with pytest.raises(wmgym.EngineError, match="gave way"):
            careless.step("crash")
        with closing(pickle.loads(pickle.dumps(neighbour))) as copy:
            assert neighbour.step("up").score == copy.step("up").score == 2


@pytest.mark.parametrize(("target", "tasks"), [("ALFWorld", None), ("TextWorld", ["coin/0", "quest/0", "coin/0"])])
def test_real_engines_that_share_a_process_answer_as_they_do_alone(target, tasks):
    def play(env):
        with closing(env):
            return {e.seed: e.turns for e in wmgym.rollout(env, "noisy", 3, tasks=tasks)}, descendants(os.getpid())

    alone, few = play(gym.make(f"wmgym/{target}-Real-v0", max_steps=5))
    together, many = play(gym.make_vec(f"wmgym/{target}-Real-v0", 3, max_steps=5, engines=1))
    assert together == alone and len(many) <= len(few)


def test_the_wrappers_of_a_vector_share_the_pool():
    others = descendants(os.getpid())
    with closing(wmgym.make_vec("wmgym/TextWorld-Sim-v0", 12, wrappers=[CompareDrift], engines=2)) as envs:
        envs.reset(options={"task": "coin/0"})
        drift = envs.step(["inventory"] * 12)[4]["drift"]
        # A guard and a worker for each engine process, and for the compiler.
        assert len(set(drift["real_observation"])) == 1 and len(descendants(os.getpid()) - others) <= 2 * 3


@pytest.mark.parametrize("engines", [0, -1, "many", 1.5, 10**6])
def test_a_bad_bound_is_refused(engines):
    with pytest.raises(wmgym.ConfigError, match="engines"):
        gym.make("wmgym/ALFWorld-Real-v0", engines=engines)
