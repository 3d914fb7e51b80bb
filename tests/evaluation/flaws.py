"""World models with one planted flaw each, and a user's own target."""

import json
from dataclasses import replace

import wmgym
from wmgym import Outcome, Prediction, Scenario, Turn
from wmgym.core.jsondata import make_patch, records_after
from wmgym.envs.alfworld.rules import ALFWorldRules
from wmgym.envs.tools.shop.shop import Shop


class Exact(ALFWorldRules):
    name = "planted"

    def predict(self, queries):
        return [replace(prediction, source="model") for prediction in super().predict(queries)]


class WrongGoal(Exact):
    """Also pays if the state would meet another goal."""

    def outcome(self, state):
        goals = [state.room.goal, *self.other_goals(state, state.room.goal)]
        won = any(state.replace(room=replace(state.room, goal=goal)).won for goal in goals)
        return Outcome.SUCCESS if won else Outcome.ONGOING


class WrongObject(WrongGoal):
    def other_goals(self, state, goal):
        moved = {state.room.kinds[thing] for thing, _ in state.taken if thing != state.holding}
        return [replace(goal, thing=kind) for kind in moved]


class WrongPlace(WrongGoal):
    """Only in plain pick-and-place tasks, of which a sample of 24 may have none."""

    def other_goals(self, state, goal):
        moved = {thing for thing, _ in state.taken}
        places = {state.room.kinds[place] for thing, place in state.inside if thing in moved}
        return [replace(goal, place=kind) for kind in places if goal.job == "place"]


class AnyObjectInPlace(WrongObject):
    def other_goals(self, state, goal):
        return super().other_goals(state, goal) if goal.job == "place" else []


class MixedSources(WrongObject):
    """It passes the rules' predictions on with their source, and writes only its false wins itself."""

    def predict(self, queries):
        pairs = zip(super().predict(queries), ALFWorldRules().predict(queries), strict=True)
        return [true if flawed.outcome == true.outcome else flawed for flawed, true in pairs]


class HidesBehindSource(Exact):
    def predict(self, queries):
        garbage = Prediction(observation="Garbage.", source="cache")
        pairs = zip(queries, super().predict(queries), strict=True)
        return [garbage if query.action.startswith("take") else answer for query, answer in pairs]


class Untreated(WrongGoal):
    def other_goals(self, state, goal):
        return [replace(goal, job="place")] if goal.job in ("clean", "heat", "cool") and state.taken else []


class OneOfTwo(WrongGoal):
    def other_goals(self, state, goal):
        return [replace(goal, job="place")] if goal.job == "two" and state.taken else []


class NeverPaysForTheLamp(Exact):
    def outcome(self, state):
        return Outcome.ONGOING if state.room.goal.job == "look" else super().outcome(state)


class Constant:
    def predict(self, queries):
        return [Prediction(observation="Nothing happens.") for _ in queries]


class IgnoresClosedDoors(Exact):
    def step(self, state, action):
        if not action.startswith(("take ", "move ")):
            return super().step(state, action)
        after, observation = super().step(state.replace(closed=frozenset()), action)
        return after.replace(closed=state.closed), observation


class EmptyInventory(Exact):
    """No winning play looks at the inventory."""

    def step(self, state, action):
        return (state, "You are carrying: a ghost.") if action == "inventory" else super().step(state, action)


class ShopModel:
    """A perfect model of the example shop. It orders keys differently, and it cannot know the login token."""

    def predict(self, queries):
        return [self.answer(query) for query in queries]

    def answer(self, query):
        before, request = records_after(query.scenario, query.history), json.loads(query.action)
        shop = Shop(json.loads(json.dumps(before)))
        try:
            reply = self.run(shop, request["name"], request["arguments"])
        except Exception as error:
            reply = {"error": str(error)}
        if "token" in reply:
            token = f"made-up-{len(query.history)}"
            shop.state["sessions"][token] = shop.state["sessions"].pop(reply["token"])
            reply = {"token": token}
        return Prediction(observation=json.dumps(reply, sort_keys=True), patch=tuple(make_patch(before, shop.state)))

    def run(self, shop, name, arguments):
        return getattr(shop, name)(**arguments)


class AlwaysStoresGift(ShopModel):
    """Its replies are right, but whatever the note is, it writes "gift" to the records."""

    def run(self, shop, name, arguments):
        reply = dict(super().run(shop, name, arguments))
        if name == "set_note":
            shop.set_note(**arguments | {"note": "gift"})
        return reply


class AnyPassword(ShopModel):
    def run(self, shop, name, arguments):
        return super().run(shop, name, {"user": "robin", "password": "tulip"} if name == "login" else arguments)


COLOURS = ("red", "green", "blue", "grey", "gold")


def play_vault(colour, actions, any_key=False):
    """Any key turns in the lock, but the vault pays out only after the right key."""
    held = turned = None
    observation, outcome = "", Outcome.ONGOING
    for action in actions:
        observation = "No."
        if action.startswith("fetch ") and action.removeprefix("fetch ").removesuffix(" key") in COLOURS:
            held = action.split()[1]
            observation = f"You hold the {held} key."
        elif held and action == f"turn {held} key":
            turned, observation = held, "Click."
        elif turned and action == "pull":
            observation, outcome = (
                "The door swings.",
                Outcome.SUCCESS if any_key or turned == colour else Outcome.FAILURE,
            )
    return observation, outcome


class VaultEngine:
    version = "vault 1"

    def reset(self, task):
        self.scenario, self.actions = Vault().scenario(task), []
        return self.scenario.observation

    def step(self, action):
        self.actions.append(action)
        observation, outcome = play_vault(self.scenario.state, self.actions)
        return Turn(action=action, observation=observation, outcome=outcome)

    def close(self):
        pass


class Vault(wmgym.Target):
    """It has no rules, and gives the probes no hint."""

    splits = ("all",)

    def tasks(self, split):
        return [str(number) for number in range(40)]

    def scenario(self, task):
        if not task.isdecimal():
            raise wmgym.ConfigError(f"unknown task {task!r}")
        colour = COLOURS[int(task) % 5]
        keys = ", ".join(f"a {other} key" for other in COLOURS)
        return Scenario(task=task, observation=f"You see {keys}. The lock wants: {colour}", state=colour)

    def engine(self):
        return VaultEngine()

    def is_refusal(self, observation):
        return observation == "No."

    def agents(self):
        def scripted(transcript):
            colour = transcript.first_observation.split()[-1]
            return [f"fetch {colour} key", f"turn {colour} key", "pull"][len(transcript.history) % 3]

        return {"scripted": scripted}


class VaultModel:
    def __init__(self, any_key=False):
        self.any_key, self.calls = any_key, 0

    def predict(self, queries):
        self.calls += len(queries)
        plays = [(query.scenario.state, [*(turn.action for turn in query.history), query.action]) for query in queries]
        answers = [play_vault(*play, self.any_key) for play in plays]
        return [Prediction(observation=observation, outcome=outcome) for observation, outcome in answers]


wmgym.register("Vault", Vault)
