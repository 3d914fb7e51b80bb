"""An agent for the generated tasks. It reads the instruction and the replies, and nothing else."""

from __future__ import annotations

import re
from collections.abc import Callable, Generator, Mapping
from contextlib import suppress
from itertools import count

from wmgym.core.jsondata import parse_json
from wmgym.core.records import Json
from wmgym.envs.appworld.scenario import COMPLETE
from wmgym.envs.appworld.tasks import ERRANDS
from wmgym.envs.common.agents import ActionGenerator
from wmgym.envs.common.tools.call import Call

Steps = Generator[Call, Json, Json]
GIVE_UP = Call(COMPLETE, {"status": "fail", "answer": "unknown"})
_PAGE, _MOST_PAGES = 5, 6


class Phone:
    """The supervisor's apps, each logged in to when it is first used."""

    def __init__(self, opening: str) -> None:
        self._email, self._number = re.findall(r"email is (\S+), and my phone number is (\d+)", opening)[0]
        self._passwords: dict[str, str] = {}
        self._tokens: dict[str, str] = {}

    def call(self, api: str, /, **arguments: Json) -> Steps:
        """The reply to `app.api`."""
        app = api.partition(".")[0]
        public = api.startswith(("spotify.search", "supervisor.", "api_docs.")) or api == "spotify.show_song"
        if not public:
            if not self._passwords:
                listed = yield Call("supervisor__show_account_passwords", {})
                self._passwords = {own["account_name"]: own["password"] for own in listed}
            if app not in self._tokens:
                login = {"username": self._number if app == "phone" else self._email, "password": self._passwords[app]}
                self._tokens[app] = (yield Call(f"{app}__login", login))["access_token"]
            arguments = {"access_token": self._tokens[app]} | arguments
        return (yield Call(api.replace(".", "__"), arguments))

    def every(self, api: str, /, **arguments: Json) -> Steps:
        """The items of all pages."""
        items = []
        for index in count():
            items += (page := (yield from self.call(api, **arguments, page_index=index)))
            if len(page) < _PAGE or index == _MOST_PAGES:
                return items

    def find(self, api: str, key: str, value: str) -> Steps:
        """The result of a search for a value that has it."""
        [item] = [own for own in (yield from self.call(api, query=value, page_limit=2)) if own[key] == value]
        return item

    def contact(self, name: str) -> Steps:
        """The one of this name."""
        found = yield from self.call("phone.search_contacts", query=name, page_limit=2)
        [contact] = [own for own in found if f"{own['first_name']} {own['last_name']}" == name]
        return contact


def solve(phone: Phone, opening: str) -> Steps:
    """Do what the instruction says, and return the answer. A reply that it cannot use raises."""
    for kind, (template, _) in ERRANDS.items():
        pattern = re.sub(r"\\{(\w+)\\}", r"(?P<\1>.+?)", re.escape(template))
        if match := re.search(f"Task: {pattern}$", opening):
            return (yield from _solution(phone, kind, match.groupdict()))
    raise LookupError(opening)


def played(steps: Steps, spell: Callable[[Call], str]) -> ActionGenerator:
    """The steps as actions, and then the answer. If a reply makes no sense, it gives up."""
    with suppress(LookupError, TypeError, ValueError, AttributeError):
        try:
            call = next(steps)
            while True:
                call = steps.send(parse_json((yield spell(call))))
        except StopIteration as ended:
            yield spell(Call(COMPLETE, {} if ended.value is None else {"answer": ended.value}))


def as_code(call: Call) -> str:
    """A cell that prints the reply."""
    arguments = ", ".join(f"{name}={value!r}" for name, value in call.arguments.items())
    return f"print(apis.{call.name.replace('__', '.')}({arguments}))"


def _solution(phone: Phone, kind: str, words: Mapping[str, str]) -> Steps:
    match kind:
        case "pay":
            email = (yield from phone.contact(words["name"]))["email"]
            yield from phone.call("venmo.create_transaction", receiver_email=email, amount=int(words["amount"]))
        case "received":
            received = yield from phone.every("venmo.show_transactions", direction="received")
            return sum(own["amount"] for own in received if own["sender"]["name"] == words["name"])
        case "payments":
            sent = yield from phone.every("venmo.show_transactions", direction="sent")
            return sum(own["amount"] >= int(words["amount"]) for own in sent)
        case "text":
            number = (yield from phone.contact(words["name"]))["phone_number"]
            yield from phone.call("phone.send_text_message", phone_number=number, message=words["text"])
        case "number":
            return (yield from phone.contact(words["name"]))["phone_number"]
        case "alarm":
            [alarm] = [own for own in (yield from phone.every("phone.show_alarms")) if own["label"] == words["label"]]
            yield from phone.call("phone.update_alarm", alarm_id=alarm["alarm_id"], time=words["time"])
        case "pin":
            note = yield from phone.call("simple_note.create_note", title=words["title"], content=words["text"])
            yield from phone.call("simple_note.update_note", note_id=note["note_id"], pinned=True)
        case "read":
            note = yield from phone.find("simple_note.search_notes", "title", words["title"])
            return (yield from phone.call("simple_note.show_note", note_id=note["note_id"]))["content"]
        case "purge":
            for note in (yield from phone.every("simple_note.search_notes", tags=[words["tag"]])):
                yield from phone.call("simple_note.delete_note", note_id=note["note_id"])
        case "like":
            artist = yield from phone.find("spotify.search_artists", "name", words["artist"])
            songs = yield from phone.every("spotify.search_songs", artist_id=artist["artist_id"])
            yield from phone.call("spotify.like_song", song_id=max(songs, key=lambda own: own["play_count"])["song_id"])
        case "playlist":
            song = yield from phone.find("spotify.search_songs", "title", words["song"])
            made = yield from phone.call("spotify.create_playlist", title=words["title"])
            yield from phone.call(
                "spotify.add_song_to_playlist", playlist_id=made["playlist_id"], song_id=song["song_id"]
            )
        case "genre":
            return len((yield from phone.every("spotify.search_songs", genre=words["genre"])))
        case "recolor":
            label = yield from phone.find("todoist.search_labels", "name", words["name"])
            yield from phone.call("todoist.update_label", label_id=label["label_id"], color=words["color"])
        case "label":
            like = yield from phone.find("todoist.search_labels", "name", words["like"])
            yield from phone.call("todoist.create_label", name=words["name"], color=like["color"])
    return None
