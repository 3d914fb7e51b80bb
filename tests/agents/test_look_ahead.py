from random import Random

import gymnasium as gym
import pytest

import wmgym
from tests.doubles import SIM, STAIRS_REAL, Scripted, never_wins, true_stairs
from tests.servers import stairs
from wmgym.wrappers import VerifyActions


def reckless(transcript):
    return "jump"


def play(agent, episodes=1, **options):
    return list(wmgym.rollout(gym.make_vec(STAIRS_REAL, episodes, **{"admissible_actions": True} | options), agent))


def test_look_ahead_avoids_a_loss_and_predicts_all_forks_in_one_batch():
    model = Scripted(true_stairs)
    episodes = play(wmgym.LookAhead(reckless, "Stairs", model=model, depth=1), 3)
    assert all(episode.success for episode in episodes) and len(model.batches[0]) == 6


def test_look_ahead_takes_the_quickest_win_or_else_the_agents_action():
    def idle(transcript):
        return "up" if transcript.history else "wait"

    near, far = (play(wmgym.LookAhead(idle, "Stairs", model=Scripted(true_stairs), depth=depth)) for depth in (3, 1))
    assert (near[0].actions, far[0].actions) == (["up", "up"], ["wait", "up", "up"])


def test_without_admissible_actions_the_candidates_are_the_agents_under_other_seeds():
    def erratic(transcript):
        return Random(f"{transcript.seed} {len(transcript.history)}").choice(["up", "jump"])

    planner = wmgym.LookAhead(erratic, "Stairs", model=Scripted(true_stairs), width=12, depth=1)
    wins = [
        sum(episode.success for episode in play(agent, 8, admissible_actions=False)) for agent in (erratic, planner)
    ]
    assert wins[0] < 4 and wins[1] == 8


def test_a_model_that_never_predicts_a_win_does_not_help():
    assert not play(wmgym.LookAhead(reckless, "Stairs", model=Scripted(never_wins)))[0].success


@pytest.mark.parametrize("privileged", [True, False])
def test_only_a_privileged_language_model_is_told_the_hidden_state(server, privileged):
    server.answer = stairs
    assert play(wmgym.LookAhead(reckless, "Stairs", model=server.model, depth=1, privileged=privileged))[0].success
    assert {"height" in request["messages"][0]["content"] for request in server.requests} == {privileged}


def test_no_room_is_described_to_a_model_that_sees_only_the_history(server):
    server.answer = lambda body: "Nothing happens."
    planner = wmgym.LookAhead("scripted", "ALFWorld", model=server.model, width=2, depth=1, privileged=False)
    [episode] = wmgym.rollout(gym.make(SIM, model="rules", max_steps=1, admissible_actions=True), planner)
    things = [name for name, _ in episode.scenario.state["objects"]]
    assert server.requests and not episode.error
    assert sum(name in server.requests[0]["messages"][0]["content"] for name in things) < len(things) / 4


def test_a_failed_model_errors_the_episode():
    [episode] = play(wmgym.LookAhead(reckless, "Stairs", model=Scripted(lambda query: 1 / 0)))
    assert "look-ahead's world model" in episode.error and not episode.turns


@pytest.mark.parametrize(
    ("target", "options", "cause"),
    [
        ("ALFWorld", {"privileged": False}, "hidden state"),
        ("ALFWorld", {"privileged": False, "model": "rules"}, "hidden state"),
        ("ALFWorld", {"width": 0}, "width"),
        ("Tools", {"model": Scripted(never_wins)}, "tool world"),
    ],
)
def test_unsupported_options_are_refused(target, options, cause):
    with pytest.raises(wmgym.ConfigError, match=cause):
        wmgym.LookAhead("scripted", target, **options)


def test_an_action_that_was_held_back_is_not_in_the_models_history():
    model = Scripted(never_wins)
    env = VerifyActions(gym.make(STAIRS_REAL, admissible_actions=True, max_steps=3), Scripted(true_stairs))
    [episode] = wmgym.rollout(env, wmgym.LookAhead(reckless, "Stairs", model=model, depth=1))
    assert len(episode.turns) == 3 and not any(query.history for batch in model.batches for query in batch)
