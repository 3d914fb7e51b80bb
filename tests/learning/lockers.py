"""A tiny tool world to learn. The search cannot explain `scramble`."""

import json

WORDS = ["amber", "birch", "cedar", "delta", "ember", "fjord"]


class Lockers:
    def __init__(self, state):
        self.state = state

    def show(self, locker):
        if locker not in self.state["lockers"]:
            raise ValueError("no such locker")
        return self.state["lockers"][locker]

    def store(self, locker, parcels):
        record = self.show(locker)
        if record["status"] != "open":
            raise ValueError("the locker is closed")
        record["parcels"] += parcels
        return record

    def scramble(self, locker):
        return {"code": scramble(self.show(locker)["label"])}


def scramble(label):
    return "".join(chr(ord(letter) ^ 1) for letter in label[::-2])


def records(start):
    lockers = {
        f"L{n}": {"label": f"{WORDS[n % 6]}{n * 37}", "status": "open" if n % 3 else "closed", "parcels": n * 7 % 11}
        for n in range(start, start + 12)
    }
    return {"lockers": lockers}


def tool(name):
    properties = {"locker": {"type": "string"}} | ({"parcels": {"type": "integer"}} if name == "store" else {})
    schema = {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
    return {"name": name, "parameters": schema}


def write_world(path, start=0, tools=("show", "store")):
    world = {"real": f"{__name__}:Lockers", "state": records(start), "tools": list(map(tool, tools))}
    path.write_text(json.dumps(world))
    return path


def call(name, **arguments):
    return json.dumps({"name": name, "arguments": arguments})
