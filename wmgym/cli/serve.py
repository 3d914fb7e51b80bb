"""`wmgym serve`."""

import socket
import sys
from functools import partial
from typing import Annotated, Any

from typer import Option

from wmgym.cli.loaders import ModelOptions, load_models
from wmgym.cli.options import MODELS, Data, TargetName, TargetOptions, build_target
from wmgym.core.errors import ConfigError, require_extra
from wmgym.twins import make_sim
from wmgym.wrappers import StateCheckReward


def serve(
    target: TargetName,
    model: Annotated[str, Option(help=f"The world model: {MODELS}.")],
    task: Annotated[str | None, Option(help="The task to start from. The default is the first task.")] = None,
    port: Annotated[
        int | None, Option(min=0, max=65535, help="Serve HTTP on this port instead of stdio. 0 picks a free port.")
    ] = None,
    host: Annotated[str, Option(help="The address to listen on. There is no authentication.")] = "127.0.0.1",
    steering: Annotated[list[str] | None, Option(help="A directive for the model.")] = None,
    max_steps: Annotated[
        int | None, Option(help="The task restarts after this many calls (10,000), or ends with --openenv (50).")
    ] = None,
    data: Data = None,
    settings: TargetOptions = None,
    model_options: ModelOptions = None,
    openenv: Annotated[
        bool, Option("--openenv", help="Serve any target over OpenEnv's protocol, with StateCheckReward.")
    ] = False,
    split: Annotated[str | None, Option(help="With --openenv, the split from which seeds pick tasks.")] = None,
) -> None:
    """Serve a simulated tool world as an MCP server, or any sim as an OpenEnv server."""
    if openenv and (port is None or task is not None):
        raise ConfigError("--openenv needs --port, and takes no --task, because each client chooses a task")
    if split is not None and not openenv:
        raise ConfigError("--split needs --openenv; for an MCP server, pass --task")
    if openenv:
        from wmgym.adapters.openenv import make_app
    else:
        with require_extra("mcp", "wmgym serve"):
            from wmgym.adapters.mcp import HasVirtualApi, make_server, make_virtual_route, run_on_stdio
    world = build_target(target, data, settings)
    [world_model] = load_models([model], world, model_options)
    if max_steps is None:
        max_steps = 50 if openenv else 10_000
    make_env = partial(make_sim, world, model=world_model, steering=steering or (), max_steps=max_steps, split=split)
    with make_env() as env:
        if openenv:
            StateCheckReward(env)  # If the target has no true state, fail now and not for each client.
            return _listen(make_app(lambda: StateCheckReward(make_env())), host, port or 0, "")
        server = make_server(env, task)
        if port is None:
            return run_on_stdio(server)
        routes = [make_virtual_route(env, world)] if isinstance(world, HasVirtualApi) else []
        app = server.streamable_http_app(host=host, stateless_http=True, custom_starlette_routes=routes)
        _listen(app, host, port, "/mcp and /virtual" if routes else "/mcp")


def _listen(app: Any, host: str, port: int, routes: str) -> None:
    import uvicorn  # Both extras install it.

    family, url_host = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
    with socket.create_server((host, port), family=family) as listener:
        print(f"Serving http://{url_host}:{listener.getsockname()[1]}{routes}", file=sys.stderr, flush=True)
        uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
