"""Add your own target: a game of guessing a number, with an engine, an agent and a slightly wrong world model.

From this folder, the command line can use it too:

    wmgym check own_target:Guess --model python:own_target:OffByOne
"""

import re

import wmgym

FIRST_OBSERVATION = "Guess my number, from 1 to 20."


def secret_of(task):
    if not re.fullmatch(r"number/[0-9]{1,6}", task):
        raise wmgym.ConfigError(f"unknown task {task!r}; ids look like number/7")
    return int(task.split("/")[1]) * 7 % 20 + 1


def answer(guess, secret):
    if guess == secret:
        return "Right.", wmgym.Outcome.SUCCESS
    hint = "Higher." if guess < secret else "Lower."
    return hint, wmgym.Outcome.ONGOING


class GuessEngine:
    version = "guess 1"

    def reset(self, task):
        self.secret = secret_of(task)
        return FIRST_OBSERVATION

    def step(self, action):
        observation, outcome = answer(int(action), self.secret)
        return wmgym.Turn(action=action, observation=observation, outcome=outcome)

    def admissible_actions(self):
        return [str(number) for number in range(1, 21)]

    def close(self):
        pass


def bisect(transcript):
    low = max((int(turn.action) + 1 for turn in transcript.history if turn.observation == "Higher."), default=1)
    high = min((int(turn.action) - 1 for turn in transcript.history if turn.observation == "Lower."), default=20)
    return str((low + high) // 2)


class Guess(wmgym.Target):
    splits = ("test", "train")
    training_split = "train"

    def tasks(self, split):
        numbers = range(40) if split == "test" else range(40, 2000)
        return [f"number/{number}" for number in numbers]

    def scenario(self, task):
        return wmgym.Scenario(task=task, observation=FIRST_OBSERVATION, state={"secret": secret_of(task)})

    def screen(self, command):
        return None if re.fullmatch("[0-9]{1,2}", command) else "That is not a number."

    def engine(self):
        return GuessEngine()

    def agents(self):
        return {"scripted": bisect}


class OffByOne:
    """A world model with a bug: it thinks that every secret above 15 is one lower."""

    def predict(self, queries):
        return [self.predict_one(query) for query in queries]

    def predict_one(self, query):
        secret = query.scenario.state["secret"]
        observation, outcome = answer(int(query.action), secret - 1 if secret > 15 else secret)
        return wmgym.Prediction(observation=observation, outcome=outcome)


wmgym.register("Guess", Guess)

if __name__ == "__main__":
    report = wmgym.consistency("Guess", model=OffByOne(), episodes="all")
    ratio = report.consistency_ratio
    print(f"WM {report.wm:.2f}, but ratio {ratio:.2f} and false successes {report.false_success:.2f}")
