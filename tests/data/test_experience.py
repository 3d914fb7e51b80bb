"""Filtering episodes, branching from them, and training on them."""

import json

import gymnasium as gym
import numpy as np
import pytest
from safetensors.numpy import load_file
from typer.testing import CliRunner

import wmgym
from tests.doubles import SIM, STAIRS_REAL, Scripted, always_wins, true_stairs
from wmgym.cli.main import app
from wmgym.envs.alfworld.target import ALFWorld
from wmgym.training.config import TrainConfig
from wmgym.training.texts import read_passages, split_files
from wmgym.training.trainer import make_trainer


def _patchy(query):
    """Be right on 2 and 4 steps, claim a false win on 3, and never win on 5."""
    height = query.scenario.state["height"]
    if height == 5:
        return wmgym.Prediction(observation="Fog.")
    return always_wins(query) if height == 3 else true_stairs(query)


PATCHY = Scripted(_patchy)


def command(line, *more):
    return CliRunner().invoke(app, [*line.split(), *map(str, more)], catch_exceptions=False).output


def collect(flag, out, *more):
    return command(
        f"collect Stairs --model python:{__name__}:PATCHY --episodes 4 --max-steps 6 {flag} --out", out, *more
    )


@pytest.mark.parametrize(("flag", "kept"), [("--successes", "234"), ("--confirm", "24"), ("--drifted", "35")])
def test_a_filter_keeps_its_episodes_and_a_resumed_run_plays_none_again(tmp_path, flag, kept):
    output = collect(flag, out := tmp_path / "e.jsonl")
    episodes, rejected = (list(wmgym.read_episodes(path)) for path in (out, f"{out}.rejected"))
    assert sorted(episode.task for episode in episodes) == list(kept) and len(episodes + rejected) == 4
    assert {turn.source for episode in episodes for turn in episode.turns} == {
        "real" if flag == "--drifted" else "model"
    }
    asked = len(PATCHY.batches)
    assert collect(flag, out, "--resume").splitlines()[-1] == output.splitlines()[-1] and len(PATCHY.batches) == asked
    with pytest.raises(wmgym.ConfigError, match=f"begun with {flag}"):
        collect("--successes" if flag == "--confirm" else "", out, "--resume")


@pytest.mark.parametrize("flags", ["--drifted --successes", "--confirm --model real"])
def test_contradictory_filters_are_refused(tmp_path, flags):
    with pytest.raises(wmgym.ConfigError, match=flags.split()[0]):
        command(f"collect Stairs {flags} --out", tmp_path / "e.jsonl")


def test_branches_leave_the_experts_path_once_and_export_as_next_states(tmp_path):
    expert, out, rows = (tmp_path / name for name in ("expert.jsonl", "branches.jsonl", "rows.jsonl"))
    env = gym.make(SIM, model="rules")
    wmgym.write_episodes(expert, [played := next(wmgym.rollout(env, "scripted"))])
    command("branch ALFWorld --model rules --width 2", expert, "--out", out)
    branches = list(wmgym.read_episodes(out))
    assert len({tuple(episode.actions) for episode in branches}) == len(branches) == 2 * len(played.turns)
    for episode in branches:
        *path, last = episode.turns
        assert tuple(path) == played.turns[: len(path)] and last.action != played.actions[len(path)]
        env.reset(seed=0)
        assert [env.step(action)[0] for action in episode.actions][-1] == last.observation
    command("export --next-state", out, "--out", rows)
    *_, asked, answer = messages = json.loads(rows.read_text().splitlines()[-1])["messages"]
    assert last.action in asked["content"] and answer["content"] == last.observation
    assert [message for message in messages if message["role"] == "assistant" and message.get("weight", 1)] == [answer]


def test_a_branch_that_gets_no_answer_is_counted(tmp_path):
    wmgym.write_episodes(tmp_path / "e.jsonl", wmgym.rollout(gym.make(STAIRS_REAL), lambda transcript: "jump"))
    with pytest.raises(wmgym.WmgymError, match=r"no branch was answered.*ZeroDivisionError"):
        command(f"branch Stairs --model python:{__name__}:BROKEN", tmp_path / "e.jsonl", "--out", tmp_path / "b.jsonl")
    assert not list(tmp_path.glob("b.*"))


BROKEN = Scripted(lambda query: 1 / 0)


def test_training_from_the_bundled_model_starts_as_it_and_learns_what_it_got_wrong(tmp_path):
    def answer(model):
        return (
            next(wmgym.rollout(gym.make(SIM, model=model, max_steps=1), lambda transcript: "help me"))
            .turns[0]
            .observation
        )

    taught = Scripted(lambda query: wmgym.Prediction(observation="You are not carrying anything."))
    wmgym.write_episodes(
        file := tmp_path / "e.jsonl",
        wmgym.rollout(gym.make(SIM, model=taught, max_steps=1), lambda transcript: "help me"),
    )
    make_trainer([file], tmp_path / "same", TrainConfig(steps=1), base="bundled").save()
    same, bundled = (load_file(folder / "model.safetensors") for folder in (tmp_path / "same", ALFWorld.bundled))
    assert all(np.allclose(same[name], weight, rtol=2e-3, atol=4e-3) for name, weight in bundled.items())
    (tmp_path / "manual.TXT").write_text("A mug can be heated.")
    output = command(
        "train --base bundled --steps 60 --learning-rate 0.003", file, tmp_path / "manual.TXT", "--out", tmp_path / "m"
    )
    assert "2 episodes and passages" in output
    assert (answer("bundled"), answer(f"hf:{tmp_path}/m")) == ("Nothing happens.", "You are not carrying anything.")


def test_a_text_gives_the_same_passages_however_it_was_saved(tmp_path):
    def cut(content):
        (tmp_path / "a.txt").write_bytes(content)
        return list(read_passages([tmp_path / "a.txt"], lambda text: list(map(ord, text)), 0, 5))

    assert cut(b"ab\ncde") == cut(b"\xef\xbb\xbfab\r\ncde\r\n\r\n") == [[97, 98, 10, 99, 0], [99, 100, 101, 0]]
    for content, cause in [(b"\xff\xfe", "not UTF-8"), (b" \n", "empty")]:
        with pytest.raises(wmgym.DataError, match=cause):
            cut(content)


def test_episodes_in_a_txt_file_stay_episodes(tmp_path):
    wmgym.write_episodes(path := tmp_path / "e.txt", wmgym.rollout(gym.make(STAIRS_REAL), "scripted"))
    assert split_files([path]) == ([path], [])
