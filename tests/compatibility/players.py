"""The models and agents that the stored files name. They must go on answering as they do."""

import wmgym


class Optimist:
    """A model of `Stairs` that miscounts step 3, and ends every climb there with a win."""

    name = "optimist"

    def predict(self, queries):
        return [self.answer(query) for query in queries]

    def answer(self, query):
        level = len(query.history) + 1
        if level == 3:
            return wmgym.Prediction(observation="You are at the top.", outcome="success", confidence=0.5)
        won = level == query.scenario.state["height"]
        return wmgym.Prediction(observation=f"You are on step {level}.", outcome="success" if won else "ongoing")


class Constant:
    """Gives one reply. Under another model's name, it shows whether a resumed run asks again for what it has."""

    def __init__(self, name="constant", reply='{"error": "closed"}'):
        self.name, self.reply = name, reply

    def predict(self, queries):
        return [wmgym.Prediction(observation=self.reply) for _ in queries]


def jumper(transcript):
    return "jump" if transcript.seed % 2 else "up"
