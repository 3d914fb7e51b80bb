"""What happens to a test whose system program is missing."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

TESTS = """
import pytest

@pytest.mark.needs("java")
def test_marked():
    pass

def test_unmarked():
    raise ImportError("the real Web env needs Chromium")

def test_broken():
    raise ImportError("something else")
"""


@pytest.mark.parametrize(("ci", "summary"), [("", "1 failed, 2 skipped"), ("true", "2 failed, 1 error")])
def test_it_is_skipped_with_advice_but_fails_in_ci(tmp_path, ci, summary):
    (tmp_path / "test_sample.py").write_text(TESTS)
    variables = {
        "PATH": "",
        "CI": ci,
        "PYTHONPATH": str(Path(__file__).parents[1]),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
    command = [sys.executable, "-m", "pytest", "-p", "tests.programs", "-W", "ignore"]
    printed = subprocess.run(command, cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True).stdout
    assert summary in printed
    assert ("1 skipped: missing Java: `apt install" in printed) == (not ci)
