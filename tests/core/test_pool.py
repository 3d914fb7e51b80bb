import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import gymnasium as gym
import pytest

import wmgym
from tests.core.test_worker import descendants
from tests.doubles import Stairs, StairsEngine
from wmgym.core.real import RealEnv
from wmgym.core.worker import IsolatedEngine
from wmgym.core.worker.pool import EnginePool, PooledEngine
from wmgym.wrappers import CompareDrift


class Engine(StairsEngine):
    def admissible_actions(self):
        return os.getpid(), self.resets


class PooledStairs(Stairs):
    def __init__(self, processes, *, share_process, may_replay=True):
        super().__init__()
        self.pool, self.replayable = EnginePool(Engine, 60, processes, share_process=share_process), may_replay

    def engine(self):
        return PooledEngine(self.pool, "stairs", str)

    def may_replay(self, command):
        return self.replayable


def start_envs(target, count):
    envs = [RealEnv(target, admissible_actions=True) for _ in range(count)]
    for env in envs:
        env.reset(options={"task": "9"})
    return envs


@pytest.mark.parametrize("share_process", [True, False])
def test_more_envs_than_processes_keep_their_own_episodes(share_process):
    others, envs = descendants(os.getpid()), start_envs(PooledStairs(2, share_process=share_process), 5)
    for step in range(4):
        infos = [env.step("up" if step < i else "wait")[4] for i, env in enumerate(envs)]
    processes, resets = zip(*(info["admissible_actions"] for info in infos), strict=True)
    assert [info["score"] for info in infos] == [0, 1, 2, 3, 4]
    assert len(set(processes)) == 2 and (max(resets) == 1) == share_process
    for env in envs:
        env.close()
    assert descendants(os.getpid()) <= others


def test_envs_in_threads_finish_their_replays_although_they_compete_for_one_slot():
    envs = start_envs(PooledStairs(1, share_process=False), 6)
    with ThreadPoolExecutor(6) as threads:
        levels = list(threads.map(lambda env: [env.step("up")[4]["score"] for _ in range(5)], envs))
    for env in envs:
        env.close()
    assert levels == [[1, 2, 3, 4, 5]] * 6


def test_a_crash_fails_one_env_and_its_neighbour_or_a_copy_goes_on():
    careless, neighbour = start_envs(PooledStairs(1, share_process=True), 2)
    with careless, neighbour:
        neighbour.step("up")
        with pytest.raises(wmgym.EngineError, match="gave way"):
            careless.step("crash")
        with pickle.loads(pickle.dumps(neighbour)) as copy:
            assert neighbour.step("up")[4]["score"] == copy.step("up")[4]["score"] == 2


def test_an_env_that_lost_its_slot_does_not_repeat_an_unsafe_write():
    first, second = start_envs(PooledStairs(1, share_process=False, may_replay=False), 2)
    with first, second:
        first.step("up")
        second.step("up")
        with pytest.raises(wmgym.ReplayError, match="may write"):
            first.step("up")


def test_an_isolated_engine_runs_in_another_process_and_is_restarted_after_a_crash():
    class Isolated(Stairs):
        def engine(self):
            return IsolatedEngine(Engine, "stairs", 60, str)

    [env] = start_envs(Isolated(), 1)
    with env:
        process = env.step("up")[4]["admissible_actions"][0]
        with pytest.raises(wmgym.EngineError, match="gave way"):
            env.step("crash")
        info = env.step("up")[4]
    assert info["score"] == 2 and len({os.getpid(), process, info["admissible_actions"][0]}) == 3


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
        # A supervisor and a worker for each engine process, and for the compiler.
        assert len(set(drift["real_observation"])) == 1 and len(descendants(os.getpid()) - others) <= 2 * 3


@pytest.mark.parametrize("engines", [0, -1, "many", 1.5, 10**6])
def test_a_bad_bound_is_refused(engines):
    with pytest.raises(wmgym.ConfigError, match="engines"):
        gym.make("wmgym/ALFWorld-Real-v0", engines=engines)
