"""A pytest plugin for tests that need a system program. Without the program they are skipped, but in CI they fail.

Mark such a test with `pytest.mark.needs("java")`. A test without the mark is skipped too if it fails with wmgym's own
message that a program is missing, and that program really is missing.
"""

import os
import shutil
import subprocess
from collections import Counter
from dataclasses import dataclass
from functools import cache

import pytest


@dataclass(frozen=True)
class Program:
    commands: tuple[str, ...]
    advice: str
    error_text: str


PROGRAMS = {
    "bwrap": Program(("bwrap",), "bubblewrap: `apt install bubblewrap`, and allow user namespaces", "under bubblewrap"),
    "chromium": Program(
        ("chromium", "chromium-browser", "google-chrome"), "Chromium: `apt install chromium`", "needs Chromium"
    ),
    "java": Program(("java",), "Java: `apt install default-jre-headless`", "needs Java"),
    "llama-server": Program(
        ("llama-server",), "llama-server: `conda install -c conda-forge llama.cpp`", "llama-server is not on the PATH"
    ),
}
PROGRAMS["appworld"] = PROGRAMS["bwrap"]  # `make test` installs AppWorld itself.
_MISSING = "missing "


@cache
def is_missing(program):
    if not any(map(shutil.which, program.commands)):
        return True
    if program is PROGRAMS["bwrap"]:  # Containers and some distributions do not let it make namespaces.
        probe = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "true"]
        return subprocess.run(probe, capture_output=True).returncode != 0
    return False


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    for mark in item.iter_markers("needs"):
        for program in (PROGRAMS[name] for name in mark.args):
            if is_missing(program):
                (pytest.fail if os.environ.get("CI") else pytest.skip)(_MISSING + program.advice)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.failed and call.excinfo and not os.environ.get("CI"):
        for program in PROGRAMS.values():
            if program.error_text in str(call.excinfo.value) and is_missing(program):
                report.outcome = "skipped"
                report.longrepr = (str(item.path), item.location[1], f"Skipped: {_MISSING}{program.advice}")
    return report


def pytest_terminal_summary(terminalreporter):
    skipped = terminalreporter.stats.get("skipped", ())
    reasons = Counter(report.longrepr[2].removeprefix("Skipped: ") for report in skipped)
    if reasons:
        terminalreporter.section("skipped tests")
    for reason, count in reasons.most_common():
        terminalreporter.line(f"{count:4} skipped: {reason}")
