import json
import os
import subprocess
from pathlib import Path

from tests.servers import streamed

ROOT = Path(__file__).parents[2]


def test_vf_eval_plays_the_task_set_and_a_false_claim_pays_nothing(python_with, server, tmp_path):
    python = python_with("verifiers")

    server.answer = lambda body: streamed("Action: up" if "Climb 2" in json.dumps(body["messages"]) else "Action: wait")
    taskset = "--env.taskset.target tests.doubles:Stairs --env.taskset.max-steps 2"
    taskset += " --env.taskset.world-model python:tests.adapters.test_openenv:LIAR"
    # By default, vf-eval calls a hosted model and uploads the results.
    local = f"--no-push --client.base-url {server.model.partition('@')[2]} --client.api-key-var NO_KEY --model m"
    line = f"wmgym-verifiers {taskset} {local} -n 2 --no-rich --output-dir {tmp_path}"
    variables = {"PYTHONPATH": str(ROOT), "PATH": f"{ROOT / '.venv/bin'}:{os.environ['PATH']}", "HOME": str(tmp_path)}
    done = subprocess.run(
        [python.with_name("vf-eval"), *line.split()],
        cwd=tmp_path,
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    [file] = tmp_path.glob("*/traces.jsonl")
    traces = [json.loads(line)["traces"][0] for line in file.read_text().splitlines()]
    rewards = {trace["task"]["data"]["id"]: trace["rewards"]["true_state"]["score"] for trace in traces}
    assert rewards == {"2": 1, "3": 0}
    assert len(server.requests) == 4 and "You win." not in json.dumps(server.requests)
