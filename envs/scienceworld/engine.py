"""The real twin: ScienceWorld's Scala simulator, running in a JVM."""

import json
import shutil
from dataclasses import dataclass, replace
from importlib import metadata
from importlib.resources import files
from importlib.util import find_spec
from typing import Any

from wmgym.core.errors import EngineError, MissingExtraError
from wmgym.core.records import Json, Outcome, Turn
from wmgym.envs.scienceworld.messages import UNKNOWN
from wmgym.envs.scienceworld.scenario import hidden_state

_JVM_OPTIONS = (
    # The simulator iterates over hash sets. If all objects have the same hash, it visits them in insertion order.
    "-XX:+UnlockExperimentalVMOptions",
    "-XX:hashCode=2",
    "-Xmx512m",
    "-XX:+UseSerialGC",
    "-XX:-UsePerfData",  # A killed JVM would leave its performance data file behind.
)
_SERVER_COMMANDS = ("help", "objects", "task")
"""Commands that the server answers itself, without the simulator."""


def version() -> str:
    """Return the version of the installed engine. Raise `MissingExtraError` if the engine or Java is missing."""
    if not find_spec("scienceworld"):
        remedy = "run `pip install '.[scienceworld]'` in wmgym's folder"
        raise MissingExtraError(f"the ScienceWorld engine is not installed; {remedy}")
    if not shutil.which("java"):
        remedy = "install Java 8 or later, for instance with `apt install default-jre-headless`"
        raise MissingExtraError(f"the ScienceWorld engine needs Java, and there is no `java` on the PATH; {remedy}")
    return f"scienceworld {metadata.version('scienceworld')}, ordered hashes"


@dataclass(frozen=True)
class Variation:
    """A task as the engine loads it: the task type, the number of its variation, and the simplifications."""

    name: str
    number: int
    simplifications: str


class ScienceWorldEngine:
    """Gives the same replies as `ScienceWorldEnv`, but does not list all valid actions at each step.

    It runs in a `Worker`. The names `start_of`, `tour` and `gold_path` are part of the keys of cached results.
    """

    def __init__(self) -> None:
        from py4j.java_gateway import GatewayParameters, JavaGateway, launch_gateway

        jar = str(files("scienceworld") / "scienceworld.jar")
        port, token = launch_gateway(classpath=jar, javaopts=list(_JVM_OPTIONS), enable_auth=True, die_on_exit=True)
        gateway = JavaGateway(gateway_parameters=GatewayParameters(port=port, auth_token=token))
        self._server = gateway.jvm.scienceworld.runtime.pythonapi.PythonInterface()
        self._simulator: Any = None
        self._score = 0.0

    def reset(self, variation: Variation) -> str:
        """Start a task. Return its description, followed by the reply to `look around`."""
        self._load(variation, gold=False)
        return f"{self._server.getTaskDescription()}\n\n{self.step('look around').observation}"

    def step(self, action: str) -> Turn:
        if action.lower() in _SERVER_COMMANDS:
            return Turn(action=action, observation=self._server.step(action), score=self._score)
        result = self._simulator.step(action)  # A Scala tuple of observation, score and done.
        observation, self._score = result._1(), float(round(100 * result._2()))
        if self._score < 0 and self._simulator.isInErrorState():
            raise EngineError(f"the ScienceWorld simulator broke down on {action!r}: {observation}")
        outcome = _outcome(self._score, done=result._3())
        return Turn(action=action, observation=observation or UNKNOWN, outcome=outcome, score=self._score)

    def admissible_actions(self) -> list[str]:
        entries = json.loads(self._server.getValidActionObjectCombinationsJSON())["validActions"]
        return sorted({entry["action"] for entry in entries})

    def start_of(self, variation: Variation) -> Json:
        """Return a task's first observation, description and hidden state."""
        observation = self.reset(variation)
        goal = self._server.getTaskDescription()
        return {"observation": observation, "goal": goal, "state": hidden_state(self._server)}

    def tour(self, variation: Variation) -> Json:
        """Return the goals and action templates. Teleport to each room and add its description and objects."""
        self.reset(replace(variation, simplifications=f"{variation.simplifications},teleportAction".lstrip(",")))
        server, rooms = self._server, []
        task_info = {"progress": server.getGoalProgressStr(), "actions": list(server.getPossibleActions())}
        for name in (room["name"] for room in hidden_state(server)["rooms"]):
            self.step(f"teleport to {name}")
            if self._simulator.agent().getContainer().get().name() != name:
                raise EngineError(f"cannot teleport to the {name} in {variation.name}/{variation.number}")
            rooms.append({"name": name, "look": server.freeActionLook(), "objects": list(server.getPossibleObjects())})
        return task_info | {"rooms": rooms}

    def gold_path(self, variation: Variation) -> list[str]:
        """Return the actions of the engine's expert."""
        self._load(variation, gold=True)
        return list(self._server.getGoldActionSequence())

    def _load(self, variation: Variation, *, gold: bool) -> None:
        if error := self._server.load(variation.name, variation.number, variation.simplifications, gold):
            raise EngineError(f"ScienceWorld cannot load {variation.name}/{variation.number}: {error}")
        self._simulator = self._server.agentInterface().get()


class OfficialEngine:
    """The official `ScienceWorldEnv`, which `wmgym bench` times for comparison.

    It lists all valid actions at every step, and its replays are not repeatable.
    """

    def __init__(self) -> None:
        from scienceworld import ScienceWorldEnv

        self._env = ScienceWorldEnv(envStepLimit=10**9)

    def reset(self, variation: Variation) -> str:
        self._env.load(variation.name, variation.number, variation.simplifications)
        return self._env.reset()[0]

    def step(self, action: str) -> Turn:
        observation, _, done, info = self._env.step(action)
        return Turn(action=action, observation=observation, outcome=_outcome(info["score"], done=done))


def _outcome(score: float, *, done: bool) -> Outcome:
    if score < 0:
        return Outcome.FAILURE
    return Outcome.SUCCESS if done else Outcome.ONGOING
