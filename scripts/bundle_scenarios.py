"""Rebuild the scenarios that ship with a target, using its real engine. This takes some minutes, and can be resumed.

python scripts/bundle_scenarios.py ScienceWorld|TextWorld
"""

import argparse
from contextlib import closing

from wmgym.envs.common.cache import write_bundle
from wmgym.envs.scienceworld import target as scienceworld
from wmgym.envs.textworld import target as textworld


def bundle_scienceworld() -> None:
    """Store each task's gold path. The rules work out the scenarios."""
    with closing(scienceworld.ScienceWorld()) as target:
        tasks = target.tasks("bundled")
        paths = {target.cache_key("gold_path", task): target.ask_engine("gold_path", task) for task in tasks}
    write_bundle(scienceworld.BUNDLE, paths)


def bundle_textworld() -> None:
    """Store each game's start and walkthrough."""
    with closing(textworld.TextWorld()) as target:
        write_bundle(textworld.BUNDLE, {task: target.game_cache.start(task) for task in target.tasks("bundled")})


if __name__ == "__main__":
    bundlers = {"ScienceWorld": bundle_scienceworld, "TextWorld": bundle_textworld}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("target", choices=bundlers)
    bundlers[parser.parse_args().target]()
