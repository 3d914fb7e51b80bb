"""The models and agents that a command line names, with their options."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from typing import Annotated, Any

from typer import Option

from wmgym.agents.loading import load_agent
from wmgym.cli.options import parse_pairs
from wmgym.cli.terminal import escape_control
from wmgym.core.errors import ConfigError
from wmgym.core.protocols import WorldModel
from wmgym.core.target import AgentLike, Target
from wmgym.core.traits import Usage, name_of
from wmgym.llm.client import CHAT_SCHEMES
from wmgym.models.loading import load_model

AGENTS = "a name from `wmgym list`, hf:ID_OR_FOLDER, openai:MODEL@URL or python:module:name"
ModelOptions = Annotated[
    list[str] | None,
    Option("--model-option", "-m", metavar="NAME=VALUE", help="One of the model's own, e.g. prompt=word2world."),
]
AgentOptions = Annotated[
    list[str] | None,
    Option("--agent-option", "-a", metavar="NAME=VALUE", help="One of the agent's own, e.g. temperature=0.7."),
]


def load_models(names: Sequence[str], target: Target, given: list[str] | None) -> list[WorldModel]:
    """The world models."""
    return [load_model(name, target=target, **own) for name, own in _with_options(names, "model", given)]


def load_agents(names: Sequence[str], target: Target, given: list[str] | None) -> list[AgentLike]:
    """The agents. One that is named twice is loaded once."""
    loaded = {name: load_agent(name, target, **own) for name, own in dict(_with_options(names, "agent", given)).items()}
    return [loaded[name] for name in names]


def default_agent(target: Target) -> str:
    """The agent whose play is scored or timed by default."""
    return "noisy" if "noisy" in target.agents() else "scripted"


def parse_options(flag: str, given: list[str] | None) -> dict[str, Any]:
    """Each value as JSON if it is that, and else as text."""
    return {name: _typed(value) for name, value in parse_pairs(flag, given).items()}


def show_usage(parties: Iterable[object]) -> None:
    """Print what each language model was asked."""
    for party in {id(own): own for own in parties}.values():
        if isinstance(usage := getattr(party, "usage", None), Usage):
            tokens = f"{usage.prompt_tokens:,} prompt and {usage.completion_tokens:,} reply tokens"
            print(
                escape_control(
                    f"{name_of(party)}: {usage.replies:,} replies of {tokens}; {usage.recorded:,} from the cache"
                )
            )


def _with_options(names: Sequence[str], party: str, given: list[str] | None) -> list[tuple[str, dict[str, Any]]]:
    """Options go to the language and diffusion models among the names, or to all if there is none."""
    options = parse_options(flag := f"--{party}-option", given)
    if party in options or "target" in options:
        raise ConfigError(f"{flag} cannot set the {party} or the target; give those as --{party} and TARGET")
    takers = [name for name in names if name.startswith((*CHAT_SCHEMES, "diffusion:", "bundled-diffusion"))] or names
    return [(name, options if name in takers else {}) for name in names]


def _typed(value: str) -> Any:
    try:
        return json.loads(value)
    except (ValueError, RecursionError):
        return value
