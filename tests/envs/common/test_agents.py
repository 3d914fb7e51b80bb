from random import Random

from wmgym.envs.common.agents import with_action_noise


def test_the_generator_continues_between_noise_actions_and_never_sees_their_replies():
    received = []

    def counting():
        while True:
            received.append((yield f"real step {len(received)}"))

    generator = with_action_noise(counting(), Random(0))
    actions = [next(generator)]
    for _ in range(500):
        actions.append(generator.send("right" if actions[-1] == f"real step {len(received)}" else "wrong"))
    assert set(received) == {"right"} and 250 < len(received) < 350
    assert "" in actions and any(len(action) > 50 for action in actions)
