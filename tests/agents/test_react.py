import gymnasium as gym
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wmgym
from tests.doubles import STAIRS_REAL, Scripted, true_stairs


@pytest.mark.parametrize(
    ("reply", "action"),
    [
        ("Thought:\nIt is near.\n\nAction:\ngo to desk 1\n", "go to desk 1"),
        ("**Thought:** x\n**Action:** `open box`", "open box"),
        ("<think>Action: jump</think>ACTION 2: up\nThat should do.", "up"),
        ("Action: jump? No.\nAction: up\nObservation: You fall.\nAction: jump", "up"),
        ('Action: {"name": "f",\n "arguments": {}} and so on', '{"name": "f",\n "arguments": {}}'),
        ("Action:\n```sh\nls\npwd\n```", "ls\npwd"),
        ("Action:\n```python\n# Action: pay\npay(5)\n```", "# Action: pay\npay(5)"),
        ("```\nThought: near\nAction: up\n```", "up"),
        ("> take mug 1", "take mug 1"),
        ("read transaction: 5", "read transaction: 5"),
        ('git commit -m "fix action: foo"', 'git commit -m "fix action: foo"'),
        ("Action: go north\nThought: my next action: open door", "go north"),
        ("It is near. Action: up", "up"),
        ("Thought: near Action: up", "up"),
        ("Action: search\nAction Input: cats\nObservation: none", "search cats"),
        ("Thought: I wonder.", None),
        ("Action: think: I wonder.", None),
        ("Two lines\nof chatter", None),
        ("<think>Action: up", None),
        ("Action:", None),
    ],
)
def test_the_action_is_found(reply, action):
    assert wmgym.parse_action(reply) == action


@given(st.text(), st.from_regex(r"[a-z][a-z0-9 ]*[a-z0-9]", fullmatch=True))
def test_no_thought_changes_the_action(thought, action):
    assert wmgym.parse_action(f"Thought: {thought}\nAction: {action}") == action


def test_a_thought_is_not_a_step_and_the_agent_sees_its_thoughts_again(server):
    server.answer, server.faults = lambda body: "Thought: Onwards.\nAction: up", ["Thought: Which way?"]
    [episode] = wmgym.rollout(gym.make(STAIRS_REAL, admissible_actions=True), server.model)
    assert episode.success and episode.actions == ["up", "up"] and len(server.requests) == 3
    assert [message["content"] for message in server.requests[-1]["messages"][1:]] == [
        "Climb 2 steps.",
        "Thought: Which way?\nThought: Onwards.\nAction: up",
        "You are on step 1.\n\nPossible actions: jump, up",
    ]


@pytest.mark.parametrize(("reply", "cause"), [("Thought: Hm.", "no action in 4 replies"), ("", "it is empty")])
def test_an_agent_without_an_action_errors_the_episode(server, reply, cause):
    server.answer = lambda body: reply
    [episode] = wmgym.rollout(gym.make(STAIRS_REAL), server.model)
    assert episode.error.startswith("AgentError") and cause in episode.error and not episode.turns


def test_the_same_actions_run_in_sim_real_and_replay(server):
    server.answer = lambda body: "Thought: Go.\nAction: **up**"
    report = wmgym.consistency("Stairs", agent=server.model, model=Scripted(true_stairs), episodes=2)
    assert report.consistency_ratio == 1 and report.agent == server.model
    assert all(trial.real.actions == trial.sim.actions == trial.replay.actions != [] for trial in report.trials)
