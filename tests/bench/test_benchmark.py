import json
import math
import os
import shutil

import pytest

import wmgym
from tests.cli.test_main import run
from tests.doubles import Scripted, always_wins, true_stairs
from wmgym.bench.baselines import hf_continuous_batching, hf_generate, llama_cpp_server, llama_cpp_speculative
from wmgym.bench.benchmark import Benchmark
from wmgym.bench.runner import Workload
from wmgym.core.registry import make_target
from wmgym.parallel.jobs import RunContext
from wmgym.twins import make_sim


def stairs_context(answer):
    target = make_target("Stairs")
    return RunContext(target, {}, [target.agents()["scripted"]], [Scripted(answer)])


def test_the_command_times_engine_and_model_on_the_same_steps(tmp_path):
    done = run("bench ALFWorld --model rules --tasks 2 --envs 2 --max-steps 3 --seconds 999 --json b.json", tmp_path)
    assert done.returncode == 0, done.stderr
    stored = json.loads((tmp_path / "b.json").read_text())
    assert {
        (result["episodes"], result["steps"], result["errored"], result["agreement"]) for result in stored["heats"]
    } == {(2, 6, 0, 1)}
    speeds = {
        (result["name"], result["envs"]): result["steps_per_s"] for result in stored["heats"] if result["peak_mib"] > 10
    }
    assert (
        stored["sim_steps_per_s"] == speeds["wmgym", 2]
        and stored["real_steps_per_s"] == speeds["real engine", stored["cores"]]
    )
    assert stored["ratios"]["rules against the real engine, one env"] == speeds["rules", 1] / speeds["real engine", 1]
    assert "Other runtimes are compared only" in done.stdout


def test_a_run_that_gets_other_observations_plays_the_same_steps_and_is_shown_to_disagree():
    benchmark = Benchmark.run(stairs_context(always_wins), 64, 1, math.inf, 2, lambda *_: None)
    assert {(result.name, result.steps, result.agreement) for result in benchmark.heats} == {
        ("real engine", 1, 0),
        ("wmgym", 1, 1),
    }
    assert benchmark.envs == 1 and "1 distinct" in benchmark.notes[0]


def test_true_rewards_are_timed_when_asked():
    benchmark = Benchmark.run(stairs_context(true_stairs), 1, 1, math.inf, 1, lambda *_: None, true_rewards=True)
    [wrapped] = [result for result in benchmark.heats if result.name == "wmgym with true rewards"]
    ratio = benchmark.ratios()["one sim env with true rewards against the real engine, one env"]
    assert ratio == wrapped.steps_per_s / benchmark.speed("real engine", 1) and wrapped.agreement == 1
    assert "1 of the 1 tasks have no exact rules" in benchmark.notes[1]


def test_a_workload_has_distinct_tasks_and_none_is_the_warm_up():
    run_context = stairs_context(true_stairs)
    workload = Workload.record(run_context, make_sim(run_context.target, model=run_context.models[0]), 256, 0)
    assert sorted(task for task, _ in [workload.warm_up, *workload.tasks]) == ["2", "3", "4", "5"]
    assert not list(workload.start_clock())


@pytest.mark.parametrize("baseline", [hf_generate, hf_continuous_batching, llama_cpp_server, llama_cpp_speculative])
def test_the_other_runtimes_run_the_same_weights(baseline):
    if baseline.__name__.startswith("llama") and not shutil.which("llama-server"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("llama-server is not on the PATH")

    def play(model):
        envs = wmgym.make_vec("wmgym/ALFWorld-Sim-v0", 2, model=model, max_steps=4)
        episodes = wmgym.rollout(envs, "scripted", 3)
        return {episode.seed: [turn.observation for turn in episode.turns] for episode in episodes}

    model = wmgym.load_model("bundled", target="ALFWorld")
    with baseline(model, 2) as other:
        assert play(other) == play(model) and len(play(model)[2]) == 4


@pytest.mark.parametrize(
    ("flags", "cause"),
    [("--envs 0", "--envs"), ("--seconds nan", "--seconds"), ("--tasks 1000000", "--tasks"), ("-m cache=x", "cache")],
)
def test_bad_input_is_named(tmp_path, flags, cause):
    done = run(f"bench ALFWorld {flags}", tmp_path)
    assert done.returncode == 2 and cause in done.stderr
