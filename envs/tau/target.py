"""tau-bench's retail and airline domains as wmgym targets."""

import os
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import ClassVar, Self

from wmgym.core.errors import ConfigError, MissingExtraError, short_repr
from wmgym.core.hooks import Briefing
from wmgym.core.jsondata import apply_patch, to_json
from wmgym.core.records import Json, Scenario
from wmgym.core.registry import load_user
from wmgym.core.target import AgentLike
from wmgym.envs.common.agents import GeneratorAgent
from wmgym.envs.common.cache import read_bundle
from wmgym.envs.common.scores import fidelity_summary
from wmgym.envs.common.tools import scripted
from wmgym.envs.common.tools.backend import BackendEngine
from wmgym.envs.common.tools.call import Call
from wmgym.envs.common.tools.scenario import STOP, ToolTask, User
from wmgym.envs.common.tools.target import ToolTarget
from wmgym.envs.common.tools.tool import FINAL_ANSWER
from wmgym.envs.common.tools.world import Task, World
from wmgym.envs.tau.checkout import Domain, remembered_checkout

INVENTED = "invented"
_FOLDER = Path(__file__).parent
HAND_OVER = "transfer_to_human_agents"
_LOOKUPS = ("get_", "find_", "list_", "search_", "calculate", "think")
READ_ONLY = (*_LOOKUPS, HAND_OVER)
"""How the names of the tools that write nothing start."""
_POLICY_END = "\n\n---\n\n"
_WITH_USER = "A customer is waiting. Talk to them with message_user."
_WITHOUT_USER = (
    "Do what this customer wants, and put what they must be told in your final answer. The customer's notes:"
)
_HOW_TO_STOP = f"When all that you wanted is done, or cannot be done, reply with only {STOP}"


