import gzip
import json

import gymnasium as gym

from tests.doubles import Scripted
from tests.envs.tools.shop import call
from wmgym import Prediction


def test_every_api_loads_and_takes_the_calls_that_agents_made(test_data):
    folder, model = test_data / "stabletoolbench", Scripted(lambda query: Prediction(observation="{}"))
    env = gym.make("wmgym/StableToolBench-Sim-v0", data=folder / "queries", model=model).unwrapped
    queries = [
        query for path in (folder / "queries").iterdir() for query in json.loads(gzip.decompress(path.read_bytes()))
    ]
    apis = {(api["category_name"], api["tool_name"], api["api_name"]) for query in queries for api in query["api_list"]}
    offered = {tool["function"]["name"] for task in env.tasks for tool in env.reset(options={"task": task})[1]["tools"]}
    assert (len(env.tasks), len(apis)) == (765, 2490) and {env.target.virtual_call(*api)[1] for api in apis} <= offered
    for path in (folder / "example_answers").glob("*DFS*"):
        env.reset(options={"task": f"G1_instruction/{path.name.partition('_')[0]}"})
        messages = json.loads(path.read_text())["answer_generation"]["train_messages"][-1]
        first = next(
            message.get("function_call") or message["tool_calls"][0]["function"]
            for message in messages
            if message.get("function_call") or message.get("tool_calls")
        )
        assert env.step(json.dumps(first))[4]["source"] == "model"
        assert env.step(call("final_answer"))[1:3] == (0, True)
