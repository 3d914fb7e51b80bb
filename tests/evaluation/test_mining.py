from contextlib import closing
from dataclasses import replace
from pathlib import Path
from random import Random

import gymnasium as gym
import pytest

import wmgym
from tests import gate
from tests.cli.test_main import run
from tests.doubles import SIM, STAIRS_REAL, Scripted, altered_rules, never_wins
from wmgym.core.registry import make_target
from wmgym.evaluation.habits import add_habits
from wmgym.evaluation.mining import HELD_OUT_MUTATIONS, MistakeMiner
from wmgym.evaluation.mutations import Mutator
from wmgym.training.corpus import is_held_out

ROOT = Path(__file__).parents[2]
FOG = Scripted(never_wins)
NEVER_REFUSES = altered_rules(
    lambda answer: replace(answer, observation="Done.") if answer.observation == "Nothing happens." else answer
)


@pytest.fixture(scope="module")
def wins(tmp_path_factory):
    path = tmp_path_factory.mktemp("wins") / "wins.jsonl"
    wmgym.write_episodes(path, wmgym.rollout(gym.make(SIM, model="rules", split="generated_train"), "scripted", 12))
    return path


def mine(file, model, probes=150):
    with closing(MistakeMiner([file], make_target, rounds=1, probes=probes, seed=0)) as miner:
        return list(miner.find_mistakes(model, 1))


def test_a_right_model_has_no_mistakes(wins):
    assert mine(wins, "rules") == []


def test_the_finds_are_true_episodes_with_the_models_flaw_and_the_wins_they_came_from(wins, recwarn):
    found = mine(wins, f"python:{__name__}:NEVER_REFUSES")
    refused = [episode for episode in found if any(turn.observation == "Nothing happens." for turn in episode.turns)]
    originals = [episode for episode in found if episode not in refused]
    assert len(refused) > 40 and not all(episode.success for episode in refused)
    assert {episode.task for episode in originals} == {episode.task for episode in refused}
    assert all(episode.success for episode in originals) and not recwarn.list
    rules = make_target("ALFWorld").rules
    for episode in found:
        assert (
            rules.outcome(rules.state(episode.scenario, wmgym.History.of(episode.turns))) == episode.turns[-1].outcome
        )


def test_held_out_tasks_and_mutations_are_not_trained_on(wins, tmp_path, monkeypatch):
    drawn = []
    near_misses = Mutator.near_misses

    def mark_held_out(mutator, play):
        probes = near_misses(mutator, play)
        drawn.extend(probe.mutation for probe in probes)
        return [
            replace(each, actions=("held out",)) if each.mutation in HELD_OUT_MUTATIONS else each for each in probes
        ]

    monkeypatch.setattr(Mutator, "near_misses", mark_held_out)
    found = mine(wins, f"python:{__name__}:NEVER_REFUSES")
    assert set(HELD_OUT_MUTATIONS) <= set(drawn) and not [each for each in found if "held out" in each.actions]
    task = next(task for task in wmgym.tasks("ALFWorld", "generated_train") if is_held_out(task))
    wmgym.write_episodes(tmp_path / "one.jsonl", wmgym.rollout(gym.make(SIM, model="rules"), "scripted", tasks=[task]))
    with pytest.raises(wmgym.DataError, match="no episodes to probe"):
        mine(tmp_path / "one.jsonl", "rules")


def test_habits_include_the_other_dialect_remembered_names_repeats_and_skipped_steps():
    win = ["go to desk 1", "open desk 1", "take mug 1 from desk 1", "go to shelf 2", "move mug 1 to shelf 2"]
    plays = [add_habits(win, ["take pen 9 from bed 1"], Random(seed)) for seed in range(2000)]
    assert any(play[-1] == "put mug 1 in/on shelf 2" for play in plays)
    assert [*win[:2], "take pen 9 from bed 1", *win[2:]] in plays
    assert [*win, win[-1]] in plays and [win[0], *win[2:]] in plays


def test_a_target_without_rules_is_probed_in_its_engine(tmp_path):
    wmgym.write_episodes(tmp_path / "wins.jsonl", wmgym.rollout(gym.make(STAIRS_REAL), "scripted", 4))
    found = mine(tmp_path / "wins.jsonl", f"python:{__name__}:FOG", probes=40)
    assert {(episode.engine, episode.success) for episode in found} == {("stairs 1", True), ("stairs 1", False)}


def test_training_on_mistakes_teaches_a_model_to_say_no_when_its_files_have_only_wins(tmp_path):
    wins = [replace(episode, turns=episode.turns[-1:]) for episode in gate.play("rules", "training") if episode.success]
    wmgym.write_episodes(tmp_path / "wins.jsonl", wins)
    train = f"train {tmp_path}/wins.jsonl --target tests.gate:Gate --steps 300 --width 64 --layers 2 --batch-tokens 256"

    def refusals(folder):
        with gym.make(gate.SIM, model=f"hf:{folder}") as sim:
            episodes = list(wmgym.rollout(sim, lambda _: "say please", tasks=sim.unwrapped.tasks))
        return sum(not episode.success and episode.turns[0].observation == "Nothing happens." for episode in episodes)

    assert run(f"{train} --out {tmp_path}/plain", ROOT).returncode == 0
    done = run(f"{train} --out {tmp_path}/probed --mistake-rounds 3 --probes 200", ROOT)
    assert "Round 3: training on" in done.stdout, done.stderr
    assert (refusals(tmp_path / "plain"), refusals(tmp_path / "probed")) == (0, 20)
    resumed = run(f"{train} --out {tmp_path}/probed --mistake-rounds 3 --resume --steps 310", ROOT)
    assert resumed.returncode == 0 and "Round" not in resumed.stdout
