"""What the first release stored still opens, resumes and replays."""

import hashlib
import json
import pickle
from pathlib import Path

import gymnasium as gym
import pytest
import torch
from gymnasium.envs.registration import EnvSpec
from safetensors.torch import load_file

import wmgym
from tests.compatibility.players import Constant
from tests.compatibility.stored import V1, assert_holds, assert_same_report, episodes_in, play, read_json, run
from wmgym import wrappers

pytestmark = pytest.mark.usefixtures("stored")
CASES = read_json(V1 / "cases.json")


def cases(kind):
    return pytest.mark.parametrize("case", CASES[kind].values(), ids=list(CASES[kind]))


def test_the_files_are_as_they_were_written():
    listed = dict(reversed(line.split()) for line in (V1 / "SHA256SUMS").read_text().splitlines())
    files = [path for path in V1.rglob("*") if path.is_file() and "__pycache__" not in path.parts]
    found = {path.relative_to(V1).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest() for path in files}
    assert {name: found[name] for name in found.keys() - {"SHA256SUMS", "README.md"}} == listed


@pytest.mark.parametrize("name", sorted(path.name for path in V1.glob("episodes/*.jsonl")))
def test_episodes_open_whole_and_survive_rewriting(name):
    path = Path("episodes", name)
    episodes, records = list(wmgym.read_episodes(path)), list(map(json.loads, path.read_text().splitlines()))
    assert_holds(episodes, [{key: record[key] for key in record.keys() - {"version"}} for record in records])
    wmgym.write_episodes(path, episodes, append=True)
    assert list(wmgym.read_episodes(path)) == episodes * 2


def test_fields_that_a_file_leaves_out_keep_their_defaults():
    assert_holds(episodes_in("episodes/every_field.jsonl"), CASES["every_field"])


@pytest.mark.parametrize(("target", "name"), [("Stairs", "stairs"), ("WebShop", "webshop"), ("Tools", "tools")])
def test_episodes_replay_in_the_real_env(target, name):
    with gym.make(f"wmgym/{target}-Real-v0") as env:
        for episode in episodes_in(f"episodes/{name}.jsonl"):
            assert tuple(env.unwrapped.replay(episode)) == episode.turns


def test_a_filtered_collection_resumes():
    kept, rejected = Path("collection/wins.jsonl"), Path("collection/wins.jsonl.rejected")
    before = {path: path.read_bytes().rpartition(b"\n")[0] for path in (kept, rejected)}
    line = f"collect Stairs --model python:tests.compatibility.players:Optimist --episodes 8 --out {kept} --resume"
    assert run(*line.split(), "--successes") == 2
    assert run(*line.split(), "--confirm") == 0
    assert all(path.read_bytes().startswith(start) for path, start in before.items())
    assert [episode.seed for episode in episodes_in(kept)] == [0, 1, 4, 5]
    assert [episode.seed for episode in episodes_in(rejected)] == [2, 3, 6, 7]


@cases("collections")
def test_a_collection_of_a_bundled_agent_is_not_played_again(case):
    before = episodes_in(case["file"])
    assert run(*case["command"].split(), "--out", case["file"], "--resume") == 0
    assert episodes_in(case["file"]) == before


@cases("reports")
def test_reports_keep_their_keys_and_values(case):
    assert run(*case["command"].split(), "--json", "new.json") == 0
    assert_same_report(read_json("new.json"), read_json(case["report"]))


@cases("runs")
def test_runs_resume(case):
    folder = Path(case["folder"])
    before = {path: path.read_bytes().rpartition(b"\n")[0] for path in folder.glob("*.jsonl")}
    assert run(*case["command"].split(), "--out", folder, "--resume", "--json", "new.json") == 0
    assert all(path.read_bytes().startswith(start) for path, start in before.items())
    assert {stage: len(episodes_in(folder / stage)) for stage in case["stages"]} == case["stages"]
    assert_holds(read_json("new.json"), case["figures"])


def test_a_finished_run_is_reported_from_its_files():
    model = Constant(name="optimist")
    report = wmgym.consistency("Stairs", model=model, episodes="all", out="runs/finished", resume=True)
    assert_same_report(report.to_json(), read_json("reports/check.json"))


@pytest.mark.parametrize("change", [["--max-steps", "3"], ["--model", "python:tests.compatibility.players:Constant"]])
def test_a_run_refuses_other_settings(change):
    assert run(*CASES["runs"]["finished"]["command"].split(), *change, "--out", "runs/finished", "--resume") == 2


def test_a_run_refuses_an_edited_world():
    world, case = Path("worlds/notes.yaml"), CASES["runs"]["world_file"]
    world.write_text(world.read_text().replace("Notes are short.", "Notes are long."))
    assert run(*case["command"].split(), "--out", case["folder"], "--resume") == 2


