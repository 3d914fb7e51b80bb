import gymnasium as gym
import pytest

import wmgym
from tests.doubles import STAIRS_REAL, STAIRS_SIM, Scripted, true_stairs


def by_task(episodes):
    return {episode.task: episode for episode in episodes}


def test_a_vector_plays_what_one_env_does():
    one, many = (wmgym.make_vec(STAIRS_SIM, n, model=Scripted(true_stairs), split="many") for n in (1, 3))
    played = by_task(wmgym.rollout(many, "scripted", 7, seed=2))
    assert played == by_task(wmgym.rollout(one, "scripted", 7, seed=2))
    assert sorted(episode.seed for episode in played.values()) == list(range(2, 9))


def test_a_model_failure_marks_only_its_own_episode():
    model = Scripted(lambda query: 1 / 0 if query.scenario.task == "3" and query.history else true_stairs(query))
    played = by_task(wmgym.rollout(wmgym.make_vec(STAIRS_SIM, 4, model=model), "scripted"))
    assert {task: episode.success for task, episode in played.items()} == {"2": True, "3": False, "4": True, "5": True}
    assert played["3"].error.startswith("ModelError") and len(played["3"].turns) == 1


@pytest.mark.parametrize(("action", "error"), [("crash", "EngineError"), (None, "AgentError")])
def test_an_engine_or_agent_failure_marks_only_its_own_episode(action, error):
    played = by_task(wmgym.rollout(gym.make_vec(STAIRS_REAL, 2), lambda seen: action if seen.task == "2" else "up", 4))
    assert played.pop("2").error.startswith(error)
    assert [episode.success for episode in played.values()] == [True] * 3


def test_an_agent_acts_in_batches_and_sees_what_the_wrappers_show():
    class Watcher:
        def __init__(self):
            self.batches = []

        def act(self, transcripts):
            self.batches.append([(seen.observation, seen.admissible_actions) for seen in transcripts])
            return ["up"] * len(transcripts)

    def shout(env):
        return gym.wrappers.TransformObservation(env, str.upper, None)

    agent = Watcher()
    list(wmgym.rollout(wmgym.make_vec(STAIRS_REAL, 2, wrappers=[shout], admissible_actions=True), agent))
    assert agent.batches[1] == [("YOU ARE ON STEP 1.", ("jump", "up"))] * 2
