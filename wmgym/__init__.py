"""Real and simulated twins of agent environments, and a measure of how far the simulation can be trusted.

Importing this package registers the `wmgym/...` ids with Gymnasium. It loads neither torch nor an engine.
The public names are those in `__all__` here, in `wmgym.wrappers` and in the modules of `wmgym.adapters`.
"""

from wmgym.agents.loading import load_agent
from wmgym.agents.look_ahead import LookAhead
from wmgym.agents.parsing import parse_action
from wmgym.api import rollout, tasks
from wmgym.core.episode import Episode, read_episodes, write_episodes
from wmgym.core.errors import (
    AgentError,
    ConfigError,
    DataError,
    EngineError,
    MissingExtraError,
    ModelError,
    ReplayError,
    SteeringWarning,
    WmgymError,
)
from wmgym.core.hooks import Briefing, Outline
from wmgym.core.pin import Pin
from wmgym.core.protocols import Agent, Engine, WorldModel
from wmgym.core.records import History, Outcome, Prediction, Query, Scenario, Snapshot, Transcript, Turn
from wmgym.core.registry import register
from wmgym.core.rules import Rules
from wmgym.core.stepping import step_async
from wmgym.core.target import Target
from wmgym.evaluation.check import compare, consistency
from wmgym.evaluation.gain import Gain, gain
from wmgym.evaluation.report import Comparison, Report
from wmgym.models.loading import load_model
from wmgym.twins import make_vec

__all__ = [
    "Agent",
    "AgentError",
    "Briefing",
    "Comparison",
    "ConfigError",
    "DataError",
    "Engine",
    "EngineError",
    "Episode",
    "Gain",
    "History",
    "LookAhead",
    "MissingExtraError",
    "ModelError",
    "Outcome",
    "Outline",
    "Pin",
    "Prediction",
    "Query",
    "ReplayError",
    "Report",
    "Rules",
    "Scenario",
    "Snapshot",
    "SteeringWarning",
    "Target",
    "Transcript",
    "Turn",
    "WmgymError",
    "WorldModel",
    "compare",
    "consistency",
    "gain",
    "load_agent",
    "load_model",
    "make_vec",
    "parse_action",
    "read_episodes",
    "register",
    "rollout",
    "step_async",
    "tasks",
    "write_episodes",
]

register("ALFWorld", "wmgym.envs.alfworld.target:ALFWorld")
register("ScienceWorld", "wmgym.envs.scienceworld.target:ScienceWorld")
register("TextWorld", "wmgym.envs.textworld.target:TextWorld")
register("Logs", "wmgym.envs.logs.target:Logs")
register("Tools", "wmgym.envs.tools.target:Tools")
register("StableToolBench", "wmgym.envs.stabletoolbench.target:StableToolBench")
register("BFCL", "wmgym.envs.bfcl.target:BFCL")
register("AppWorld", "wmgym.envs.appworld.target:AppWorld")
register("TauRetail", "wmgym.envs.tau.target:TauRetail")
register("TauAirline", "wmgym.envs.tau.target:TauAirline")
register("WebShop", "wmgym.envs.webshop.target:WebShop")
register("Terminal", "wmgym.envs.terminal.target:Terminal")
register("SWE", "wmgym.envs.swe.target:SWE")
register("Search", "wmgym.envs.search.target:Search")
register("Web", "wmgym.envs.web.target:Web")
register("Android", "wmgym.envs.screens.target:Android")
register("OS", "wmgym.envs.screens.target:OS")
