"""Time TauRetail's bundled programs on 20 MB of records, with 10,000 random calls that fit the tools' schemas.

    python benchmarks/program_speed.py

The records are renumbered copies of the invented ones. An error in any step ends the run.
"""

import json
import re
import time
from collections import defaultdict
from random import Random
from statistics import fmean, median

import wmgym
from wmgym.core.records import History
from wmgym.core.registry import make_target
from wmgym.core.sim import SimEnv
from wmgym.learning.arguments import ArgumentMaker
from wmgym.learning.columns import Context

MEGABYTES, EPISODES, CALLS = 20, 250, 40


def main() -> None:
    """Print the time of a step, for reads and for writes."""
    target, rng = make_target("TauRetail"), Random(0)
    small = target.records(target.scenario("invented/0"), History())
    records, text = {name: dict(table) for name, table in small.items()}, json.dumps(small)
    for number in range(MEGABYTES * 10**6 // len(text)):
        for name, table in json.loads(re.sub(r'(\d{4,})(["@])', rf"\g<1>{number:03}\2", text)).items():
            records[name] |= table
    large, maker, times = target.with_records(lambda: records), ArgumentMaker(rng), defaultdict(list)
    maker.start_episode(small)
    with SimEnv(large, wmgym.load_model("bundled", target=large), max_steps=CALLS + 1) as env:
        for episode in range(EPISODES):
            tools = [each["function"] for each in env.reset(seed=episode)[1]["tools"]]
            tools = [tool for tool in tools if not tool["name"].startswith(("final", "transfer", "message"))]
            for tool in rng.choices(tools, k=CALLS):
                arguments = maker.draw(tool["name"], tool["parameters"], Context(small, rng), {}, {})
                started = time.process_time()
                env.step(json.dumps({"name": tool["name"], "arguments": arguments}))
                times["writes" if env.history.last.patch else "other calls"].append(time.process_time() - started)
    print(f"{len(json.dumps(records)) / 1e6:.1f} MB of records")
    for kind, seconds in times.items():
        print(f"{len(seconds):,} {kind}: median {1e3 * median(seconds):.2f} ms, mean {1e3 * fmean(seconds):.2f} ms")


if __name__ == "__main__":
    main()
