"""Compare computed pages with the real AppWorld's, over seeded sequences of writes and paged reads.

wmgym collect AppWorld --episodes 300 --out episodes.jsonl
python benchmarks/appworld_pages.py episodes.jsonl
"""

import json
import sys
from collections import Counter
from collections.abc import Iterable, Iterator

import wmgym
from wmgym.core.episode import iter_transcripts
from wmgym.core.registry import make_target
from wmgym.envs.appworld.listings import LISTINGS
from wmgym.envs.appworld.scenario import Assignment
from wmgym.envs.common.tools.call import Call


def compared(episodes: Iterable[wmgym.Episode]) -> Iterator[tuple[wmgym.Turn, bool]]:
    """Each call of a list, and whether its page has the reply's records, in their order and with their values."""
    target = make_target("AppWorld")
    for episode in episodes:
        for seen, turn in zip(iter_transcripts(episode), episode.turns, strict=True):
            if json.loads(turn.action)["name"] in LISTINGS:
                reply, page = (
                    json.loads(turn.observation),
                    _page(target.setting(episode.task), seen.history, turn.action),
                )
                if isinstance(reply, dict) or page is None:
                    yield turn, isinstance(reply, dict) and page is None
                else:
                    yield turn, len(page) == len(reply) and all(map(_agrees, page, reply))


def _page(assignment: Assignment, history: wmgym.History, action: str) -> list | None:
    """What the sim would show its model. There is none for a call that it takes to be wrong."""
    records = assignment.records(history)
    if assignment.local_answer(history, action, records):
        return None
    _, label, page = assignment.notes(history, Call.parse(action), records).partition("\nPAGE ")
    return json.loads(page) if label else None


def _agrees(record: dict, item: dict) -> bool:
    shared, [own_id, *_] = record.keys() & item.keys(), (key for key in item if key.endswith("_id"))
    return record["id"] == item[own_id] and all(record[key] == item[key] for key in shared)


if __name__ == "__main__":
    played = list(wmgym.read_episodes(sys.argv[1]))
    results = list(compared(played))
    for turn in [turn for turn, equal in results if not equal][:5]:
        print(turn.action, turn.observation, sep="\n", end="\n\n")
    writes, errors = sum(bool(t.patch) for e in played for t in e.turns), sum(bool(e.error) for e in played)
    print(f"{len(played)} sequences with {writes:,} writes, {errors} errored")
    print(f"{sum(equal for _, equal in results):,} of {len(results):,} pages are equal")
    print(dict(Counter(json.loads(turn.action)["name"] for turn, _ in results)))
