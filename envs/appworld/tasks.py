"""A generated world: a supervisor, a few others, and what they keep in five apps."""

from __future__ import annotations

import json
import re
import tomllib
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from random import Random

from wmgym.core.errors import ConfigError, DataError, reraise_as, short_repr
from wmgym.core.records import Json
from wmgym.envs.appworld.installation import NOW, Installation
from wmgym.envs.appworld.manual import Manual, manual_in
from wmgym.envs.appworld.records import base_records, task_records
from wmgym.envs.appworld.scenario import SESSIONS, Assignment
from wmgym.envs.common.tools.world import Task, World

WORDS = {
    kind: words.split() for kind, words in tomllib.loads(Path(__file__).with_name("words.toml").read_text()).items()
}
APPS = ("amazon", "file_system", "gmail", "phone", "simple_note", "splitwise", "spotify", "todoist", "venmo")
_LOWEST_ID = 20
"""The companies' own accounts have those below."""


class Town:
    """The same seed always gives the same one.

    Attributes:
        rows: By table, with each table after those that it links to. Columns with their default are left out.
        people: Their names, emails and phone numbers. The first is the supervisor.
    """

    def __init__(self, rng: Random) -> None:
        self.rng = rng
        self.rows: dict[str, list[Json]] = defaultdict(list)
        self.people = [person(rng, first) for first in rng.sample(WORDS["first"], rng.randint(5, 7))]
        for fill in (self._accounts, self._phone, self._venmo, self._notes, self._spotify, self._todoist):
            fill()

    def add(self, table: str, **columns: Json) -> Json:
        """A new row, with the next id."""
        rows = self.rows[table]
        rows.append({"id": rows[-1]["id"] + 1 if rows else self.rng.randint(_LOWEST_ID, 90)} | columns)
        return rows[-1]

    def user(self, app: str, who: int = 0) -> int:
        """The id of someone's account."""
        return self.rows[f"{app}.users"][who]["id"]

    def _accounts(self) -> None:
        rng, details = self.rng, {"birthday": day(self.rng), "sex": self.rng.choice(("female", "male"))}
        self.add("admin.main_users", **self.people[0], **details)
        supervisor = self.add("supervisor.supervisors", **self.people[0], **details)["id"]
        for app in APPS:
            for own in self.people if app in ("phone", "venmo") else self.people[:1]:
                name = "phone_number" if app == "phone" else "email"
                account: dict[str, Json] = {key: own[key] for key in ("first_name", "last_name", name)}
                account |= {"password": f"{rng.choice(WORDS['nouns'])}{rng.randint(10, 99)}"}
                account |= {} if app in ("phone", "gmail") else {"verified": True}
                self.add(
                    f"{app}.users",
                    **account | ({"venmo_balance": float(rng.randint(100, 400))} if app == "venmo" else {}),
                )
            password = self.rows[f"{app}.users"][0]["password"]
            self.add("supervisor.account_passwords", supervisor_id=supervisor, account_name=app, password=password)

    def _phone(self) -> None:
        rng, me = self.rng, self.user("phone")
        for own in self.people[1:]:
            self.add(
                "phone.contacts", user_id=me, **own, relationships=[rng.choice(WORDS["kin"])], created_at=moment(rng)
            )
        for label in rng.sample(WORDS["occasions"], rng.randint(3, 7)):
            self.add(
                "phone.alarms",
                user_id=me,
                time=clock(rng),
                repeat_days=rng.sample(WORDS["days"], rng.randint(1, 2)),
                label=label,
                enabled=rng.random() < 0.7,
                snooze_minutes=rng.choice((5, 10, 15)),
                vibration=rng.random() < 0.5,
                created_at=moment(rng),
            )

    def _venmo(self) -> None:
        rng = self.rng
        for number in range(rng.randint(6, 11)):
            pair = [self.user("venmo"), self.user("venmo", rng.randint(1, 3))]
            sender, receiver = pair if number == 0 or (number > 1 and rng.random() < 0.5) else pair[::-1]
            self.add(
                "venmo.transactions",
                sender_id=sender,
                receiver_id=receiver,
                amount=float(rng.randint(3, 99)),
                description=rng.choice(WORDS["chores"]),
                private=rng.random() < 0.3,
                created_at=(when := moment(rng)),
                updated_at=when,
            )

    def _notes(self) -> None:
        rng = self.rng
        for title in titles(rng, rng.randint(4, 8)):
            self.add(
                "simple_note.notes",
                user_id=self.user("simple_note"),
                title=title,
                content=sentence(rng),
                tags=rng.sample(WORDS["tags"], rng.randint(1, 2)),
                pinned=rng.random() < 0.25,
                created_at=(when := moment(rng)),
                updated_at=when,
            )

    def _spotify(self) -> None:
        rng = self.rng
        artists = [
            self.add("spotify.artists", name=name, genre=rng.choice(WORDS["genres"]), created_at=moment(rng))
            for name in titles(rng, rng.randint(3, 4))
        ]
        names = titles(rng, rng.randint(7, 11))
        for place, (title, plays) in enumerate(zip(names, rng.sample(range(10, 1000), len(names)), strict=True)):
            artist = artists[place] if place < len(artists) else rng.choice(artists)
            self.add(
                "spotify.songs",
                title=title,
                artist_ids=[artist["id"]],
                duration=rng.randint(120, 400),
                release_date=moment(rng),
                genre=artist["genre"],
                play_count=plays,
                rating=rng.randint(10, 50) / 10,
            )
        self.add("spotify.playlists", user_id=self.user("spotify"), title=titles(rng, 1)[0], created_at=moment(rng))

    def _todoist(self) -> None:
        for name in self.rng.sample(WORDS["chores"], self.rng.randint(3, 7)):
            self.add("todoist.labels", user_id=self.user("todoist"), name=name, color=self.rng.choice(WORDS["colors"]))


