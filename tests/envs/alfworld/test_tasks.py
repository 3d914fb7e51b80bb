from hypothesis import given
from hypothesis import strategies as st

import wmgym
from wmgym.core.records import digest_of
from wmgym.envs.alfworld.explorer import shortest_plan
from wmgym.envs.alfworld.game import TASK_TYPES, Goal
from wmgym.envs.alfworld.rules import RULES
from wmgym.envs.alfworld.target import ALFWorld
from wmgym.envs.alfworld.tasks import generate_game


def test_every_evaluation_game_can_be_won_and_is_not_won_at_the_start():
    scenarios = [ALFWorld().scenario(task) for task in wmgym.tasks("ALFWorld")]
    assert all(shortest_plan(RULES.start(scenario)) for scenario in scenarios)
    assert {scenario.task_type for scenario in scenarios[:6]} == set(TASK_TYPES.values())


@given(st.integers(0, 10**18 - 1))
def test_any_game_can_be_won_and_states_its_goal(number):
    game = generate_game(number)
    assert shortest_plan(RULES.start(ALFWorld().scenario(f"generated/{number}")))
    assert Goal.from_sentence(game.sentence) == Goal.from_pddl(game.goal.to_pddl().lower()) == game.goal


def test_task_ids_keep_their_meaning():
    numbers = [*range(100), *range(1_000_000, 1_000_100)]
    assert (
        digest_of([ALFWorld().scenario(f"generated/{number}").digest for number in numbers])
        == "1407ac5c0dcf0d4fcd36ca07d741b80e"
    )


def test_the_default_split_holds_no_training_task():
    assert set(wmgym.tasks("ALFWorld")).isdisjoint(wmgym.tasks("ALFWorld", ALFWorld.training_split))
