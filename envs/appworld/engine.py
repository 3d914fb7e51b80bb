"""The real twin of AppWorld. It runs in a worker process, and AppWorld itself runs in a child of that process."""

import json
from dataclasses import replace
from pathlib import Path
from subprocess import PIPE, Popen
from tempfile import mkdtemp

from wmgym.core.errors import EngineError
from wmgym.core.jsondata import make_patch, to_json
from wmgym.core.records import History, Json, Turn
from wmgym.core.worker.json_lines import JsonLinesProcess, NoReply
from wmgym.envs.appworld.installation import GUEST, environment
from wmgym.envs.appworld.scenario import COMPLETE, ENDINGS, AppWorldTask
from wmgym.envs.appworld.shell import CellRunner
from wmgym.envs.appworld.tasks import TaskLibrary, find_task
from wmgym.envs.common.tools.call import Call, is_error
from wmgym.envs.common.tools.scenario import final_turn
from wmgym.envs.common.tools.target import ToolEngine
from wmgym.envs.common.tools.world import NO_OTHER_CHANGES, Evidence

MEMORY_BYTES = 4 * 2**30
MAX_REPLY_CHARACTERS = 1_000_000
TASKS_PER_GUEST = 100
"""AppWorld leaks about 1 MiB for each task that it opens, so its process is replaced after this many tasks."""


class AppWorldEngine(ToolEngine):
    """A turn's patch is the change that its call made to AppWorld's databases."""

    def __init__(self, library: TaskLibrary, cell_runner: CellRunner | None) -> None:
        self._library, self._cell_runner = library, cell_runner
        self._guest: _GuestProcess | None = None

    def reset(self, task: str) -> str:
        self._task = find_task(self._library, task)
        self._calls, self._cells = History(), History()
        data = self._library.installation.folder / "data" if self._task.generated_rows else self._library.official_data
        if not (self._guest and self._guest.data == data and self._guest.tasks_opened < TASKS_PER_GUEST):
            self._guest = _GuestProcess(self._library.installation.python, data)
        self._guest.tasks_opened += 1
        tables = list(self._task.manual.tables)
        if self._task.generated_rows:
            rows = {_with_model_name(self._task, table): rows for table, rows in self._task.generated_rows.items()}
            self._guest.request("make", rows, _task_files(self._task), tables)
        else:
            self._guest.request("open", task.partition("/")[2], tables)
        return self._task.scenario.observation

    def step(self, action: str) -> Turn:
        """Run one call, or one cell of code."""
        if self._cell_runner is None:
            return self._answer(action)
        turn = self._cell_runner.run_blocking(self._task, self._cells, action, self._answer)
        self._cells = self._cells.append(turn)
        return turn

    def _answer(self, action: str) -> Turn:
        call = Call.parse(action)
        records = self._task.records(self._calls)
        turn = self._task.answer_without_tool(self._calls, action, records)
        if turn is None:
            turn = self._call_api(action, call, records)
            if not self._task.local_answer(self._calls, action, records):
                turn = replace(turn, notes=self._task.notes(self._calls, call, records))
        elif call.name in ENDINGS and turn.checks:
            turn = self._evaluate(action, call, records)
        self._calls = self._calls.append(turn)
        return replace(turn, source="real")

    def _call_api(self, action: str, call: Call, records: Json) -> Turn:
        assert self._guest
        api = self._task.manual.apis[call.name]
        arguments = {name: value for name, value in call.arguments.items() if name in api.parameters["properties"]}
        reply, changed_rows = self._guest.request("call", api.app, api.doc["api_name"], arguments)
        patch: list[Json] = []
        for table, row_id, row in changed_rows:
            key = str(row_id)
            before = {key: records[table][key]} if records[table].get(key) else {}
            after = {key: self._task.manual.tables[table].to_record(row)} if row else {}
            patch += make_patch(before, after, (table,))
        if not is_error(reply):
            patch += self._task.session_patch(call, reply, records)
        text = to_json(reply)
        if len(text) > MAX_REPLY_CHARACTERS:
            text = to_json({"error": f"the result is over {MAX_REPLY_CHARACTERS:,} characters", "status": 413})
        return Turn(action=action, observation=text, patch=tuple(patch))

    def _evaluate(self, action: str, call: Call, records: Json) -> Turn:
        """Run AppWorld's evaluator. The credit is `1 - failed / n`, where an idle agent fails `n` tests."""
        assert self._guest
        completion = self._call_api(action, Call(COMPLETE, call.arguments), records)
        if is_error(json.loads(completion.observation)):
            return completion
        results = self._guest.request("evaluate")
        verdicts = {" ".join(name.split()): key == "passes" for key, tests in results.items() for name, _ in tests}
        failed_when_idle = sum(label == "no_op_fail" for tests in results.values() for _, label in tests)
        return final_turn(action, verdicts, max(0.0, 1 - len(results["failures"]) / max(failed_when_idle, 1)))


class _GuestProcess:
    """Runs `guest/worlds.py`. It reads `data` through links, and writes only in the worker's temporary folder."""

    def __init__(self, python: Path, data: Path) -> None:
        self.data = data
        self.tasks_opened = 0
        root = Path(mkdtemp())
        (root / "data").mkdir()
        for part in data.iterdir():
            (root / "data" / part.name).symlink_to(part)
        self._log = root / "errors.txt"
        with self._log.open("w") as log:
            command: list[str | Path] = [python, "-P", GUEST / "worlds.py", str(MEMORY_BYTES)]
            process = Popen(command, stdin=PIPE, stdout=PIPE, stderr=log, cwd=root, env=environment())
        self._process = JsonLinesProcess(process)

    def request(self, method: str, *arguments: Json) -> Json:
        try:
            return self._process.request([method, *arguments])
        except NoReply:
            log = " ".join(self._log.read_text(errors="replace").split())
            raise EngineError(f"AppWorld failed: {log[-300:]}") from None


def _with_model_name(task: AppWorldTask, path: str) -> str:
    """Replace the table in `app.table` or `/app.table/id/column` with the name of AppWorld's model class."""
    table = path.removeprefix("/").partition("/")[0]
    return path.replace(table, f"{table.partition('.')[0]}.{task.manual.tables[table].model}", 1)


def _task_files(tool_task: AppWorldTask) -> Json:
    """Return the contents of the JSON files that AppWorld needs for a generated task."""
    task, records = tool_task.task, tool_task.world.state
    checks = [check.model_dump(exclude_unset=True) for check in task.checks]
    for check in checks:
        for key in check.keys() & {"added", "path", "absent"}:
            check[key] = _with_model_name(tool_task, check[key])
    may_change = [_with_model_name(tool_task, path) for path in task.may_change]
    idle_verdicts, _ = task.judge(records, records, Evidence())
    metadata = {"mode": "minimal", "difficulty": 1, "num_apps": 1, "num_apis": 1, "num_solution_code_lines": 1}
    return {
        "specs": tool_task.specs,
        "ground_truth/metadata": metadata,
        "ground_truth/public_data": {},
        "ground_truth/private_data": {"checks": checks, "may_change": may_change, "tidy": NO_OTHER_CHANGES},
        "ground_truth/answer": None,
        "ground_truth/test_data": [
            {"requirement": name, "label": "no_op_pass" if passed else "no_op_fail"}
            for name, passed in idle_verdicts.items()
        ],
    }
