"""A world model of a few APIs, which answers from its notes and makes up its own ids."""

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
        notes, asked, patch = {label: json.loads(text) for label, text in lines}, call["arguments"], []
        match call["name"].partition("__")[2]:
            case "create_note":
                reply, row = {"note_id": 900}, {"user_id": notes["USER"]["id"], "pinned": False, **asked}
                patch = [{"op": "add", "path": "/simple_note.notes/900", "value": row}]
            case "update_note":
                [note] = notes["RECORDS"]["simple_note.notes"]
                reply = {"message": "Done."}
                patch = [{"op": "replace", "path": f"/simple_note.notes/{note['id']}/pinned", "value": asked["pinned"]}]
            case "create_transaction":
                [other] = (own for own in notes["RECORDS"]["venmo.users"] if own["email"] == asked["receiver_email"])
                reply = {"transaction_id": (number := notes["NEXT"]["venmo.transactions"])}
                row = {"sender_id": notes["USER"]["id"], "receiver_id": other["id"], "amount": asked["amount"]}
                patch = [{"op": "add", "path": f"/venmo.transactions/{number}", "value": row}]
            case _:
                reply = notes["PAGE"] if "PAGE" in notes else next(iter(notes["RECORDS"].values()), [])
        return wmgym.Prediction(observation=json.dumps(reply), patch=tuple(patch))


def play(env, task, agent="scripted"):
    [episode] = wmgym.rollout(env, agent, tasks=[task])
    assert episode.error is None
    return episode


def tokens(env, task, *apps):
    """Start a task and log in."""
    env.reset(options={"task": task})
    me = env.unwrapped.target.setting(task).specs["supervisor"]
    listed = json.loads(env.step(call("supervisor.show_account_passwords"))[0])
    passwords = {own["account_name"]: own["password"] for own in listed}
    logins = (
        call(f"{app}.login", username=me["phone_number" if app == "phone" else "email"], password=passwords[app])
        for app in apps
    )
    return [json.loads(env.step(login)[0])["access_token"] for login in logins]
