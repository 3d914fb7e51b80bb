"""A program written against the first release keeps working."""

import hashlib
import json
import os
import pkgutil
import re
import shutil
import subprocess
import sys
from contextlib import closing
from unittest import mock
from urllib.request import Request, urlopen

import gymnasium as gym
import pytest
import typer

import wmgym
from tests.compatibility.players import Constant, Optimist, jumper
from tests.compatibility.stored import ROOT, V1, read_json, run
from tests.compatibility.surface import command_breaks, describe, describe_command, import_breaks, python_breaks

SURFACE = read_json(V1 / "surface.json")


def cli_commands():
    with mock.patch.object(typer.Typer, "__call__", autospec=True) as call:
        run()
    commands = typer.main.get_command(call.call_args.args[0]).commands
    return {name: describe_command(command) for name, command in commands.items()}


def unexported_objects():
    """What the docs use of classes that have no public name, and of attributes that only instances have."""
    sim, real = gym.make("wmgym/ALFWorld-Sim-v0", model="rules").unwrapped, gym.make("wmgym/Stairs-Real-v0").unwrapped
    sim.reset(seed=0)
    real.reset(seed=0)
    state = sim.target.rules.start(sim.scenario)
    comparison = wmgym.compare("Stairs", ["scripted", jumper], [Optimist()], episodes=2)
    chat = {"model": "hf:recorded", "cache": "replies.sqlite", "replay": True}
    model, agent = wmgym.load_model(**chat), wmgym.load_agent(chat.pop("model"), "Stairs", **chat)
    return {
        "sim": sim,
        "real": real,
        "vector": wmgym.make_vec("wmgym/Stairs-Real-v0", 2),
        "target": real.target,
        "alfworld_state": state,
        "alfworld_room": state.room,
        "alfworld_goal": state.room.goal,
        "trial": comparison.reports[0].trials[0],
        "guess": comparison.reports[0].guesses[0],
        "ranking": comparison.rankings[0],
        "language_model": model,
        "language_agent": agent,
        "usage": model.usage,
    }


def digest(text):
    return hashlib.sha256(text.encode()).hexdigest()[:16]


@pytest.mark.parametrize("module", sorted({path.partition(":")[0] for path in SURFACE["imports"]}))
def test_names_import_and_take_the_same_arguments(module):
    assert import_breaks({path: old for path, old in SURFACE["imports"].items() if path.split(":")[0] == module}) == []


