"""The real AppWorld twin. It runs in a `Worker`, and AppWorld in a child of that."""

from __future__ import annotations

import json
import subprocess
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import mkdtemp

from wmgym.core.errors import ConfigError, EngineError
from wmgym.core.jsondata import make_patch, to_json
from wmgym.core.records import History, Json, Turn
from wmgym.envs.appworld.installation import GUEST, environment
from wmgym.envs.appworld.scenario import COMPLETE, ENDINGS, Assignment, ending
from wmgym.envs.appworld.shell import Programs
from wmgym.envs.appworld.tasks import Library
from wmgym.envs.common.tools.call import Call, is_error
from wmgym.envs.common.tools.world import TIDY

MEMORY_BYTES = 4 * 2**30
MAX_REPLY_CHARACTERS = 1_000_000
TASKS_PER_GUEST = 100
"""AppWorld keeps about a MiB of each task that it has opened, so its process is then replaced."""


class AppWorldEngine:
    """A turn's patch is what its call did to the engine's databases."""

    def __init__(self, library: Library, programs: Programs | None) -> None:
        self._library, self._programs = library, programs
        self._guest: _Guest | None = None

    def reset(self, task: str) -> str:
        """Start a task and return its words."""
        self._assignment = assignment = self._library.assignment(task)
        self._history, self._cells, tables = History(), History(), list(assignment.manual.tables)
        data = self._library.installation.folder / "data" if assignment.seeded else self._library.official
        if not (self._guest and self._guest.data == data and self._guest.tasks < TASKS_PER_GUEST):
            self._guest = _Guest(self._library.installation.python, data)
        self._guest.tasks += 1
        if assignment.seeded:
            self._guest.ask("make", *_as_appworld_has_it(assignment), tables)
        else:
            self._guest.ask("open", task.partition("/")[2], tables)
        return assignment.scenario.observation

    def step(self, action: str) -> Turn:
        """Run one call, or one cell of code."""
        if self._programs is None:
            return self._answer(action)
        turn = self._programs.run_now(self._assignment, self._cells, action, self._answer)
        self._cells = self._cells.append(turn)
        return turn

    def admissible_actions(self) -> list[str]:
        """There are none."""
        raise ConfigError("a tool world has no admissible actions; see info['tools']")

    def _answer(self, action: str) -> Turn:
        assignment, history, call = self._assignment, self._history, Call.parse(action)
        records = assignment.records(history)
        if not (turn := assignment.own_answer(history, action, records)):
            turn = self._called(action, call, records)
            if not assignment.local_answer(history, action, records):
                turn = replace(turn, notes=assignment.notes(history, call, records))
        elif call.name in ENDINGS and turn.checks:
            turn = self._judged(action, call, records)
        self._history = history.append(turn)
        return replace(turn, source="real")

    def _called(self, action: str, call: Call, records: Json) -> Turn:
        assert self._guest
        api = self._assignment.manual.apis[call.name]
        arguments = {name: own for name, own in call.arguments.items() if name in api.parameters["properties"]}
        reply, rows = self._guest.ask("call", api.app, api.doc["api_name"], arguments)
        patch = (
            *self._patch(rows, records),
            *(() if is_error(reply) else self._assignment.session_patch(call, reply, records)),
        )
        if len(text := to_json(reply)) > MAX_REPLY_CHARACTERS:
            text = to_json({"error": f"the result is over {MAX_REPLY_CHARACTERS:,} characters", "status": 413})
        return Turn(action=action, observation=text, patch=patch)

    def _patch(self, rows: list[Json], records: Json) -> Iterator[Json]:
        for table, number, row in rows:
            before = {key: own for key in [str(number)] if (own := records[table].get(key))}
            after = {str(number): self._assignment.manual.tables[table].record(row)} if row else {}
            yield from make_patch(before, after, (table,))

    def _judged(self, action: str, call: Call, records: Json) -> Turn:
        """Each failure costs a share: one over the tests that doing nothing fails."""
        assert self._guest
        if is_error(json.loads((refusal := self._called(action, Call(COMPLETE, call.arguments), records)).observation)):
            return refusal
        tests = self._guest.ask("evaluate")
        verdicts = {" ".join(name.split()): key == "passes" for key, own in tests.items() for name, _ in own}
        needed = sum(label == "no_op_fail" for own in tests.values() for _, label in own)
        return ending(action, verdicts, max(0.0, 1 - len(tests["failures"]) / max(needed, 1)))


class _Guest:
    """AppWorld's process. It reads a data folder through links, and writes in a folder that goes with the worker's."""

    def __init__(self, python: Path, data: Path) -> None:
        self.data, self.tasks, root = data, 0, Path(mkdtemp())
        (root / "data").mkdir()
        for part in data.iterdir():
            (root / "data" / part.name).symlink_to(part)
        self._errors = root / "errors.txt"
        with self._errors.open("w") as errors:
            command: list[str | Path] = [python, "-P", GUEST / "worlds.py", str(MEMORY_BYTES)]
            pipe = subprocess.PIPE
            self._process = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=errors, cwd=root, env=environment()
            )

    def ask(self, *request: Json) -> Json:
        assert self._process.stdin and self._process.stdout
        self._process.stdin.write(json.dumps(request).encode() + b"\n")
        self._process.stdin.flush()
        if not (line := self._process.stdout.readline()):
            raise EngineError(f"AppWorld failed: {' '.join(self._errors.read_text(errors='replace').split())[-300:]}")
        return json.loads(line)

    def __del__(self) -> None:
        self._process.kill()
        self._process.wait()


def _as_appworld_has_it(assignment: Assignment) -> tuple[Json, Json]:
    """A generated task's rows by model, and its JSON files."""

    def by_model(place: str) -> str:
        start, table, rest = ("/", *place[1:].partition("/")[::2]) if place.startswith("/") else ("", place, "")
        return f"{start}{table.partition('.')[0]}.{assignment.manual.tables[table].model}{'/' * bool(rest)}{rest}"

    task, start = assignment.task, assignment.world.state
    checks = [check.model_dump(exclude_unset=True) for check in task.checks]
    checks = [own | {key: by_model(own[key]) for key in own.keys() & {"added", "path", "absent"}} for own in checks]
    idle = task.judge(start, start, None, ())[0]
    return {by_model(table): rows for table, rows in assignment.seeded.items()}, {
        "specs": assignment.specs,
        "ground_truth/metadata": {
            "mode": "minimal",
            "difficulty": 1,
            "num_apps": 1,
            "num_apis": 1,
            "num_solution_code_lines": 1,
        },
        "ground_truth/public_data": {},
        "ground_truth/private_data": {"checks": checks, "may_change": [*map(by_model, task.may_change)], "tidy": TIDY},
        "ground_truth/answer": None,
        "ground_truth/test_data": [
            {"requirement": name, "label": "no_op_pass" if own else "no_op_fail"} for name, own in idle.items()
        ],
    }
