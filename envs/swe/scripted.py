"""An agent that knows the kinds of bug that are generated, and has to find which one it was given."""

from __future__ import annotations

import re
from shlex import join

from wmgym.core.records import Transcript
from wmgym.envs.common.agents import ActionGenerator
from wmgym.envs.swe.tasks import functions


def repair(seen: Transcript) -> ActionGenerator:
    """Run the tests, read the module, and mend what looks wrong in the function whose test failed."""
    [module] = re.findall(r"bug in (\w+\.py)", seen.first_observation)
    failing = re.findall(
        r"^FAIL: test_(\w+)", (yield "python3 -m unittest 2>&1 | grep -o '^FAIL: [a-z_]*'"), re.MULTILINE
    )
    source = yield f"cat {module}"
    for right, wrong in (pair for name in failing if name in functions() for pair in functions()[name]["bugs"]):
        if wrong in source:
            pattern = re.sub(r"[][.*]", r"\\\g<0>", wrong)
            yield join(["sed", "-i", f"/^def {failing[0]}/,/^$/s|{pattern}|{right}|", module])
    yield "python3 -m unittest 2>&1 | tail -n 1"