@pytest.mark.parametrize("project", SURFACE["interpreters"])
def test_adapters_with_an_interpreter_of_their_own(project):
    python = ROOT / ".venv" / project / "bin" / "python"
    if not python.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("it needs `make test`")
    done = subprocess.run(
        [python, "-m", "tests.compatibility.surface"],
        input=json.dumps(SURFACE["interpreters"][project]),
        cwd=ROOT,
        env=os.environ | {"GRADIO_ANALYTICS_ENABLED": "False"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr


def test_objects_keep_their_documented_members(stored):
    objects = unexported_objects()
    breaks = {
        name: python_breaks(old, describe(objects[name], old["members"])) for name, old in SURFACE["objects"].items()
    }
    assert not any(breaks.values()), breaks


def test_gymnasium_ids_keep_their_entry_points():
    for env_id, old in SURFACE["ids"].items():
        assert {key: getattr(gym.spec(env_id), key) for key in old} == old


@pytest.mark.parametrize("name", SURFACE["targets"])
def test_targets_keep_their_splits_tasks_agents_and_manuals(name, stored):
    old = SURFACE["targets"][name]
    if name == "AppWorld-code" and not shutil.which("bwrap") and not os.environ.get("CI"):
        pytest.skip("it needs bubblewrap")
    with closing(pkgutil.resolve_name(old["class"])(**old["options"])) as target:
        assert target.splits[0] == old["splits"][0] and set(old["splits"]) <= set(target.splits)
        assert digest(target.manual) == old["manual"]
        agents = target.agents()
        assert set(old["agents"]) <= set(agents)
        for agent, stored_name in old["agents"].items():
            assert (getattr(agents[agent], "name", None) or agents[agent].__name__) == stored_name
    for split, tasks in old["tasks"].items():
        assert digest(" ".join(wmgym.tasks(old["name"], split, **old["options"]))) == tasks


def test_envs_take_their_options_and_give_their_info():
    shared = {"split": "generated", "data": None, "max_steps": 3, "admissible_actions": True}
    with gym.make("wmgym/ALFWorld-Sim-v0", model=Constant(), steering="Be brief.", **shared) as sim:
        sim.reset(options={"task": "generated/7", "steering": ["Be kind."]})
        assert {"task", "task_type", "success", "source", "confidence", "admissible_actions"} <= set(
            sim.step("look")[4]
        )
    with gym.make("wmgym/Stairs-Real-v0", **shared | {"split": "many"}) as real:
        real.reset(options={"task": "7"})
        assert {"task", "task_type", "success", "source", "score", "admissible_actions"} <= set(real.step("up")[4])


@pytest.mark.parametrize("model", SURFACE["model_options"])
def test_models_take_their_options(model, stored):
    assert isinstance(wmgym.load_model(model, target="Stairs", **SURFACE["model_options"][model]), wmgym.WorldModel)


@pytest.mark.parametrize("agent", SURFACE["agent_options"])
def test_agents_take_their_options(agent, stored):
    assert isinstance(wmgym.load_agent(agent, "Stairs", **SURFACE["agent_options"][agent]), wmgym.Agent)


@pytest.mark.parametrize("command", SURFACE["commands"])
def test_commands_take_their_arguments_and_flags(command):
    assert command_breaks(SURFACE["commands"][command], cli_commands()[command]) == []


def test_the_server_answers_on_its_routes():
    model = "python:tests.compatibility.players:Constant"
    line = f"-m wmgym serve StableToolBench --model {model} --port 0 --data"
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    words = [sys.executable, *line.split(), V1 / "worlds" / "queries"]
    with subprocess.Popen(words, cwd=ROOT, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(found[0] for text in server.stderr if (found := re.search(r"http://127\.0\.0\.1:\d+", text)))
            for route, old in SURFACE["routes"].items():
                with urlopen(Request(url + route, json.dumps(old["request"]).encode(), headers), timeout=60) as reply:
                    text = reply.read().decode()
                assert all(part in text for part in old["reply_has"]), text
        finally:
            server.kill()


def released(first, second=1, *, third=2, **options):
    pass


@pytest.mark.parametrize(
    ("changed", "breaks"),
    [
        (lambda first, second=1, added=0, *, third=2, more=3, **rest: None, False),
        (lambda first=0, second=1, third=2, **options: None, False),
        (lambda first, *, third=2, **options: None, True),
        (lambda renamed, second=1, *, third=2, **options: None, True),
        (lambda first, added=0, second=1, *, third=2, **options: None, True),
        (lambda first, *, second=1, third=2, **options: None, True),
        (lambda first, /, second=1, *, third=2, **options: None, True),
        (lambda first, second, *, third=2, **options: None, True),
        (lambda first, second=1, *, third=2, added, **options: None, True),
        (lambda first, second=1, *, third=2: None, True),
        ("no function", True),
    ],
)
def test_the_comparison_finds_broken_signatures(changed, breaks):
    assert bool(python_breaks(describe(released), describe(changed))) == breaks


@pytest.mark.parametrize(
    "promised",
    [
        {"wmgym.removed": {}},
        {"wmgym:removed": {}},
        {"wmgym": {"exports": ["removed"]}},
        {"wmgym:Turn": {"members": {"removed": None}}},
        {"wmgym:History": {"members": {"append": ["self POSITIONAL_OR_KEYWORD required"]}}},
        {"wmgym:DataError": {"bases": ["KeyError"]}},
        {"wmgym:Target": {"abstract": ["tasks"]}},
    ],
)
def test_the_comparison_finds_lost_names(promised):
    assert len(import_breaks(promised)) == 1


def test_the_comparison_finds_broken_commands():
    def command(function):
        app = typer.Typer(add_completion=False)
        app.command()(function)
        return describe_command(typer.main.get_command(app))

    optional, required = typer.Option("", "--out", "-o"), typer.Option(..., "--out", "-o")
    old = command(lambda target, out=optional: None)
    assert command_breaks(old, command(lambda name, added="", folder=optional: None)) == []
    for changed in (
        lambda target: None,
        lambda target, out="": None,
        lambda out=optional: None,
        lambda target, out=required: None,
        lambda target, added, out=optional: None,
    ):
        assert command_breaks(old, command(changed))
