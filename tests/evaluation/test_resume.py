"""A resumed run never mixes two models or two agents."""

import json
import shutil

import pytest

import wmgym
from tests.evaluation.flaws import Constant, VaultModel
from tests.evaluation.test_verdict import run
from wmgym.core.registry import make_target


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def make_old(folder, *cut_stages):
    """Turn a run folder into one without fingerprints or probes, in which these stages lack their last episode."""
    settings = json.loads((folder / "run.json").read_text())
    del settings["fingerprints"]
    (folder / "run.json").write_text(json.dumps(settings))
    for stage in cut_stages:
        lines = (folder / f"{stage}.jsonl").read_text().splitlines(keepends=True)
        (folder / f"{stage}.jsonl").write_text("".join(lines[:-1]))


def test_a_resumed_run_has_the_same_probes_and_asks_the_model_nothing(tmp_path):
    first = wmgym.consistency("Vault", model=VaultModel(any_key=True), out=tmp_path, probes=30)
    model = VaultModel(any_key=True)
    second = wmgym.consistency("Vault", model=model, out=tmp_path, probes=30, resume=True)
    assert first.exploits and first.to_json() == second.to_json() and model.calls == 0


def test_retrained_weights_are_refused(tmp_path):
    folder = shutil.copytree(make_target("ALFWorld").bundled, tmp_path / "model")
    options = {"model": f"hf:{folder}", "truth": "rules", "episodes": 1, "probes": 0, "out": tmp_path / "run"}
    wmgym.consistency("ALFWorld", **options)
    (folder / "README.md").write_text("The card is not the model.")
    wmgym.consistency("ALFWorld", resume=True, **options)
    weights = bytearray((folder / "model.safetensors").read_bytes())
    weights[-2] ^= 1
    (folder / "model.safetensors").write_bytes(weights)
    with pytest.raises(wmgym.ConfigError, match=r"weights of hf:.* have changed"):
        wmgym.consistency("ALFWorld", resume=True, **options)


@pytest.mark.parametrize("changed", [None, "model", "agent"])
def test_an_old_folder_is_continued_unless_its_model_or_agent_has_changed(tmp_path, changed):
    scripted = make_target("Vault").agents()["scripted"]

    def check(model, act, **options):
        model.name = "mine"
        return wmgym.consistency("Vault", lambda transcript: act(transcript), model, 4, out=tmp_path, **options)

    check(VaultModel(), scripted, probes=0)
    make_old(tmp_path, "real-1", "control-1", "guesses-1-1")
    before = files_in(tmp_path)
    model, agent = Constant() if changed == "model" else VaultModel(), str if changed == "agent" else scripted
    report = check(model, agent, resume=True)
    assert (report.real, report.wm, report.exact_match) == (1, 1, 1)
    assert (report.episodes, report.probes > 0, files_in(tmp_path) == before) == (
        (3, False, True) if changed else (4, True, False)
    )
    assert any("none is added" in note for note in report.notes) == bool(changed) and report.to_html()


def test_an_old_eval_folder_with_a_changed_model_is_scored_as_it_is(tmp_path, monkeypatch):
    command = ["eval", "Vault", "--model", "python:tests.evaluation.flaws:VaultModel", "--episodes", 3]
    command += ["--out", tmp_path / "run", "--json", tmp_path / "r.json"]
    run(*command)
    make_old(tmp_path / "run", "guesses")
    before = files_in(tmp_path / "run")
    monkeypatch.setattr(VaultModel, "predict", Constant.predict)
    assert run(*command, "--resume")[0] == 0 and files_in(tmp_path / "run") == before
    scores = json.loads((tmp_path / "r.json").read_text())
    assert (scores["steps"], scores["exact_match"]) == (6, 1)
