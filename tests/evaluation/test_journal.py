import json
import subprocess
import threading
from contextlib import closing
from pathlib import Path

import pytest

import wmgym
from tests.cli.test_main import COMMAND, run
from tests.doubles import Scripted, Stairs, true_stairs
from tests.servers import hang, stairs
from wmgym.core import registry
from wmgym.evaluation.journal import Journal

ROOT = Path(__file__).parents[2]


def without_speeds(document):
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
    assert without_speeds(resumed) == without_speeds(whole) and whole["exact_match"] == 1


def check(out, answer=true_stairs, **options):
    return wmgym.consistency("Stairs", model=Scripted(answer), episodes="all", out=out, resume=True, **options)


@pytest.mark.parametrize("stop", range(1, 60, 4))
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
    counts = [
        {path.name: len(list(wmgym.read_episodes(path))) for path in (tmp_path / name).glob("*.jsonl")}
        for name in ("cut", "whole")
    ]
    assert counts[0] == counts[1] and counts[0]["real-1.jsonl"] == 4 and resumed.probes == whole.probes > 0


def test_errored_episodes_are_played_again_with_their_replays(tmp_path):
    first = check(tmp_path, lambda query: true_stairs(query) if len(query.history) < 3 else 1 / 0)
    assert (first.errored, first.w2r) == (2, 0.5) and first.exact_match < 1
    assert without_speeds(check(tmp_path).to_json()) == without_speeds(check(tmp_path / "fresh").to_json())


def test_a_folder_refuses_other_options_and_a_second_writer(tmp_path):
    check(tmp_path)
    with pytest.raises(wmgym.ConfigError, match="differs from this one in its options"):
        check(tmp_path, max_steps=3)
    with closing(Journal(tmp_path, resume=True)), pytest.raises(wmgym.ConfigError, match="another run is writing"):
        check(tmp_path)


def test_other_data_is_refused_unless_nothing_was_played(tmp_path):
    with closing(Journal(tmp_path)) as journal:
        journal.begin(Stairs(), models="a mistake")
    check(tmp_path, data="one")
    with pytest.raises(wmgym.ConfigError, match="differs from this one in its target"):
        check(tmp_path, data="another")


class SizedStairs(Stairs):
    def __init__(self, size: int = 1, slope: float = 1.0, lit: bool = False):
        self.size, self.slope, self.lit = size, slope, lit


def test_a_run_that_stored_its_options_as_text_resumes(tmp_path, monkeypatch):
    def resume(**options):
        return wmgym.consistency(
            "Stairs", model=Scripted(true_stairs), episodes=1, out=tmp_path, resume=True, **options
        )

    monkeypatch.setitem(registry._TARGETS, "Stairs", SizedStairs)
    options = {"size": "3", "slope": "0.5", "lit": "true"}
    first = resume(**options)
    stored = json.loads((tmp_path / "run.json").read_text())
    assert stored["target"]["size"] == 3
    with pytest.raises(wmgym.ConfigError, match="differs from this one in its target"):
        resume(**options | {"slope": "0.7"})
    stored["target"] |= options
    (tmp_path / "run.json").write_text(json.dumps(stored))
    assert resume(**options).trials == first.trials
    for change in ({"size": "4"}, {"slope": "0.7"}, {"lit": "false"}):
        with pytest.raises(wmgym.ConfigError, match="differs from this one in its target"):
            resume(**options | change)
