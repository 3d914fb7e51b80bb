import datetime
import json

import gymnasium as gym
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import wmgym
from tests.doubles import Scripted
from tests.envs.tools.shop import REAL, SIM, call
from wmgym.core.jsondata import apply_patch, json_equal, make_patch
from wmgym.envs.common.tools.aliases import find_aliases, translate_arguments
from wmgym.envs.common.tools.world import Evidence, Task
from wmgym.envs.tools.target import EXAMPLE
from wmgym.wrappers import StateCheckReward

SCHEMA = {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]}
PET = {
    "type": "object",
    "properties": {"name": {"type": "string", "nullable": True}, "mother": {"$ref": "#/components/schemas/Pet"}},
}
PETS = {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/Pet"}}}}
OPENAPI = {
    "openapi": "3.0.3",
    "paths": {
        "/pets/{id}": {
            "parameters": [{"name": "id", "in": "path", "required": True, "schema": {"type": "integer"}}],
            "get": {"operationId": "pet", "responses": {200: PETS}},
            "put": {"requestBody": PETS},
        }
    },
    "components": {"schemas": {"Pet": PET}},
}
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("a/~", max_size=2), inner, max_size=3),
    max_leaves=8,
)


def pet(id: int) -> dict:
    """Show a pet."""
    return {"name": None}


def start_sim(**options):
    env = gym.make(SIM, model=Scripted(lambda query: wmgym.Prediction(observation='{"name": null}')), **options)
    return env, env.reset(seed=0)


@pytest.mark.parametrize(
    "tools",
    [
        [{"type": "function", "function": {"name": "pet", "parameters": SCHEMA, "strict": True}}],
        [{"type": "function", "name": "pet", "parameters": SCHEMA}],
        {"tools": [{"name": "pet", "inputSchema": SCHEMA, "annotations": {"readOnlyHint": True}}]},
        OPENAPI,
        [pet],
    ],
)
def test_each_way_to_describe_a_tool_gives_the_same_world(tools):
    env, (observation, info) = start_sim(tools=tools, task="Look.", rules="Be kind.", state={"pets": {1: {}}})
    assert observation == "Look." and info["tools"][0]["function"]["name"] == "pet"
    assert env.step(call("pet", id=1))[0] == '{"name": null}' and "'id' is a required" in env.step(call("pet"))[0]
    assert env.step(call("final_answer"))[1:3] == (0, True)


def test_a_recursive_schema_is_checked_and_an_endless_schema_is_reported():
    env, _ = start_sim(tools=OPENAPI)
    assert "body.mother.name" in env.step(call("put_pets_id", id=1, body={"mother": {"name": 5}}))[0]
    doubling = {"properties": {"a": {"allOf": [{"$ref": "#"}, {"$ref": "#"}]}}}
    for schema in ({"$ref": "#"}, doubling, doubling | {"$schema": "http://json-schema.org/draft-07/schema#"}):
        env, _ = start_sim(tools=[{"name": "t", "parameters": schema}])
        assert "refers to itself" in env.step(call("t", a=json.loads('{"a":' * 50 + "1" + "}" * 50)))[0]


def test_a_remote_reference_is_refused_and_never_fetched(server):
    remote = {"$ref": server.model.partition("@")[2]}
    with pytest.raises(wmgym.ConfigError, match="never fetched"):
        start_sim(tools=[{"name": "t", "parameters": remote}])


def test_a_world_reads_the_same_as_yaml_and_json_with_a_bom_and_crlf(tmp_path):
    text = EXAMPLE.read_text()
    for name, content in (("w.YAML", text), ("w.json", json.dumps(yaml.safe_load(text), indent=1))):
        (tmp_path / name).write_text("\ufeff\n" + content, newline="\r\n")
        assert start_sim(world=tmp_path / name)[0].unwrapped.scenario == start_sim()[0].unwrapped.scenario


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("    reads: [customers]", "    raeds: [customers]", r"tools\.0\.raeds"),
        ("reads: [customers]", "reads: [clients]", "login uses 'clients'"),
        ("name: set_note\n", "name: login\n", "two tools are called 'login'"),
        ("max_price: {type: number}", "max_price: {type: float}", "schema is wrong at .*max_price"),
        ("answer: Steel kettle}", "answer: 1, path: /a}", "a check must have"),
        ("path: /orders/501/status", "path: orders.501", "not a path"),
        ("added: orders", "added: ordres", "names 'ordres'"),
        ("      page: page", "      page: pg", "argument 'pg'"),
        ("real: shop.py:Shop", "real: [", "cannot read"),
        ("real: shop.py:Shop", "a: &a [*a, *a]", "over 5,000,000 values"),
    ],
)
def test_a_mistake_in_a_world_file_is_reported(tmp_path, old, new, cause):
    (tmp_path / "w.yaml").write_text(EXAMPLE.read_text().replace(old, new, 1))
    with pytest.raises(wmgym.WmgymError, match=cause):
        start_sim(world=tmp_path / "w.yaml")


