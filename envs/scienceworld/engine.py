"""The real twin: ScienceWorld's Scala simulator, running in a JVM."""

from __future__ import annotations

import json
import shutil
from dataclasses import dataclass, replace
from importlib.metadata import version as installed
from importlib.resources import files
from importlib.util import find_spec
from typing import Any

from wmgym.core.errors import EngineError, MissingExtraError
from wmgym.core.records import Json, Outcome, Turn
from wmgym.envs.scienceworld.messages import UNKNOWN
from wmgym.envs.scienceworld.scenario import survey

_JVM_OPTIONS = (
    # The simulator iterates over hash sets of objects. With one hash for all, it does so in the order they were added.
    "-XX:+UnlockExperimentalVMOptions",
    "-XX:hashCode=2",
    "-Xmx512m",
    "-XX:+UseSerialGC",
    "-XX:-UsePerfData",  # That file would outlive a killed JVM.
)
_ASIDES = ("help", "objects", "task")
"""Commands that the server answers itself, without the simulator."""


def version() -> str:
    """The installed engine's. It fails if the engine or Java is missing."""
    if not find_spec("scienceworld"):
        remedy = "run `pip install '.[scienceworld]'` in wmgym's folder"
        raise MissingExtraError(f"the ScienceWorld engine is not installed; {remedy}")
    if not shutil.which("java"):
        remedy = "install Java 8 or later, for instance with `apt install default-jre-headless`"
        raise MissingExtraError(f"the ScienceWorld engine needs Java, and there is no `java` on the PATH; {remedy}")
    return f"scienceworld {installed('scienceworld')}, ordered hashes"


@dataclass(frozen=True)
class Variation:
    """What the engine loads."""

    name: str
    number: int
    simplifications: str


class ScienceWorldEngine:
    """Answers as `ScienceWorldEnv` does, without listing all valid actions at each step. It runs in a `Worker`."""

    def __init__(self) -> None:
        from py4j.java_gateway import GatewayParameters, JavaGateway, launch_gateway

        jar = str(files("scienceworld") / "scienceworld.jar")
        port, token = launch_gateway(classpath=jar, javaopts=list(_JVM_OPTIONS), enable_auth=True, die_on_exit=True)
        gateway = JavaGateway(gateway_parameters=GatewayParameters(port=port, auth_token=token))
        self._server = gateway.jvm.scienceworld.runtime.pythonapi.PythonInterface()
        self._simulator: Any = None
        self._score = 0.0

    def reset(self, variation: Variation) -> str:
        """Start a task, and return its description and a look around."""
        self._load(variation, gold=False)
        return f"{self._server.getTaskDescription()}\n\n{self.step('look around').observation}"

    def step(self, action: str) -> Turn:
        """Run one command."""
        if action.lower() in _ASIDES:
            return Turn(action=action, observation=self._server.step(action), score=self._score)
        answer = self._simulator.step(action)
        observation, self._score = answer._1(), float(round(100 * answer._2()))
        if self._score < 0 and self._simulator.isInErrorState():
            raise EngineError(f"the ScienceWorld simulator broke down on {action!r}: {observation}")
        outcome = Outcome.FAILURE if self._score < 0 else Outcome.SUCCESS if answer._3() else Outcome.ONGOING
        return Turn(action=action, observation=observation or UNKNOWN, outcome=outcome, score=self._score)

    def admissible_actions(self) -> list[str]:
        """The engine's list of valid actions."""
        return sorted(
            {
                entry["action"]
                for entry in json.loads(self._server.getValidActionObjectCombinationsJSON())["validActions"]
            }
        )

    def start_of(self, variation: Variation) -> Json:
        """A task's first observation, description and hidden state."""
        observation = self.reset(variation)
        return {"observation": observation, "goal": self._server.getTaskDescription(), "state": survey(self._server)}

    def tour(self, variation: Variation) -> Json:
        """The goals and action templates, and each room's listing and objects, as seen by teleporting there."""
        self.reset(replace(variation, simplifications=f"{variation.simplifications},teleportAction".lstrip(",")))
        server, rooms = self._server, []
        found = {"progress": server.getGoalProgressStr(), "actions": list(server.getPossibleActions())}
        for name in (room["name"] for room in survey(server)["rooms"]):
            self.step(f"teleport to {name}")
            if self._simulator.agent().getContainer().get().name() != name:
                raise EngineError(f"cannot teleport to the {name} in {variation.name}/{variation.number}")
            rooms.append({"name": name, "look": server.freeActionLook(), "objects": list(server.getPossibleObjects())})
        return found | {"rooms": rooms}

    def gold_path(self, variation: Variation) -> list[str]:
        """The actions of the engine's own expert."""
        self._load(variation, gold=True)
        return list(self._server.getGoldActionSequence())

    def _load(self, variation: Variation, *, gold: bool) -> None:
        if error := self._server.load(variation.name, variation.number, variation.simplifications, gold):
            raise EngineError(f"ScienceWorld cannot load {variation.name}/{variation.number}: {error}")
        self._simulator = self._server.agentInterface().get()


class OfficialEngine:
    """Its `step` lists all valid actions each time, and its replays are not repeatable."""

    def __init__(self) -> None:
        from scienceworld import ScienceWorldEnv

        self._env = ScienceWorldEnv(envStepLimit=10**9)

    def reset(self, variation: Variation) -> str:
        """Start a task."""
        self._env.load(variation.name, variation.number, variation.simplifications)
        return self._env.reset()[0]

    def step(self, action: str) -> Turn:
        """Run one command."""
        observation, _, done, info = self._env.step(action)
        outcome = Outcome.FAILURE if info["score"] < 0 else Outcome.SUCCESS if done else Outcome.ONGOING
        return Turn(action=action, observation=observation, outcome=outcome)
