"""Loading an agent from a string."""

from __future__ import annotations

import pkgutil
from typing import Any

from wmgym.agents.react import ReActAgent
from wmgym.core.errors import ConfigError, reraise_as, short_repr
from wmgym.core.protocols import Agent
from wmgym.core.registry import make_target
from wmgym.core.target import AgentLike, Target
from wmgym.llm.client import CHAT_SCHEMES
from wmgym.models.loading import MODEL_FORMS


def load_agent(agent: str | AgentLike, target: str | Target, **options: Any) -> AgentLike:
    """Load the agent that a string names. One that is loaded already is passed through.

    >>> load_agent("expert", "TextWorld").name
    'expert'

    Args:
        agent: One of the target's by name, "hf:ID_OR_FOLDER", "openai:MODEL@URL" or "python:module:name".
        target: What it will play.
        **options: A language model's own, as in `docs/guides/agents.md`. A "python:" class is called with them.
    """
    found: object = agent
    if isinstance(agent, str) and agent.startswith(CHAT_SCHEMES):
        return ReActAgent(agent, make_target(target).manual, options)
    if isinstance(agent, str) and agent.startswith("python:"):
        with reraise_as(ConfigError, f"cannot load agent {short_repr(agent)}"):
            found = pkgutil.resolve_name(agent.removeprefix("python:"))
            if isinstance(found, type):
                found, options = found(**options), {}
    elif isinstance(agent, str):
        built = make_target(target)
        own = built.agents()
        if agent not in own:
            raise ConfigError(
                f"{built.name} has no agent {short_repr(agent)}; choose from {', '.join([*own, *MODEL_FORMS])}"
            )
        found = own[agent]
    if options:
        raise ConfigError(f"agent {short_repr(agent)} takes no options, but was given {', '.join(options)}")
    if isinstance(found, type) or not (isinstance(found, Agent) or callable(found)):
        raise ConfigError(
            f"{short_repr(agent)} is not an agent: pass a function of a transcript, or an object with act()"
        )
    return found
