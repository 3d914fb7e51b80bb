"""The `evaluation.py` of every generated task, which AppWorld's evaluator runs on its own databases.

Its private data has the checks of a world file, with the names of AppWorld's models for those of their tables.
"""

import json
from collections.abc import Iterator
from typing import Any


def evaluate(test: Any, private_data: Any, models: Any, **others: Any) -> None:
    """One test for each check, and one that nothing else has changed."""
    allowed = [pointer.split("/")[1:] for pointer in private_data.may_change]
    for check in private_data.checks:
        with test(check["name"]):
            if "answer" in check:
                test.answer(json.loads(models.end.supervisor.Task.first().answer), check["answer"])
            elif "added" in check:
                added, wanted = models.changed_records(check["added"])[0], check["matching"].items()
                fitting = [own.id for own in added if all(getattr(own, key) == value for key, value in wanted)]
                test.case(len(fitting), ">", 0)
                allowed.append([check["added"], str(fitting[0])])
            else:
                allowed.append(place := (check.get("path") or check["absent"]).split("/")[1:])
                app, model = place[0].split(".")
                record = models.end[app][model].by_id(int(place[1]))
                test.case(getattr(record, place[2]) if "path" in check else record, "==", check.get("equals"))
    with test(private_data.tidy):
        test.case(
            [place for place in _changes(models) if not any(place[: len(own)] == own for own in allowed)], "==", []
        )


def _changes(models: Any) -> Iterator[list[str]]:
    for model in sorted(models.changed_model_names()):
        added, updated, removed = models.changed_records(model)
        yield from ([model, str(record.id)] for record in (*added, *removed))
        yield from ([model, str(own.id), name] for own in updated for name in models.changed_field_names(model, own.id))
