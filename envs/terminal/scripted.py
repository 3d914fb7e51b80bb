"""An agent that does the generated file tasks from what a search prints."""

from __future__ import annotations

import re
from shlex import join

from wmgym.core.records import Transcript
from wmgym.envs.common.agents import ActionGenerator


def tidy(seen: Transcript) -> ActionGenerator:
    """Search for the task's word, and act on the lines and the files that were shown."""
    task = seen.first_observation
    word, *replacement = re.findall(r'"(\w+)"', task)
    found = re.findall(r"^\./(\S+?):", (yield f"grep -r {word} . | sort"), re.MULTILINE)
    files = list(dict.fromkeys(found))
    if task.startswith("Write"):
        yield f"echo {len(found)} > count.txt"
    elif task.startswith("Move"):
        yield join(["mv", *files[:1], *re.findall(r"\w+\.txt", task)])
    elif task.startswith("Delete"):
        yield join(["rm", *files])
    else:
        yield join(["sed", "-i", f"s/{word}/{replacement[0]}/", *files])
