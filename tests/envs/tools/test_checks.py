"""Worlds and tasks as options, and the checks `said` and `like_solution`."""

import json
import pickle
import shutil

import gymnasium as gym
import pytest

import wmgym
from tests.envs.tools.bank import PAY, Teller, make_world
from tests.envs.tools.shop import REAL, SIM, Inventor, call
from wmgym.envs.common.tools.scenario import STOP
from wmgym.envs.tools.target import EXAMPLE

PAY_11, PAY_12, DONE = json.dumps(PAY), call("pay", account="a12"), call("final_answer")
PATCH = [{"op": "replace", "path": "/accounts/a11/balance", "value": 1}]


def reward_of(env, *actions):
    env.reset(seed=0)
    *_, (_, reward, terminated, _, _) = map(env.step, actions)
    assert terminated
    return reward


def task_with(*checks, **fields):
    return [{"id": "task", "task": "Pay a11.", "checks": checks, "solution": [PAY]} | fields]


@pytest.fixture(params=[REAL, SIM])
def make(request):
    model = {"model": Teller()} if request.param == SIM else {}
    return lambda **options: gym.make(request.param, **{"world": make_world()} | model | options)


@pytest.mark.parametrize("expected", [True, PATCH])
def test_like_solution_wants_the_same_records_by_any_path(make, expected):
    env = make(tasks=task_with({"like_solution": expected}))
    plays = [[PAY_11], [call("pay"), PAY_11], [], [PAY_11, PAY_11], [PAY_11, PAY_12]]
    assert [reward_of(env, *actions, DONE) for actions in plays] == [1, 1, 0, 0, 0]


def test_like_solution_lets_the_paths_of_may_change_differ(make):
    env = make(tasks=task_with({"like_solution": True}, may_change=["/accounts/a12"]))
    assert [reward_of(env, PAY_11, other, DONE) for other in (PAY_12, call("pay", account="a13"))] == [1, 0]


def test_said_reads_the_agents_messages_and_answer_but_not_the_users(make):
    env = make(tasks=task_with({"said": "1250 Coins"}), user=lambda persona, messages: "Is it 1250 coins?")
    assert reward_of(env, call("message_user", text="You have 1,250 COINS."), DONE) == 1
    assert reward_of(env, call("final_answer", answer={"total": "1250 coins"})) == 1
    assert reward_of(env, call("message_user", text="Guess."), DONE) == 0
    assert reward_of(env, PAY_11, call("final_answer", answer="1250 coins")) == 0


def test_the_user_or_a_tool_can_end_the_episode(make):
    env = make(user=lambda persona, messages: f"Bye. {STOP}")
    assert [reward_of(env, *actions, call("message_user", text="Done.")) for actions in ([PAY_11], [])] == [1, 0]
    world = make_world()
    world["tools"][1]["ends"] = True
    env = make(world=world)
    assert [reward_of(env, call("pay"), action) for action in (PAY_11, PAY_12)] == [1, 0]


def test_tasks_replace_those_of_a_file_and_bring_their_splits():
    tasks = [{"id": name, "task": name, "split": name, "checks": [{"answer": name}]} for name in ("test", "train")]
    env = gym.make(REAL, world=EXAMPLE, tasks=tasks, split="train")
    assert env.unwrapped.tasks == ("train",) and reward_of(env, call("final_answer", answer="train")) == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"tasks": task_with(), "task": "Pay."}, "either tasks=, or task="),
        ({"tasks": [{"task": "No id."}]}, "tasks.0.id"),
        ({"tasks": task_with({"said": " ,"})}, "said"),
        ({"tasks": task_with({"like_solution": False})}, "must be true, or the JSON Patch"),
        ({"tasks": task_with({"like_solution": True}, {"like_solution": PATCH})}, "only one"),
        ({"tasks": task_with({"like_solution": [{"op": "remove", "path": "/no/such"}]})}, "does not apply"),
        ({"checks": [{"like_solution": True}]}, "needs the task's `solution`"),
        ({"world": make_world(real=None)}, "no real tools"),
        ({"world": make_world(colour="red")}, "colour"),
        ({"data": EXAMPLE}, "either the world's fields"),
        ({"notes": "short"}, "notes must be 'lean' or 'full'"),
    ],
)
def test_bad_options_are_named(make, options, cause):
    with pytest.raises(wmgym.ConfigError, match=cause):
        make(**options).reset(seed=0)


def test_a_target_that_has_run_a_solution_can_be_sent_to_a_worker():
    target = gym.make(REAL, world=make_world()).unwrapped.target
    target.tool_task("pay")
    assert pickle.loads(pickle.dumps(target)).tool_task("pay").solved["accounts"]["a11"]["balance"] == 1


def check(world, out, model):
    return wmgym.consistency("Tools", world=world, model=model, episodes="all", probes=0, out=out, resume=True)


def test_a_run_resumes_after_its_folder_has_moved_but_not_after_an_edit(tmp_path):
    shutil.copytree(EXAMPLE.parent, tmp_path / "old")
    first = check(tmp_path / "old" / "world.yaml", tmp_path / "old" / "run", Inventor())
    folder, model = (tmp_path / "old").rename(tmp_path / "new"), Inventor()
    assert check(folder / "world.yaml", folder / "run", model).w2r == first.w2r == 1 and not model.queries
    (folder / "world.yaml").write_text(EXAMPLE.read_text().replace("price: 25", "price: 26"))
    with pytest.raises(wmgym.ConfigError, match="differs from this one in its target"):
        check(folder / "world.yaml", folder / "run", model)


def test_a_run_does_not_resume_on_other_fields(tmp_path):
    assert check(make_world(), tmp_path, Teller()).w2r == check(make_world(), tmp_path, Teller()).w2r == 1
    with pytest.raises(wmgym.ConfigError, match="differs from this one in its target"):
        check(make_world(31), tmp_path, Teller())
