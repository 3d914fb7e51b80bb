"""Creates empty databases in `./data`, and writes the apps' APIs and tables to `./manual.json`.

This data derives from AppWorld's protected files, so it is created on the user's machine and stays there.
"""

import json
import sys
from datetime import datetime
from pathlib import Path
from types import CodeType
from typing import Any

from appworld.api_docs import prepare_api_docs
from appworld.apps import get_all_apps
from appworld.apps.api_lib import CompanyNotifier, set_local_date_and_time
from appworld.collections.apis import ApiCollection
from appworld.collections.models import ModelCollection
from appworld.common.constants import CANARY_STRING
from appworld.common.utils import get_name_to_apis, modelize

_NOBODY = "nobody@example.com"


def survey(now: datetime) -> None:
    """Write both. `now` is the time of every generated task."""
    set_local_date_and_time(now)
    models = ModelCollection.load(":memory:base", load_apps=get_all_apps(), create_db=True)
    Path("data/api_docs/standard").mkdir(parents=True)
    apis = {}
    for app in get_all_apps(skip_admin=True):
        docs, functions = prepare_api_docs(app), get_name_to_apis(app)
        by_name = {doc["api_name"]: doc | {"canary_string": CANARY_STRING} for doc in docs}
        Path(f"data/api_docs/standard/{app}.json").write_text(json.dumps(by_name))
        for doc in docs:
            models.api_docs.ApiDoc.create_save(app_name_=app, **{k: v for k, v in doc.items() if k != "app_name"})
            tables = _tables_in(functions[doc["api_name"]], _classes(models, app), app)
            apis[f"{app}__{doc['api_name']}"] = doc | {"tables": tables}
    apps_with_login = get_all_apps(skip_admin=True, skip_api_docs=True, skip_supervisor=True)
    for app in apps_with_login:
        # These accounts send the receipts and verification codes.
        CompanyNotifier(app.replace("_", " ").title()).create_accounts(skip_if_exists=True)
    models.save("data/base_dbs", format="full", delete_if_exists=True)
    tables_by_name = {
        f"{app}.{model.table_name}": _table(model, _classes(models, app), app)
        for app in get_all_apps(skip_api_docs=True)
        for model in _classes(models, app).values()
    }
    _, requester = ApiCollection.load(":memory:probe", "data/base_dbs", load_apps=get_all_apps())

    def refusal(app: str, api: str, **arguments: str) -> dict[str, Any]:
        response = requester._request(app, api, raise_on_failure=False, **arguments)
        return {"error": response.json()["message"], "status": response.status_code}

    manual = {
        "apis": apis,
        "tables": tables_by_name,
        "apps": requester.request("api_docs", "show_app_descriptions"),
        "bad_token": {app: refusal(app, "show_account", access_token="none") for app in apps_with_login},
        "bad_password": refusal("venmo", "login", username=_NOBODY, password=_NOBODY),
    }
    Path("manual.json").write_text(json.dumps(manual, default=datetime.isoformat))
    ApiCollection.close_all()


def _classes(models: Any, app: str) -> dict[str, Any]:
    return {name: model for name, model in models[app].items() if name != "SQLModel"}


def _table(model: Any, known: dict[str, Any], app: str) -> dict[str, Any]:
    links = {}
    columns = [column.name for column in model.__table__.columns if column.name not in ("id", "record_hash")]
    for column in columns:
        kind, _, suffix = model.field_mapping().get(column, column).rpartition("_")
        if suffix in ("id", "ids") and modelize(kind) in known:
            links[column] = f"{app}.{known[modelize(kind)].table_name}"
    return {
        "model": model.__name__,
        "defaults": {column: model.__fields__[column].get_default() for column in columns},
        "types": {column.name: str(column.type) for column in model.__table__.columns},
        "links": links,
        "unique": sorted({column for group in model.unique_by for column in group}),
    }


def _tables_in(function: Any, classes: dict[str, Any], app: str) -> list[str]:
    """Return the tables that an API names in its code, or after `model:` in its docstring."""
    names = set(function.__doc__.partition("model:")[2].split()[:1])
    pending = [function.__code__]
    while pending:
        code = pending.pop()
        names.update(code.co_names)
        pending += [inner for inner in code.co_consts if isinstance(inner, CodeType)]
    return [f"{app}.{model.table_name}" for name, model in classes.items() if {name, model.table_name} & names]


if __name__ == "__main__":
    survey(datetime.fromisoformat(sys.argv[1]))
