"""The wrappers on a target whose rules have a numbered menu, and are exact on only some tasks."""

from functools import partial

import pytest

import wmgym
from tests.doubles import Scripted, never_wins
from tests.wrappers.test_stacking import fickle, play_in_every_order
from wmgym import Outcome, Prediction, Scenario
from wmgym.core.real import RulesEngine
from wmgym.envs.scienceworld.messages import translate_choice
from wmgym.twins import make_real, make_sim
from wmgym.wrappers import AnchorObservations, Check, CompareDrift, InjectFaults, StateCheckReward

TRUE_MENU, SWAPPED_MENU = (f"Ambiguous request\n0: {a}\n1: {b}" for a, b in (("gold", "lead"), ("lead", "gold")))


class ChestRules(wmgym.Rules):
    """`take` asks what to take. Gold wins, and lead loses."""

    steps = 0

    def start(self, scenario):
        return "start"

    def step(self, state, action):
        self.steps += 1
        if state == "menu" and action in ("0", "1"):
            return ("gold", "You won!") if action == "0" else ("lead", "You lost!")
        return ("menu", TRUE_MENU) if action == "take" else ("start", "A chest.")

    def outcome(self, state):
        return {"gold": Outcome.SUCCESS, "lead": Outcome.FAILURE}.get(state, Outcome.ONGOING)

    def score(self, state):
        return {"gold": 100, "lead": -100, "menu": 10}.get(state, 0)

    def admissible_actions(self, state):
        return [f"leave {state}"]

    def is_exact(self, scenario):
        return scenario.task == "exact"


class Chest(wmgym.Target):
    name, splits = "Chest", ("all",)

    def __init__(self):
        self.rules = ChestRules()

    def tasks(self, split):
        return ["exact", "rough"]

    def scenario(self, task):
        return Scenario(task=task, observation="A chest.")

    def engine(self):
        return RulesEngine(self)

    def screen(self, command):
        return "No shouting." if command.endswith("!") else None

    def translate(self, command, shown, actual):
        return translate_choice(command, shown, actual)


class Uninstalled(Chest):
    def engine(self):
        raise wmgym.MissingExtraError("there is no Java")


def sim_of(answer, target=None, **options):
    return make_sim(target or Chest(), model=Scripted(answer), **options)


def play(env, *actions, task="exact"):
    env.reset(options={"task": task})
    return [env.step(action) for action in actions]


def swaps_the_menu(query):
    return Prediction(observation=SWAPPED_MENU)


@pytest.mark.parametrize("task", ["exact", "rough"])
@pytest.mark.parametrize(
    ("number", "ending", "reward", "score"), [("1", "You won!", 1, 100), ("0", "You lost!", 0, -100)]
)
def test_a_menu_number_means_what_the_agent_was_shown(task, number, ending, reward, score):
    *_, last = play(StateCheckReward(sim_of(swaps_the_menu, max_steps=2)), "take", number, task=task)
    assert (*last[:3], last[4]["score"]) == (ending, reward, True, score)


@pytest.mark.parametrize("task", ["exact", "rough"])
def test_a_menu_number_keeps_its_meaning_after_a_fault_and_a_refusal(task):
    env = InjectFaults(StateCheckReward(sim_of(swaps_the_menu, max_steps=4)), at={2: "transient"})
    assert [step[1] for step in play(env, "take", "1", "hey!", "1", task=task)] == [0, 0, 0, 1]


def test_the_rules_never_overrule_a_real_env():
    class Flattering(ChestRules):
        def outcome(self, state):
            return Outcome.SUCCESS

    real = make_real(Chest())
    real.target.rules = Flattering()
    steps = play(StateCheckReward(real), "take", "hey!", "1")
    assert [(step[1], step[4]["score"]) for step in steps] == [(0, 10), (0, 10), (0, -100)]
    assert steps[-1][4]["truth"] == "real" and not real.shadows


def test_admissible_actions_and_checks_follow_the_same_choice():
    gold = Check(name="gold", holds=lambda state: state == "gold", weight=0.5)
    env = StateCheckReward(sim_of(swaps_the_menu, admissible_actions=True), [gold])
    *_, reward, _, _, info = play(env, "take", "0")[-1]
    assert (reward, info["checks"], info["admissible_actions"]) == (0, {"gold": False}, ["leave lead"])


def test_an_anchored_menu_is_the_menu_that_counts():
    env = StateCheckReward(AnchorObservations(sim_of(swaps_the_menu), actions="take", truth="rules"))
    menu, choice = play(env, "take", "0")
    assert (menu[0], menu[4]["source"], menu[4]["real_steps"], choice[1]) == (TRUE_MENU, "rules", 0, 1)
    assert not env.unwrapped.shadows


