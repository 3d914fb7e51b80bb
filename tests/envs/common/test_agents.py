from random import Random

from wmgym.envs.common.agents import with_action_noise


def test_the_play_goes_on_among_the_nonsense_and_hears_only_its_own_answers():
    heard = []

    def counting():
        while True:
            heard.append((yield f"own step {len(heard)}"))

    play = with_action_noise(counting(), Random(0))
    actions = [next(play)]
    for _ in range(500):
        actions.append(play.send("right" if actions[-1] == f"own step {len(heard)}" else "wrong"))
    assert set(heard) == {"right"} and 250 < len(heard) < 350
    assert "" in actions and any(len(action) > 50 for action in actions)
