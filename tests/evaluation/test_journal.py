import json
import subprocess
import threading
from contextlib import closing
from pathlib import Path

import pytest

import wmgym
from tests.cli.test_main import COMMAND, run
from tests.doubles import Scripted, true_stairs
from tests.servers import hang, stairs
from wmgym.evaluation.journal import Journal

ROOT = Path(__file__).parents[2]


def figures(document):
    return {key: value for key, value in document.items() if not key.endswith("_per_s")}


@pytest.mark.parametrize("command", ["check", "eval"])
def test_a_killed_run_resumes_to_the_same_report(server, tmp_path, command):
    line = f"{command} tests.doubles:Stairs --model {server.model} --episodes all --json"
    run(f"{line} {tmp_path / 'whole.json'}", ROOT)
    total, stuck = len(server.requests), threading.Event()
    server.answer = lambda body: stairs(body) if len(server.requests) < 2 * total - 3 else stuck.set() or hang
    line = f"{line} {tmp_path / 'resumed.json'} --out {tmp_path / 'run'}"
    with subprocess.Popen([COMMAND, *line.split()], cwd=ROOT) as killed:
        assert stuck.wait(120)
        killed.kill()
    server.answer, server.requests = stairs, []
    assert "pass --resume" in run(line, ROOT).stderr
    assert run(f"{line} --resume", ROOT).returncode == 0 and 0 < len(server.requests) < total / 2
    whole, resumed = (json.loads((tmp_path / f"{name}.json").read_text()) for name in ("whole", "resumed"))
    assert figures(resumed) == figures(whole) and whole["exact_match"] == 1


def check(out, answer=true_stairs, **options):
    return wmgym.consistency("Stairs", model=Scripted(answer), episodes="all", out=out, resume=True, **options)


@pytest.mark.parametrize("stop", range(1, 29, 3))
def test_ctrl_c_at_any_moment_loses_nothing_and_counts_nothing_twice(tmp_path, stop):
    calls = iter(range(stop))

    def progress(*_):
        if next(calls, None) is None:
            raise KeyboardInterrupt

    whole = check(tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        check(tmp_path / "cut", progress=progress)
    for path in sorted((tmp_path / "cut").glob("*.jsonl"))[:1]:
        path.write_bytes(path.read_bytes()[:-20])
    resumed = check(tmp_path / "cut")
    assert (resumed.trials, resumed.guesses) == (whole.trials, whole.guesses) and resumed.sim_steps_per_s > 0
    assert [len(list(wmgym.read_episodes(path))) for path in (tmp_path / "cut").glob("*.jsonl")] == [4] * 5


def test_errored_episodes_are_played_again_with_their_replays(tmp_path):
    first = check(tmp_path, lambda query: true_stairs(query) if len(query.history) < 3 else 1 / 0)
    assert (first.errored, first.w2r) == (2, 0.5) and first.exact_match < 1
    assert figures(check(tmp_path).to_json()) == figures(check(tmp_path / "fresh").to_json())


def test_a_folder_serves_one_run(tmp_path):
    check(tmp_path)
    with pytest.raises(wmgym.ConfigError, match="differs from this one in its options"):
        check(tmp_path, max_steps=3)
    with closing(Journal(tmp_path, resume=True)), pytest.raises(wmgym.ConfigError, match="another run is writing"):
        check(tmp_path)


def test_other_data_is_refused_unless_nothing_was_played(tmp_path):
    with closing(Journal(tmp_path)) as journal:
        journal.begin(models="a mistake")
    check(tmp_path, data="one")
    with pytest.raises(wmgym.ConfigError, match="differs from this one in its target"):
        check(tmp_path, data="another")
