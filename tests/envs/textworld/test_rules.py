"""TextWorld's rules. `tests/evaluation/test_differential.py` compares them with the engine on each family."""

import json
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import pytest

import wmgym
from wmgym.envs.textworld.target import TextWorld
from wmgym.envs.textworld.world_model import RULES
from wmgym.evaluation.differential import compare_rules
from wmgym.wrappers import StateCheckReward

SIM = "wmgym/TextWorld-Sim-v0"
PARSER_PLAY = (
    *("drop red", "apple", "x it", "take all", "i", "drop all", "get the", "take red", "look", "eat red apple"),
    *("put knife", "open", "open fridge", "insert knife into fridge", "slice me with knife", "cook", "n", "xyzzy"),
)


def differences(**settings):
    comparisons = list(compare_rules("TextWorld", shrink=0, **settings))
    assert comparisons and all(comparison.steps for comparison in comparisons)
    return [str(comparison) for comparison in comparisons if not comparison.is_equal]


def tw_make(options, story):
    command = [Path(sys.executable).with_name("tw-make"), *options.split(), "--seed", "1", "--output", story]
    subprocess.run(command, check=True)
    return str(story)


def test_questions_pronouns_and_implicit_takes_are_equal(tmp_path):
    log = tmp_path / "play.jsonl"
    log.write_text(json.dumps({"task": "cooking/0", "actions": PARSER_PLAY}))
    assert not differences(styles=[], file=log)


def test_admissible_actions_are_equal_along_each_walkthrough():
    assert not differences(tasks=wmgym.tasks("TextWorld")[:4], episodes=4, styles=["gold"], admissible_actions=True)


@pytest.mark.parametrize(
    "options",
    [
        "custom --world-size 3 --nb-objects 12 --quest-length 3 --nb-parallel-quests 2 --include-adj",
        "tw-cooking --recipe 2 --take 2 --go 1 --open --cook --cut --drop",
        "tw-simple --rewards dense --goal brief",
    ],
)
def test_a_game_with_other_options_is_equal(options, tmp_path):
    story = tw_make(options, tmp_path / "game.z8")
    assert not differences(tasks=[story], episodes=3, styles=["noisy", "wandering", "spoiled"])
    with closing(TextWorld()) as target:
        assert RULES.is_exact(target.scenario(story))


def test_a_game_with_logic_of_its_own_gets_its_truth_from_the_engine(tmp_path):
    story = tw_make("custom --world-size 1 --nb-objects 3 --quest-length 1", tmp_path / "game.z8")
    game = json.loads((tmp_path / "game.json").read_text())
    game["KB"]["logic"] += "\ntype wand : o {\n}\n"
    (tmp_path / "game.json").write_text(json.dumps(game))
    with StateCheckReward(gym.make(SIM, model="rules")) as sim:
        assert sim.reset(options={"task": story})[1]["truth"] == "real"
        assert sim.reset(seed=0)[1]["truth"] == "rules"


def test_a_json_file_that_lacks_a_quest_of_its_story_is_not_trusted(tmp_path):
    tw_make("custom --world-size 2 --nb-objects 8 --quest-length 2 --nb-parallel-quests 2", tmp_path / "game.z8")
    game = json.loads((tmp_path / "game.json").read_text())
    (tmp_path / "game.json").write_text(json.dumps(game | {"quests": game["quests"][:1]}))
    with StateCheckReward(gym.make(SIM, model="rules")) as sim:
        assert sim.reset(options={"task": tmp_path / "game.z8"})[1]["truth"] == "real"
        (tmp_path / "game.z8").write_bytes((tmp_path / "game.z8").read_bytes()[:2000])
        with pytest.raises(wmgym.DataError, match=r"game\.z8 is cut short"):
            sim.reset(options={"task": tmp_path / "game.z8"})


@pytest.mark.parametrize(("twin", "options"), [("Real", {}), ("Sim", {"model": "rules"})])
def test_a_refused_first_command_has_a_score(twin, options):
    with gym.make(f"wmgym/TextWorld-{twin}-v0", **options) as env:
        env.reset(seed=0)
        assert env.step("restart")[4]["score"] == 0


def test_a_new_game_is_won_without_compiling_it(tmp_path, monkeypatch):
    monkeypatch.setenv("WMGYM_CACHE", str(tmp_path))
    with gym.make(SIM, model="rules") as sim:
        [episode] = wmgym.rollout(sim, "expert", tasks=["cooking/777"])
    assert episode.success and episode.turns[-1].score == episode.scenario.state["max_score"]
    assert list(tmp_path.rglob("*.json")) and not list(tmp_path.rglob("*.z8"))


def test_a_scenario_that_was_stored_without_its_setup_plays_from_its_task_id(tmp_path):
    with gym.make(SIM, model="rules") as sim:
        [episode] = wmgym.rollout(sim, "expert", tasks=["cooking/1"])
    wmgym.write_episodes(tmp_path / "old.jsonl", [episode])
    row = json.loads((tmp_path / "old.jsonl").read_text())
    del row["scenario"]["setup"]
    (tmp_path / "old.jsonl").write_text(json.dumps(row))
    [old] = wmgym.read_episodes(tmp_path / "old.jsonl")
    assert old.scenario.setup is None and old == episode
    assert RULES.outcome(RULES.state(old.scenario, wmgym.History.of(old.turns))) == "success"
    queries = [
        wmgym.Query(scenario=each.scenario, history=wmgym.History(), action="inventory") for each in (old, episode)
    ]
    first, second = wmgym.load_model("bundled", target="TextWorld").predict(queries)
    assert first.observation == second.observation
    with pytest.raises(wmgym.DataError, match="another version of the game"):
        RULES.start(replace(old.scenario, state={"start": "attic"}))
