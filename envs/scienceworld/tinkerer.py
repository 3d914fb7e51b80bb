"""An agent that produces training data without the engine: the scripted agent's plan, played carelessly."""

from collections.abc import Iterator
from random import Random

from wmgym.core.records import Outcome, Scenario, Transcript
from wmgym.envs.common.agents import ActionGenerator, play_actions, sample_noise_action
from wmgym.envs.scienceworld import scripted
from wmgym.envs.scienceworld.rules import RULES
from wmgym.envs.scienceworld.rules.sampling import reword
from wmgym.envs.scienceworld.rules.state import State
from wmgym.envs.scienceworld.tasks import NEIGHBOURS

_SPOILED_SHARE = 0.3
_VISIT_SHARE, _NOISE_SHARE = 0.25, 0.05
"""Of the actions off the plan, the shares that start a visit to another room, and that are garbled."""
_TELEPORTING_SHARE = 0.8
_MAX_PLAN_STEPS = 60


def tinker(scenario: Scenario, transcript: Transcript) -> ActionGenerator:
    """Follow the plan in other words, with plausible actions in between. Some episodes leave out one of its steps."""
    rng, state = Random(f"{transcript.task} {transcript.seed}"), RULES.start(scenario)
    off_path_chance, rewording_chance = rng.choice((0, 0.1, 0.2, 0.35, 0.5)), rng.choice((0, 0.3, 0.8))
    teleports = "teleportAction" in state.world.simplifications and rng.random() < _TELEPORTING_SHARE
    plan = scripted.play(transcript)
    if rng.random() < _SPOILED_SHARE:
        plan, off_path_chance = play_actions(_leave_out_step(list(_rehearse(plan, state)), rng)), off_path_chance / 4
    planned = next(plan, None)
    while True:
        on_path = planned is not None and (bool(state.menu) or rng.random() >= off_path_chance)
        if not on_path and not state.menu and rng.random() < _VISIT_SHARE:
            for action in _draw_visit(state, rng, teleports=teleports):
                state = RULES.step(state, action)[0]
                yield action
            continue
        action = planned if planned and on_path else RULES.draw_action(state, rng)
        if on_path and not state.menu and not action.startswith(("open door", "go to")):
            action = reword(state.world, action, rng) if rng.random() < rewording_chance else action
        elif not on_path and rng.random() < _NOISE_SHARE:
            action = sample_noise_action(action, transcript.first_observation, rng)
        after, observation = RULES.step(state, action)
        if on_path:
            planned = _send(plan, observation)
            if teleports and action.startswith("open door to"):
                continue
            if teleports and action.startswith("go to "):
                action = f"teleport to {action.removeprefix('go to ')}"
                after = RULES.step(state, action)[0]
        elif planned and (after.room != state.room or after.menu or RULES.outcome(after) != Outcome.ONGOING):
            continue  # Such an action would derail the plan. Training can still reach it in a branch.
        state = after
        yield action


def _rehearse(plan: ActionGenerator, state: State) -> Iterator[str]:
    """Yield the actions that a plan takes if nothing disturbs it."""
    action = next(plan, None)
    for _ in range(_MAX_PLAN_STEPS):
        if action is None or RULES.outcome(state) != Outcome.ONGOING:
            return
        yield action
        state, observation = RULES.step(state, action)
        action = _send(plan, observation)


def _leave_out_step(actions: list[str], rng: Random) -> list[str]:
    """Each verb is left out equally often, except those that only look."""
    verbs = sorted({action.split()[0] for action in actions} - {"look"})
    verb = rng.choice(verbs or [""])
    missing = rng.choice([i for i, action in enumerate(actions) if action.split()[0] == verb] or [0])
    return actions[:missing] + actions[missing + 1 :]


def _draw_visit(state: State, rng: Random, *, teleports: bool) -> list[str]:
    """Return actions that look into another room and come back."""
    if teleports:
        return [f"teleport to {rng.choice(list(NEIGHBOURS))}", "look around", f"teleport to {state.room}"]
    room = rng.choice(NEIGHBOURS.get(state.room, ["hallway"]))
    return [f"open door to {room}", f"go to {room}", "look around", f"go to {state.room}"]


def _send(plan: ActionGenerator, observation: str) -> str | None:
    try:
        return plan.send(observation)
    except StopIteration:
        return None