@cases("model_replies")
def test_a_recorded_world_model_replays(case):
    """A reply is found by its prompt, so this holds every word of the prompt too."""
    model = wmgym.load_model(
        CASES["served"], target=case["target"], cache="replies.sqlite", replay=True, **case["model_options"]
    )
    with gym.make(f"wmgym/{case['target']}-Sim-v0", model=model, **case["env_options"]) as env:
        env.reset(seed=1)
        assert play(env, case["actions"]) == case["steps"]


@cases("agent_replies")
def test_a_recorded_agent_replays(case):
    agent = wmgym.load_agent(CASES["served"], case["target"], cache="replies.sqlite", replay=True, **case["options"])
    with gym.make(case["id"], max_steps=2, **case["env_options"]) as env:
        [episode] = wmgym.rollout(env, agent)
    assert (episode.error, episode.agent, episode.actions) == (None, CASES["served"], case["actions"])


@cases("checkpoints")
def test_checkpoints_give_the_same_replies(case):
    model = wmgym.load_model(case["model"], **case["options"])
    with gym.make("wmgym/Stairs-Sim-v0", model=model) as env:
        env.reset(seed=1)
        assert play(env, ["up"] * len(case["steps"])) == case["steps"]


@cases("training")
def test_training_resumes(case, stored):
    folder = Path(case["folder"])
    if "--base" in case["command"]:
        # A fine-tune notes its base by a hub id or an absolute path. This one's was a hub id, and is now a folder.
        state = torch.load(folder / "training.pt", weights_only=True)
        state["about"]["base"] = str(stored / "base")
        torch.save(state, folder / "training.pt")

    def weights():
        tensors = load_file(folder / case["weights"])
        return torch.cat([tensors[name].float().flatten() for name in sorted(tensors)])

    before, line = weights(), [*case["command"].split(), "--out", folder, "--resume", "--steps"]
    assert run(*line, case["step"]) == 0
    assert torch.equal(weights(), before), "with its budget spent, a run saves what it has read"
    assert run(*line, case["step"] + 2) == 0
    assert 0 < (weights() - before).norm() < 0.1 * before.norm()


@pytest.mark.parametrize(
    ("base", "objective", "scheme"),
    [("small", "autoregressive", "hf"), ("diffusion", "diffusion --block 4", "diffusion")],
)
def test_a_checkpoint_is_a_base_for_more_training(base, objective, scheme):
    line = f"train episodes/stairs.jsonl --base checkpoints/{base} --objective {objective} --steps 1 --out more"
    assert run(*line.split()) == 0
    with gym.make("wmgym/Stairs-Sim-v0", model=f"{scheme}:more") as env:
        env.reset(seed=1)
        assert env.step("up")[0] == "You are on step 1."


class PromptedStairs(wmgym.Target):
    splits, prompt = ("all",), Path("prompts/training.toml")

    def tasks(self, split):
        return ["2"]

    def scenario(self, task):
        return wmgym.Scenario(task=task, observation="Climb 2 steps.", state={"height": 2})


wmgym.register("PromptedStairs", PromptedStairs)


def test_a_targets_prompt_file_is_trained_with():
    turn = wmgym.Turn(action="please up", observation="You are on step 1.", notes="LEVEL 0")
    episode = wmgym.Episode(target="PromptedStairs", scenario=PromptedStairs().scenario("2"), turns=(turn,))
    wmgym.write_episodes("new.jsonl", [episode])
    assert run("train", "new.jsonl", "--width", 32, "--layers", 1, "--steps", 1, "--out", "new") == 0
    assert_holds(read_json("new/wmgym.json"), CASES["trained_prompt"])


@cases("worlds")
def test_world_files_play_the_same(case):
    with gym.make("wmgym/Tools-Real-v0", world=case["world"], split=case["split"]) as env:
        [episode] = wmgym.rollout(env, "scripted")
    assert_holds(episode, case["episode"])


@cases("snapshots")
def test_pickled_snapshots_restore(case):
    snapshot = pickle.loads(Path(case["file"]).read_bytes())
    env = gym.make(case["id"], **case["env_options"])
    for name, options in case["wrappers"].items():
        env = getattr(wrappers, name)(env, **options)
    with env:
        env.unwrapped.restore(snapshot)
        assert_holds(snapshot, case["snapshot"])
        assert play(env, case["actions"]) == case["steps"]


def test_a_stored_spec_makes_the_env_with_its_wrappers():
    with gym.make(EnvSpec.from_json(Path("snapshots/spec.json").read_text())) as env:
        env.reset(seed=1)
        assert {"claimed_success", "anchored", "drift", "fault"} <= set(env.step("up")[4])
