"""From a string to an agent."""

from __future__ import annotations

import pkgutil

from wmgym.core.errors import ConfigError, quoted, reported_as
from wmgym.core.protocols import Agent
from wmgym.core.target import AgentLike, Target


def load_agent(agent: str | AgentLike, target: Target) -> AgentLike:
    """One of the target's agents by name, or a user's own, as it is or as "python:module:name"."""
    found: object = agent
    if isinstance(agent, str) and agent.startswith("python:"):
        with reported_as(ConfigError, f"cannot load agent {quoted(agent)}"):
            found = pkgutil.resolve_name(agent.removeprefix("python:"))
            found = found() if isinstance(found, type) else found
    elif isinstance(agent, str):
        own = target.agents()
        if agent not in own:
            choices = ", ".join([*own, "python:module:name"])
            raise ConfigError(f"{target.name} has no agent {quoted(agent)}; choose from {choices}")
        found = own[agent]
    if isinstance(found, type) or not (isinstance(found, Agent) or callable(found)):
        raise ConfigError(f"{quoted(agent)} is not an agent: pass a function of a transcript, or an object with act()")
    return found
