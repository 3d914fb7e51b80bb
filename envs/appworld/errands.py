"""The kinds of generated task. Each draws its words and its checks from a town."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from wmgym.core.records import Json
from wmgym.envs.appworld.town import WORDS, Town, clock, sentence, titles


@dataclass(frozen=True)
class Draw:
    """The words for the gaps of an instruction, and what is true when it is done, as in a world file."""

    words: dict[str, object]
    answer: Json = None
    checks: dict[str, Json] = field(default_factory=dict)
    may_change: tuple[str, ...] = ()


def _someone(town: Town) -> tuple[int, str]:
    who = town.rng.randrange(1, len(town.people))
    return who, "{first_name} {last_name}".format(**town.people[who])


def _pay(town: Town) -> Draw:
    (who, name), amount = _someone(town), town.rng.randint(5, 95)
    sides = {"sender_id": town.user("venmo"), "receiver_id": town.user("venmo", who)}
    paid = {"added": "venmo.transactions", "matching": sides | {"amount": amount}}
    balances = (f"/venmo.users/{own}/venmo_balance" for own in sides.values())
    return Draw({"name": name, "amount": amount}, None, {"paid": paid}, (*balances, "/venmo.notifications"))


def _received(town: Town) -> Draw:
    rows = [row for row in town.rows["venmo.transactions"] if row["receiver_id"] == town.user("venmo")]
    sender = town.rows["venmo.users"][town.rng.choice(rows)["sender_id"] - town.user("venmo")]
    total = sum(row["amount"] for row in rows if row["sender_id"] == sender["id"])
    return Draw({"name": "{first_name} {last_name}".format(**sender)}, total)


def _payments(town: Town) -> Draw:
    amounts = [row["amount"] for row in town.rows["venmo.transactions"] if row["sender_id"] == town.user("venmo")]
    least = int(town.rng.choice(amounts)) - town.rng.randint(0, 2)
    return Draw({"amount": least}, sum(amount >= least for amount in amounts))


def _text(town: Town) -> Draw:
    (who, name), text = _someone(town), sentence(town.rng)
    fields = {"sender_id": town.user("phone"), "receiver_id": town.user("phone", who), "message": text}
    sent = {"added": "phone.global_text_messages", "matching": fields}
    return Draw({"name": name, "text": text}, None, {"sent": sent}, ("/phone.user_text_messages",))


def _number(town: Town) -> Draw:
    who, name = _someone(town)
    return Draw({"name": name}, town.people[who]["phone_number"])


def _alarm(town: Town) -> Draw:
    alarm = town.rng.choice(town.rows["phone.alarms"])
    while (time := clock(town.rng)) == alarm["time"]:
        pass
    moved = {"path": f"/phone.alarms/{alarm['id']}/time", "equals": time}
    return Draw({"label": alarm["label"], "time": time}, None, {"moved": moved})


def _pin(town: Town) -> Draw:
    title, text = f"{town.rng.choice(WORDS['chores'])} list".title(), sentence(town.rng)
    made = {"added": "simple_note.notes", "matching": {"title": title, "content": text, "pinned": True}}
    return Draw({"title": title, "text": text}, None, {"made and pinned": made})


def _read(town: Town) -> Draw:
    note = town.rng.choice(town.rows["simple_note.notes"])
    return Draw({"title": note["title"]}, note["content"])


def _purge(town: Town) -> Draw:
    notes = town.rows["simple_note.notes"]
    tag = town.rng.choice(town.rng.choice(notes)["tags"])
    gone = {
        f"{own['title']} is gone": {"absent": f"/simple_note.notes/{own['id']}"} for own in notes if tag in own["tags"]
    }
    return Draw({"tag": tag}, None, gone)


def _like(town: Town) -> Draw:
    artist = town.rng.choice(town.rows["spotify.artists"])
    songs = [song for song in town.rows["spotify.songs"] if artist["id"] in song["artist_ids"]]
    best = max(songs, key=lambda song: song["play_count"])["id"]
    liked = {"added": "spotify.song_likes", "matching": {"song_id": best}}
    return Draw({"artist": artist["name"]}, None, {"liked": liked}, (f"/spotify.songs/{best}/like_count",))


def _playlist(town: Town) -> Draw:
    song, title = town.rng.choice(town.rows["spotify.songs"]), f"{titles(town.rng, 1)[0]} Mix"
    entry = {"playlist_id": town.rows["spotify.playlists"][-1]["id"] + 1, "song_id": song["id"]}
    checks = {
        "made": {"added": "spotify.playlists", "matching": {"title": title}},
        "filled": {"added": "spotify.playlist_songs", "matching": entry},
    }
    return Draw({"title": title, "song": song["title"]}, None, checks)


def _genre(town: Town) -> Draw:
    genres = [song["genre"] for song in town.rows["spotify.songs"]]
    return Draw({"genre": (genre := town.rng.choice(genres))}, genres.count(genre))


def _recolor(town: Town) -> Draw:
    label = town.rng.choice(town.rows["todoist.labels"])
    color = town.rng.choice([own for own in WORDS["colors"] if own != label["color"]])
    changed = {"path": f"/todoist.labels/{label['id']}/color", "equals": color}
    return Draw({"name": label["name"], "color": color}, None, {"changed": changed})


def _label(town: Town) -> Draw:
    like, name = town.rng.choice(town.rows["todoist.labels"]), town.rng.choice(WORDS["nouns"])
    made = {"added": "todoist.labels", "matching": {"name": name, "color": like["color"]}}
    return Draw({"name": name, "like": like["name"]}, None, {"made": made})


ERRANDS: dict[str, tuple[str, Callable[[Town], Draw]]] = {
    "pay": ("Send {name} from my phone contacts ${amount} on Venmo.", _pay),
    "received": ("How many dollars has {name} sent me on Venmo in all?", _received),
    "payments": ("How many Venmo payments of at least ${amount} have I sent?", _payments),
    "text": ('Text {name} from my phone: "{text}".', _text),
    "number": ("What is the phone number of my contact {name}?", _number),
    "alarm": ("Move my phone's {label} alarm to {time}.", _alarm),
    "pin": ('Make a Simple Note titled "{title}" that says "{text}", and then pin it.', _pin),
    "read": ('What does my Simple Note "{title}" say?', _read),
    "purge": ("Delete all my Simple Notes that are tagged {tag}.", _purge),
    "like": ("Like the most played song by {artist} on Spotify.", _like),
    "playlist": ('Make a Spotify playlist "{title}", and add the song "{song}" to it.', _playlist),
    "genre": ("How many {genre} songs does Spotify have?", _genre),
    "recolor": ("Make my Todoist label {name} {color}.", _recolor),
    "label": ("Add a Todoist label {name} in the color of my label {like}.", _label),
}
"""Each kind's instruction, and its draw. Their order is part of what a task id means."""
