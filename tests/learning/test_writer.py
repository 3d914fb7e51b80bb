"""`--writer`, on examples of the test's own, so that nothing here depends on what the search finds."""

import json

import gymnasium as gym
import pytest

from tests.language.build import situation
from tests.learning.lockers import call, records, scramble, tool, write_world
from wmgym.learning.examples import Example
from wmgym.learning.learner import Learned
from wmgym.learning.writer import REPAIRS, Writer
from wmgym.models.program import NOT_LEARNED
from wmgym.programs.language import const
from wmgym.programs.program import Case, ProgramFile, ToolProgram
from wmgym.programs.sandboxed import CodeFailed, CodeStopped, PythonRunner

pytestmark = pytest.mark.needs("bwrap")

RECORDS = records(0)
RIGHT = """
def tool(arguments, records):
    label = records["lockers"][arguments["locker"]]["label"]
    return {"code": "".join(chr(ord(letter) ^ 1) for letter in label[::-2])}
"""
WRONG = RIGHT.replace("[::-2]", "[::2]")
ENDLESS = "def tool(arguments, records):\n    while True:\n        pass"


def example(locker, held_out):
    reply = json.dumps({"code": scramble(RECORDS["lockers"][locker]["label"])})
    state = situation(RECORDS, locker=locker)
    return Example(
        situation=state, observation=reply, patch=(), after=RECORDS, refused=False, kind="code", held_out=held_out
    )


TRAINING, HELD_OUT = [example(f"L{n}", False) for n in range(8)], [example(f"L{n}", True) for n in range(8, 12)]


def improve(server, *sources, searched_right=0):
    """Return the programs that the writer makes if the model answers with these sources, and then with the last."""
    *server.faults, last = (f"Here it is.\n```python\n{source}\n```" for source in sources)
    server.answer = lambda body: last
    searched = ToolProgram(cases=(Case(reply=const({"code": "?"})),), held_out=4, right=searched_right)
    file = ProgramFile(target="Tools", tools={"scramble": searched})
    learned = Learned(file, {"scramble": TRAINING + HELD_OUT}, [{"function": tool("scramble")}], 12)
    return list(Writer(server.model, {}).improve(learned, lambda line: None))


def test_code_is_repaired_from_counterexamples_and_then_answers_on_other_records(server, tmp_path):
    [file] = improve(server, "def tool(:", WRONG, RIGHT)
    first, syntax, counterexamples = (request["messages"][-1]["content"] for request in server.requests)
    assert "SyntaxError" in syntax and scramble("amber0") in counterexamples and "Your function gave" in counterexamples
    assert not any(json.loads(each.observation)["code"] in first + syntax + counterexamples for each in HELD_OUT)
    assert (file.tools["scramble"].python.strip(), file.tools["scramble"].right) == (RIGHT.strip(), 4)

    file.write(tmp_path / "programs.json")
    world = write_world(tmp_path / "world.json", start=50, tools=["scramble"])
    env = gym.make("wmgym/Tools-Sim-v0", world=world, model=f"program:{tmp_path / 'programs.json'}")
    env.reset()
    assert json.loads(env.step(call("scramble", locker="L50"))[0]) == {"code": scramble("cedar1850")}
    assert NOT_LEARNED in env.step(call("scramble", locker="L0"))[0]


def test_code_that_only_memorises_the_examples_is_dropped(server):
    replies = {each.situation.arguments["locker"]: each.observation for each in TRAINING}
    assert improve(server, f"def tool(arguments, records):\n    return {replies}[arguments['locker']]") == []
    assert len(server.requests) == 1


@pytest.mark.parametrize(("searched_right", "kept"), [(2, 1), (3, 0)])
def test_code_is_kept_only_if_it_beats_the_search(server, searched_right, kept):
    three_of_four = RIGHT.replace("    return", "    assert arguments['locker'] != 'L9'\n    return")
    assert len(improve(server, three_of_four, searched_right=searched_right)) == kept


def test_the_writer_skips_an_exact_tool_and_gives_up_on_a_hopeless_one(server):
    assert improve(server, RIGHT, searched_right=4) == [] == server.requests
    assert improve(server, "I cannot.") == [] and len(server.requests) == 1 + REPAIRS


def test_an_endless_loop_is_cut_off_and_repaired(server):
    [file] = improve(server, ENDLESS, RIGHT)
    assert "was stopped" in server.requests[1]["messages"][-1]["content"] and file.tools["scramble"].right == 4


@pytest.fixture(scope="module")
def runner():
    python_runner = PythonRunner()
    yield python_runner
    python_runner.close()


def run(runner, body, state=RECORDS, **arguments):
    return runner.run(f"import os, sys\ndef tool(arguments, records):\n    {body}", situation(state, **arguments))


def test_code_can_neither_read_nor_write_a_file_outside(runner, tmp_path):
    (tmp_path / "private").write_text("secret")
    for body in ("return open(arguments['file']).read()", "open(arguments['file'], 'w').write('changed')"):
        with pytest.raises(CodeFailed, match="FileNotFoundError"):
            run(runner, body, file=str(tmp_path / "private"))
    assert (tmp_path / "private").read_text() == "secret"


def test_code_cannot_reach_a_server(runner, server):
    body = "import socket; socket.create_connection(('127.0.0.1', arguments['port']))"
    with pytest.raises(CodeFailed, match="PermissionError"):
        run(runner, body, port=server.server_port)


@pytest.mark.parametrize(
    ("body", "error", "cause"),
    [
        ("return bytearray(2**31)", CodeFailed, "MemoryError"),
        ("return {1, 2}", CodeFailed, "not JSON serializable"),
        ("return float('nan')", CodeFailed, "Out of range"),
        ("return input()", CodeFailed, "EOFError"),
        ("sys.exit(3)", CodeFailed, "SystemExit"),
        ("os._exit(0)", CodeStopped, "ended"),
    ],
)
def test_the_next_call_works_after_a_failure(runner, body, error, cause):
    with pytest.raises(error, match=cause):
        run(runner, body)
    assert run(runner, "os.write(1, b'1\\n'); print('x' * 10**6); return len(records['lockers'])").observation == "12"


def test_each_call_gets_its_own_records_and_returns_a_patch(runner):
    body = "records['lockers']['L1']['parcels'] += 1; return 'ok'"
    other = {"lockers": {"L1": {"parcels": 100}}}
    patches = [run(runner, body, state).patch for state in (RECORDS, RECORDS, other)]
    assert patches == [({"op": "replace", "path": "/lockers/L1/parcels", "value": value},) for value in (8, 8, 101)]
