"""Measure how much computed notes and local answers help a small model of AppWorld.

python benchmarks/appworld_ablation.py strip episodes.jsonl plain.jsonl   # to train the model on both kinds of notes
python benchmarks/appworld_ablation.py score test.jsonl model
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from unittest.mock import patch

import wmgym
from wmgym.core.records import PATCH_LABEL
from wmgym.core.registry import make_target
from wmgym.envs.appworld.listings import LISTINGS
from wmgym.envs.appworld.scenario import ENDINGS
from wmgym.envs.common.tools.call import Call

TARGET = make_target("AppWorld")


def steps(episode: wmgym.Episode) -> Iterator[tuple[wmgym.Turn, str, wmgym.Turn | None]]:
    """Yield each turn except the ending, its notes without PAGE and NEXT, and its local answer if it has one."""
    task, history = TARGET.tool_task(episode.task), wmgym.History()
    for turn in episode.turns:
        call, records = Call.parse(turn.action), task.records(history)
        if call.name not in ENDINGS:
            with patch.dict(LISTINGS, clear=True):
                notes = re.sub("\nNEXT .*", "", task.notes(history, call, records))
            yield turn, notes, task.local_answer(history, turn.action, records)
        history = history.append(turn)


def strip(source: str, out: str) -> None:
    """Write the episodes again, with notes that lack PAGE and NEXT."""
    stripped = (
        replace(episode, turns=tuple(replace(turn, notes=notes) for turn, notes, _ in steps(episode)))
        for episode in wmgym.read_episodes(source)
    )
    wmgym.write_episodes(out, stripped)


def score(source: str, folder: str) -> None:
    """Print the exact match of the model's first replies, for each kind of step."""
    model, rows_by_kind = wmgym.load_model(f"hf:{folder}"), defaultdict(list)
    for episode in wmgym.read_episodes(source):
        for turn, notes, local in steps(episode):
            name = Call.parse(turn.action).name
            if name.endswith("login"):
                kind = "logins"
            elif local:
                kind = "slips"
            else:
                kind = "lists" if name in LISTINGS else "others"
            neither = _reply(model, episode, turn, notes)
            both = local.observation if local else _reply(model, episode, turn, turn.notes)
            local_only = local.observation if local else neither
            for label in (kind, "all"):
                rows_by_kind[label].append([reply == turn.observation for reply in (both, local_only, neither)])
    print("steps: both, local answers only, neither")
    for kind, rows in rows_by_kind.items():
        shares = (sum(column) / len(rows) for column in zip(*rows, strict=True))
        print(f"{len(rows):,} {kind}:", ", ".join(f"{share:.1%}" for share in shares))


def _reply(model: wmgym.WorldModel, episode: wmgym.Episode, turn: wmgym.Turn, notes: str) -> str | None:
    query = wmgym.Query(scenario=episode.scenario, history=wmgym.History(), action=turn.action, notes=notes)
    try:
        return model.predict([query])[0].observation.partition(PATCH_LABEL)[0]
    except wmgym.ModelError:
        return None


if __name__ == "__main__":
    {"strip": strip, "score": score}[sys.argv[1]](*sys.argv[2:])
