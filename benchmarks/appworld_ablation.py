"""What computed state and local answers are worth to a small model of AppWorld.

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
    """Each turn but the ending, its notes without a page or next ids, and its local answer if it has one."""
    assignment, history = TARGET.setting(episode.task), wmgym.History()
    for turn in episode.turns:
        call, records = Call.parse(turn.action), assignment.records(history)
        if call.name not in ENDINGS:
            with patch.dict(LISTINGS, clear=True):
                notes = re.sub("\nNEXT .*", "", assignment.notes(history, call, records))
            yield turn, notes, assignment.local_answer(history, turn.action, records)
        history = history.append(turn)


def strip(source: str, out: str) -> None:
    """Write the episodes with those notes on every step."""
    episodes = wmgym.read_episodes(source)
    plain = (replace(own, turns=tuple(replace(turn, notes=notes) for turn, notes, _ in steps(own))) for own in episodes)
    wmgym.write_episodes(out, plain)


def score(source: str, folder: str) -> None:
    """Print the exact match of first replies, by the kind of step."""
    model, rows = wmgym.load_model(f"hf:{folder}"), defaultdict(list)
    for episode in wmgym.read_episodes(source):
        for turn, notes, local in steps(episode):
            name = Call.parse(turn.action).name
            kind = (
                "logins" if name.endswith("login") else "slips" if local else "lists" if name in LISTINGS else "others"
            )
            unaided = _reply(model, episode, turn, notes)
            aided = local.observation if local else _reply(model, episode, turn, turn.notes)
            right = [own == turn.observation for own in (aided, local.observation if local else unaided, unaided)]
            rows[kind].append(right)
            rows["all"].append(right)
    print("steps: both, local answers only, neither")
    for kind, own in rows.items():
        print(f"{len(own):,} {kind}:", ", ".join(f"{sum(column) / len(own):.1%}" for column in zip(*own, strict=True)))


def _reply(model: wmgym.WorldModel, episode: wmgym.Episode, turn: wmgym.Turn, notes: str) -> str | None:
    query = wmgym.Query(scenario=episode.scenario, history=wmgym.History(), action=turn.action, notes=notes)
    try:
        return model.predict([query])[0].observation.partition(PATCH_LABEL)[0]
    except wmgym.ModelError:
        return None


if __name__ == "__main__":
    {"strip": strip, "score": score}[sys.argv[1]](*sys.argv[2:])
