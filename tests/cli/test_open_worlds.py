import json
import re
from pathlib import Path

import pytest

import wmgym
from tests.cli.test_main import run
from tests.doubles import OPEN_WORLDS, Scripted
from wmgym.core.registry import make_target
from wmgym.models.loading import builtin_models

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("name", OPEN_WORLDS)
def test_check_trusts_a_true_model_and_not_a_blank_one(name, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    done = run(
        f"check {name} --model python:tests.doubles:Mirror -m of={name} --episodes 1 --seed 2 "
        "--probes 1 --max-steps 15 --json r.json",
        tmp_path,
    )
    assert done.returncode == 0, done.stderr
    stored = json.loads((tmp_path / "r.json").read_text())
    assert (stored["real"], stored["consistency_ratio"], stored["exact_match"], stored["errored"]) == (1, 1, 1, 0)
    blank = Scripted(lambda query: wmgym.Prediction(observation='{"results": []}'))
    assert wmgym.consistency(name, model=blank, episodes=1, seed=2, max_steps=15, probes=0).consistency_ratio == 0


def test_the_list_and_the_table_in_the_docs_have_every_target(tmp_path):
    listed = run("list", tmp_path).stdout
    table = (ROOT / "docs/targets/index.md").read_text()
    names = re.findall(r'register\("(\w+)"', (ROOT / "wmgym/__init__.py").read_text())
    assert len(names) >= 15
    for target in map(make_target, names):
        row = re.search(rf"^\| \[{target.name}]\S+ \| (.*) \|$", table, re.MULTILINE)
        maturity, twin, models, needs = row[1].split(" | ")
        assert (maturity, twin, re.findall("`(.+?)`", models)) == (target.maturity, target.twin, builtin_models(target))
        assert f"{target.needs},".startswith(f"{needs},")  # The table can leave out the details after a comma.
        section = listed.partition(f"wmgym/{target.name}-Sim-v0")[2].partition("splits")[0]
        assert f"status    {target.maturity}\n" in section
        assert all(text and text in section for text in (target.twin, target.needs, target.fidelity))
