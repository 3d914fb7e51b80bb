"""Add your own target: a game of guessing a number, with an engine, an agent and a slightly wrong world model.

From this folder, the command line can use it too:

    wmgym check own_target:Guess --model python:own_target:OffByOne
"""

import re

import wmgym


def secret_of(task):
    if not re.fullmatch(r"number/[0-9]{1,6}", task):
        raise wmgym.ConfigError(f"unknown task {task!r}; ids look like number/7")
    return int(task.split("/")[1]) * 7 % 20 + 1


def answer(guess, secret):
    if guess == secret:
        return "Right.", wmgym.Outcome.SUCCESS
    return "Higher." if guess < secret else "Lower.", wmgym.Outcome.ONGOING


class GuessEngine:
    version = "guess 1"

    def reset(self, task):
        self.secret = secret_of(task)
        return "Guess my number, from 1 to 20."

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
        return [f"number/{number}" for number in (range(40) if split == "test" else range(40, 2000))]

    def scenario(self, task):
        return wmgym.Scenario(
            task=task, observation="Guess my number, from 1 to 20.", state={"secret": secret_of(task)}
        )

    def screen(self, command):
        return None if re.fullmatch("[0-9]{1,2}", command) else "That is not a number."

    def engine(self):
        return GuessEngine()

    def agents(self):
        return {"scripted": bisect}


class OffByOne:
    """Has every secret above 15 one too low."""

    def predict(self, queries):
        secrets = [query.scenario.state["secret"] for query in queries]
        answers = [answer(int(query.action), s - (s > 15)) for query, s in zip(queries, secrets, strict=True)]
        return [wmgym.Prediction(observation=observation, outcome=outcome) for observation, outcome in answers]


wmgym.register("Guess", Guess)

if __name__ == "__main__":
    report = wmgym.consistency("Guess", model=OffByOne(), episodes="all")
    print(
        f"WM {report.wm:.2f}, but ratio {report.consistency_ratio:.2f} and false successes {report.false_success:.2f}"
    )
