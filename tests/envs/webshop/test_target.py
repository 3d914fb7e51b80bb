"""Compare the reimplemented engine and the client with recordings of the official engine."""

import json
import re
import threading
from copy import copy
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

import gymnasium as gym
import pytest

import wmgym
from tests.doubles import Scripted
from wmgym.envs.webshop.engine import Shop
from wmgym.envs.webshop.messages import SEP, parse_action, receipt_page
from wmgym.envs.webshop.rules import State
from wmgym.envs.webshop.tasks import SPLITS, Catalogue, toy_catalogue
from wmgym.wrappers import StateCheckReward, VerifyActions

SIM, REAL = "wmgym/WebShop-Sim-v0", "wmgym/WebShop-Real-v0"


@pytest.fixture(scope="module")
def folder(test_data):
    return test_data / "webshop"


@pytest.fixture(scope="module")
def catalogue(folder):
    return Catalogue.read(folder)


def read_jsonl(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def recorded_rankings(episode, catalogue):
    """Return the rankings on an episode's result pages. Positions that it never saw hold arbitrary products."""
    rankings = {}
    for step in episode["steps"]:
        verb, argument = parse_action(step["action"])
        if match := re.search(r"Page (\d+) \(Total results: (\d+)\)", step["observation"]):
            if verb == "search":
                ranking = rankings.setdefault(argument, list(catalogue.products)[: int(match[2])])
            asins = [node for node in step["observation"].split(SEP) if node in catalogue.products]
            ranking[10 * int(match[1]) - 10 : 10 * int(match[1])] = asins
    return rankings


def test_the_engine_reproduces_every_recorded_page_and_reward_given_the_rankings(folder, catalogue):
    rankings = {row["query"].lower(): row["asins"] for row in read_jsonl(folder / "reference/search_top50.jsonl")}
    episodes = read_jsonl(folder / "reference/episodes.jsonl")
    for episode in episodes:
        # The engine draws new price limits and prices each time it starts, so those are taken from the recording.
        goal, recorded_goal = catalogue.goals[episode["session"]], episode["goal"]
        capped = goal.instruction.replace(f"than {goal.max_price:.2f}", f"than {recorded_goal['price_upper']:.2f}")
        goal = replace(goal, instruction=capped, max_price=recorded_goal["price_upper"])
        priced = copy(catalogue)
        priced.prices = dict.fromkeys(catalogue.prices, episode.get("price"))
        priced.ranking = (recorded_rankings(episode, catalogue) | rankings).__getitem__
        shop = Shop({"task": State(catalogue=priced, goal=goal)}.__getitem__)
        assert shop.reset("task") == episode["observation"]
        for step in episode["steps"]:
            turn = shop.step(step["action"])
            assert (turn.observation, turn.score, turn.outcome != "ongoing") == (
                step["observation"],
                step["reward"],
                step["done"],
            )
            if not step["available"]["has_search_bar"]:
                assert shop.admissible_actions() == [f"click[{label}]" for label in step["available"]["clickables"]]
    assert (len(episodes), sum(len(episode["steps"]) for episode in episodes)) == (60, 414)


def test_the_first_hit_matches_lucene(folder, catalogue):
    rows = read_jsonl(folder / "reference/search_top50.jsonl")
    assert len(rows) == 300 and sum(catalogue.ranking(row["query"])[:1] == row["asins"][:1] for row in rows) >= 295


@pytest.fixture
def recorded(folder):
    """A server that gives the recorded answer to each recorded request, in any order. Other requests get 404."""
    exchange, requested_paths = json.loads((folder / "reference/http_exchange.json").read_text()), []
    steps = [entry for entry in exchange if entry["path"] == "/step"]

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            path, query = urlsplit(self.path)[2:4]
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            request = (
                self.command,
                path,
                json.loads(body) if body else {name: int(value) for name, value in parse_qsl(query)},
            )
            since_reset = [*reversed(requested_paths), "/reset"].index("/reset")
            candidates = (
                steps[requested_paths[len(requested_paths) - since_reset :].count("/step") :][:1]
                if path == "/step"
                else exchange
            )
            matches = [
                entry
                for entry in candidates
                if json.dumps([entry["method"], entry["path"], entry["args"]]).lower() == json.dumps(request).lower()
            ]
            requested_paths.append(path)
            self.send_response(200 if matches else 404)
            self.end_headers()
            self.wfile.write(json.dumps(matches[0]["response"] if matches else None).encode())

        do_GET = do_POST = answer

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", steps, requested_paths
        server.shutdown()


def test_the_client_plays_the_recorded_exchange(recorded):
    url, steps, requested_paths = recorded
    with gym.make(REAL, url=url) as env:
        assert "lower than 50.00 dollars" in env.reset(seed=0)[0]
        assert env.unwrapped.engine.admissible_actions() == ["search[<your query>]"]
        results = [env.step(step["args"]["action"])[:3] for step in steps]
    assert results == [
        (step["response"]["state"], step["response"]["reward"], step["response"]["done"]) for step in steps
    ]
    assert env.unwrapped.target.rules is None
    assert requested_paths == ["/create", "/reset", "/available_actions", *["/step"] * len(steps), "/close"]


def test_engines_share_one_env_on_the_server_and_a_failure_is_named(recorded):
    url, steps, requested_paths = recorded
    envs = gym.make_vec(REAL, 2, url=url)
    envs.reset(options={"task": ["server/0"] * 2})
    for step in steps[:3]:
        assert list(envs.step([step["args"]["action"]] * 2)[0]) == [step["response"]["state"]] * 2
    assert requested_paths.count("/create") == 1
    with pytest.raises(wmgym.EngineError, match=r"failed on /step.*404"):
        envs.envs[0].step("click[nothing]")
    envs.close()


def test_the_shopper_reads_the_official_pages(folder):
    with gym.make(REAL, data=folder) as env:
        assert len(env.unwrapped.target.tasks("train")) == 6910 - 1500
        assert sum(episode.success for episode in wmgym.rollout(env, "scripted", 20)) >= 5


def test_a_true_verifier_of_purchases_makes_the_shopper_better():
    plain, verified = (
        list(wmgym.rollout(env, "scripted", 30)) for env in (gym.make(REAL), VerifyActions(gym.make(REAL), "rules"))
    )
    assert sum(episode.success for episode in plain) + 4 < sum(episode.success for episode in verified)
    assert {turn.action for episode in verified for turn in episode.turns if turn.source == "held"} == {
        "click[buy now]"
    }


def test_true_rewards_need_no_replay_and_show_the_true_receipt():
    with gym.make(REAL) as real:
        episodes = list(wmgym.rollout(real, "scripted", 12))
    forged = Scripted(lambda query: wmgym.Prediction(observation=receipt_page("X", {}, 1.0), score=1.0))
    env = StateCheckReward(gym.make(SIM, model=forged), checks="sub-goals")
    for episode in episodes:
        env.reset(options={"task": episode.task})
        steps = [env.step(action) for action in episode.actions]
        assert [(step[0], step[4]["score"]) for step in steps] == [(t.observation, t.score) for t in episode.turns]
        assert [step[1] for step in steps if step[1]] == ([0.25, 0.25, 0.5] if episode.success else [])
    assert {episode.success for episode in episodes} == {True, False} and not env.unwrapped.shadows


def test_a_fork_keeps_its_own_options_and_each_sub_goal_pays_once():
    sim = gym.make(SIM, model="rules", admissible_actions=True)
    win = next(episode for episode in wmgym.rollout(sim, "scripted", 12) if episode.success)
    env = StateCheckReward(sim, checks="sub-goals")
    env.reset(options={"task": win.task})
    *path, last_option, buy = win.actions
    assert last_option in [env.step(action) for action in path][-1][4]["admissible_actions"]
    before = env.unwrapped.snapshot()
    again = [last_option, "click[< prev]", *path[-2:], last_option, buy]
    assert [env.step(action)[1] for action in again] == [0.25, 0, 0, 0, 0, 0.5]
    env.unwrapped.restore(before)
    _, reward, terminated, _, info = env.step(buy)
    assert (reward, terminated, info["success"]) == (0, True, False) and 0 < info["score"] < 1


def test_no_toy_test_goal_asks_for_the_same_thing_as_a_training_goal():
    test, train = (
        {(goal.product.query, frozenset(goal.attributes)) for goal in toy_catalogue().goals[SPLITS[name]]}
        for name in ("test", "train")
    )
    assert len(test) > 15 and not test & train


def test_hidden_searches_are_refused_and_bad_options_named(tmp_path):
    env = gym.make(REAL)
    env.reset(seed=0)
    assert env.step("search[<A> wool]")[4]["source"] == "screen" and parse_action("search[a [b]]")[0] == "search[a "
    assert env.step("search[the]")[0].endswith(f"(Total results: 0){SEP}Next >")
    with pytest.raises(wmgym.DataError, match="must contain WebShop's items_"):
        gym.make(REAL, data=tmp_path)
    with pytest.raises(wmgym.ConfigError, match="no password"):
        gym.make(REAL, url="http://me:secret@localhost")
