"""Runs AppWorld on `./data`. Each input line calls a method of `Worlds`, and each output line is its result."""

import json
import os
import resource
import shutil
import sys
from datetime import datetime
from pathlib import Path
from typing import Any

from appworld import AppWorld
from appworld.apps import get_all_apps
from appworld.apps.api_lib import set_local_date_and_time
from appworld.collections.models import ModelCollection
from appworld.common.constants import DB_VERSION
from appworld.common.utils import import_apis_module
from sqlalchemy import text

_TASK = "generated_1"


class Worlds:
    """Holds one open world at a time, because AppWorld allows only one per process."""

    def __init__(self) -> None:
        self._world: Any = None

    def open(self, task: str, tables: list[str]) -> None:
        """Start a task of the data folder, and add triggers that log each changed row of these tables."""
        self._close()
        self._world = AppWorld(task_id=task, experiment_name="wmgym", raise_on_failure=False)
        self._connections = {}
        for app, table in (name.split(".") for name in tables):
            self._connections[app] = connection = self._world.models[app].SQLModel.db.connection
            connection.execute("CREATE TEMP TABLE IF NOT EXISTS changed (name, id, UNIQUE (name, id))")
            for change, row in (("INSERT", "new"), ("UPDATE", "new"), ("DELETE", "old")):
                note = f"INSERT OR IGNORE INTO changed VALUES ('{table}', {row}.id)"
                connection.execute(f"CREATE TEMP TRIGGER {table}_{change} AFTER {change} ON {table} BEGIN {note}; END")
        for app in get_all_apps():
            # Different worlds issue the same tokens, so a logout would otherwise affect later worlds.
            if manager := getattr(import_apis_module(app), "logging_manager", None):
                manager.blacklisted_tokens.clear()

    def make(self, rows: dict[str, list[Any]], files: dict[str, Any], tables: list[str]) -> None:
        """Write a task, from the rows of each model and the data of its JSON files, and start it."""
        self._close()
        folder = Path("data/tasks", _TASK)
        shutil.rmtree(folder, ignore_errors=True)
        clock = set_local_date_and_time(datetime.fromisoformat(files["specs"]["datetime"]))
        models = ModelCollection.load(":memory:draft", "data/base_dbs", load_apps=get_all_apps())
        for name, model_rows in rows.items():
            app, _, kind = name.partition(".")
            _fill(models[app][kind], model_rows)
        models.save(str(folder / "dbs"), format="changes", delete_if_exists=True)
        models.close()
        clock.stop()
        (folder / "ground_truth").mkdir()
        shutil.copy(Path(__file__).with_name("evaluation.py"), folder / "ground_truth")
        for name, data in (files | {"specs": files["specs"] | {"db_version": DB_VERSION}}).items():
            (folder / f"{name}.json").write_text(json.dumps(data))
        self.open(_TASK, tables)

    def call(self, app: str, api: str, arguments: dict[str, Any]) -> tuple[Any, list[Any]]:
        """Return the reply, and (table, id, columns) for each changed row. A deleted row has `None` as its columns."""
        requester = self._world.requester
        try:
            response = requester._request(app, api, track=False, **arguments)
            reply = requester.response_to_json(response)
            if response.status_code != 200:
                reply = {"error": reply.get("message") or reply, "status": response.status_code}
        except MemoryError:
            raise
        except Exception as error:  # AppWorld passes an app's exceptions on to the caller.
            reply = {"error": f"{type(error).__name__}: {error}", "status": 500}
        return reply, [
            row for name, connection in self._connections.items() for row in _pop_changed_rows(name, connection)
        ]

    def evaluate(self) -> Any:
        """Return the (requirement, label) pairs of the evaluator's passed and failed tests."""
        self._world.execute("pass")  # This saves the databases, which the evaluator reads.
        result = self._world.evaluate().to_dict()
        return {key: [(test["requirement"], test["label"]) for test in result[key]] for key in ("passes", "failures")}

    def _close(self) -> None:
        if self._world:
            self._world.close()
            shutil.rmtree(self._world.output_directory)
        self._world = None


def _fill(model: Any, rows: list[dict[str, Any]]) -> None:
    """Insert the rows. AppWorld assigns the ids, so first set its counter to just before the first id."""
    with model.db.engine.begin() as connection:
        counter = {"name": model.table_name, "last": rows[0]["id"] - 1}
        connection.execute(text("DELETE FROM sqlite_sequence WHERE name = :name"), counter)
        connection.execute(text("INSERT INTO sqlite_sequence VALUES (:name, :last)"), counter)
    times = {name for name, field in model.__fields__.items() if field.type_ is datetime}
    for row in rows:
        model.create_save(**{k: datetime.fromisoformat(v) if k in times else v for k, v in row.items() if k != "id"})


def _pop_changed_rows(app: str, connection: Any) -> list[Any]:
    rows = []
    for table, number in connection.execute("SELECT name, id FROM changed ORDER BY rowid").fetchall():
        cursor = connection.execute(f"SELECT * FROM {table} WHERE id = ?", (number,))
        columns = [column[0] for column in cursor.description]
        row = cursor.fetchone()
        rows.append((f"{app}.{table}", number, row and dict(zip(columns, row, strict=True))))
    if rows:
        connection.execute("DELETE FROM changed")
        connection.commit()
    return rows


def serve(memory: int) -> None:
    """Answer until the input ends. An exception ends the process."""
    outgoing, worlds = os.fdopen(os.dup(1), "w"), Worlds()
    os.dup2(2, 1)
    resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
    for method, *arguments in map(json.loads, sys.stdin):
        print(json.dumps(getattr(worlds, method)(*arguments)), file=outgoing, flush=True)


if __name__ == "__main__":
    serve(int(sys.argv[1]))
