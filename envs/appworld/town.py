"""A generated world: a supervisor, a few others, and what they keep in five apps."""

from __future__ import annotations

import tomllib
from collections import defaultdict
from pathlib import Path
from random import Random

from wmgym.core.records import Json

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
