"""Compare ways of showing a game to a small model, in short runs of equal size on the same episodes.

    python benchmarks/compare_ideas.py ALFWorld runs/alfworld
    python benchmarks/compare_ideas.py TextWorld runs/textworld

Each model then runs free on training tasks that it has not seen: on ordinary play, and on spoiled wins. Run the command
again to resume. With --score, it scores the named models and trains nothing.
"""

import argparse
import json
import subprocess
import tomllib
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import wmgym
from wmgym import Episode, History, ModelError, Outcome, Prediction, Query, Turn
from wmgym.core.batching import retry_individually
from wmgym.core.records import model_turns
from wmgym.core.registry import make_target
from wmgym.envs.alfworld.rules import RULES
from wmgym.envs.alfworld.target import ALFWorld
from wmgym.envs.textworld.target import TextWorld
from wmgym.evaluation.mining import MistakeMiner
from wmgym.training.config import TrainConfig
from wmgym.training.setup import prepare_training

TARGETS = {"ALFWorld": ALFWorld, "TextWorld": TextWorld}
EARLIER = "44d9f95"
"""The commit whose prompt files have no symbols."""
PLAIN = {
    name: tomllib.loads(subprocess.check_output(["git", "show", f"{EARLIER}:envs/{name.lower()}/prompt.toml"]).decode())
    for name in TARGETS
}
OUTLINE = {"swap": []} | tomllib.loads(TextWorld.prompt.read_text(encoding="utf-8"))
# The goal's kinds become symbols. The scenario still names them in the plural, which the symbols do not replace.
GOAL_KINDS = {
    "symbols": """{{ symbol(state.goal.thing, "goal", "") }}
{% if state.goal.place not in ("fridge", "microwave", "sinkbasin", "desklamp", "floorlamp") %}
{{ symbol(state.goal.place, "place", "") }}{% endif %}""",
    "names": r" (?:[a-z]+|⟦[a-z]+⟧) (?:[0-9]+|\*)",
    "scenario": PLAIN["ALFWorld"]["scenario"].replace(
        "place }} *", "place }} * {{ state.goal.thing }}s * {{ state.goal.place }}s *"
    ),
}
# Each thing of the goal's kinds keeps its name inside its symbol, as in "⟦goal mug 1⟧".
GOAL_MARKS = """{% set roles = {state.goal.thing: "goal", state.goal.place: "place"} %}
{% for name, kind in state.objects if kind in roles %}{{ symbol(name, roles[kind], name) }}{% endfor %}
{% for each in state.receptacles if each.kind in roles %}
{{ symbol(each.name, roles[each.kind], each.name) }}{% endfor %}"""
# Each room and thing gets one number, which its name and all of its fixed texts share.
NAMES_AND_TEXTS = {
    "symbols": """{% for room in state.rooms %}{% set number = loop.index %}
{{ symbol(room.name, "room", number) }}{{ symbol(room.text.partition("\\n")[0], "heading", number) }}
{{ symbol(room.text.split("\\n")[1:2] | join, "intro", number) }}{% endfor %}
{% for thing in state.things %}{% set number = loop.index + state.rooms | length %}
{{ symbol(thing.name, thing.kind, number) }}{{ symbol(thing.get("text", ""), "text", number) }}
{{ symbol(thing.get("empty", ""), "empty", number) }}{% set before, _, after = thing.get("full", "").partition("*.") %}
{{ symbol(before, "full", number) }}{{ symbol(after, "remark", number) }}{% endfor %}""",
    "names": r" \d+⟧",
    "apart": r" ?⟦\w+ \d+⟧| ?\d| \*|(?<=[^\n])(?=\n)|(?<=[.!?])(?= )"
    r"| (?:north|south|east|west|open|closed|locked|raw|burned|fried|roasted|grilled|sliced|diced|chopped)\b",
    "swap": [],
}
IDEAS = {
    "ALFWorld": {
        "plain": {},
        "heads": {"symbols": "{# Any template makes two attention heads start as copying heads. #}"},
        "kinds": GOAL_KINDS,
        "marks": {"symbols": GOAL_MARKS},
        "state": {"symbols": GOAL_MARKS},
        "mistakes": {"symbols": GOAL_MARKS},
    },
    "TextWorld": {
        "plain": {},
        "symbols": NAMES_AND_TEXTS,
        "outline": OUTLINE | {"scratchpad": False},
        "scratchpad": OUTLINE,
    },
}
STATE_END = " | "
BATCH = 128


class Silent:
    """A model that is always wrong, so that the miner keeps every probe."""

    def predict(self, queries: Sequence[Query]) -> list[Prediction]:
        """Say nothing."""
        return [Prediction(observation="") for _ in queries]


def collect(target: str, stem: Path, tasks: Sequence[str], probes: int) -> list[Path]:
    """Write the play of `explorer` on these tasks, and near misses of its wins. Return both files."""
    played, probed = stem.with_suffix(".jsonl"), stem.with_suffix(".probes.jsonl")
    if not probed.exists():
        with closing(wmgym.make_vec(f"wmgym/{target}-Sim-v0", 1, model="rules")) as envs:
            wmgym.write_episodes(played, wmgym.rollout(envs, "explorer", tasks=tasks))
        with closing(MistakeMiner([played], make_target, rounds=1, probes=probes, seed=0)) as miner:
            wmgym.write_episodes(probed, miner.find_mistakes("python:__main__:Silent", 1))
    return [played, probed]


