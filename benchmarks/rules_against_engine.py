"""Compare a target's rules with its real engine, step by step. The exit status is 1 if anything differs or fails.

    python benchmarks/rules_against_engine.py TextWorld --split cooking --episodes 100 --out runs/cooking.jsonl
    python benchmarks/rules_against_engine.py ScienceWorld --split test --types boil melt --styles gold noisy
    python benchmarks/rules_against_engine.py ScienceWorld --styles --file LOGGED_PLAY.jsonl

Run it again with the same --out to resume, or to compare changed rules with the engine's stored answers.
"""

import argparse
import sys
from pathlib import Path

from wmgym.core.errors import WmgymError
from wmgym.evaluation.differential import compare_rules, format_table
from wmgym.evaluation.play_styles import STYLES


def main() -> int:
    """Print each difference as it is found, and then the tables."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("target")
    parser.add_argument("--styles", nargs="*", choices=STYLES, default=list(STYLES), help="The default is all.")
    parser.add_argument("--episodes", type=int, default=100, help="How many tasks to play in each style.")
    parser.add_argument("--split")
    parser.add_argument("--types", dest="task_types", nargs="+", default=(), metavar="TYPE")
    parser.add_argument("--tasks", nargs="+", default=(), metavar="ID", help="Task ids, in place of a split.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--solver", metavar="AGENT", help="An agent whose play stands in for the gold path.")
    parser.add_argument("--file", type=Path, help="Logged play: rows of task and actions.")
    parser.add_argument("--max-steps", type=int, default=50, help="The length of play that follows no gold path.")
    parser.add_argument("--admissible-actions", action="store_true", help="Compare admissible actions too.")
    parser.add_argument("--shrink", type=int, default=40, help="Engine replays for each difference. 0 turns it off.")
    parser.add_argument("--out", type=Path, help="A JSON Lines file for the results.")
    parser.add_argument("--option", "-o", action="append", default=[], metavar="NAME=VALUE", help="For the target.")
    arguments = vars(parser.parse_args())
    options = dict(option.partition("=")[::2] for option in arguments.pop("option"))
    comparisons = []
    try:
        for comparison in compare_rules(**arguments, **options):
            comparisons.append(comparison)
            if not comparison.is_equal:
                print(comparison, end="\n\n", flush=True)
            if len(comparisons) % 50 == 0:
                print(f"{len(comparisons)} episodes compared", file=sys.stderr, flush=True)
    except WmgymError as error:
        parser.exit(2, f"error: {error}\n")
    finally:
        if comparisons:
            print(format_table(comparisons, by="style"), format_table(comparisons), sep="\n\n")
    return int(not all(comparison.is_equal for comparison in comparisons))


if __name__ == "__main__":
    sys.exit(main())
