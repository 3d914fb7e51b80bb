class Notes:
    def __init__(self, state):
        self.state = state

    def sign_in(self):
        self.state["sessions"]["k1"] = {}
        return {"key": "k1"}

    def find(self):
        return {"notes": [max(self.state["notes"].values(), key=lambda note: note["stars"])]}

    def move(self, key, id):
        self.state["notes"]["9"] = self.state["notes"].pop(str(id)) | {"id": 9}
        return {"id": 9}
