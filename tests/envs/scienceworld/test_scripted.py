import re
from dataclasses import replace
from itertools import chain, cycle, islice
from random import Random

import gymnasium as gym
import pytest

import wmgym
from wmgym.core.records import History, Transcript
from wmgym.envs.scienceworld import scripted
from wmgym.envs.scienceworld.tasks import TASK_TYPES, variations

MAX_STEPS = 100
MOST_ACTIONS = 400
ODD_REPLIES = (
    "",
    "No known action matches that input.",
    "Ambiguous request:",
    "Ambiguous request:\n7:\t(((\n",
    "You move to the attic.",
    "You move to the foundry.",
    "You move the \\1 [ to the inventory.",
    "the thermometer measures a temperature of 10 degrees celsius",
    f"the thermometer measures a temperature of {'9' * 5000} degrees celsius",
    "The recipe reads:\nTo make it, you need to mix , , ,.",
    "The stove appears broken",
    "a café ☕\x00",
)


@pytest.fixture(scope="module")
def episodes():
    """One episode of each task type, played in the real engine."""
    tasks = [f"{name}/{variations(name, 'dev')[0]}" for name in TASK_TYPES]
    with gym.make("wmgym/ScienceWorld-Real-v0", max_steps=MAX_STEPS) as real:
        return {episode.scenario.task_type: episode for episode in wmgym.rollout(real, "scripted", tasks=tasks)}


def actions_for(first_observation, replies):
    """Return the agent's actions until it stops, or until the replies run out. The agent is not told the task id."""
    plan = scripted.play(Transcript(task="", first_observation=first_observation, history=History()))
    actions = []
    for reply in chain([None], replies):
        try:
            actions.append(plan.send(reply))
        except StopIteration:
            break
    return actions


def actions_if_misled(episode, pattern, replacement):
    """Return the agent's actions if the episode's observations had been changed."""
    replies = [re.sub(pattern, replacement, turn.observation) for turn in episode.turns]
    assert replies != [turn.observation for turn in episode.turns]
    return actions_for(episode.scenario.observation, replies)


def swap(first, second):
    return rf"\b({first}|{second})\b", lambda match: second if match[0] == first else first


@pytest.mark.needs("java")
def test_it_really_wins_a_task_of_each_type(episodes):
    assert {name for name, episode in episodes.items() if episode.success} == set(TASK_TYPES)


@pytest.mark.needs("java")
def test_its_actions_follow_from_the_text_alone(episodes):
    for episode in episodes.values():
        replies = [turn.observation for turn in episode.turns[:-1]]
        assert actions_for(episode.scenario.observation, replies) == list(episode.actions)


@pytest.mark.needs("java")
@pytest.mark.parametrize(
    ("task_type", "pattern", "replacement"),
    [
        ("test-conductivity", *swap("on", "off")),
        ("test-conductivity-of-unknown-substances", *swap("on", "off")),
        ("inclined-plane-determine-angle", r"\d+(?=%)", lambda match: str(100 - int(match[0]))),
        ("inclined-plane-friction-named-surfaces", r"\d+(?=%)", lambda match: str(100 - int(match[0]))),
        ("mendelian-genetics-known-plant", *swap("green", "orange")),
    ],
)
def test_the_opposite_result_gets_the_opposite_answer(episodes, task_type, pattern, replacement):
    episode = episodes[task_type]
    *experiment, answer = actions_if_misled(episode, pattern, replacement)
    assert experiment == list(episode.actions[:-1])
    assert answer != episode.actions[-1] and answer.split()[0] == episode.actions[-1].split()[0]


@pytest.mark.needs("java")
def test_the_thermometer_decides_the_box(episodes):
    hot, cold = (
        actions_if_misled(episodes["use-thermometer"], r"-?\d+(?= degrees)", shown) for shown in ("999", "-999")
    )
    assert hot[:-1] == cold[:-1] and hot[-1] != cold[-1]


@pytest.mark.needs("java")
@pytest.mark.parametrize(
    ("task_type", "pattern", "replacement"),
    [
        ("test-conductivity", "which is (on|off)", "which is blue"),
        ("inclined-plane-determine-angle", r"\d+%", "50%"),
        ("measure-melting-point-known-substance", r"\d+ degrees", "many degrees"),
        ("measure-melting-point-unknown-substance", r"\d+ degrees", "many degrees"),
        ("mendelian-genetics-known-plant", r"(round|wrinkly) (green|orange) ", ""),
        ("use-thermometer", r"\d+ degrees", "many degrees"),
    ],
)
def test_it_gives_no_answer_if_the_experiment_has_no_result(episodes, task_type, pattern, replacement):
    actions = actions_if_misled(episodes[task_type], pattern, replacement)
    assert not [action for action in actions if re.search(r" box$|^focus on inclined", action)]


@pytest.mark.needs("java")
def test_it_stops_without_an_error_if_the_text_goes_wrong_at_any_step(episodes):
    rng = Random(0)
    for episode in episodes.values():
        true_replies = [turn.observation for turn in episode.turns]
        for step in range(len(true_replies)):
            shuffled = rng.sample(true_replies, len(true_replies))
            cut_short = [reply[: rng.randint(0, len(reply))] for reply in true_replies[step:]]
            for wrong_replies in (shuffled, cut_short, [true_replies[step]], *([odd] for odd in ODD_REPLIES)):
                replies = islice(chain(true_replies[:step], cycle(wrong_replies)), MOST_ACTIONS)
                assert len(actions_for(episode.scenario.observation, replies)) < MOST_ACTIONS


def test_it_covers_all_types_and_only_looks_around_if_it_does_not_know_the_task():
    agent = wmgym.load_agent("scripted", "ScienceWorld")
    assert all(map(agent.covers, wmgym.tasks("ScienceWorld"))) and not agent.covers("cook/1")
    transcript = Transcript(task="boil/0", first_observation="Your task is to bake a cake.", history=History())
    assert agent(transcript) == "look around"
    assert agent(replace(transcript, first_observation="Your task is to boil water.")) == "open door to kitchen"
