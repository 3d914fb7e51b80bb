"""An agent for the generated tasks. It reads only the instruction and the replies."""

import re
from collections.abc import Callable, Generator, Mapping
from contextlib import suppress
from itertools import count

from wmgym.core.jsondata import parse_json
from wmgym.core.records import Json
from wmgym.envs.appworld.scenario import COMPLETE
from wmgym.envs.appworld.tasks import TASK_TYPES
from wmgym.envs.common.agents import ActionGenerator
from wmgym.envs.common.tools.call import Call

Steps = Generator[Call, Json, Json]
GIVE_UP = Call(COMPLETE, {"status": "fail", "answer": "unknown"})
_PAGE_SIZE = 5
_LAST_PAGE_INDEX = 6


class AppClient:
    """Calls the supervisor's apps, and logs in to each app on first use. Use its methods with `yield from`."""

    def __init__(self, first_observation: str) -> None:
        self.first_observation = first_observation
        self._email, self._number = re.findall(r"email is (\S+), and my phone number is (\d+)", first_observation)[0]
        self._passwords: dict[str, str] = {}
        self._tokens: dict[str, str] = {}

    def call(self, api: str, /, **arguments: Json) -> Steps:
        """Call `app.api` and return the reply."""
        app = api.partition(".")[0]
        public = api.startswith(("spotify.search", "supervisor.", "api_docs.")) or api == "spotify.show_song"
        if not public:
            if not self._passwords:
                accounts = yield Call("supervisor__show_account_passwords", {})
                self._passwords = {account["account_name"]: account["password"] for account in accounts}
            if app not in self._tokens:
                login = {"username": self._number if app == "phone" else self._email, "password": self._passwords[app]}
                self._tokens[app] = (yield Call(f"{app}__login", login))["access_token"]
            arguments = {"access_token": self._tokens[app]} | arguments
        return (yield Call(api.replace(".", "__"), arguments))

    def all_pages(self, api: str, /, **arguments: Json) -> Steps:
        """Return the items of all pages."""
        items = []
        for index in count():
            page = yield from self.call(api, **arguments, page_index=index)
            items += page
            if len(page) < _PAGE_SIZE or index == _LAST_PAGE_INDEX:
                return items

    def find(self, api: str, key: str, value: str) -> Steps:
        """Search for `value`, and return the only result whose `key` equals it."""
        results = yield from self.call(api, query=value, page_limit=2)
        [item] = [result for result in results if result[key] == value]
        return item

    def contact(self, name: str) -> Steps:
        """Return the phone contact with this full name."""
        results = yield from self.call("phone.search_contacts", query=name, page_limit=2)
        [contact] = [result for result in results if f"{result['first_name']} {result['last_name']}" == name]
        return contact


def solve(client: AppClient) -> Steps:
    """Do what the instruction says, and return the answer. Raise if a reply cannot be used."""
    for task_type, (template, _) in TASK_TYPES.items():
        pattern = re.sub(r"\\{(\w+)\\}", r"(?P<\1>.+?)", re.escape(template))
        if match := re.search(f"Task: {pattern}$", client.first_observation):
            return (yield from _solution(client, task_type, match.groupdict()))
    raise LookupError(client.first_observation)


def to_actions(steps: Steps, format_call: Callable[[Call], str]) -> ActionGenerator:
    """Yield each call as an action, and then submit the answer. Give up if a reply makes no sense."""
    with suppress(LookupError, TypeError, ValueError, AttributeError):
        try:
            call = next(steps)
            while True:
                call = steps.send(parse_json((yield format_call(call))))
        except StopIteration as ended:
            yield format_call(Call(COMPLETE, {} if ended.value is None else {"answer": ended.value}))


def as_code(call: Call) -> str:
    """Return a cell that makes the call and prints the reply."""
    arguments = ", ".join(f"{name}={value!r}" for name, value in call.arguments.items())
    return f"print(apis.{call.name.replace('__', '.')}({arguments}))"


def _solution(client: AppClient, task_type: str, slots: Mapping[str, str]) -> Steps:
    match task_type:
        case "pay":
            email = (yield from client.contact(slots["name"]))["email"]
            yield from client.call("venmo.create_transaction", receiver_email=email, amount=int(slots["amount"]))
        case "received":
            received = yield from client.all_pages("venmo.show_transactions", direction="received")
            return sum(payment["amount"] for payment in received if payment["sender"]["name"] == slots["name"])
        case "payments":
            sent = yield from client.all_pages("venmo.show_transactions", direction="sent")
            return sum(payment["amount"] >= int(slots["amount"]) for payment in sent)
        case "text":
            number = (yield from client.contact(slots["name"]))["phone_number"]
            yield from client.call("phone.send_text_message", phone_number=number, message=slots["text"])
        case "number":
            return (yield from client.contact(slots["name"]))["phone_number"]
        case "alarm":
            alarms = yield from client.all_pages("phone.show_alarms")
            [alarm] = [alarm for alarm in alarms if alarm["label"] == slots["label"]]
            yield from client.call("phone.update_alarm", alarm_id=alarm["alarm_id"], time=slots["time"])
        case "pin":
            note = yield from client.call("simple_note.create_note", title=slots["title"], content=slots["text"])
            yield from client.call("simple_note.update_note", note_id=note["note_id"], pinned=True)
        case "read":
            note = yield from client.find("simple_note.search_notes", "title", slots["title"])
            return (yield from client.call("simple_note.show_note", note_id=note["note_id"]))["content"]
        case "purge":
            for note in (yield from client.all_pages("simple_note.search_notes", tags=[slots["tag"]])):
                yield from client.call("simple_note.delete_note", note_id=note["note_id"])
        case "like":
            artist = yield from client.find("spotify.search_artists", "name", slots["artist"])
            songs = yield from client.all_pages("spotify.search_songs", artist_id=artist["artist_id"])
            best = max(songs, key=lambda song: song["play_count"])
            yield from client.call("spotify.like_song", song_id=best["song_id"])
        case "playlist":
            song = yield from client.find("spotify.search_songs", "title", slots["song"])
            playlist = yield from client.call("spotify.create_playlist", title=slots["title"])
            yield from client.call(
                "spotify.add_song_to_playlist", playlist_id=playlist["playlist_id"], song_id=song["song_id"]
            )
        case "genre":
            return len((yield from client.all_pages("spotify.search_songs", genre=slots["genre"])))
        case "recolor":
            label = yield from client.find("todoist.search_labels", "name", slots["name"])
            yield from client.call("todoist.update_label", label_id=label["label_id"], color=slots["color"])
        case "label":
            like = yield from client.find("todoist.search_labels", "name", slots["like"])
            yield from client.call("todoist.create_label", name=slots["name"], color=like["color"])
    return None
