import subprocess
import sys

import pytest

from wmgym.core.jsondata import NOT_JSON, try_parse_json
from wmgym.core.worker.json_lines import JsonLinesProcess, NoReply, ReplyTimeout


def start(code):
    pipe = subprocess.PIPE
    return subprocess.Popen([sys.executable, "-I", "-S", "-u", "-c", code], stdin=pipe, stdout=pipe, stderr=pipe)


def test_messages_larger_than_a_pipe_make_the_round_trip():
    child = JsonLinesProcess(start("print(1)\nwhile True: print(input())"))
    assert child.receive() == 1
    for message in ({"text": "café\n"}, ["x" * 10**6]):
        assert child.request(message, timeout=60) == message
    child.close()
    with pytest.raises(NoReply, match="closed"):
        child.request(1)


@pytest.mark.parametrize("message", ["short", "x" * 10**6], ids=["no reply", "no reading"])
def test_a_stuck_process_times_out(message):
    with pytest.raises(ReplyTimeout):
        JsonLinesProcess(start("import time; time.sleep(60)")).request(message, timeout=0.1)


def test_a_crash_is_reported_and_close_returns_stderr():
    child = JsonLinesProcess(start("import sys; sys.stderr.write('out of luck')"))
    for _ in range(2):
        with pytest.raises(NoReply, match="ended"):
            child.request("x" * 10**6)
    assert child.close() == "out of luck"


def test_a_long_or_invalid_reply_is_refused():
    with pytest.raises(NoReply, match="over 100 bytes"):
        JsonLinesProcess(start("print('1' * 200)"), max_reply_bytes=100).receive()
    with pytest.raises(NoReply, match="not JSON"):
        JsonLinesProcess(start("print('hello')")).receive()
    assert JsonLinesProcess(start("print('hello')"), parse=try_parse_json).receive() is NOT_JSON


def test_the_process_is_killed_when_the_object_is_collected():
    process = start("input()")
    JsonLinesProcess(process)
    assert process.returncode is not None
