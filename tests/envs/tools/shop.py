"""Calls in the example shop, and world models of it."""

import json
from copy import deepcopy

import wmgym
from wmgym.core.jsondata import make_patch, records_after
from wmgym.envs.tools.shop.shop import Shop

SIM, REAL = "wmgym/Tools-Sim-v0", "wmgym/Tools-Real-v0"


def call(name, **arguments):
    return json.dumps({"name": name, "arguments": arguments})


LOGIN = call("login", user="robin", password="tulip")


class Inventor:
    """Right but for the tokens and order ids that it makes up. Like a language model, it writes its patch as text."""

    def __init__(self):
        self.queries = []

    def predict(self, queries):
        self.queries += queries
        return [wmgym.Prediction(observation=self.answer(query)) for query in queries]

    def answer(self, query):
        before, asked = records_after(query.scenario, query.history), json.loads(query.action)
        shop = Shop(deepcopy(before))
        try:
            reply = getattr(shop, asked["name"])(**asked["arguments"])
        except Exception as error:
            reply = {"error": str(error)}
        if "token" in reply:
            shop.state["sessions"]["made-up"], reply = shop.state["sessions"].pop(reply["token"]), {"token": "made-up"}
        if asked["name"] == "place_order" and reply.get("id") == 503:
            reply = shop.state["orders"]["9000"] = shop.state["orders"].pop("503") | {"id": 9000}
        patch = list(make_patch(before, shop.state))
        return json.dumps(reply, indent=1) + f"\nPATCH {json.dumps(patch)}" * bool(patch)


def gift(env, quantity=2, stray=False):
    """The last step of the task `gift`."""
    env.reset(seed=0, options={"task": "gift"})
    token = json.loads(env.step(LOGIN)[0])["token"]
    order = json.loads(env.step(call("place_order", token=token, product_id=2, quantity=quantity))[0])
    env.step(call("set_note", token=token, order_id=order["id"], note="gift"))
    if stray:
        env.step(call("set_note", token=token, order_id=501, note="oops"))
    return env.step(call("final_answer"))
