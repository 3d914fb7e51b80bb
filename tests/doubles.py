"""Test doubles: `Stairs`, a tiny target with an engine and no rules, and scripted world models."""

from dataclasses import replace

import gymnasium as gym

import wmgym
from wmgym import Outcome, Prediction, Scenario, Turn
from wmgym.core.registry import make_target
from wmgym.parallel.executor import EpisodeExecutor
from wmgym.parallel.jobs import RunContext

TARGETS = ("ALFWorld", "ScienceWorld", "TextWorld")
OPEN_WORLDS = ("WebShop", "Terminal", "SWE", "Search", "Web")
SIM, REAL = "wmgym/ALFWorld-Sim-v0", "wmgym/ALFWorld-Real-v0"
STAIRS_SIM, STAIRS_REAL = "wmgym/Stairs-Sim-v0", "wmgym/Stairs-Real-v0"


def climb(height, actions):
    """Return the observation and the outcome. `up` climbs a step, `jump` loses, and reaching the top wins."""
    level = list(actions).count("up")
    outcome = Outcome.SUCCESS if level >= height else Outcome.ONGOING
    if "jump" in actions:
        outcome = Outcome.FAILURE
    return f"You are on step {level}.", outcome


class StairsEngine:
    version = "stairs 1"

    def __init__(self):
        self.resets = self.steps = 0
        self.closed = False

    def reset(self, task):
        self.height, self.actions = int(task), []
        self.resets += 1
        return f"Climb {task} steps."

    def step(self, action):
        self.steps += 1
        if action == "crash":
            self.actions = ["up"] * 99
            raise OSError("the stairs gave way")
        self.actions.append(action)
        observation, outcome = climb(self.height, self.actions)
        return Turn(action=action, observation=observation, outcome=outcome, score=self.actions.count("up"))

    def admissible_actions(self):
        return ["jump", "up"]

    def close(self):
        self.closed = True


class Stairs(wmgym.Target):
    splits = ("low", "many")

    def tasks(self, split):
        return [str(height) for height in range(2, 6 if split == "low" else 300)]

    def scenario(self, task):
        if not task.isdecimal():
            raise wmgym.ConfigError(f"unknown task {task!r}")
        return Scenario(task=task, task_type="climb", observation=f"Climb {task} steps.", state={"height": int(task)})

    def screen(self, command):
        return "No shouting." if "!" in command else None

    def engine(self):
        return StairsEngine()

    def agents(self):
        return {"scripted": lambda transcript: "up"}


wmgym.register("Stairs", Stairs)


def make_executor(agent, **options):
    return EpisodeExecutor(RunContext(make_target("Stairs"), {}, [agent], []), **options)


class Scripted:
    """A world model that calls `answer` on each query, and records the batches that it receives."""

    def __init__(self, answer):
        self.answer, self.batches = answer, []

    def predict(self, queries):
        self.batches.append(list(queries))
        return [self.answer(query) for query in queries]


def true_stairs(query):
    actions = [*(turn.action for turn in query.history), query.action]
    observation, outcome = climb(query.scenario.state["height"], actions)
    return Prediction(observation=observation, outcome=outcome)


def always_wins(query):
    return Prediction(observation="You win.", outcome="success")


def never_wins(query):
    return Prediction(observation="Fog.")


def altered_rules(alter):
    """Return ALFWorld's rules as a world model, with each prediction passed through `alter`."""
    rules = wmgym.load_model("rules", target="ALFWorld")
    return Scripted(lambda query: alter(replace(rules.predict([query])[0], source="model")))


class Mirror:
    """A perfect world model. It plays a second real env of the target `of`, which it opens on first use."""

    def __init__(self, of):
        self.target, self.real = of, None

    def predict(self, queries):
        self.real = self.real or gym.make(f"wmgym/{self.target}-Real-v0", max_steps=1000).unwrapped
        return [self.answer(query) for query in queries]

    def answer(self, query):
        real = self.real
        if not real.started or (real.scenario.task, real.history.path) != (query.scenario.task, query.history.path):
            real.restore(wmgym.Snapshot(scenario=query.scenario, history=query.history, seed=0))
        real.step(query.action)
        turn = real.history.last
        return Prediction(observation=turn.observation, outcome=turn.outcome, patch=turn.patch)

    def __deepcopy__(self, memo):
        return self
