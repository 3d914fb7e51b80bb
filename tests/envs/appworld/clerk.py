"""A world model of a few APIs, which answers from its notes and makes up ids."""

import json

import wmgym
from tests.envs.tools.shop import call

SIM, REAL = "wmgym/AppWorld-Sim-v0", "wmgym/AppWorld-Real-v0"
PAY, PIN = "generated/0", "generated/6"


class Clerk:
    def __init__(self):
        self.queries = []

    def predict(self, queries):
        self.queries += queries
        return [self.answer(query) for query in queries]

    def answer(self, query):
        call = json.loads(query.action)
        lines = (line.split(" ", 1) for line in query.notes.splitlines() if not line.startswith("NOT"))
        notes = {label: json.loads(text) for label, text in lines}
        arguments = call["arguments"]
        patch = []
        match call["name"].partition("__")[2]:
            case "create_note":
                reply = {"note_id": 900}
                row = {"user_id": notes["USER"]["id"], "pinned": False, **arguments}
                patch = [{"op": "add", "path": "/simple_note.notes/900", "value": row}]
            case "update_note":
                [note] = notes["RECORDS"]["simple_note.notes"]
                reply = {"message": "Done."}
                patch = [
                    {"op": "replace", "path": f"/simple_note.notes/{note['id']}/pinned", "value": arguments["pinned"]}
                ]
            case "create_transaction":
                [other] = (
                    user for user in notes["RECORDS"]["venmo.users"] if user["email"] == arguments["receiver_email"]
                )
                number = notes["NEXT"]["venmo.transactions"]
                reply = {"transaction_id": number}
                row = {"sender_id": notes["USER"]["id"], "receiver_id": other["id"], "amount": arguments["amount"]}
                patch = [{"op": "add", "path": f"/venmo.transactions/{number}", "value": row}]
            case _:
                reply = notes["PAGE"] if "PAGE" in notes else next(iter(notes["RECORDS"].values()), [])
        return wmgym.Prediction(observation=json.dumps(reply), patch=tuple(patch))


def play(env, task, agent="scripted"):
    [episode] = wmgym.rollout(env, agent, tasks=[task])
    assert episode.error is None
    return episode


def log_in(env, task, *apps):
    """Start a task, log in to each app, and return the tokens."""
    env.reset(options={"task": task})
    me = env.unwrapped.target.tool_task(task).specs["supervisor"]
    accounts = json.loads(env.step(call("supervisor.show_account_passwords"))[0])
    passwords = {account["account_name"]: account["password"] for account in accounts}
    logins = (
        call(f"{app}.login", username=me["phone_number" if app == "phone" else "email"], password=passwords[app])
        for app in apps
    )
    return [json.loads(env.step(login)[0])["access_token"] for login in logins]
