import json
import math
import os
import shutil

import pytest

import wmgym
from tests.cli.test_main import run
from tests.doubles import Scripted, always_wins, true_stairs
from wmgym.bench import hugging_face, llama_cpp
from wmgym.bench.benchmark import Benchmark
from wmgym.bench.workload import Workload
from wmgym.core.registry import make_target
from wmgym.parallel.jobs import RunContext
from wmgym.twins import make_sim


def stairs(answer):
    target = make_target("Stairs")
    return RunContext(target, {}, [target.agents()["scripted"]], [Scripted(answer)])


def test_the_command_times_engine_and_model_on_the_same_steps(tmp_path):
    done = run("bench ALFWorld --model rules --tasks 2 --envs 2 --max-steps 3 --seconds 999 --json b.json", tmp_path)
    assert done.returncode == 0, done.stderr
    stored = json.loads((tmp_path / "b.json").read_text())
    assert {(heat["episodes"], heat["steps"], heat["errored"], heat["agreement"]) for heat in stored["heats"]} == {
        (2, 6, 0, 1)
    }
    speeds = {(heat["name"], heat["envs"]): heat["steps_per_s"] for heat in stored["heats"] if heat["peak_mib"] > 10}
    assert (
        stored["sim_steps_per_s"] == speeds["wmgym", 2]
        and stored["real_steps_per_s"] == speeds["real engine", stored["cores"]]
    )
    assert stored["ratios"]["rules against the real engine, one env"] == speeds["rules", 1] / speeds["real engine", 1]
    assert "Other runtimes are compared only" in done.stdout


def test_a_contender_that_answers_otherwise_plays_the_same_steps_and_is_shown_to_disagree():
    race = Benchmark.run(stairs(always_wins), 64, 1, math.inf, 2, lambda *_: None)
    assert {(heat.name, heat.steps, heat.agreement) for heat in race.heats} == {("real engine", 1, 0), ("wmgym", 1, 1)}
    assert race.envs == 1 and "1 distinct" in race.notes[0]


def test_a_course_has_distinct_tasks_and_none_is_the_warm_up():
    run_context = stairs(true_stairs)
    course = Workload.lay_out(run_context, make_sim(run_context.target, model=run_context.models[0]), 256, 0)
    assert sorted(task for task, _ in [course.warm_up, *course.jobs]) == ["2", "3", "4", "5"]
    assert not list(course.in_time())


@pytest.mark.parametrize("rival", [hugging_face.generate, hugging_face.continuous_batching, llama_cpp.server])
def test_the_other_runtimes_run_the_same_weights(rival):
    if rival is llama_cpp.server and not shutil.which("llama-server"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("llama-server is not on the PATH")

    def play(model):
        envs = wmgym.make_vec("wmgym/ALFWorld-Sim-v0", 2, model=model, max_steps=4)
        return {e.seed: [turn.observation for turn in e.turns] for e in wmgym.rollout(envs, "scripted", 3)}

    with rival(own := wmgym.load_model("bundled", target="ALFWorld"), 2) as other:
        assert play(other) == play(own) and len(play(own)[2]) == 4


@pytest.mark.parametrize("flags", ["--envs 0", "--seconds nan", "--tasks 1000000", "-m cache=x"])
def test_bad_input_is_named(tmp_path, flags):
    done = run(f"bench ALFWorld {flags}", tmp_path)
    assert done.returncode == 2 and flags.split("=")[0].split()[flags.startswith("-m")] in done.stderr
