import os
import signal
import subprocess
import sys
import threading
from contextlib import closing

import pytest
from ray.cluster_utils import Cluster

import wmgym
from tests.doubles import Scripted, always_wins, make_executor, true_stairs
from wmgym.parallel.jobs import RolloutJob


def without_speeds(report):
    return {key: value for key, value in report.to_json().items() if "per_s" not in key}, report.trials, report.guesses


def make_agent_that_dies_once(marker, target):
    """Return the scripted agent. If `marker` exists, it kills its worker at the second step of one episode."""
    scripted = wmgym.load_agent("scripted", target)

    def agent(transcript):
        if len(transcript.history) == 1 and marker.exists():
            marker.rename(marker.with_suffix(".used"))
            os.kill(os.getpid(), signal.SIGKILL)
        return scripted(transcript)

    return agent


@pytest.fixture
def two_nodes(tmp_path, monkeypatch, server):
    # Even with its statistics off, a head node asks the clouds' metadata addresses where it runs, unless this file
    # says so, and it reports that they are off.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("RAY_USAGE_STATS_REPORT_URL", f"http://127.0.0.1:{server.server_port}/")
    server.answer = lambda body: "Noted."
    node = {"num_cpus": 1, "object_store_memory": 2**27, "node_ip_address": "127.0.0.1"}
    cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
    cluster.add_node(**node)
    yield cluster.address
    cluster.shutdown()


def test_two_nodes_give_the_serial_report_though_a_worker_is_killed(tmp_path, two_nodes):
    marker = tmp_path / "kill"
    agent = make_agent_that_dies_once(marker, "ALFWorld")
    options = {"episodes": 2, "max_steps": 4, "probes": 0}
    serial = without_speeds(wmgym.consistency("ALFWorld", agent, **options))
    assert serial[0]["errored"] == 0 and serial[0]["exact_match_steps"] == 8
    marker.touch()
    assert (
        without_speeds(wmgym.consistency("ALFWorld", agent, **options, ray=two_nodes)) == serial and not marker.exists()
    )


def test_processes_give_the_serial_report_though_one_is_killed(tmp_path):
    model = Scripted(lambda query: (true_stairs if query.seed % 5 else always_wins)(query))
    marker = tmp_path / "kill"
    agent = make_agent_that_dies_once(marker, "Stairs")
    options = {"episodes": 30, "model": model}
    serial = without_speeds(wmgym.consistency("Stairs", agent, **options))
    assert 0 < serial[0]["consistency_ratio"] < 1
    marker.touch()
    assert without_speeds(wmgym.consistency("Stairs", agent, **options, workers=2)) == serial and not marker.exists()


def test_an_episode_that_always_kills_its_worker_is_tried_twice_and_counted(tmp_path):
    def agent(transcript):
        if transcript.task == "3":
            with (tmp_path / "tries").open("a") as tries:
                tries.write("x")
            os.kill(os.getpid(), signal.SIGKILL)
        return "up"

    with closing(make_executor(agent, workers=2)) as executor:
        episodes = sorted(
            executor.run(RolloutJob(0), [(str(seed), seed) for seed in range(2, 8)]), key=lambda episode: episode.seed
        )
    assert [episode.success for episode in episodes] == [True, False, True, True, True, True]
    assert "died twice" in episodes[1].error and (tmp_path / "tries").read_text() == "xx"


def test_bad_input_in_a_worker_is_raised_as_in_a_serial_run():
    with (
        closing(make_executor(lambda transcript: "up", workers=2)) as executor,
        pytest.raises(wmgym.ConfigError, match="unknown task"),
    ):
        list(executor.run(RolloutJob(0), [("2", 0), ("tall", 1)]))


def test_the_workers_requests_are_counted(server):
    model = wmgym.load_model(server.model)
    assert wmgym.consistency("Stairs", model=model, episodes=4, workers=2).consistency_ratio == 1
    assert model.usage.replies == len(server.requests) == 28


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"workers": 0}, "workers"),
        ({"workers": 10**5}, "at most"),
        ({"ray": ""}, "address"),
        ({"ray": "127.0.0.1:1"}, "cannot reach"),
        ({"workers": 2, "model": Scripted(threading.Lock())}, "pickled"),
    ],
)
def test_bad_worker_options_are_refused(options, cause):
    with pytest.raises(wmgym.ConfigError, match=cause):
        wmgym.consistency("Stairs", **{"model": Scripted(true_stairs)} | options)


def test_collect_and_eval_write_the_same_with_workers(tmp_path):
    outputs = []
    for name, flags in (("serial", []), ("shared", ["--workers", "2"])):
        episodes, scores = tmp_path / f"{name}.jsonl", tmp_path / f"{name}.json"
        for command in (
            ["collect", "ALFWorld", "--episodes", "9", "--out", episodes],
            ["eval", "ALFWorld", "--file", "serial.jsonl", "--model", "rules", "--json", scores],
        ):
            subprocess.run([sys.executable, "-m", "wmgym", *command, *flags], check=True, cwd=tmp_path)
        outputs.append((sorted(episodes.read_text().splitlines()), scores.read_text()))
    assert outputs[0] == outputs[1] and len(outputs[0][0]) == 9
