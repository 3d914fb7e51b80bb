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
    """A correct model, except that it makes up tokens and order ids. Like an LLM, it writes its patch as text."""

    def __init__(self):
        self.queries = []

    def predict(self, queries):
        self.queries += queries
        return [wmgym.Prediction(observation=self.answer(query)) for query in queries]

    def answer(self, query):
        before = records_after(query.scenario, query.history)
        request = json.loads(query.action)
        shop = Shop(deepcopy(before))
        try:
            reply = getattr(shop, request["name"])(**request["arguments"])
        except Exception as error:
            reply = {"error": str(error)}
        if "token" in reply:
            shop.state["sessions"]["made-up"] = shop.state["sessions"].pop(reply["token"])
            reply = {"token": "made-up"}
        if request["name"] == "place_order" and reply.get("id") == 503:
            reply = shop.state["orders"]["9000"] = shop.state["orders"].pop("503") | {"id": 9000}
        patch = list(make_patch(before, shop.state))
        text = json.dumps(reply, indent=1)
        return f"{text}\nPATCH {json.dumps(patch)}" if patch else text


def play_gift(env, quantity=2, stray=False):
    """Play the task `gift`, and return the result of its last step."""
    env.reset(seed=0, options={"task": "gift"})
    token = json.loads(env.step(LOGIN)[0])["token"]
    order = json.loads(env.step(call("place_order", token=token, product_id=2, quantity=quantity))[0])
    env.step(call("set_note", token=token, order_id=order["id"], note="gift"))
    if stray:
        env.step(call("set_note", token=token, order_id=501, note="oops"))
    return env.step(call("final_answer"))
