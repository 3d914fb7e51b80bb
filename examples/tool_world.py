"""Make a tool world from two Python functions. When the world model wrongly claims success, the real tools decide."""

import json

import gymnasium as gym

import wmgym
from wmgym.wrappers import InjectFaults, StateCheckReward

database = {}


def add_note(text: str) -> dict:
    """Store a note of up to 20 characters."""
    if len(text) > 20:
        raise ValueError("too long")
    number = 100 + len(database["notes"])
    database["notes"][str(number)] = {"text": text}
    return {"id": number}


def pin_note(note_id: int) -> dict:
    """Pin a note."""
    database["notes"][str(note_id)]["pinned"] = True
    return {"id": note_id}


class Optimist:
    """A stand-in for a language model. It always makes up the id 1, and does not know the limit on length."""

    def predict(self, queries):
        return [self.answer(json.loads(query.action)) for query in queries]

    def answer(self, call):
        if call["name"] == "add_note":
            change = {"op": "add", "path": "/notes/1", "value": call["arguments"]}
        else:
            change = {"op": "add", "path": "/notes/1/pinned", "value": True}
        return wmgym.Prediction(observation='{"id": 1}', patch=(change,))


sim = gym.make(
    "wmgym/Tools-Sim-v0",
    model=Optimist(),
    task="Pin a note about the bus.",
    state={"notes": {}},
    checks=[{"added": "notes", "matching": {"pinned": True}}],
    functions=[add_note, pin_note],
    reset=database.update,
    read_state=lambda: database,
)
env = InjectFaults(StateCheckReward(sim), at={1: "transient"})
for text in ("The bus is late.", "The bus is very, very late."):
    env.reset(seed=0)
    add = ("add_note", {"text": text})  # The first call gets the injected fault, so it is sent twice.
    for name, arguments in (add, add, ("pin_note", {"note_id": 1}), ("final_answer", {})):
        observation, reward, _, _, info = env.step(json.dumps({"name": name, "arguments": arguments}))
        print(f"  {name}: {observation}")
    print(f"{len(text)} characters: claimed {info['claimed_success']}, paid {reward} by {info['reward_source']}")
