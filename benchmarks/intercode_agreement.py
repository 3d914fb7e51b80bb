"""How far Terminal's real twin agrees with the observations and rewards that InterCode recorded for GPT-4.

    python benchmarks/intercode_agreement.py CHECKOUT --out runs/intercode

It also scores agents that do nothing, and the gold commands. `steps.jsonl` in the folder has every compared step. Two
episode files, in a fixed random order, are for scoring a world model: `episodes.jsonl` has GPT-4's play as the real
twin answers it, and `first_tries.jsonl` has GPT-4's first command and then `submit`.
"""

import argparse
import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from random import Random
from typing import Any

import wmgym
from wmgym.core.protocols import Engine
from wmgym.core.registry import make_target
from wmgym.evaluation.plays import PlayRequest, TruthJob
from wmgym.parallel.jobs import RunContext

Row = dict[str, Any]
STATUS_LINE = re.compile(r"(?:\A|\n)\[(?:exit status \d+|stopped at the cap of .*)]\Z|\A\(no output\)\Z")
MISSING_PROGRAM = re.compile(r"(?:command )?not found$|^(?:xargs|find): '?[\w-]+'?: No such file", re.MULTILINE)
MACHINE_COMMAND = re.compile(
    r"(?:^|[|;&(`] *|sudo )(?:uname|hostname|who|w|uptime|ps|pstree|top|df|mount|env|printenv|ifconfig|ip|ping|dig|host"
    r"|nslookup|curl|wget|getent|which|whereis|command|type|nproc|bind)\b|/(?:etc|proc|usr|var|home|sys)\b"
    r"""|\bfind +(?:/|\.|"?\$\S+)(?:\s|$)"""
)
CLOCK_COMMAND = re.compile(r"-[acm](?:time|min)\b|-newer|\bdate\b|\bcal\b|%[TAC][@+a-zA-Z]|\bstat\b|\bls +-\w*[lt]")
SIZE_COMMAND = re.compile(r"\bdu\b|-size\b|%[ski]\b|\bls +-\w*[sSi]")
ORDER_COMMAND = re.compile(r"\b(?:find|tar|cpio)\b|\bgrep +-\w*[rR]")
VERSION_OUTPUT = re.compile(r"unexpected EOF while looking|precede expression: `\.\.'|\bnan\b")
"""Bash 5.2 words an error differently from 5.1, and `.*` no longer matches `..`. Some awks print -nan."""
SAME = "same output and success"


def difference(row: Row) -> str:
    """Name the first reason that fits. The last four are guesses from the command, and not proofs."""
    recorded, output, action = row["recorded"].rstrip(), STATUS_LINE.sub("", row["observation"]), row["action"]
    if "[stopped at the cap" in row["observation"]:
        return SAME if recorded == "Command timed out" else "stopped at a cap of time or output"
    if recorded == output:
        return SAME if row["valid"] != ("[exit status" in row["observation"]) else "same output, other exit status"
    if sorted(recorded.splitlines()) == sorted(output.splitlines()) or sorted(
        recorded.replace("\0", " ").split()
    ) == sorted(output.replace("\0", " ").split()):
        return "same lines or words in another order"
    if VERSION_OUTPUT.search(recorded):
        return "another version of bash or awk"
    if MISSING_PROGRAM.findall(recorded) != MISSING_PROGRAM.findall(output):
        return "a program is installed on only one side"
    if re.search("Read-only file system|Operation not permitted|Invalid argument", output):
        return "the sandbox forbids it"
    for reason, pattern in (
        ("reads the system, its users or the network", MACHINE_COMMAND),
        ("reads times or a long listing", CLOCK_COMMAND),
        ("reads sizes on disk", SIZE_COMMAND),
        ("can depend on the order of a folder, or on an archive's times", ORDER_COMMAND),
    ):
        if pattern.search(action):
            return reason
    return "unexplained"


def replay(engine: Engine, task: str, history: Row) -> Iterator[Row]:
    """Yield each recorded step beside the twin's. InterCode scored after each command, and so does this."""
    engine.reset(task)
    columns = (history[key] for key in ("actions", "observations", "rewards", "valid_action"))
    for action, recorded, reward, valid in zip(*columns, strict=False):
        if reward == 0:  # GPT-4's reply had no command, so nothing was run.
            continue
        observation, score = engine.step(action.strip()).observation, engine.step("submit").score
        yield {
            "task": task,
            "action": action.strip(),
            "recorded": recorded,
            "valid": valid,
            "reward": round(reward, 2),
        } | {
            "observation": observation,
            "score": score,
        }


