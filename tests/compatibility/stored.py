"""Finding the stored files, running the command line on them, and comparing results."""

import json
import sys
import warnings
from pathlib import Path
from unittest import mock

import pytest

import tests.doubles  # noqa: F401  It registers Stairs.
import wmgym
from wmgym.cli.main import main

ROOT = Path(__file__).parents[2]
V1 = Path(__file__).with_name("v1")


def read_json(path):
    return json.loads(Path(path).read_text(encoding="utf-8"))


def run(*words):
    """Runs a command in this process, which saves the imports, and returns its exit status."""
    with (
        mock.patch.object(sys, "argv", ["wmgym", *map(str, words)]),
        mock.patch.object(sys, "path", list(sys.path)),
        warnings.catch_warnings(),
    ):
        try:
            main()
        except SystemExit as stop:
            return stop.code or 0
    return 0


def assert_holds(new, old, path=""):
    """Every key or field in the JSON data `old` has the same value in `new`, which may have more."""
    if isinstance(old, dict):
        for key, value in old.items():
            assert_holds(new[key] if isinstance(new, dict) else getattr(new, key), value, f"{path}/{key}")
    elif isinstance(old, list):
        assert len(new) == len(old), path
        for place, (new_item, old_item) in enumerate(zip(new, old, strict=True)):
            assert_holds(new_item, old_item, f"{path}/{place}")
    else:
        assert new == (pytest.approx(old) if isinstance(old, float) else old), path


def assert_same_report(new, old):
    """Speeds vary and notes may be reworded, so only their keys are held."""
    for key, value in old.items():
        assert key in new
        if key == "reports":
            for new_report, old_report in zip(new[key], value, strict=True):
                assert_same_report(new_report, old_report)
        elif key != "notes" and not key.endswith("_per_s"):
            assert_holds(new[key], value, key)


def episodes_in(path):
    """The episodes of a file, by seed."""
    return sorted(wmgym.read_episodes(path), key=lambda episode: episode.seed)


def play(env, actions):
    """What the agent sees and earns at each step."""
    return [list(env.step(action)[:4]) for action in actions]
