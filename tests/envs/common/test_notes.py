from random import Random

import pytest

from wmgym import History, Turn
from wmgym.core.jsondata import apply_patch, make_patch, to_json
from wmgym.envs.common.tools.notes import SEARCH_CHARACTERS, touched_records

RECORDS = {
    "users": {f"user{number}": {"name": f"Name {number}", "country": "USA"} for number in range(1000)},
    "orders": {f"order{number}": {"user": f"user{number // 2}", "status": "open"} for number in range(2000)},
    "events": [{"what": f"event {number}"} for number in range(100)],
    "settings": {"currency": "USD"},
}


def shown_keys(arguments, *patches, names=("users", "orders")):
    records, history = RECORDS, History()
    for patch in patches:
        records, history = apply_patch(records, patch), history.append(Turn(action="", observation="", patch=patch))
    shown, left_out = touched_records(names, records, RECORDS, history, arguments)
    assert all(len(shown.get(name, ())) + left_out.get(name, 0) == len(records[name]) for name in names)
    return {name: list(part) for name, part in shown.items()}


def test_a_named_record_comes_with_the_records_on_both_ends_of_its_links():
    assert shown_keys({"order": "order14"}) == {"orders": ["order14"], "users": ["user7"]}
    assert shown_keys({"user": "user7", "country": "USA"}) == {"users": ["user7"], "orders": ["order14", "order15"]}


def test_a_small_collection_is_shown_whole_and_an_unknown_value_gets_the_newest_record():
    assert shown_keys({"id": "none"}, names=("users", "settings")) == {"users": ["user999"], "settings": ["currency"]}


def test_a_search_is_cut_to_its_room():
    shown, _ = touched_records(["orders"], RECORDS, RECORDS, History(), {"status": "open"})
    assert SEARCH_CHARACTERS / 2 < len(to_json(shown)) < 1.5 * SEARCH_CHARACTERS


@pytest.mark.parametrize("name", ["users", "events"])
def test_a_search_finds_the_records_as_they_are_after_any_writes(name):
    rng, records, patches = Random(0), RECORDS, []
    for step in range(40):
        changed = records[name].copy()
        key = rng.choice(list(changed)[:5]) if name == "users" else rng.randrange(5)
        if step % 3 == 0:
            del changed[key]
        else:
            changed[key] = {"mark": "wanted"} if step % 3 == 1 else {"mark": "other"}
        whole = [{"op": "replace", "path": f"/{name}", "value": changed}]
        patches.append(tuple(whole if step == 30 else make_patch(records, records | {name: changed})))
        records = records | {name: changed}
        pairs = changed.items() if name == "users" else enumerate(changed)
        if expected := {str(key) for key, record in pairs if record == {"mark": "wanted"}}:
            assert set(shown_keys({"mark": "Wanted"}, *patches, names=[name])[name]) == expected