class _TauTarget(ToolTarget):
    """Customer service with tools that change a database. `docs/targets/tau-bench.md` explains the arguments."""

    domain: ClassVar[str]
    twin = "tau-bench's own tools"
    needs = "a checkout of tau-bench, as `data=` or from `wmgym setup TARGET --data FOLDER`"
    maturity = "measured"
    training_split = INVENTED
    _error_style = "text"

    def __init__(
        self, *, data: str | os.PathLike[str] | None = None, user: str | User | None = None, notes: str = "lean"
    ) -> None:
        super().__init__(data=data)
        self.set_notes(notes)
        self._user = load_user(user) if isinstance(user, str) else user
        self._invented = _invented_world(self.domain)
        self._tool_tasks: dict[str, ToolTask] = {}
        self._solver: BackendEngine | None = None

    def install(self, report: Callable[[str], object]) -> None:
        """Remember the checkout, so that both targets find it without `data=`."""
        if self.data is None:
            raise ConfigError("clone https://github.com/sierra-research/tau-bench, and pass its folder as --data")
        report(f"Found {len(self._official().tools)} tools in {self._official().folder}")
        remembered_checkout().parent.mkdir(parents=True, exist_ok=True)
        remembered_checkout().write_text(str(self._official().folder.parent.absolute()), encoding="utf-8")

    def tasks(self, split: str) -> Sequence[str]:
        """Return ids such as `test/7`, in which the number is tau-bench's own index."""
        if split == INVENTED:
            return list(self._invented.task_by_id)
        return [f"{split}/{number}" for number in range(len(self._official().tasks(split)))]

    def tool_task(self, task: str) -> ToolTask:
        if task not in self._tool_tasks:
            split = task.partition("/")[0]
            if split not in self.splits or task not in self.tasks(split):
                raise ConfigError(f"unknown task {short_repr(task)}; an id is a split and a number, as in {INVENTED}/0")
            self._tool_tasks[task] = self._invented_task(task) if split == INVENTED else self._official_task(task)
        return self._tool_tasks[task]

    def engine(self) -> BackendEngine:
        return BackendEngine(self._official().backend(), self.tool_task, "tau-bench")

    def agents(self) -> Mapping[str, AgentLike]:
        """Return the agent that makes a task's reference calls, and then says its required words."""
        agent = GeneratorAgent(
            "scripted",
            lambda transcript: scripted.play_solution(self.tool_task(transcript.task).task),
            idle=scripted.GIVE_UP,
            reads_observations=False,
        )
        return {"scripted": agent}

    def screen(self, command: str) -> str | None:
        """Also refuse a power in `calculate`, because 9**9**9 would never finish."""
        refusal = super().screen(command)
        if refusal is None and (call := Call.parse(command)).name == "calculate" and "**" in to_json(call.arguments):
            return "Error: powers are not supported"
        return refusal

    def briefing(self, scenario: Scenario, prompt: str) -> Briefing:
        """Leave out the policy. It binds the agent, and the tools do not enforce it."""
        return replace(super().briefing(scenario, prompt), shown=scenario.observation.rpartition(_POLICY_END)[2])

    def check_probing(self) -> None:
        """Raise unless the real tools are there."""
        self._official()

    def with_records(self, make_records: Callable[[], Json]) -> Self:
        clone = copy(self)
        clone._invented = self._invented.with_records(make_records(), f"{INVENTED}/0")
        clone._tool_tasks, clone._notes_style = {}, "none"
        return clone

    def _official(self) -> Domain:
        checkout = self.data
        if checkout is None and remembered_checkout().exists():
            checkout = Path(remembered_checkout().read_text(encoding="utf-8"))
        if checkout is None:
            remedy = f"pass its folder as data=, or run `wmgym setup {self.name} --data FOLDER`"
            raise MissingExtraError(f"this needs a checkout of https://github.com/sierra-research/tau-bench; {remedy}")
        return Domain.find(checkout, self.domain)

    def _invented_task(self, task_id: str) -> ToolTask:
        task = self._invented.task_by_id[task_id]
        patch = task.like_solution
        solved = apply_patch(self._invented.state, patch) if isinstance(patch, tuple) else None
        return replace(self._build(self._invented, task, ""), solved=solved)

    def _official_task(self, task_id: str) -> ToolTask:
        domain, (split, _, number) = self._official(), task_id.partition("/")
        source = domain.tasks(split)[int(number)]
        calls = [{"name": action["name"], "arguments": action["kwargs"]} for action in source["actions"]]
        task = make_task(task_id, source["instruction"], calls, source["outputs"])
        tool_task = self._build(self._invented.model_copy(update={"state": domain.records}), task, domain.policy)
        self._solver = self._solver or self.engine()
        return replace(tool_task, solved=self._solver.solve(tool_task))

    def _build(self, world: World, task: Task, policy: str) -> ToolTask:
        """With a user, only the user knows the instruction."""
        opening = _WITH_USER if self._user else f"{_WITHOUT_USER}\n{task.task}"
        texts = {
            "task": f"{policy}{_POLICY_END}{opening}" if policy else opening,
            "persona": f"{task.task}\n{_HOW_TO_STOP}",
        }
        return ToolTask(
            world, task.model_copy(update=texts), self._user, notes_style=self._notes_style, user_knows_task=False
        )

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_solver": None, "_tool_tasks": {}}


def make_task(task_id: str, instruction: str, calls: Sequence[Json], outputs: Sequence[str]) -> Task:
    """Return a task with tau-bench's reward: the records end as the calls leave them, and each output was said."""
    ending = [{"name": FINAL_ANSWER.name, "arguments": {"answer": "; ".join(outputs)}}] if outputs else []
    # As in tau-bench, a hand-over does not cut the reference solution short. It comes last, if nothing must be said.
    hand_overs = [call for call in calls if call["name"] == HAND_OVER]
    solution = [*(call for call in calls if call not in hand_overs), *(ending or hand_overs[:1])]
    writes = [call["name"] for call in calls if not call["name"].startswith(_LOOKUPS)]
    checks = [{"like_solution": True}, *({"said": output} for output in outputs)]
    fields = {"id": task_id, "task": instruction, "type": writes[-1] if writes else "question", "partial_credit": False}
    return Task.model_validate(fields | {"checks": checks, "solution": solution})


@cache
def _invented_world(domain: str) -> World:
    return World.from_fields(read_bundle(_FOLDER / domain / "world.json.xz"), domain)


class TauRetail(_TauTarget):
    """A shop's orders: cancelling, changing, returning and exchanging them."""

    domain = "retail"
    splits = (INVENTED, "test", "train", "dev")
    bundled_programs = _FOLDER / domain / "programs.json.xz"
    fidelity = fidelity_summary(_FOLDER / domain)


class TauAirline(_TauTarget):
    """An airline's reservations: booking, changing and cancelling them."""

    domain = "airline"
    splits = (INVENTED, "test")
    bundled_programs = _FOLDER / domain / "programs.json.xz"
    fidelity = fidelity_summary(_FOLDER / domain)
