"""`wmgym serve`."""

from __future__ import annotations

import socket
import sys
from typing import Annotated

from typer import Option

from wmgym.cli.options import MODELS, Data, Settings, TargetName, chosen_target
from wmgym.cli.parties import ModelOptions, chosen_models
from wmgym.core.errors import needing_extra
from wmgym.twins import make_sim


def serve(
    target: TargetName,
    model: Annotated[str, Option(help=f"The world model: {MODELS}.")],
    task: Annotated[str | None, Option(help="The task whose records it starts from. The default is the first.")] = None,
    port: Annotated[
        int | None, Option(min=0, max=65535, help="Serve HTTP on this port, and not stdio. 0 picks one.")
    ] = None,
    host: Annotated[str, Option(help="The address to listen on. There is no authentication.")] = "127.0.0.1",
    steering: Annotated[list[str] | None, Option(help="A directive for the model.")] = None,
    max_steps: Annotated[int, Option(help="After so many calls the task starts again.")] = 10_000,
    data: Data = None,
    settings: Settings = None,
    model_options: ModelOptions = None,
) -> None:
    """Offer a simulated tool world as an MCP server."""
    with needing_extra("mcp", "wmgym serve"):
        import uvicorn

        from wmgym.serving import mcp, virtual
    built = chosen_target(target, data, settings)
    [loaded] = chosen_models([model], built, model_options)
    with make_sim(built, model=loaded, steering=steering or (), max_steps=max_steps) as env:
        server = mcp.server_of(env, task)
        if port is None:
            return mcp.run_on_stdio(server)
        routes = [virtual.route(env)] if hasattr(built, "virtual_call") else []
        app = server.streamable_http_app(host=host, stateless_http=True, custom_starlette_routes=routes)
        with socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET) as listening:
            place = f"{f'[{host}]' if ':' in host else host}:{listening.getsockname()[1]}"
            print(f"Serving http://{place}/mcp" + " and /virtual" * bool(routes), file=sys.stderr, flush=True)
            uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listening])
