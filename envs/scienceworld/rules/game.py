"""A step of the game: read the command, do it, let time pass, and judge the goals."""

import re
from dataclasses import replace
from functools import lru_cache, partial
from random import Random

from wmgym.core.errors import EngineError, short_repr
from wmgym.core.records import Outcome, Scenario
from wmgym.core.rules import Check, Rules
from wmgym.envs.scienceworld import messages
from wmgym.envs.scienceworld.rules.commands import (
    Command,
    format_menu,
    list_commands,
    list_templates,
    list_things,
    parse,
)
from wmgym.envs.scienceworld.rules.facts import list_facts
from wmgym.envs.scienceworld.rules.goals import Progress
from wmgym.envs.scienceworld.rules.physics import pass_time
from wmgym.envs.scienceworld.rules.sampling import draw_action
from wmgym.envs.scienceworld.rules.state import State
from wmgym.envs.scienceworld.rules.variations import load_variation
from wmgym.envs.scienceworld.tasks import parse_task

_SPACES = re.compile(r"  +")


class ScienceWorldRules(Rules[State]):
    """A reimplementation of the ScienceWorld simulator in plain Python, for the 7,207 official variations."""

    def start(self, scenario: Scenario) -> State:
        """Return the first state. Of the scenario, only the task id and the simplifications are read."""
        hidden = scenario.state if isinstance(scenario.state, dict) else {}
        return first_state(scenario.task, frozenset(hidden.get("simplifications", ())))

    def step(self, state: State, action: str) -> tuple[State, str]:
        try:
            return _answer_free_command(state, action.lower()) or _answer(state, action)
        except RecursionError:
            raise EngineError(f"the containers are nested too deeply to work out {short_repr(action)}") from None

    def outcome(self, state: State) -> Outcome:
        return state.progress.outcome

    def score(self, state: State) -> float:
        return state.score

    def admissible_actions(self, state: State) -> list[str]:
        """Return the engine's list of valid actions, or the numbers of the menu that waits for an answer."""
        return sorted(map(str, range(len(state.menu)))) or list_commands(state.world)

    def draw_action(self, state: State, rng: Random) -> str:
        return draw_action(state, rng)

    def facts(self, state: State) -> list[str]:
        return list_facts(state, first_state(state.progress.task.id, state.world.simplifications))


@lru_cache(maxsize=128)
def first_state(task_id: str, simplifications: frozenset[str]) -> State:
    """Return the state of a task after the `look around` that its first observation shows."""
    parse_task(task_id)
    task, world = load_variation(task_id, simplifications)
    state = _play(State(world, Progress(task=task, pending=task.bonus)), Command("look around"))[0]
    return replace(state, progress=replace(state.progress, first_score=state.score))


def _answer_free_command(state: State, action: str) -> tuple[State, str] | None:
    """Answer a command if it is one of `messages.FREE_COMMANDS`."""
    if action == "task":
        return state, f"Task description:\n{state.progress.task.description}"
    if action == "help":
        return state, list_templates(state.world)
    if action == "objects":
        world = state.world.copy()
        return replace(state, world=world), list_things(world)
    return None


def _answer(state: State, action: str) -> tuple[State, str]:
    if state.menu:
        choice = messages.parse_choice(action)
        return _play(state, state.menu[choice] if choice is not None and 0 <= choice < len(state.menu) else None)
    commands = parse(state.world, action)
    if len(commands) > 1:
        return replace(state, menu=tuple(commands)), format_menu(state.world, commands)
    return _play(state, commands[0]) if commands else (state, messages.NO_MATCH)


def _play(state: State, command: Command | None) -> tuple[State, str]:
    """Carry out a command. `None` stands for a cancelled menu, which takes one tick."""
    world, progress = state.world.copy(), state.progress.copy()
    reply, ticks = "", 1
    if command:
        action, things = command.action, command.things
        refusal = action.refuse(world, *things)
        reply, ticks = action.perform(world, *things) if refusal is None else refusal, action.ticks
        reply += progress.task.description if command.name == "task" else ""
        world.named = world.named.union(things)
        progress.record(command)
    for _ in range(ticks or 1):
        progress.judge(world)
        if ticks:
            pass_time(world)
        progress.judge(world)
    return State(world, progress), _SPACES.sub(" ", reply.strip()) or messages.UNKNOWN


def _has_reached(score: int, state: State) -> bool:
    """Some tasks start with points, and those are not the agent's doing."""
    return state.progress.first_score < score <= state.score


RULES = ScienceWorldRules()
SUB_GOALS = tuple(
    Check(name=f"score {score}", holds=partial(_has_reached, score), weight=0.125) for score in (20, 40, 60, 80)
)
