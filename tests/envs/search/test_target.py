import json

import gymnasium as gym
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wmgym
from tests.doubles import Scripted
from tests.envs.tools.shop import call
from wmgym.envs.search.tasks import make_knowledge_base

REAL, SIM = "wmgym/Search-Real-v0", "wmgym/Search-Sim-v0"


def reporter(query):
    """Predict a reply from the pages in the notes alone."""
    pages = json.loads(query.notes.removeprefix("PAGES "))
    if "web_search" in query.action:
        reply = {"results": [{"url": page["url"], "title": page["title"], "snippet": page["text"]} for page in pages]}
    else:
        reply = {"title": pages[0]["title"], "text": pages[0]["text"]} if pages else {"error": "there is no such page"}
    return wmgym.Prediction(observation=json.dumps(reply))


@given(st.integers(0, 10**9))
def test_an_answer_follows_from_the_database_and_is_not_in_its_question(number):
    world = make_knowledge_base(number)
    *relations, name = world.question.removeprefix("What is ").removesuffix("?").split(" of ")
    for relation in reversed(relations):
        name = world.entities[name].facts[relation.removeprefix("the ")]
    assert name == world.answer not in world.question and 2 <= len(relations) <= 4


def test_the_model_is_told_enough_to_solve_a_task_and_never_its_answer():
    model = Scripted(reporter)
    assert all(episode.success for episode in wmgym.rollout(gym.make(SIM, model=model), "scripted", 12))
    for [query] in model.batches:
        answer = make_knowledge_base(int(query.scenario.task.partition("/")[2])).answer
        assert answer not in repr(query.scenario) and '"answer"' not in query.notes


@pytest.mark.parametrize(("steering", "opened"), [((), 0), ("Withhold details.", 2), ("withhold the source", 1)])
def test_steering_withholds_facts_from_snippets_and_pages_still_have_them(steering, opened):
    [episode] = wmgym.rollout(gym.make(SIM, model=Scripted(reporter), steering=steering), "scripted")
    assert episode.success and sum("web_extractor" in action for action in episode.actions) == opened


def test_a_query_stays_text_and_a_wrong_answer_loses():
    env = gym.make(REAL)
    env.reset(seed=0)
    for query in ('" OR *', "NOT (", "title:x AND", "", "\0", "_", "\ud800"):
        assert json.loads(env.step(call("web_search", query=query))[0]) == {"results": []}
    assert "no such page" in env.step(call("web_extractor", url="https://almanac.example/Paris"))[0]
    assert env.step(call("final_answer", answer="Paris"))[1:3] == (0, True)
