"""The `evaluation.py` of every generated task, which AppWorld's evaluator runs on the real databases.

`private_data` has checks as in a world file, with the names of AppWorld's model classes in place of table names.
"""

import json
from collections.abc import Iterator
from typing import Any


def evaluate(test: Any, private_data: Any, models: Any, **others: Any) -> None:
    """Run one test per check, and a test that nothing else has changed."""
    allowed = [pointer.split("/")[1:] for pointer in private_data.may_change]
    for check in private_data.checks:
        with test(check["name"]):
            if "answer" in check:
                test.answer(json.loads(models.end.supervisor.Task.first().answer), check["answer"])
            elif "added" in check:
                added, wanted = models.changed_records(check["added"])[0], check["matching"].items()
                ids = [row.id for row in added if all(getattr(row, key) == value for key, value in wanted)]
                test.case(len(ids), ">", 0)
                allowed.append([check["added"], str(ids[0])])
            else:
                path = (check.get("path") or check["absent"]).split("/")[1:]
                allowed.append(path)
                app, model = path[0].split(".")
                record = models.end[app][model].by_id(int(path[1]))
                test.case(getattr(record, path[2]) if "path" in check else record, "==", check.get("equals"))
    with test(private_data.tidy):
        stray = [path for path in _changes(models) if not any(path[: len(prefix)] == prefix for prefix in allowed)]
        test.case(stray, "==", [])


def _changes(models: Any) -> Iterator[list[str]]:
    for model in sorted(models.changed_model_names()):
        added, updated, removed = models.changed_records(model)
        yield from ([model, str(record.id)] for record in (*added, *removed))
        yield from ([model, str(row.id), name] for row in updated for name in models.changed_field_names(model, row.id))
