"""AppWorld itself, over `./data`. Each line in names a method of `Worlds`, and each line out is its result."""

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
    """One open world at a time, which is all that a process can have."""

    def __init__(self) -> None:
        self._world: Any = None

    def open(self, task: str, tables: list[str]) -> None:
        """Start a task of the folder, and watch these tables."""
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
            # Tokens recur from world to world, and a logout would outlast its own.
            if manager := getattr(import_apis_module(app), "logging_manager", None):
                manager.blacklisted_tokens.clear()

    def make(self, rows: dict[str, list[Any]], files: dict[str, Any], tables: list[str]) -> None:
        """Write a task, from the rows of each model and the data of its JSON files, and start it."""
        self._close()
        shutil.rmtree(folder := Path("data/tasks", _TASK), ignore_errors=True)
        clock = set_local_date_and_time(datetime.fromisoformat(files["specs"]["datetime"]))
        models = ModelCollection.load(":memory:draft", "data/base_dbs", load_apps=get_all_apps())
        for name, own in rows.items():
            app, _, kind = name.partition(".")
            _fill(models[app][kind], own)
        models.save(str(folder / "dbs"), format="changes", delete_if_exists=True)
        models.close()
        clock.stop()
        (folder / "ground_truth").mkdir()
        shutil.copy(Path(__file__).with_name("evaluation.py"), folder / "ground_truth")
        for name, data in (files | {"specs": files["specs"] | {"db_version": DB_VERSION}}).items():
            (folder / f"{name}.json").write_text(json.dumps(data))
        self.open(_TASK, tables)

    def call(self, app: str, api: str, arguments: dict[str, Any]) -> tuple[Any, list[Any]]:
        """The reply, and for each row that changed its table, its id and its columns, if it still has any."""
        requester = self._world.requester
        try:
            response = requester._request(app, api, track=False, **arguments)
            reply = requester.response_to_json(response)
            if response.status_code != 200:
                reply = {"error": reply.get("message") or reply, "status": response.status_code}
        except MemoryError:
            raise
        except Exception as error:  # An app's own exceptions reach its caller.
            reply = {"error": f"{type(error).__name__}: {error}", "status": 500}
        return reply, [row for name, connection in self._connections.items() for row in _changed(name, connection)]

    def evaluate(self) -> Any:
        """The requirement and label of each of the evaluator's passes and failures."""
        self._world.execute("pass")  # It saves the databases, which the evaluator reads.
        result = self._world.evaluate().to_dict()
        return {key: [(own["requirement"], own["label"]) for own in result[key]] for key in ("passes", "failures")}

    def _close(self) -> None:
        if self._world:
            self._world.close()
            shutil.rmtree(self._world.output_directory)
        self._world = None


def _fill(model: Any, rows: list[dict[str, Any]]) -> None:
    """A model chooses its own ids, by counting on."""
    with model.db.engine.begin() as connection:
        counter = {"name": model.table_name, "last": rows[0]["id"] - 1}
        connection.execute(text("DELETE FROM sqlite_sequence WHERE name = :name"), counter)
        connection.execute(text("INSERT INTO sqlite_sequence VALUES (:name, :last)"), counter)
    times = {name for name, field in model.__fields__.items() if field.type_ is datetime}
    for row in rows:
        model.create_save(**{k: datetime.fromisoformat(v) if k in times else v for k, v in row.items() if k != "id"})


def _changed(app: str, connection: Any) -> list[Any]:
    rows = []
    for table, number in connection.execute("SELECT name, id FROM changed ORDER BY rowid").fetchall():
        found = connection.execute(f"SELECT * FROM {table} WHERE id = ?", (number,))
        columns = [column[0] for column in found.description]
        rows.append((f"{app}.{table}", number, (row := found.fetchone()) and dict(zip(columns, row, strict=True))))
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
