"""Run the consistency check on the bundled model, and then on a broken model that says every receptacle is empty."""

import re
from dataclasses import replace

import wmgym


class Blindfold:
    """Wraps a world model, and removes the objects from its observations."""

    def __init__(self, model):
        self.model = model

    def predict(self, queries):
        return [
            replace(prediction, observation=re.sub("you see a .*", "you see nothing.", prediction.observation))
            for prediction in self.model.predict(queries)
        ]


for model in ("bundled", Blindfold(wmgym.load_model("rules", target="ALFWorld"))):
    report = wmgym.consistency("ALFWorld", agent="scripted", model=model, episodes=2, max_steps=20, probes=0)
    print(f"{report.model}: Real {report.real:.2f}, W2R {report.w2r:.2f}, ratio {report.consistency_ratio:.2f}")
