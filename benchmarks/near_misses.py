"""Write the wins of an episode file, and those near misses in a fair sample that do not win in the real twin.

    python benchmarks/near_misses.py EPISODES --wins 10 --probes 40 --out probes.jsonl

Scoring the file with `score_language_model.py --endings` takes far fewer requests than `wmgym check`, which draws its
fair sample in the same way. It can also find fewer false wins: there is no search, a play stops at its real ending,
and a play that wins in the end is left out, even if a sim would pay for it too early.
"""

import argparse
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import wmgym
from wmgym.cli.options import build_target
from wmgym.core.errors import WmgymError
from wmgym.evaluation.journal import Journal
from wmgym.evaluation.probes import ProbePlayer, Prober
from wmgym.parallel.executor import EpisodeExecutor
from wmgym.parallel.jobs import RunContext


def main() -> None:
    """Play the near misses, and print how many of them lose."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("episodes", type=Path, help="A file from `wmgym collect --model real`.")
    parser.add_argument("--wins", type=int, default=10, metavar="N", help="Use the first N wins.")
    parser.add_argument(
        "--probes", type=int, default=40, help="The number of near misses to try. Many of them still win."
    )
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--data", type=Path)
    parser.add_argument("-o", "--option", action="append", metavar="NAME=VALUE", help="A target option.")
    arguments = parser.parse_args()
    if min(arguments.wins, arguments.probes) < 1:
        parser.error("--wins and --probes must be at least 1")
    if arguments.out.exists():
        parser.error(f"{arguments.out} exists; choose another file")
    wins = [episode for episode in wmgym.read_episodes(arguments.episodes) if episode.success][: arguments.wins]
    if not wins:
        parser.error(f"{arguments.episodes} has no win")
    context = RunContext(build_target(wins[0].target, arguments.data, arguments.option), {}, (), ())
    with closing(EpisodeExecutor(context)) as executor, closing(Journal(None)) as journal:
        player = ProbePlayer(executor, journal, 0, {})
        probes = Prober(player, wins, arguments.probes, 0, context.real().max_steps).draw_sample()
        played = player.play_truth(probes, "Probing")
    losses = [replace(play, seed=probe.seed) for probe, play in zip(probes, played, strict=True) if not play.success]
    if not losses:
        parser.error(f"all {len(probes)} near misses win; raise --probes")
    # Plays of one task share their first steps, which a model then answers only once.
    wmgym.write_episodes(arguments.out, sorted([*wins, *losses], key=lambda episode: episode.task))
    errored = sum(bool(play.error) for play in losses)
    print(f"Wins: {len(wins)}. Near misses tried: {len(probes)}; lost: {len(losses) - errored}; errored: {errored}")


if __name__ == "__main__":
    try:
        main()
    except WmgymError as error:
        sys.exit(f"error: {error}")
