import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import pytest

import wmgym
from tests.doubles import STAIRS_SIM, Scripted, true_stairs
from wmgym.core import sim
from wmgym.core.batching import DynamicBatcher


def answer(query):
    return 1 / 0 if query.action == "crash" else true_stairs(query)


def started(model, count):
    envs = [gym.make(STAIRS_SIM, model=model) for _ in range(count)]
    for env in envs:
        env.reset(seed=3)
    return envs


@pytest.mark.parametrize("last", ["up", "crash"])
def test_threads_that_step_during_a_batch_share_the_next_and_an_error_stays_with_its_own(last):
    def slow_at_first(query):
        while len(model.batches) == 1 and all(len(batcher._queue) < 8 for batcher in sim._BATCHERS.values()):
            threading.Event().wait(0.001)
        return answer(query)

    model = Scripted(slow_at_first)
    with ThreadPoolExecutor(8) as pool:
        steps = [
            pool.submit(env.step, action) for env, action in zip(started(model, 8), ["up"] * 7 + [last], strict=True)
        ]
    assert [step.result()[0] for step in steps[:7]] == ["You are on step 1."] * 7
    assert isinstance(steps[7].exception(), wmgym.ModelError) == (last == "crash")
    assert sum(len(batch) for batch in model.batches[:2]) == 8


def test_a_concurrent_model_is_called_by_all_threads_at_once():
    together = threading.Barrier(4, timeout=30)
    model = Scripted(lambda query: (together.wait(), answer(query))[1])
    model.concurrent = True
    with ThreadPoolExecutor(4) as pool:
        assert {step[0] for step in pool.map(lambda env: env.step("up"), started(model, 4))} == {"You are on step 1."}


def test_each_caller_gets_its_own_results_and_calls_never_overlap():
    busy = threading.Lock()

    def inverses(numbers):
        assert busy.acquire(blocking=False)
        threading.Event().wait(1e-4)
        busy.release()
        return [1 / number for number in numbers]

    batcher, asked = DynamicBatcher(inverses), [range(i % 50, i % 50 + i % 4) for i in range(2000)]
    with ThreadPoolExecutor(16) as pool:
        calls = [pool.submit(batcher, numbers) for numbers in asked]
    for numbers, call in zip(asked, calls, strict=True):
        assert isinstance(call.exception(), ZeroDivisionError) if 0 in numbers else call.result() == inverses(numbers)


def test_tasks_that_step_together_share_a_batch():
    async def step_all(actions):
        return await asyncio.gather(*map(wmgym.step_async, envs, actions), return_exceptions=True)

    envs = started(model := Scripted(answer), 40)
    assert {step[0] for step in asyncio.run(step_all(["up"] * 40))} == {"You are on step 1."}
    assert [len(batch) for batch in model.batches] == [40]
    failed, *others = asyncio.run(step_all(["crash"] + ["up"] * 39))
    assert isinstance(failed, wmgym.ModelError) and {step[0] for step in others} == {"You are on step 2."}


def test_a_cancelled_step_has_ended_before_the_task_goes_on():
    class Slow(gym.Wrapper):
        def step(self, action):
            begun.set()
            threading.Event().wait(0.2)
            return self.env.step(action)

    async def cancel():
        step = asyncio.create_task(wmgym.step_async(env, "up"))
        await asyncio.to_thread(begun.wait)
        step.cancel()
        await asyncio.wait([step])
        return step.cancelled(), len(env.unwrapped.history)

    begun, env = threading.Event(), Slow(started(Scripted(answer), 1)[0])
    assert asyncio.run(cancel()) == (True, 1)
