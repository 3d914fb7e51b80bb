"""What a language model is told about tau-bench's real records."""

import json
import re

import gymnasium as gym
import pytest
from tokenizers import Tokenizer

import wmgym
from tests.envs.tools.shop import call


def records_in(notes):
    return json.loads(re.search("^RECORDS (.*)", notes, re.MULTILINE)[1])


def notes_of(env, action):
    env.reset(options={"task": "test/0"})
    return env.step(action)[0], env.unwrapped.history.last.notes


def test_eight_retail_steps_stay_under_8000_tokens(retail, checkout, server):
    tokenizer = Tokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")  # Each digit is a token.
    sim = gym.make("wmgym/TauRetail-Sim-v0", data=checkout, model=server.model)
    episodes = [episode for episode in wmgym.rollout(retail, "scripted", 115) if len(episode.turns) > 8]
    for episode in episodes:
        sim.reset(options={"task": episode.task})
        for turn in episode.turns[:8]:
            server.faults.append(turn.reply)
            assert sim.step(turn.action)[0] == turn.observation
    prompts = ["\n".join(message["content"] for message in request["messages"]) for request in server.requests]
    assert len(prompts) == 8 * len(episodes) > 100
    assert max(len(encoding.ids) for encoding in tokenizer.encode_batch(prompts)) < 8000
    assert all(prompt.count("\nEXAMPLES ") == 1 and '"Error: ..."' in prompt for prompt in prompts)
    assert not any('{"error"' in prompt or "Retail agent policy" in prompt for prompt in prompts)
    assert {request.get("max_tokens") or request["max_completion_tokens"] for request in server.requests} == {2048}


def test_a_lookup_gets_only_its_record_and_real_examples(retail):
    reply, notes = notes_of(retail, call("get_order_details", order_id="#W2378156"))
    assert records_in(notes) == {"orders": {"#W2378156": json.loads(reply)}}
    assert "Error: order not found" in notes and 'NOT SHOWN {"orders": 999}' in notes
    assert "RECORDS" not in notes_of(retail, call("calculate", expression="1 + 1"))[1]


def test_a_list_of_everything_gets_the_plain_fields_of_every_record(retail):
    reply, notes = notes_of(retail, call("list_all_product_types"))
    assert {each["name"]: each["product_id"] for each in records_in(notes)["products"].values()} == json.loads(reply)


@pytest.mark.parametrize("domain", ["retail", "airline"])
def test_each_reference_call_gets_the_records_that_it_changes_or_finds(request, domain):
    env, checked = request.getfixturevalue(domain), 0
    for episode in wmgym.rollout(env, "scripted", len(env.unwrapped.tasks)):
        for turn in episode.turns:
            name, arguments = json.loads(turn.action).values()
            needed = [operation["path"].split("/")[1:3] for operation in turn.patch]
            needed = [path for path in needed if path[1] in episode.scenario.state[path[0]]]
            if name.startswith("find_") and not turn.observation.startswith("Error"):
                needed.append(["users", turn.observation])
            assert all(key in records_in(turn.notes)[collection] for collection, key in needed), turn.action
            for item in arguments.get("new_item_ids", ()) if turn.patch else ():
                assert any(item in product["variants"] for product in records_in(turn.notes)["products"].values())
            checked += len(needed)
    assert checked > 100


def test_a_flight_search_gets_the_flights_that_it_returns(airline, recorded_runs):
    calls = (each["function"] for run in recorded_runs for step in run["traj"] for each in step.get("tool_calls") or ())
    complete = {"search_direct_flight": [], "search_onestop_flight": []}
    for search in (each for each in calls if each["name"] in complete):
        reply, notes = notes_of(airline, json.dumps(search))
        date, shown = json.loads(search["arguments"])["date"], records_in(notes)["flights"]
        if found := re.findall(r"HAT\d+", reply):
            complete[search["name"]].append(all(flight in shown and date in shown[flight]["dates"] for flight in found))
    assert complete["search_direct_flight"] == [True] * 117
    assert sum(complete["search_onestop_flight"]) >= 30
