"""Android and OS, which have no real twin."""

import json

import gymnasium as gym
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wmgym
from tests.cli.test_main import run
from tests.doubles import Scripted, never_wins
from tests.hostile import HOSTILE
from wmgym.envs.common.python_calls import parse_calls
from wmgym.envs.screens.target import DESKTOP_CALLS

TAP = '{"name": "click", "arguments": {"index": 1}}'


def make(name):
    env = gym.make(f"wmgym/{name}-Sim-v0", model=Scripted(never_wins), screen="[1] Clock", task="Set an alarm.")
    assert env.reset()[0] == "Task: Set an alarm.\n\n[1] Clock"
    return env


@pytest.mark.parametrize(
    ("name", "valid", "invalid"),
    [
        ("Android", [TAP, '{"name": "wait"}'], ['{"name": "click", "arguments": {"x": 1}}', '{"name": "fly"}']),
        (
            "OS",
            [
                "DONE",
                "import pyautogui, time\npyautogui.click(1, y=2.5); time.sleep(1)",
                "pyautogui.hotkey('ctrl', 's')",
            ],
            [
                "import os",
                "pyautogui.click('a')",
                "pyautogui.write(input())",
                "pyautogui.press()",
                "(" * 999,
                "-" * 9999 + "1",
            ],
        ),
    ],
)
def test_only_actions_that_fit_the_schema_reach_the_model(name, valid, invalid):
    env = make(name)
    sources = [env.step(action)[4]["source"] for action in (*valid, *invalid, *HOSTILE)]
    assert sources == ["model"] * len(valid) + ["screen"] * len(invalid + HOSTILE)


@given(st.text())
def test_any_text_can_be_typed(text):
    assert parse_calls(f"pyautogui.write({text!r})", DESKTOP_CALLS) == [("pyautogui.write", {"message": text})]


@pytest.mark.parametrize("name", ["Android", "OS"])
def test_without_a_screen_the_error_says_that_there_is_no_real_twin(name):
    with pytest.raises(wmgym.ConfigError, match="has no real twin"):
        gym.make(f"wmgym/{name}-Real-v0")


def test_drift_is_measured_against_recorded_episodes(tmp_path, server):
    texts = ["[1] Clock", TAP, "[1] Alarms", TAP, "[1] 07:00"]
    messages = [{"role": ("user", "assistant")[i % 2], "content": text} for i, text in enumerate(texts)]
    (tmp_path / "log.json").write_text(json.dumps({"messages": messages}))
    assert run("import log.json --acts assistant --verbatim --target android --out e.jsonl", tmp_path).returncode == 0
    server.answer = lambda body: "[1] Alarms"
    result = run(f"eval Android --file e.jsonl --model {server.model} --json r.json", tmp_path)
    assert result.returncode == 0, result.stderr
    steps = json.loads((tmp_path / "r.json").read_text())["by_step"].values()
    assert [step["free_running_match"] for step in steps] == [1, 0]
    env = gym.make("wmgym/Android-Sim-v0", model=server.model, data=tmp_path / "e.jsonl")
    observation, info = env.reset()
    assert observation == "[1] Clock" and info["tools"]
