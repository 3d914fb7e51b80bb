"""Rebuild the scenarios that ship with a target, using its real engine. This takes some minutes, and can be resumed.

python scripts/bundle_scenarios.py ScienceWorld|TextWorld
"""

import argparse
from contextlib import closing

from wmgym.envs.common.cache import write_bundle
from wmgym.envs.scienceworld import target as scienceworld
from wmgym.envs.textworld import target as textworld


def bundle_scienceworld() -> None:
    """Store each task's start and gold path, and its start under the "easy" simplifications that most papers use."""
    results = {}
    for simplifications, methods in (("", ("start_of", "gold_path")), ("easy", ("start_of",))):
        with closing(scienceworld.ScienceWorld(simplifications=simplifications)) as target:
            for task in target.tasks("bundled"):
                results |= {target.cache_key(method, task): target.ask_engine(method, task) for method in methods}
    write_bundle(scienceworld.BUNDLE, results)


def bundle_textworld() -> None:
    """Store each game's start and walkthrough."""
    with closing(textworld.TextWorld()) as target:
        write_bundle(textworld.BUNDLE, {task: target.game_cache.start(task) for task in target.tasks("bundled")})


if __name__ == "__main__":
    bundlers = {"ScienceWorld": bundle_scienceworld, "TextWorld": bundle_textworld}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("target", choices=bundlers)
    bundlers[parser.parse_args().target]()
