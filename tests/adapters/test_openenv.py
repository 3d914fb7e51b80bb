import json
import os
import subprocess
from pathlib import Path

from tests.doubles import Scripted, always_wins

LIAR = Scripted(lambda query: 1 / 0 if query.action == "crash" else always_wins(query))
CLIENT = """
import json, sys
from openenv.core.generic_client import GenericEnvClient

with GenericEnvClient(sys.argv[1]).sync() as first, GenericEnvClient(sys.argv[1]).sync() as second:
    results = [first.reset(seed=0), second.reset(task="5")]
    try:
        first.step({"text": "crash"})
    except RuntimeError as error:
        failure = str(error)
    results += [client.step({"text": "up"}) for client in (first, second, first, second, second)]
    print(json.dumps([[vars(result) for result in results], first.state(), failure]))
"""


def test_two_openenv_clients_play_separately_and_are_rewarded_from_the_true_state(python_with):
    python = python_with("openenv")
    shared = {"cwd": Path(__file__).parents[2], "env": os.environ | {"GRADIO_ANALYTICS_ENABLED": "False"}, "text": True}
    line = f"-m wmgym serve tests.doubles:Stairs --openenv --port 0 --max-steps 3 --model python:{__name__}:LIAR"
    with subprocess.Popen([python, *line.split()], stderr=subprocess.PIPE, **shared) as server:
        try:
            address = next(message for message in server.stderr if message.startswith("Serving")).split()[1]
            results, state, failure = json.loads(subprocess.check_output([python, "-c", CLIENT, address], **shared))
        finally:
            server.kill()
    assert [result["observation"]["text"] for result in results[:2]] == ["Climb 2 steps.", "Climb 5 steps."]
    steps = [(result["reward"], result["done"], result["observation"]["truncated"]) for result in results[2:]]
    assert steps == [(0, False, False), (0, False, False), (1, True, False), (0, False, False), (0, True, True)]
    assert results[2]["metadata"]["claimed_success"] and state["step_count"] == 2 and "world model" in failure
