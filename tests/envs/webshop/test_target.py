"""Our engine and our client, against what was recorded from the official engine."""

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
from wmgym.envs.webshop.engine import Shop
from wmgym.envs.webshop.messages import SEP, parsed
from wmgym.envs.webshop.tasks import SPLITS, Catalogue, boutique
from wmgym.wrappers import VerifyActions

REAL = "wmgym/WebShop-Real-v0"


@pytest.fixture(scope="module")
def folder(test_data):
    return test_data / "webshop"


@pytest.fixture(scope="module")
def catalogue(folder):
    return Catalogue.read(folder)


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def shown(episode, catalogue):
    """The rankings that an episode's pages of results show. Places that it never saw are filled with any product."""
    rankings = {}
    for step in episode["steps"]:
        verb, argument = parsed(step["action"])
        if found := re.search(r"Page (\d+) \(Total results: (\d+)\)", step["observation"]):
            if verb == "search":
                ranking = rankings.setdefault(argument, list(catalogue.products)[: int(found[2])])
            asins = [node for node in step["observation"].split(SEP) if node in catalogue.products]
            ranking[10 * int(found[1]) - 10 : 10 * int(found[1])] = asins
    return rankings


def test_every_recorded_page_and_reward_given_the_recorded_rankings(folder, catalogue):
    rankings = {row["query"].lower(): row["asins"] for row in lines(folder / "reference/search_top50.jsonl")}
    episodes = lines(folder / "reference/episodes.jsonl")
    for episode in episodes:
        # The engine draws price caps and prices anew each time it starts, so those are taken from the recording.
        goal, theirs = catalogue.goals[episode["session"]], episode["goal"]
        capped = goal.instruction.replace(f"than {goal.cap:.2f}", f"than {theirs['price_upper']:.2f}")
        goals = {"task": replace(goal, instruction=capped, cap=theirs["price_upper"])}
        priced = copy(catalogue)
        priced.prices = dict.fromkeys(catalogue.prices, episode.get("price"))
        shop = Shop(priced, goals.__getitem__, (shown(episode, catalogue) | rankings).__getitem__)
        assert shop.reset("task") == episode["observation"]
        for step in episode["steps"]:
            turn = shop.step(step["action"])
            assert (turn.observation, turn.score, turn.outcome != "ongoing") == (
                step["observation"],
                step["reward"],
                step["done"],
            )
            if not step["available"]["has_search_bar"]:
                assert shop.admissible_actions() == [f"click[{own}]" for own in step["available"]["clickables"]]
    assert (len(episodes), sum(len(episode["steps"]) for episode in episodes)) == (60, 414)


def test_the_first_hit_is_lucenes(folder, catalogue):
    rows = lines(folder / "reference/search_top50.jsonl")
    assert len(rows) == 300 and sum(catalogue.ranking(row["query"])[:1] == row["asins"][:1] for row in rows) >= 295


@pytest.fixture
def recorded(folder):
    """A server that gives the recorded answer to each recorded request, in any order, and else 404."""
    exchange, asked = json.loads((folder / "reference/http_exchange.json").read_text()), []
    steps = [own for own in exchange if own["path"] == "/step"]

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            path, query = urlsplit(self.path)[2:4]
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            request = self.command, path, json.loads(body) if body else {k: int(v) for k, v in parse_qsl(query)}
            since = [*reversed(asked), "/reset"].index("/reset")
            known = steps[asked[len(asked) - since :].count("/step") :][:1] if path == "/step" else exchange
            found = [
                own
                for own in known
                if json.dumps([own["method"], own["path"], own["args"]]).lower() == json.dumps(request).lower()
            ]
            asked.append(path)
            self.send_response(200 if found else 404)
            self.end_headers()
            self.wfile.write(json.dumps(found[0]["response"] if found else None).encode())

        do_GET = do_POST = answer

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", steps, asked
        server.shutdown()


def test_the_client_plays_the_recorded_exchange(recorded):
    url, steps, asked = recorded
    with gym.make(REAL, url=url) as env:
        assert "lower than 50.00 dollars" in env.reset(seed=0)[0]
        assert env.unwrapped.engine.admissible_actions() == ["search[<your query>]"]
        ours = [env.step(step["args"]["action"])[:3] for step in steps]
    assert ours == [(own["response"]["state"], own["response"]["reward"], own["response"]["done"]) for own in steps]
    assert asked == ["/create", "/reset", "/available_actions", *["/step"] * len(steps), "/close"]


def test_engines_take_turns_in_one_env_of_the_server_and_its_failure_is_named(recorded):
    url, steps, asked = recorded
    envs = gym.make_vec(REAL, 2, url=url)
    envs.reset(options={"task": ["server/0"] * 2})
    for step in steps[:3]:
        assert list(envs.step([step["args"]["action"]] * 2)[0]) == [step["response"]["state"]] * 2
    assert asked.count("/create") == 1
    with pytest.raises(wmgym.EngineError, match=r"failed on /step.*404"):
        envs.envs[0].step("click[nothing]")
    envs.close()


def test_the_shopper_reads_the_official_pages(folder):
    with gym.make(REAL, data=folder) as env:
        assert len(env.unwrapped.target.tasks("train")) == 6910 - 1500
        assert sum(episode.success for episode in wmgym.rollout(env, "scripted", 20)) >= 5


def test_a_true_verifier_of_purchases_makes_the_shopper_better():
    class Oracle:
        def predict(self, queries):
            [query] = queries
            engine = gym.make(REAL).unwrapped.engine
            engine.reset(query.scenario.task)
            turn = [engine.step(action) for action in (*(own.action for own in query.history), query.action)][-1]
            return [wmgym.Prediction(observation=turn.observation, outcome=turn.outcome)]

    plain, verified = (
        list(wmgym.rollout(env, "scripted", 30)) for env in (gym.make(REAL), VerifyActions(gym.make(REAL), Oracle()))
    )
    assert sum(own.success for own in plain) + 4 < sum(own.success for own in verified)
    assert {turn.action for own in verified for turn in own.turns if turn.source == "held"} == {"click[buy now]"}


def test_our_test_goals_wish_for_nothing_that_training_does():
    test, train = (
        {(own.product.query, frozenset(own.attributes)) for own in boutique().goals[SPLITS[name]]}
        for name in ("test", "train")
    )
    assert len(test) > 15 and not test & train


def test_hidden_searches_are_refused_and_bad_options_named(tmp_path):
    env = gym.make(REAL)
    env.reset(seed=0)
    assert env.step("search[<A> wool]")[4]["source"] == "screen" and parsed("search[a [b]]")[0] == "search[a "
    assert env.step("search[the]")[0].endswith(f"(Total results: 0){SEP}Next >")
    with pytest.raises(wmgym.DataError, match="lacks WebShop's items_"):
        gym.make(REAL, data=tmp_path)
    with pytest.raises(wmgym.ConfigError, match="no password"):
        gym.make(REAL, url="http://me:secret@localhost")
