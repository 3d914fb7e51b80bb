import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import gymnasium as gym
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wmgym
from wmgym.envs.textworld import messages
from wmgym.envs.textworld.scripted import Instruction, parse_objective
from wmgym.envs.textworld.target import TextWorld
from wmgym.envs.textworld.tasks import FAMILIES
from wmgym.evaluation.accuracy import predict_steps, share

REAL, SIM = "wmgym/TextWorld-Real-v0", "wmgym/TextWorld-Sim-v0"
BUNDLED = wmgym.tasks("TextWorld")


@pytest.fixture(scope="module")
def real():
    with gym.make(REAL) as env:
        yield env


@pytest.mark.parametrize("task", BUNDLED[:4])
def test_a_bundled_game_matches_the_engine_and_its_walkthrough_wins(real, task):
    scenario, start = real.target.scenario(task), real.target.game_cache.start(task)
    assert (scenario.observation, scenario.state) == (start["observation"], start["state"])
    [episode] = wmgym.rollout(real, "expert", tasks=[task])
    assert episode.success and episode.turns[-1].score == scenario.state["max_score"]
    assert not any(
        noise in text
        for noise in ("$$", "\n>")
        for text in (scenario.observation, *(turn.observation for turn in episode.turns))
    )


@pytest.mark.parametrize("task", BUNDLED[:4])
def test_the_scenario_has_the_texts_that_the_engine_prints(real, task):
    real.reset(options={"task": task})
    state = real.unwrapped.scenario.state
    assert real.step("look")[0] == next(room["text"] for room in state["rooms"] if room["name"] == state["start"])
    for thing in state["things"]:
        if thing.get("place") in (state["start"], "inventory") and "text" in thing:
            assert real.step(f"examine {thing['name']}")[0].startswith(thing["text"])
    [episode] = wmgym.rollout(real, "expert", tasks=[task])
    entered = next((turn.observation for turn in episode.turns if turn.action.startswith("go ")), None)
    assert entered is None or entered.partition("\n")[0] in {room["text"].partition("\n")[0] for room in state["rooms"]}


def test_the_scripted_agent_wins_half_of_each_family_or_more(real):
    wins = defaultdict(list)
    for episode in wmgym.rollout(real, "scripted", tasks=BUNDLED[:8]):
        wins[episode.scenario.task_type].append(episode.success)
    assert wins.keys() == FAMILIES.keys() and all(2 * sum(results) >= len(results) for results in wins.values())


def test_the_bundled_model_predicts_the_real_engine_on_unseen_games(real):
    episodes = list(wmgym.rollout(real, "noisy", tasks=BUNDLED[:8], episodes=24))
    steps = predict_steps(wmgym.load_model("bundled", target="TextWorld"), real.target, episodes)
    assert len(steps) > 250 and share(step.right for step in steps) >= 0.85


def test_the_objectives_instructions_are_the_walkthrough_without_its_moves():
    target = TextWorld()
    for task in (task for task in BUNDLED if not task.startswith("cooking")):
        verbs = [action.split()[0] for action in target.gold_path(task) if not action.startswith("go ")]
        assert [instruction.verb for instruction in parse_objective(target.scenario(task).goal)] == verbs
    assert parse_objective("Then, place the mug inside the type A box in the attic.") == [
        Instruction("insert", "mug", "type A box")
    ]


def test_bundled_games_are_not_trained_on():
    assert len(set(BUNDLED)) >= 100 and not set(BUNDLED) & set(wmgym.tasks("TextWorld", "training_wide"))


def test_a_game_from_tw_make_plays_in_both_twins_under_any_name(tmp_path):
    options = ["custom", "--world-size", "2", "--nb-objects", "4", "--quest-length", "2", "--seed", "1"]
    subprocess.run(
        [Path(sys.executable).with_name("tw-make"), *options, "--output", tmp_path / "my game.z8"], check=True
    )
    with gym.make(REAL, split="files", data=tmp_path, admissible_actions=True) as real:
        observation, info = real.reset(seed=0)
        assert real.target.gold_path(info["task"])[0] in info["admissible_actions"]
        [episode] = wmgym.rollout(real, "expert")
        assert episode.success and not any("\n>" in turn.observation for turn in episode.turns)
    with gym.make(SIM) as sim:
        assert sim.reset(options={"task": str(tmp_path / "my game.z8")})[0] == observation
        assert sim.step("inventory")[0].startswith("You are carrying")


def test_a_missing_or_damaged_file_is_named(real, tmp_path):
    story = Path(shutil.copy(real.target.game_cache.story("coin/0"), tmp_path / "game.z8"))
    with pytest.raises(wmgym.DataError, match=r"game\.json"):
        real.reset(options={"task": str(story)})
    story.with_suffix(".json").write_text("{}")
    with pytest.raises(wmgym.DataError, match="is not a TextWorld game"):
        real.reset(options={"task": str(story)})
    story.write_bytes(b"text")
    with pytest.raises(wmgym.DataError, match="not a version 8"):
        real.reset(options={"task": str(story)})


@pytest.mark.parametrize(
    "action",
    [
        "\\help",
        "a\0b",
        "go west then go east",
        "look. look",
        "take a, b",
        "QUIT",
        "restart",
        "g",
        "tw-print x",
        "x" * 199,
    ],
)
def test_what_could_crash_chain_or_escape_is_screened(action):
    assert messages.screen(action) is not None


def test_the_screen_lets_every_walkthrough_through():
    target = TextWorld()
    assert not [action for task in BUNDLED for action in target.gold_path(task) if target.screen(action)]
    assert target.command(target.scenario("coin/0"), " take coin. ") == "take coin"


@given(st.lists(st.sampled_from(["You see a box.", " ", "\n", "\n\n\n", "-= Attic =-", "\t"])))
def test_normalising_keeps_the_words_and_drops_the_status_line(parts):
    text = "".join(parts)
    clean = messages.normalise(text)
    assert clean.split() == text.split() and messages.normalise(clean) == clean
    assert messages.normalise(f"{text}\n\n>        -= Attic =-0/1") == clean
