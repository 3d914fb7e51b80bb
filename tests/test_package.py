"""The package as a whole: its dependencies, its examples, and how it installs."""

import ast
import doctest
import os
import pkgutil
import re
import shutil
import subprocess
import sys
from configparser import ConfigParser
from importlib import import_module
from importlib.metadata import packages_distributions
from pathlib import Path

import gymnasium as gym
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import wmgym

ROOT = Path(__file__).parent.parent
# Those two adapters, and AppWorld's guest, import only in environments of their own.
MODULES = [
    module.name
    for module in pkgutil.walk_packages(wmgym.__path__, "wmgym.")
    if not re.search(r"__main__|\.openenv|\.verifiers|\.guest\.", module.name)
]
EXAMPLES = {
    "swap.py": "[real] You arrive at countertop 1.",
    "three_wrappers.py": "StateCheckReward: reward 0.1 for {'moved': True}, ended False, claimed True",
    "consistency_check.py": "Blindfold: Real 1.00, W2R 0.00, ratio 0.00",
    "own_target.py": "WM 1.00, but ratio 0.80 and false successes 0.20",
    "logs_to_simulator.py": "[('Clink.', 0.0), ('Pay first.', 0.0), ('Clink.', 0.0), ('Tea!', 1.0)]",
    "tool_world.py": "27 characters: claimed True, paid 0.0 by real",
    "llm_agent.py": "own_loop: Real 0.00, W2R 0.00, 0 errored",
    "verify_and_plan.py": "Budget 0 to 10: ",
}


def python(*arguments, **options):
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_import_loads_neither_torch_nor_an_engine():
    loaded = python("-c", "import sys, wmgym, wmgym.wrappers, wmgym.cli.main; print(*sys.modules)").split()
    assert "wmgym" in loaded and not {"torch", "openai", "textworld", "alfworld", "wmgym.envs.alfworld"} & set(loaded)


def test_only_the_registration_names_a_target():
    """Code outside `envs/` may mention a target in a message or an example, but never compare with its name."""
    names = set(re.findall(r'register\("(\w+)"', (ROOT / "wmgym" / "__init__.py").read_text()))
    sources = [path for folder in ("wmgym", "wrappers") for path in (ROOT / folder).rglob("*.py")]
    comparisons = [
        node
        for path in sources
        if "envs" not in path.relative_to(ROOT).parts
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Compare)
    ]
    compared = {
        node.value for comparison in comparisons for node in ast.walk(comparison) if isinstance(node, ast.Constant)
    }
    assert len(names) == 17 and compared and not compared & names


def test_every_imported_library_is_declared():
    config = ConfigParser()
    config.read(ROOT / "setup.cfg")
    requirements = "".join([config["options"]["install_requires"], *config["options.extras_require"].values()])
    declared = {canonicalize_name(Requirement(line).name) for line in requirements.split()}
    # BFCL is installed without its dependencies, and AppWorld's guest runs in an environment of its own.
    declared.add("bfcl-eval")
    sources = [path for folder in ("wmgym", "envs", "wrappers") for path in (ROOT / folder).rglob("*.py")]
    nodes = [node for path in sources if "guest" not in path.parts for node in ast.walk(ast.parse(path.read_text()))]
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    modules |= {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    libraries = {module.partition(".")[0] for module in modules} - sys.stdlib_module_names - {"wmgym"}
    providers = packages_distributions()
    undeclared = {name for name in libraries if not declared & set(map(canonicalize_name, providers.get(name, [name])))}
    assert "torch" in libraries and not undeclared


def test_docstring_examples_run():
    results = [doctest.testmod(import_module(name), extraglobs={"gym": gym}) for name in MODULES]
    assert sum(result.attempted for result in results) > 20 and not any(result.failed for result in results)


@pytest.mark.parametrize("path", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.name)
def test_examples_run(path, tmp_path, server):
    server.answer = lambda body: "Action: wait"
    arguments = [2] if path.name == "verify_and_plan.py" else server.model.removeprefix("openai:").split("@")
    assert EXAMPLES[path.name] in python(path, *arguments, cwd=tmp_path)


def test_the_readmes_code_runs(tmp_path):
    [code] = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    assert "You arrive at" in python("-c", code, cwd=tmp_path)


def test_a_wheel_built_from_the_sdist_works_outside_the_checkout(tmp_path):
    shutil.copytree(
        ROOT, tmp_path / "source", symlinks=True, ignore=shutil.ignore_patterns(".*", "*.egg-info", "runs", "site")
    )
    python("-m", "build", "--outdir", tmp_path, tmp_path / "source")
    shutil.unpack_archive(next(tmp_path.glob("*.whl")), tmp_path / "site", "zip")
    installed = {path.name for path in (tmp_path / "site").iterdir() if path.suffix != ".dist-info"}
    assert installed == {"wmgym", "wmgym_verifiers.py"}
    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}}
    without_extra = """
import sys
sys.modules.update(dict.fromkeys("alfworld textworld scienceworld jericho fast_downward transformers openai".split()))
import gymnasium as gym, wmgym
env = gym.make("wmgym/ALFWorld-Sim-v0")
env.reset(seed=0)
print(wmgym.__file__, env.step("inventory")[0])
for name in ("ALFWorld", "ScienceWorld", "TextWorld"):
    sim = gym.make(f"wmgym/{name}-Sim-v0")
    for seed in range(100):
        sim.reset(seed=seed)
    sim.step("inventory")
    try:
        gym.make(f"wmgym/{name}-Real-v0")
    except wmgym.MissingExtraError as error:
        print(error)
for name in ("Tools", "TauRetail", "TauAirline"):
    [episode] = wmgym.rollout(gym.make(f"wmgym/{name}-Sim-v0"), "scripted", 1)
    assert episode.turns and episode.error is None
assert wmgym.load_model("bundled", target="BFCL").file.tools
import wmgym.learning.writer
for model in ("hf:some/model", "openai:model@http://127.0.0.1:1/v1"):
    try:
        wmgym.load_model(model)
    except wmgym.MissingExtraError as error:
        print(error)
"""
    printed = python("-c", without_extra, **outside)
    assert str(tmp_path / "site") in printed and "not carrying anything" in printed
    assert all(f"[{extra}]" in printed for extra in ("alfworld", "scienceworld", "textworld", "hf", "openai"))
    python(
        "-m",
        "wmgym",
        "check",
        "ALFWorld",
        "--episodes",
        "1",
        "--truth",
        "rules",
        "--probes",
        "9",
        "--html",
        "report.html",
        **outside,
    )
    assert "Consistency ratio" in (tmp_path / "report.html").read_text()
