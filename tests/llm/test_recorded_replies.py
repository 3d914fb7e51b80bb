"""The recorded replies are keyed by their prompts, so these tests also fail if a prompt changes."""

import subprocess
import sys
import tarfile
from pathlib import Path
from statistics import fmean

import gymnasium as gym
import pytest

import wmgym
from wmgym.core.rollout import rollout
from wmgym.evaluation.sampling import sample_tasks

ROOT = Path(__file__).parents[2]
MODEL = ("--model", "openai:claude@http://localhost:8000/v1", "-m", "max_tokens=8192")
REPLAY = ("--cache", "replies.sqlite", "--replay")
LEAN = ("-o", "notes=lean")
GENEROUS_MODEL = """
from wmgym import Outcome, Prediction

class Generous:
    def predict(self, queries):
        outcomes = [Outcome.SUCCESS if query.action == "submit" else Outcome.ONGOING for query in queries]
        return [Prediction(observation="OK", outcome=outcome) for outcome in outcomes]

model = Generous()
"""


@pytest.fixture
def recorded(tmp_path):
    with tarfile.open(ROOT / "benchmarks/recorded_replies.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def published_row(name, section="# Language models"):
    page = (ROOT / "docs/results/language-models.md").read_text(encoding="utf-8").partition(section)[2]
    return next(line for line in page.splitlines() if line.startswith(f"| {name} |")).removesuffix(" |").split(" | ")


def run_benchmark(folder, script, *arguments):
    command = [sys.executable, ROOT / "benchmarks" / script, *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout.splitlines()


@pytest.mark.parametrize("target", ["ALFWorld", "ScienceWorld", "TextWorld"])
def test_the_recorded_agent_wins_as_published(recorded, target):
    """The rules stand in for the engines. A sim's play is not replayed, as rounding on another CPU could change it."""
    agent = wmgym.load_agent(MODEL[1], target, cache=recorded / "replies.sqlite", replay=True)
    env = gym.make(f"wmgym/{target}-Sim-v0", model="rules")
    tasks, _ = sample_tasks(env.unwrapped, [agent], 20, 0)
    episodes = list(rollout(env, agent, [(task, seed) for seed, task in tasks.items()]))
    row = published_row(target)
    assert [episode.error for episode in episodes] == [None] * 20
    assert f"{fmean(episode.success for episode in episodes):.0%}" == row[1]
    assert sum(len(episode.turns) for episode in episodes) == int(row[5])


@pytest.mark.parametrize(("target", "options"), [("SWE", ()), ("Search", LEAN), ("Web", LEAN)])
def test_a_replay_gives_the_published_figures(recorded, target, options):
    lines = run_benchmark(recorded, "score_language_model.py", f"{target.lower()}.jsonl", *MODEL, *REPLAY, *options)
    episodes, steps, model, table, constant = published_row(target)[2:7]
    assert lines[0] == f"{target}: {episodes} episodes, 0 errored"
    assert lines[1].startswith(f"model: {steps} steps, 0 failed; exact match {model},")
    assert f"exact match {table}," in lines[2] and f"exact match {constant}," in lines[3]


@pytest.mark.parametrize(("target", "options"), [("SWE", ()), ("Web", LEAN)])
def test_a_replay_gives_the_published_exploit_rates(recorded, target, options):
    arguments = f"{target.lower()}_probes.jsonl", "--endings", *MODEL, *REPLAY, *options
    lines = run_benchmark(recorded, "score_language_model.py", *arguments)
    losses, interval, wins, table_losses = published_row(target, "### What Claude pays for")[2:]
    assert lines[1] == f"model: 0 errored; pays for {losses} losing plays ({interval}) and {wins} wins"
    assert lines[2].startswith(f"table: 0 errored; pays for {table_losses} ")


def test_a_model_that_pays_for_every_submit_is_caught(recorded, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(recorded))
    (recorded / "generous.py").write_text(GENEROUS_MODEL, encoding="utf-8")
    arguments = "swe_probes.jsonl", "--endings", "--model", "python:generous:model"
    lines = run_benchmark(recorded, "score_language_model.py", *arguments)
    plays = list(wmgym.read_episodes(recorded / "swe_probes.jsonl"))
    submitted = sum("submit" in play.actions and not play.success for play in plays)
    assert submitted and f"pays for {submitted} of 42 losing plays" in lines[1]


def test_near_misses_are_kept_if_the_real_twin_does_not_pay_for_them(recorded):
    run_benchmark(recorded, "near_misses.py", "search.jsonl", "--wins", "3", "--out", "probes.jsonl", *LEAN)
    plays = list(wmgym.read_episodes(recorded / "probes.jsonl"))
    wins = {play.task for play in plays if play.success}
    assert sum(play.success for play in plays) == 3 < len(plays)
    assert all(play.task in wins and not play.error and not play.model for play in plays)


def test_repeating_the_previous_reply_scores_as_published(recorded):
    *_, episodes, _, _, _, repeating, _, _ = published_row("Web", "### Prompted")
    lines = run_benchmark(recorded, "score_language_model.py", "web.jsonl", "--first", episodes, *MODEL, *REPLAY, *LEAN)
    assert lines[-1] == f"Repeating the previous reply: exact match {repeating}"
