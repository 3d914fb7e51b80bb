import bisect
import copy
import heapq
import json
import pickle
from random import Random

import pytest

from wmgym.core.jsondata import apply_patch, make_patch
from wmgym.envs.common.tools.tracking import RecordTracker, has_large_collection


def make_record(number):
    return {"id": number, "open": 1, "tags": [3, 5], "lines": [{"count": 1}], "address": {"town": "Reno"}}


RECORDS = {
    "orders": {f"o{number}": make_record(number) for number in range(250)},
    "events": [make_record(number) for number in range(250)],
    "small": {"only": make_record(0)},
}
RECORD_WRITES = [
    lambda record, other: record.update(open=True),
    lambda record, other: record.__setitem__("open", 7),
    lambda record, other: record.pop("open", None),
    lambda record, other: record.setdefault("extra", []).append(1),
    lambda record, other: record["address"].__ior__({"zip": "1"}),
    lambda record, other: record["address"].clear(),
    lambda record, other: record["tags"].sort(reverse=True),
    lambda record, other: record["tags"].__iadd__([9]),
    lambda record, other: record["tags"].__delitem__(slice(1)),
    lambda record, other: bisect.insort(record["tags"], 4),
    lambda record, other: record["lines"].append({"count": 2}),
    lambda record, other: record["lines"][-1].update(count=record["lines"][-1]["count"] + 1),
    lambda record, other: record.update(address=other["address"]),
    lambda record, other: record.update(tags=type(other["tags"])(), lines=copy.deepcopy(other["lines"])),
]
COLLECTION_WRITES = [
    lambda live, key: live["orders"].__setitem__(f"new{key}", make_record(-1)),
    lambda live, key: live["orders"].pop(key, None),
    lambda live, key: live["orders"].setdefault(key, make_record(-2)),
    lambda live, key: live["orders"].update({key: make_record(-3)}),
    lambda live, key: live["orders"].popitem(),
    lambda live, key: live["events"].append(make_record(-4)),
    lambda live, key: live["events"].pop(0),
    lambda live, key: live["events"].reverse(),
    lambda live, key: live.update(orders=dict(live["orders"])),
    lambda live, key: live.setdefault("added", {}),
]


@pytest.mark.parametrize("seed", range(12))
def test_tracked_changes_equal_a_plain_diff_and_a_reset_undoes_them(seed):
    assert has_large_collection({"orders": RECORDS["orders"]}) and has_large_collection({"events": RECORDS["events"]})
    rng, tracker, initial = Random(seed), RecordTracker(), json.dumps(RECORDS)
    for _ in range(3):
        live, known = tracker.fresh_copy(RECORDS), RECORDS
        assert json.dumps(live) == initial == json.dumps(RECORDS)
        held = [live["orders"]["o1"], live["orders"]["o2"], live["events"][1], live["small"]["only"]]
        for _ in range(15):
            if rng.random() < 0.2:
                rng.choice(COLLECTION_WRITES)(live, f"o{rng.randrange(3)}")
                held += [live["events"][-1], live["orders"][next(reversed(live["orders"]))]]
            else:
                rng.choice(RECORD_WRITES)(*rng.sample(held, 2))
            plain = apply_patch(known, list(make_patch(known, json.loads(json.dumps(live)))))
            known = apply_patch(known, list(tracker.changes(known, live)))
            # Without a log, a large collection is compared by Python, to which 1 equals True.
            assert known == plain == live


def test_a_change_from_1_to_true_is_a_change():
    tracker = RecordTracker()
    live = tracker.fresh_copy(RECORDS)
    live["orders"]["o1"]["open"] = live["small"]["only"]["open"] = True
    assert [operation["path"] for operation in tracker.changes(RECORDS, live)] == [
        "/orders/o1/open",
        "/small/only/open",
    ]


@pytest.mark.parametrize(
    "reach",
    [
        lambda live: live["orders"]["o7"],
        lambda live: live["orders"].get("o7"),
        lambda live: list(live["orders"].values())[7],
        lambda live: dict(live["orders"].items())["o7"],
        lambda live: {**live["orders"]}["o7"],
        lambda live: live["orders"].copy()["o7"],
        lambda live: ({} | live["orders"])["o7"],
        lambda live: live["events"][7],
    ],
)
@pytest.mark.parametrize("audit", [True, False])
def test_a_write_by_c_code_is_found_by_the_audit_and_never_reaches_the_next_episode(reach, audit):
    tracker = RecordTracker()
    live = tracker.fresh_copy(RECORDS)
    heapq.heappush(reach(live)["tags"], 1)
    if audit:
        assert apply_patch(RECORDS, list(tracker.changes(RECORDS, live, audit=True))) == live != RECORDS
    assert tracker.fresh_copy(RECORDS) == RECORDS


def test_copies_of_tracked_records_are_plain():
    orders = RecordTracker().fresh_copy(RECORDS)["orders"]
    for plain in (copy.deepcopy(orders), pickle.loads(pickle.dumps(orders))):
        assert plain == orders and (type(plain), type(plain["o1"]), type(plain["o1"]["tags"])) == (dict, dict, list)