def score_simple_agents(engine: Engine, target: wmgym.Target, task: str) -> Row:
    """Return the scores of `submit` at once, of `true`, and of the gold command. The first two change nothing."""
    engine.reset(task)
    scores = {"submit at once": engine.step("submit").score}
    for name, command in (("true", "true"), ("gold", (target.gold_path(task) or [""])[0])):
        engine.step(command)
        scores[name] = engine.step("submit").score
    return scores


def play_first_tries(target: wmgym.Target, episodes: list[wmgym.Episode]) -> list[wmgym.Episode]:
    """Submit after each first command. GPT-4 stopped when it won, so the length of its play gives the ending away."""
    requests = [
        PlayRequest(key=0, task=episode.task, seed=0, actions=(episode.actions[0], "submit")) for episode in episodes
    ]
    with closing(RunContext(target, {}, (), ())) as context:
        return list(TruthJob().run(context, requests))


def share(count: int, total: int) -> str:
    """Format a count with its percentage."""
    return f"{count} of {total} ({count / max(total, 1):.1%})"


def report(records: list[Row]) -> None:
    """Print the figures."""
    steps = [step for record in records for step in record["steps"]]
    reasons = Counter(map(difference, steps))
    print("Observations")
    for reason, count in reasons.most_common():
        print(f"  {reason}: {share(count, len(steps))}")
    portable = [
        s for s in steps if not any(p.search(s["action"]) for p in (MACHINE_COMMAND, CLOCK_COMMAND, SIZE_COMMAND))
    ]
    print("Of the commands that read neither the system, nor times, nor sizes on disk")
    for reason, count in Counter(map(difference, portable)).most_common():
        print(f"  {reason}: {share(count, len(portable))}")
    print(f"  equal rewards: {share(sum(step['score'] == step['reward'] for step in portable), len(portable))}")
    differing = [step for step in steps if step["score"] != step["reward"]]
    print(f"Equal rewards: {share(len(steps) - len(differing), len(steps))}. The others, by their step's observation:")
    for reason, count in Counter(map(difference, differing)).most_common():
        print(f"  {reason}: {count}")
    best = [
        [max((step[key] for step in record["steps"]), default=0) for key in ("reward", "score")] for record in records
    ]
    print(f"Equal best reward of an episode: {share(sum(a == b for a, b in best), len(best))}")
    print(f"Episodes by (won in the record, won here): {dict(Counter((a == 1, b == 1) for a, b in best))}")
    for name in records[0]["agents"]:
        scores = [record["agents"][name] for record in records]
        print(f"Agent {name}: wins {share(scores.count(1), len(scores))}, mean score {sum(scores) / len(scores):.2f}")


def main() -> None:
    """Replay the episodes that the folder does not have yet, and print the figures."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/intercode"))
    parser.add_argument("--timeout", type=float, default=10)
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    target = make_target("Terminal", data=options.checkout, timeout=options.timeout)
    path = options.out / "steps.jsonl"
    records = [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []
    with closing(target.engine()) as engine, path.open("a") as file:
        for task in target.tasks("intercode")[len(records) :]:
            _, system, index = task.split("/")
            log = options.checkout / f"data/results/bash/gpt-4/ic_bash_multiturn_gpt-4_10_turns_{system}.json"
            steps = list(replay(engine, task, json.loads(log.read_bytes())[index]["turn_history"]))
            records.append({"task": task, "steps": steps, "agents": score_simple_agents(engine, target, task)})
            print(json.dumps(records[-1]), file=file, flush=True)
        episodes = [
            wmgym.Episode(
                target="Terminal",
                scenario=target.scenario(record["task"]),
                engine=engine.version,
                turns=tuple(
                    wmgym.Turn(action=s["action"], observation=s["observation"], source="real") for s in record["steps"]
                ),
            )
            for record in records
            if record["steps"]
        ]
    report(records)
    Random(0).shuffle(episodes)
    for name, plays in (("episodes.jsonl", episodes), ("first_tries.jsonl", play_first_tries(target, episodes))):
        (options.out / name).unlink(missing_ok=True)
        wmgym.write_episodes(options.out / name, plays)


if __name__ == "__main__":
    main()
