"""The pages with complete examples work as they are written."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)
MARK = "<end of block>"


def run(folder, *arguments):
    """Run Python in a new process, so that the targets that a page registers do not reach other tests."""
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    done = subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def follow(page, folder, *, commands_first=False):
    """Do what a reader does, and return what the `wmgym` commands printed.

    Python blocks without a title run in order in one process. A block titled "Output" must equal what the Python block
    before it printed. A block with any other title is saved as that file. The commands run last, unless the
    Python blocks need their results.
    """
    scripts, expected, commands = [], {}, []
    for language, title, text in BLOCK.findall((ROOT / "docs" / page).read_text(encoding="utf-8")):
        if title == "Output":
            expected[len(scripts) - 1] = text
        elif title:
            (folder / title).write_text(text, encoding="utf-8")
        elif language == "python":
            scripts.append(f"{text}print({MARK!r})\n")
        elif language == "sh":
            lines = [shlex.split(line, comments=True) for line in text.replace("\\\n", " ").splitlines()]
            commands += [words for words in lines if words[:1] == ["wmgym"]]
    assert expected

    def run_commands():
        return "".join(run(folder, "-m", *command) for command in commands)

    printed = run_commands() if commands_first else None
    outputs = run(folder, "-c", "".join(scripts)).split(f"{MARK}\n")
    assert {index: outputs[index] for index in expected} == expected
    return printed or run_commands()


def test_the_tutorial_works(tmp_path):
    printed = follow("tutorial.md", tmp_path)
    assert all(name in printed for name in ("Real", "WM", "W2R", "Consistency ratio", "Exact match"))
    assert (tmp_path / "report.html").is_file()


def test_the_guide_to_adding_a_target_works(tmp_path):
    assert "Guess" in follow("guides/add-a-target.md", tmp_path)


def test_the_guide_to_learning_programs_works(tmp_path):
    assert "all copies are out" in follow("guides/learn.md", tmp_path, commands_first=True)


def test_the_example_of_a_program_file_works(tmp_path):
    follow("reference/programs.md", tmp_path)
