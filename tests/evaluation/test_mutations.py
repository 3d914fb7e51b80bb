import json

from hypothesis import given
from hypothesis import strategies as st

from tests.envs.tools.shop import call
from tests.evaluation.flaws import Vault
from wmgym import Episode, Scenario, Turn
from wmgym.core.registry import make_target
from wmgym.evaluation.matching import count_masks, same_observation
from wmgym.evaluation.mutations import Mutator


def near_misses(first_observation, *steps):
    turns = tuple(Turn(action=action, observation=observation) for action, observation in steps)
    play = Episode(target="Vault", scenario=Scenario(task="0", observation=first_observation), turns=turns)
    return {probe.actions: probe for probe in Mutator(Vault(), [play]).near_misses(play)}


def test_text_actions_get_every_kind_of_mutation():
    go, take, put = "go to desk 1", "take mug 1 from desk 1", "put mug 1 in red box"
    probes = near_misses(
        "You see a desk 1, a red box and a green box.",
        (go, "On the desk 1, you see a mug 1, and a pen 12."),
        (take, "Taken."),
        (put, "Done."),
    )
    assert probes[go, put].mutation == "drop" and probes[take, go, put].mutation == "swap"
    assert probes[put, go, take].mutation == "last first"
    assert probes[go, "take pen 12 from desk 1", "put pen 12 in red box"].mutation == "object"
    assert (go, take, "put mug 1 in green box") in probes and (go, "take mug 2 from desk 1", put) in probes
    assert (go, "put mug 1 in desk 1", put) in probes


def test_tool_calls_get_other_values_and_other_tools():
    search, show, cancel = call("search", sale=True), call("show", order_id=7), call("cancel", order_id=7)
    probes = near_misses("", (search, json.dumps([{"id": 7}, {"id": 42}])), (show, "{}"), (cancel, "{}"))
    assert (search, call("show", order_id=42), call("cancel", order_id=42)) in probes
    assert (search, show, call("cancel", order_id=8)) in probes and (search, show, show) in probes
    assert (call("search", sale=False), show, cancel) in probes


TEXT = st.text(max_size=30) | st.text("ab 1.,[\\\0{", max_size=12) | st.just(call("f", a={"b": [1.5, None, "x"]}))


@given(TEXT, st.lists(st.tuples(TEXT, TEXT), min_size=1, max_size=4))
def test_any_play_gives_small_changes_and_never_itself(first_observation, steps):
    probes = near_misses(first_observation, *steps)
    assert tuple(action for action, _ in steps) not in probes
    assert all(actions and abs(len(actions) - len(steps)) <= 1 and probes[actions].change for actions in probes)


def test_masks_hide_only_what_no_model_could_know():
    tools, shell = make_target("Tools"), make_target("SWE")
    assert same_observation(tools, '{"n": 1.0, "access_token": "a"}', '{"access_token":"b","n":1}')
    assert not same_observation(tools, '{"n": 2, "access_token": "a"}', '{"access_token": "a", "n": 1}')
    assert not same_observation(tools, '{"token": ""}', '{"token": "a"}') and not same_observation(
        tools, "[1]", "[true]"
    )
    assert same_observation(shell, "Ran 3 tests in 0.007s", "Ran 3 tests in 0.120s")
    assert not same_observation(shell, "Ran 2 tests in 0.007s", "Ran 3 tests in 0.007s")
    assert count_masks(make_target("Tools", mask=r'(?<="id": )\d+'), '[{"id": 1}, {"id": 2, "token": "t"}]') == 3