class Counter:
    def __init__(self):
        self.count = 0

    def add(self):
        self.count += 1
        return self.count

    def show(self):
        return self.count


def test_without_a_reset_only_read_only_tools_are_replayed():
    real = Counter()
    options = {"functions": [real.add, real.show], "read_only": ["show"], "checks": [{"answer": 0}]}
    env = StateCheckReward(start_sim(**options)[0])
    assert [env.step(action)[1] for action in (call("show"), call("final_answer", answer="0"))] == [0, 1]
    env.reset()
    env.step(call("add"))
    with pytest.raises(wmgym.ReplayError, match="pass reset="):
        env.step(call("final_answer"))
    assert real.count == 0
    report = wmgym.consistency("Tools", lambda _: call("add"), env.unwrapped.model, 1, max_steps=2, **options)
    assert (report.errored, real.count) == (1, 2)


@pytest.mark.parametrize("mode", [None, "sync"])
def test_envs_that_share_functions_have_separate_episodes(mode):
    real = Counter()
    hooks = {"reset": vars(real).update, "read_state": lambda: vars(real), "state": {"count": 5}}
    envs = gym.make_vec(
        REAL,
        2,
        vectorization_mode=mode,
        functions=[real.add, real.show],
        checks=[{"path": "/count", "equals": 7}],
        **hooks,
    )
    envs.reset()
    assert [envs.step([call("add"), call("show")])[0] for _ in range(2)] == [("6", "5"), ("7", "5")]
    assert envs.step([call("final_answer")] * 2)[1].tolist() == [1, 0]


def test_an_outage_of_a_real_tool_raises():
    def fetch(up: bool):
        raise ValueError("no such page") if up else ConnectionError("no route")

    env = gym.make(REAL, functions=[fetch])
    env.reset()
    assert env.step(call("fetch", up=True))[0] == '{"error": "no such page"}'
    with pytest.raises(wmgym.EngineError, match="no route"):
        env.step(call("fetch", up=False))


@given(JSON, JSON)
def test_the_difference_of_two_states_is_a_patch_between_them(before, after):
    original = json.dumps(before)
    assert json_equal(apply_patch({"c": before}, list(make_patch({"c": before}, {"c": after}))), {"c": after})
    assert json.dumps(before) == original


@pytest.mark.parametrize("key", ["id", "entry_id", "entryId", "entry_ids"])
def test_only_ids_of_the_same_kind_are_translated(key):
    aliases = find_aliases(
        '{"id": 3, "accessToken": "a", "amount": 4}', '{"id": 8, "accessToken": "b", "amount": 5}', "entries"
    )
    others = {"user_id": 3, "amount": 4, "paid": 3, "text": "a"}
    assert translate_arguments({key: [3], "token": "a"} | others, aliases) == {key: [8], "token": "b"} | others


def test_a_function_may_be_async_and_typed():
    async def later(day: datetime.date, days: int = 1):
        return {"day": day + datetime.timedelta(days)}

    env = gym.make(REAL, functions={"next_day": later})
    env.reset()
    action = {"type": "function", "function": {"name": "next_day", "arguments": '{"day": "2024-02-28"}'}}
    assert env.step(json.dumps(action))[0] == '{"day": "2024-02-29"}'
    with pytest.raises(wmgym.ReplayError):
        env.unwrapped.restore(wmgym.Snapshot(scenario=env.unwrapped.scenario, history=wmgym.History(), seed=0))


def test_the_real_twin_requires_a_login_even_if_its_tools_do_not():
    names = [tool["name"] for tool in yaml.safe_load(EXAMPLE.read_text())["tools"]]
    state = start_sim()[0].unwrapped.scenario.state
    env = gym.make(REAL, world=EXAMPLE, functions=dict.fromkeys(names, lambda **_: "ran"), read_state=lambda: state)
    env.reset()
    assert "not logged in" in env.step(call("show_order", token="guess", order_id=501))[0]


@pytest.mark.parametrize(
    ("checks", "tags", "answer", "credit"),
    [
        ([{"added": "tags"}] * 2, "xya", None, 0.5),
        ([{"added": "tags"}] * 2, "xyab", None, 1),
        ([{"added": "tags"}] * 2, "xyabc", None, 0.5),
        ([{"absent": "/tags/1"}], "x", None, 1),
        ([{"absent": "/tags/1"}], "y", None, 0),
        ([{"answer": True}], "xy", " Yes", 1),
        ([{"answer": "1.10"}], "xy", "1.1", 0),
        ([{"answer": 1.1}], "xy", "1.10", 1),
    ],
)
def test_partial_credit(checks, tags, answer, credit):
    assert (
        Task(id="t", task="", checks=checks).judge({"tags": ["x", "y"]}, {"tags": list(tags)}, Evidence(answer))[1]
        == credit
    )