def person(rng: Random, first: str) -> dict[str, str]:
    """Someone with this first name. People of different first names have different numbers."""
    last, number = rng.choice(WORDS["last"]), f"55501{WORDS['first'].index(first):02}{rng.randrange(1000):03}"
    return {
        "first_name": first,
        "last_name": last,
        "email": f"{first}.{last}@example.com".lower(),
        "phone_number": number,
    }


def titles(rng: Random, count: int) -> list[str]:
    """Each of two words, with none in common."""
    pairs = zip(rng.sample(WORDS["adjectives"], count), rng.sample(WORDS["nouns"], count), strict=True)
    return [f"{adjective} {noun}".title() for adjective, noun in pairs]


def sentence(rng: Random) -> str:
    """A thing to do."""
    return f"{rng.choice(WORDS['verbs'])} the {rng.choice(WORDS['adjectives'])} {rng.choice(WORDS['nouns'])}"


def clock(rng: Random) -> str:
    """A time of day."""
    return f"{rng.randint(5, 22):02}:{rng.randrange(0, 60, 5):02}"


def day(rng: Random) -> str:
    """One in the two months before the task."""
    return f"2023-{rng.randint(3, 4):02}-{rng.randint(1, 30):02}"


def moment(rng: Random) -> str:
    """A full hour of such a day."""
    return f"{day(rng)}T{rng.randint(8, 20):02}:00:00"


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


GENERATED = {"generated": range(20 * len(ERRANDS)), "generated_train": range(1_000_000, 1_100_000)}
OFFICIAL = ("train", "dev", "test_normal", "test_challenge")


@dataclass(frozen=True)
class Library:
    """`root` is the official folder `data`, or the one that holds it. `actions` is part of each task's identity."""

    installation: Installation
    root: Path | None
    actions: str

    @property
    def manual(self) -> Manual:
        """The installation's."""
        return manual_in(self.installation.checked().folder)

    @property
    def official(self) -> Path:
        """The folder `data`."""
        if self.root is None:
            raise DataError("the official tasks need data= or $APPWORLD_ROOT; `appworld download data` fetches them")
        if not ((folder := self.root / "data" if (self.root / "data").is_dir() else self.root) / "base_dbs").is_dir():
            raise DataError(f"{self.root} is not AppWorld's data: it has no base_dbs")
        return folder

    def tasks(self, split: str) -> Sequence[str]:
        """Ids such as `generated/7` and `dev/50e1ac9_1`."""
        if split in GENERATED:
            return [f"generated/{number}" for number in GENERATED[split]]
        with reraise_as(DataError, f"cannot read {(path := self.official / 'datasets' / f'{split}.txt')}"):
            return [f"{split}/{line.partition(':')[0]}" for line in path.read_text(encoding="utf-8-sig").split()]

    def assignment(self, task: str) -> Assignment:
        """A task with its world."""
        return _assignment(self, task)


@lru_cache(maxsize=128)
def _assignment(library: Library, task: str) -> Assignment:
    split, _, name = task.partition("/")
    if split == "generated" and re.fullmatch("0|[1-9][0-9]{0,17}", name):
        return _generated(library, int(name))
    if split not in OFFICIAL or not re.fullmatch(r"\w{1,80}", name) or not (library.official / "tasks" / name).is_dir():
        raise ConfigError(f"unknown AppWorld task {short_repr(task)}; an id is as generated/7 or dev/50e1ac9_1")
    with reraise_as(DataError, f"cannot read {(path := library.official / 'tasks' / name / 'specs.json')}"):
        specs = json.loads(path.read_bytes())
        own = Task(id=task, task=specs["instruction"], type=name.partition("_")[0])
    return _in_world(library, own, specs, task_records(library.official, name, library.manual), {})


def _generated(library: Library, number: int) -> Assignment:
    town, kind = Town(Random(f"appworld {number}")), list(ERRANDS)[number % len(ERRANDS)]
    template, draw = ERRANDS[kind][0], ERRANDS[kind][1](town)
    checks = draw.checks | {"answered" if draw.answer is not None else "no answer given": {"answer": draw.answer}}
    named = [{"name": name} | check for name, check in checks.items()]
    keys = {"id": f"generated/{number}", "task": template.format(**draw.words), "type": kind}
    task = Task.model_validate(keys | {"checks": named, "may_change": draw.may_change})
    town.add("supervisor.tasks", supervisor_id=town.rows["supervisor.supervisors"][0]["id"], instruction=task.task)
    manual = library.manual
    records = dict(base_records(library.installation.folder / "data", manual))
    for table, rows in town.rows.items():
        defaults = manual.tables[table].defaults
        records[table] = records[table] | {str(row["id"]): {"id": row["id"], **defaults, **row} for row in rows}
    specs = {"instruction": task.task, "supervisor": town.people[0], "datetime": NOW}
    return _in_world(library, task, specs, records, dict(town.rows))


def _in_world(library: Library, task: Task, specs: Json, records: Json, seeded: dict[str, list[Json]]) -> Assignment:
    manual = library.manual
    world = World.model_construct(tools=tuple(manual.apis.values()), tasks=(task,), state=records | {SESSIONS: {}})
    return Assignment(world, task, manual=manual, specs=specs, edition=library.actions, seeded=seeded)
