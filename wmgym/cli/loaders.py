"""Loading the models and agents that are named on the command line, with their options."""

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
from wmgym.core.traits import Traits, name_of
from wmgym.llm.client import CHAT_SCHEMES
from wmgym.models.loading import load_model

AGENTS = "a name from `wmgym list`, hf:ID_OR_FOLDER, openai:MODEL@URL or python:module:name"
ModelOptions = Annotated[
    list[str] | None,
    Option("--model-option", "-m", metavar="NAME=VALUE", help="A model option, e.g. prompt=word2world."),
]
AgentOptions = Annotated[
    list[str] | None,
    Option("--agent-option", "-a", metavar="NAME=VALUE", help="An agent option, e.g. temperature=0.7."),
]


def load_models(names: Sequence[str], target: Target, pairs: list[str] | None) -> list[WorldModel]:
    """Load world models, with the NAME=VALUE pairs of --model-option."""
    options = _options_by_name(names, "model", pairs)
    return [load_model(name, target=target, **options[name]) for name in names]


def load_agents(names: Sequence[str], target: Target, pairs: list[str] | None) -> list[AgentLike]:
    """Load agents, with the NAME=VALUE pairs of --agent-option. An agent that is named twice is loaded once."""
    options = _options_by_name(names, "agent", pairs)
    agents = {name: load_agent(name, target, **options[name]) for name in options}
    return [agents[name] for name in names]


def default_agent(target: Target) -> str:
    """Return the name of the agent that `wmgym eval` and `wmgym bench` use by default."""
    return "noisy" if "noisy" in target.agents() else "scripted"


def parse_options(flag: str, pairs: list[str] | None) -> dict[str, Any]:
    """Parse NAME=VALUE pairs. Each value is read as JSON if possible, and otherwise stays text."""
    return {name: _parse_value(value) for name, value in parse_pairs(flag, pairs).items()}


def show_usage(agents_and_models: Iterable[object]) -> None:
    """Print the number of replies and tokens of each language model."""
    for subject in {id(subject): subject for subject in agents_and_models}.values():
        if usage := Traits(subject).usage:
            tokens = f"{usage.prompt_tokens:,} prompt and {usage.completion_tokens:,} reply tokens"
            line = f"{name_of(subject)}: {usage.replies:,} replies of {tokens}; {usage.recorded:,} from the cache"
            print(escape_control(line))


def _options_by_name(names: Sequence[str], kind: str, pairs: list[str] | None) -> dict[str, dict[str, Any]]:
    """Give the options to the language and diffusion models among the names. If there are none, give them to all."""
    flag = f"--{kind}-option"
    options = parse_options(flag, pairs)
    if kind in options or "target" in options:
        raise ConfigError(f"{flag} cannot set the {kind} or the target; pass them as --{kind} and TARGET")
    recipients = [
        name for name in names if name.startswith((*CHAT_SCHEMES, "diffusion:", "bundled-diffusion"))
    ] or names
    return {name: options if name in recipients else {} for name in names}


def _parse_value(value: str) -> Any:
    try:
        return json.loads(value)
    except (ValueError, RecursionError):
        return value
