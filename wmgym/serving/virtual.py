"""StableToolBench's route `/virtual`."""

from __future__ import annotations

import json
from typing import Any

import anyio
from pydantic import BaseModel, ValidationError
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from wmgym.core.documents import NOT_JSON, parse_or_not, written
from wmgym.core.errors import ConfigError, WmgymError
from wmgym.core.sim import SimEnv

MAX_REQUEST_BYTES = 2**20


class _Asked(BaseModel):
    category: str
    tool_name: str
    api_name: str
    tool_input: str | dict[str, Any]


def route(served: SimEnv) -> Route:
    """Each request is an episode of one step. The target's `virtual_call` says of which task."""

    def answer(asked: _Asked) -> dict[str, Any]:
        target: Any = served.target
        env, (task, name) = (
            SimEnv(target, served.model),
            target.virtual_call(asked.category, asked.tool_name, asked.api_name),
        )
        try:
            env.reset(seed=0, options={"task": task, "steering": served.scenario.steering})
        except ConfigError:
            return {"error": f"No API {name} in the category {asked.category}", "response": ""}
        text = env.step(json.dumps({"name": name, "arguments": asked.tool_input or {}}))[0]
        data = parse_or_not(text)
        if target.is_refusal(text):
            return {"error": str(data["error"]), "response": ""}
        return {"error": "", "response": text if data is NOT_JSON else data}

    async def virtual(request: Request) -> Response:
        if "origin" in request.headers:
            return _failed(403, "a web page may not call this")
        body = b""
        async for part in request.stream():
            if len(body := body + part) > MAX_REQUEST_BYTES:
                return _failed(413, f"a request has at most {MAX_REQUEST_BYTES:,} bytes")
        try:
            answered = await anyio.to_thread.run_sync(answer, _Asked.model_validate_json(body))
        except ValidationError as error:
            return _failed(422, f"{'.'.join(map(str, error.errors()[0]['loc'][:1]))}: {error.errors()[0]['msg']}")
        except WmgymError as error:
            return _failed(502, f"{type(error).__name__}: {error}")
        return Response(written(answered), media_type="application/json")

    return Route("/virtual", virtual, methods=["POST"])


def _failed(status: int, cause: str) -> Response:
    return Response(written({"error": cause, "response": ""}), status, media_type="application/json")
