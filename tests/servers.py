"""Chat servers on loopback: a scripted one that can misbehave, and `transformers serve`."""

import json
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.request import urlopen

from tests.doubles import climb


def completion(content, finish_reason="stop", tokens=5, **fields):
    message = {"role": "assistant", "content": content, **fields}
    choice = {"index": 0, "message": message, "finish_reason": finish_reason}
    return {"choices": [choice], "usage": {"prompt_tokens": 10, "completion_tokens": tokens}}


def status(code, message="sorry", **headers):
    return lambda handler: handler.reply(code, {"error": {"message": message}}, headers)


def streamed(content):
    def send(handler):
        handler.send_response(200)
        handler.send_header("Content-Type", "text/event-stream")
        handler.end_headers()
        choice = {"index": 0, "delta": {"role": "assistant", "content": content}, "finish_reason": "stop"}
        chunk = {"id": "1", "object": "chat.completion.chunk", "created": 0, "model": "m", "choices": [choice]}
        handler.wfile.write(f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode())

    return send


def hang(handler):
    handler.server.closing.wait(30)


def drop(handler):
    handler.connection.shutdown(socket.SHUT_RDWR)


def trickle(handler):
    handler.send_response(200)
    handler.end_headers()
    while not handler.server.closing.wait(0.05):
        handler.wfile.write(b" ")


def stairs(body):
    """Return the true answer to the plain prompt of `Stairs`."""
    system, *turns = (message["content"] for message in body["messages"])
    observation, outcome = climb(int(system.split()[-2]), turns[::2])
    return observation + ("" if outcome == "ongoing" else f" [{outcome.upper()}]")


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with server.lock:
            server.requests.append(body | {"key": self.headers["Authorization"], "at": time.monotonic()})
            server.busy += 1
            server.busiest = max(server.busiest, server.busy)
            fault = server.faults.pop(0) if server.faults else None
        answer = fault or server.answer(body)
        with server.lock:
            server.busy -= 1
        with suppress(OSError):
            if callable(answer):
                answer(self)
            else:
                self.reply(200, completion(answer) if isinstance(answer, str) else answer)

    def reply(self, code, document, headers=None):
        data = json.dumps(document).encode()
        self.send_response(code)
        for name, value in (
            {"Content-Type": "application/json", "Content-Length": len(data)} | (headers or {})
        ).items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


class ScriptedServer(ThreadingHTTPServer):
    """Sends its `faults` first, and then `answer(body)`. Each is a text, a JSON body or a function of the handler."""

    request_queue_size = 128

    def __init__(self, answer=stairs):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer, self.faults, self.requests = answer, [], []
        self.lock, self.closing, self.busy, self.busiest = threading.Lock(), threading.Event(), 0, 0
        self.model = f"openai:scripted@http://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


@contextmanager
def transformers_serve(checkpoint, log):
    """Start a real server, and yield its model string."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [Path(sys.executable).with_name("transformers"), "serve", checkpoint, "--device", "cpu"]
    with (
        log.open("w") as output,
        subprocess.Popen(
            [*command, "--host", "127.0.0.1", "--port", str(port)], stdout=output, stderr=output
        ) as server,
    ):
        try:
            deadline = time.monotonic() + 300
            while not _is_up(port):
                assert server.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.2)
            yield f"openai:{checkpoint}@http://127.0.0.1:{port}/v1"
        finally:
            server.terminate()


def _is_up(port):
    with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/health", timeout=5):
        return True
    return False