def with_state(episode: Episode) -> Episode:
    """Start each observation with where the agent is and what it holds, as the rules have it."""
    state, turns = RULES.start(episode.scenario), []
    for turn in model_turns(episode.turns):
        state = RULES.step(state, turn.action)[0]
        marks = "".join(f" {mark}" for thing, mark in sorted(state.marks) if thing == state.holding)
        summary = f"at {next(iter(state.here), 'start')} holding {state.holding or 'nothing'}{marks}"
        turns.append(replace(turn, observation=summary + STATE_END + turn.observation))
    return replace(episode, turns=tuple(turns))


def train(target: str, idea: str, files: Sequence[Path], folder: Path, steps: int) -> None:
    """Train the model of one idea into `folder`."""
    TARGETS[target].prompt = prompt = folder.with_suffix(".toml")
    lines = (
        f"{key} = {json.dumps(value, ensure_ascii=False)}\n"
        for key, value in (PLAIN[target] | IDEAS[target][idea]).items()
    )
    prompt.write_text("".join(lines), encoding="utf-8")
    if idea == "state":
        episodes = (with_state(episode) for file in files for episode in wmgym.read_episodes(file))
        files = [folder.with_suffix(".jsonl")]
        wmgym.write_episodes(files[0], episodes)
    config = TrainConfig(steps=steps, width=64, layers=4, batch_tokens=1536, learning_rate=5e-3)
    config = replace(config, mistake_rounds=6 if idea == "mistakes" else 0)
    with closing(MistakeMiner(files[:1], make_target, rounds=6, probes=2000, seed=1)) as miner:
        for _ in prepare_training(files, folder, config, resume=True, find_mistakes=miner.find_mistakes)[1]:
            pass


def run_free(model: wmgym.WorldModel, episodes: Sequence[Episode]) -> list[list[Turn]]:
    """Play each episode's actions in the model, which reads its own replies. Return its turns without any state."""
    actions = [[turn.action for turn in model_turns(episode.turns)] for episode in episodes]
    histories = [History() for _ in episodes]
    while live := [i for i, past in enumerate(histories) if len(past) < len(actions[i]) and past.outcome == "ongoing"]:
        live = live[:BATCH]
        queries = [
            Query(scenario=episodes[i].scenario, history=histories[i], action=actions[i][len(histories[i])])
            for i in live
        ]
        predictions = retry_individually(model.predict, queries, ModelError, lambda *_: Prediction(observation=""))
        for i, query, prediction in zip(live, queries, predictions, strict=True):
            histories[i] = histories[i].append(prediction.as_turn(query.action))
    return [
        [replace(turn, observation=turn.observation.rpartition(STATE_END)[2]) for turn in history]
        for history in histories
    ]


def score(label: str, model: wmgym.WorldModel, played: Path, probed: Path) -> None:
    """Print one row of the table. A step that the model never reached counts as wrong."""
    episodes, probes = list(wmgym.read_episodes(played)), list(wmgym.read_episodes(probed))
    truths = [model_turns(episode.turns) for episode in episodes]
    right = [sum(map(Turn.matches, *pair)) for pair in zip(run_free(model, episodes), truths, strict=True)]
    faithful = sum(count == len(turns) for count, turns in zip(right, truths, strict=True))
    cells = [label, f"{sum(right) / sum(map(len, truths)):.1%}", f"{faithful} of {len(episodes)}"]
    claims = [any(turn.outcome == Outcome.SUCCESS for turn in turns) for turns in run_free(model, probes)]
    for really_won in (False, True):
        group = [claim for claim, probe in zip(claims, probes, strict=True) if probe.success == really_won]
        cells.append(f"{sum(group):,} of {len(group):,}")
    print(f"| {' | '.join(cells)} |", flush=True)


def choose_tasks(target: str) -> tuple[Sequence[str], Sequence[str]]:
    """Return the tasks to train on and those to score on. TextWorld's games are slow to generate, so they repeat."""
    if target == "ALFWorld":
        tasks = wmgym.tasks(target, "generated_train")
        return tasks[:9000], tasks[-300:]
    tasks = wmgym.tasks(target, "training_wide")
    return tasks[:400] * 10, tasks[-60:] * 5


def main() -> None:
    """Train and score each idea in turn."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--ideas", nargs="+", default=[], help="The default is all of the target's ideas.")
    parser.add_argument("--steps", type=int, default=4500)
    parser.add_argument("--score", nargs="+", default=[], metavar="MODEL")
    arguments = parser.parse_args()
    target, folder = arguments.target, arguments.folder
    if set(arguments.ideas) - set(IDEAS[target]):
        parser.error(f"the ideas for {target} are {', '.join(IDEAS[target])}")
    seen_tasks, unseen_tasks = choose_tasks(target)
    unseen = collect(target, folder / "unseen", unseen_tasks, 2400)
    print("| Model | Free-running match | Faithful episodes | False wins | True wins called won |")
    print("|---|---|---|---|---|")
    for name in arguments.score:
        score(name, wmgym.load_model(name, target=target), *unseen)
    for idea in () if arguments.score else arguments.ideas or IDEAS[target]:
        train(target, idea, collect(target, folder / "seen", seen_tasks, 6000), folder / idea, arguments.steps)
        score(idea, wmgym.load_model(f"hf:{folder / idea}"), *unseen)


if __name__ == "__main__":
    main()