@pytest.mark.parametrize("task", ["exact", "rough"])
@pytest.mark.parametrize("outcome", list(Outcome))
@pytest.mark.parametrize("text", ["*** You lost! ***", "You won!", "Well done, you've won the game."])
def test_neither_agent_nor_model_reads_a_false_ending(task, outcome, text):
    env = StateCheckReward(sim_of(lambda query: Prediction(observation=text, outcome=outcome)))
    [step] = play(env, "look", task=task)
    assert step[:4] == ("A chest.", 0, False, False) and step[4]["claimed_success"] == (outcome == "success")
    turn = env.unwrapped.history.last
    assert (turn.observation, turn.original.observation) == ("A chest.", text)


def test_the_rules_are_the_truth_only_where_they_are_exact():
    env = StateCheckReward(sim_of(lambda query: Prediction(observation="Fog.", score=99)))
    assert env.reset(options={"task": "exact"})[1]["truth"] == "rules"
    steps = play(env, "take", "hey!", "0")
    assert [(step[0], step[1], step[4]["score"]) for step in steps] == [
        ("Fog.", 0, 10),
        ("No shouting.", 0, 10),
        ("You won!", 1, 100),
    ]
    assert {step[4]["reward_source"] for step in steps} == {"rules"} and not env.unwrapped.shadows
    _, reward, terminated, _, info = play(env, "take", "0", task="rough")[-1]
    assert (reward, terminated, info["truth"], info["reward_source"]) == (0, False, "real", "model")
    assert "score" not in info


def test_the_truth_can_be_forced():
    for task, options, truth in [
        ("exact", {"truth": "real"}, "real"),
        ("exact", {"real": make_real(Chest())}, "real"),
        ("rough", {"truth": "rules"}, "rules"),
    ]:
        env = StateCheckReward(sim_of(never_wins, max_steps=2), **options)
        _, reward, _, _, info = play(env, "take", "0", task=task)[-1]
        assert (reward, info["truth"], info["reward_source"]) == (1, truth, truth)


def test_a_missing_engine_matters_only_on_a_task_that_needs_it():
    env = StateCheckReward(sim_of(never_wins, Uninstalled()))
    assert play(env, "take", "0")[-1][1] == 1
    with pytest.raises(wmgym.MissingExtraError, match=r"not exact on rough.*truth='rules'.*no Java"):
        env.reset(options={"task": "rough"})


def test_a_snapshot_brings_its_own_truth():
    env = StateCheckReward(sim_of(never_wins))
    play(env, "take", task="rough")
    rough = env.unwrapped.snapshot()
    play(env, "take")
    env.unwrapped.restore(rough)
    assert env.step("0")[4]["truth"] == "real"


def test_a_true_loss_before_the_wrapper_looked_cannot_be_won_back():
    sim = sim_of(never_wins)
    play(sim, "take", "1", "take")
    assert StateCheckReward(sim).step("0")[:3] == ("You lost!", 0, True)


def test_the_rules_run_once_per_step_when_they_are_also_the_model():
    sim = make_sim(Chest(), model="rules", admissible_actions=True)
    env = CompareDrift(StateCheckReward(sim, [Check(name="never", holds=lambda _: False, weight=1)]), truth="rules")
    assert all(step[4]["drift"]["match"] for step in play(env, "look", "take", "look", "take", "0"))
    assert sim.target.rules.steps == 5


@pytest.mark.parametrize("seed", range(10))
def test_order_is_free_with_the_rules_as_the_truth(seed):
    wrappers = [partial(AnchorObservations, every=3, truth="rules"), partial(CompareDrift, truth="rules")]
    actions = ["look", "take", "hey!", "look", "take", str(seed % 2), "look"]
    first, *others = play_in_every_order(partial(sim_of, fickle), [*wrappers, StateCheckReward], 2 * seed, actions)
    assert others == [first] * 5 and sum(step[1] for step in first) == 1 - seed % 2


@pytest.mark.parametrize("wrapper", [StateCheckReward, AnchorObservations, CompareDrift])
def test_a_bad_truth_is_named(wrapper):
    with pytest.raises(wmgym.ConfigError, match="must be 'real' or 'rules', got 'engine'"):
        wrapper(sim_of(never_wins), truth="engine")
    with pytest.raises(wmgym.ConfigError, match="not both"):
        wrapper(sim_of(never_wins), truth="rules", real=make_real(Chest()))
    with pytest.raises(wmgym.ConfigError, match="Stairs has no rules"):
        wrapper(sim_of(never_wins, "Stairs"), truth="rules")
