"""Make TextWorld games with `tw-make` options that wmgym's own four families do not use.

python benchmarks/make_textworld_games.py runs/games --seed 500
python benchmarks/rules_against_engine.py TextWorld --split files --episodes 24 -o data=runs/games
"""

import argparse
import subprocess
import sys
from pathlib import Path

OPTIONS = (
    "custom --world-size 1 --nb-objects 20 --quest-length 2",
    "custom --world-size 12 --nb-objects 30 --quest-length 10",
    "custom --world-size 5 --nb-objects 15 --quest-length 5 --include-adj",
    "custom --world-size 3 --nb-objects 25 --quest-length 4 --include-adj --blend-descriptions",
    "custom --world-size 4 --nb-objects 12 --quest-length 6 --blend-instructions",
    "custom --world-size 4 --nb-objects 12 --quest-length 4 --include-adj --entity-numbering",
    "custom --world-size 6 --nb-objects 10 --quest-length 5 --only-last-action",
    "custom --world-size 3 --nb-objects 15 --quest-length 3 --theme basic",
    "custom --world-size 8 --nb-objects 60 --quest-length 5 --theme basic --entity-numbering",
    "custom --world-size 5 --nb-objects 15 --quest-length 3 --nb-parallel-quests 3",
    "custom --world-size 6 --nb-objects 20 --quest-min-length 4 --quest-max-length 8 --quest-breadth 2",
    "custom --world-size 4 --nb-objects 20 --quest-length 4 --nb-parallel-quests 2 --include-adj",
    "tw-simple --rewards dense --goal detailed",
    "tw-simple --rewards balanced --goal brief --test",
    "tw-simple --rewards sparse --goal none",
    "tw-cooking --recipe 5 --take 5 --go 12 --open --cook --cut --split train",
    "tw-cooking --recipe 3 --take 2 --go 6 --open --cook --cut --drop --split valid",
    "tw-cooking --recipe 1 --take 0 --go 1 --cut --drop --split test",
    "tw-cooking --recipe 4 --take 4 --go 9 --cook --recipe-seed 3 --split train",
    "tw-treasure_hunter --level 1",
    "tw-treasure_hunter --level 22",
    "tw-treasure_hunter --level 30",
    "tw-coin_collector --level 40",
    "tw-coin_collector --level 215",
)


def main() -> None:
    """Make one game for each set of options. Games that are already in the folder are kept."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=500)
    arguments = parser.parse_args()
    for seed, options in enumerate(OPTIONS, arguments.seed):
        story = arguments.folder / f"game-{seed}.z8"
        if not story.exists():
            command = [Path(sys.executable).with_name("tw-make"), *options.split(), "--seed", str(seed)]
            subprocess.run([*command, "--silent", "--output", story], check=True)


if __name__ == "__main__":
    main()
