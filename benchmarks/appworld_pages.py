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
from wmgym.envs.appworld.scenario import AppWorldTask
from wmgym.envs.common.tools.call import Call


def compare_pages(episodes: Iterable[wmgym.Episode]) -> Iterator[tuple[wmgym.Turn, bool]]:
    """Yield each list call, and whether its computed page has the real reply's records, order and values."""
    target = make_target("AppWorld")
    for episode in episodes:
        for transcript, turn in zip(iter_transcripts(episode), episode.turns, strict=True):
            if json.loads(turn.action)["name"] in LISTINGS:
                reply = json.loads(turn.observation)
                page = _computed_page(target.tool_task(episode.task), transcript.history, turn.action)
                if isinstance(reply, dict) or page is None:
                    yield turn, isinstance(reply, dict) and page is None
                else:
                    yield turn, len(page) == len(reply) and all(map(_agrees, page, reply))


def _computed_page(task: AppWorldTask, history: wmgym.History, action: str) -> list | None:
    """Return the page that the sim would show its model, or `None` if the sim considers the call invalid."""
    records = task.records(history)
    if task.local_answer(history, action, records):
        return None
    _, label, page = task.notes(history, Call.parse(action), records).partition("\nPAGE ")
    return json.loads(page) if label else None


def _agrees(record: dict, item: dict) -> bool:
    id_field = next(key for key in item if key.endswith("_id"))
    return record["id"] == item[id_field] and all(record[key] == item[key] for key in record.keys() & item.keys())


if __name__ == "__main__":
    played = list(wmgym.read_episodes(sys.argv[1]))
    results = list(compare_pages(played))
    for turn in [turn for turn, equal in results if not equal][:5]:
        print(turn.action, turn.observation, sep="\n", end="\n\n")
    writes = sum(bool(turn.patch) for episode in played for turn in episode.turns)
    errors = sum(bool(episode.error) for episode in played)
    print(f"{len(played)} sequences with {writes:,} writes, {errors} errored")
    print(f"{sum(equal for _, equal in results):,} of {len(results):,} pages are equal")
    print(dict(Counter(json.loads(turn.action)["name"] for turn, _ in results)))
