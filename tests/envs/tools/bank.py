"""A world of any size, in which a repeated write does harm."""

import json

import wmgym
from wmgym.core.jsondata import records_after

ACCOUNT = {"type": "object", "properties": {"account": {"type": "string"}}, "required": ["account"]}
PAY = {"name": "pay", "arguments": {"account": "a11"}}


class Bank:
    def __init__(self, state):
        self.state = state

    def balance(self, account):
        return self.state["accounts"][account]["balance"]

    def pay(self, account):
        if account not in self.state["accounts"]:
            raise ValueError("no such account")
        self.state["accounts"][account]["balance"] += 1
        return ""


def make_world(size=30, **fields):
    accounts = {f"a{number}": {"balance": 0, "tags": ["new"], "owner": f"Owner {number}"} for number in range(size)}
    examples = [{"arguments": {"account": "a99"}, "reply": "12"}]
    return {
        "real": "tests.envs.tools.bank:Bank",
        "errors": "text",
        "state": {"accounts": accounts},
        "tools": [
            {"name": "balance", "parameters": ACCOUNT, "writes": [], "examples": examples},
            {"name": "pay", "description": "Add one coin.", "parameters": ACCOUNT},
        ],
        "tasks": [{"id": "pay", "task": "Pay a11.", "checks": [{"like_solution": True}], "solution": [PAY]}],
    } | fields


class Teller:
    """A correct model of `pay`. If it is steered, its first reply is `failure`."""

    steerable, needs_notes = True, False

    def __init__(self, failure=""):
        self.failure = failure

    def predict(self, queries):
        return [self.answer(query) for query in queries]

    def answer(self, query):
        if query.scenario.steering and not query.history:
            return wmgym.Prediction(observation=self.failure)
        account = json.loads(query.action)["arguments"]["account"]
        balance = records_after(query.scenario, query.history)["accounts"][account]["balance"]
        patch = {"op": "replace", "path": f"/accounts/{account}/balance", "value": balance + 1}
        return wmgym.Prediction(observation='""', patch=(patch,))
