import gymnasium as gym
import pytest

import wmgym
from tests.doubles import SIM
from wmgym import History, Transcript, Turn
from wmgym.envs.alfworld.messages import REFUSAL, intro, overview
from wmgym.envs.alfworld.scripted import scripted


def play(agent, episodes, **options):
    return list(wmgym.rollout(gym.make(SIM, model="rules", **options), agent, episodes))


@pytest.mark.parametrize("split", ["generated", "generated_train"])
def test_the_scripted_agent_wins_generated_games(split):
    assert sum(episode.success for episode in play("scripted", 120, split=split)) >= 0.95 * 120


def test_the_scripted_agent_wins_valid_unseen(official):
    assert sum(episode.success for episode in play("scripted", 134, split="valid_unseen", data=official)) >= 0.9 * 134


@pytest.mark.parametrize(("sight", "action"), [("a pen 7", "take pen 7 from desk 1"), ("a cd 1", "go to shelf 1")])
def test_the_scripted_agent_uses_only_the_text(sight, action):
    first = intro(overview(["desk 1", "shelf 1"]), "put a pen in shelf.")
    arrival = Turn(action="go to desk 1", observation=f"You arrive at desk 1. On the desk 1, you see {sight}.")
    assert scripted(Transcript(task="no such task", first_observation=first, history=History.of([arrival]))) == action


@pytest.mark.parametrize("agent", ["noisy", "explorer"])
def test_data_agents_are_repeatable_make_mistakes_and_mostly_win(agent):
    episodes = play(agent, 60)
    observations = [turn.observation for episode in episodes for turn in episode.turns]
    assert episodes == play(agent, 60)
    assert 0.1 < observations.count(REFUSAL) / len(observations) < 0.25
    assert sum(episode.success for episode in episodes) > 45


def test_the_rummager_looks_into_what_it_changed():
    def second_looks(episode):
        changed = set()
        for turn in episode.turns:
            verb, receptacle = turn.action.split()[0], tuple(turn.action.split()[-2:])
            yield verb in ("go", "examine", "open") and receptacle in changed and "you see" in turn.observation
            if verb in ("take", "move") and turn.observation != REFUSAL:
                changed.add(receptacle)

    rummaging, noisy = (
        [is_second_look for episode in play(agent, 30) for is_second_look in second_looks(episode)]
        for agent in ("rummager", "noisy")
    )
    assert sum(rummaging) / len(rummaging) > 0.2 > sum(noisy) / len(noisy)
