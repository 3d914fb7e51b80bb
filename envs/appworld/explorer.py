"""An agent that makes training data: random writes, list calls and mistakes on the APIs of the generated tasks."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from random import Random

from wmgym.core.jsondata import flatten_json, parse_json
from wmgym.core.records import Json
from wmgym.envs.appworld.scripted import AppClient, Steps, solve
from wmgym.envs.appworld.tasks import WORDS, random_day, random_person, random_sentence, random_time, random_titles

_CALLS = 36
_OPTIONAL_CHANCE = 0.25
_WRONG_ID_CHANCE = 0.08
_BAD_CALL_CHANCE = 0.06
_PAGING = "page_index? page_limit?"
# Each API's weight and arguments. `name?` is optional, and `name=kind` gets the same values as an argument `kind`.
_APIS = {
    "phone.search_contacts": (3, f"query=first_name? relationship? {_PAGING}"),
    "phone.add_contact": (1, "first_name=stranger last_name phone_number email=address relationships?"),
    "phone.update_contact": (0.5, "contact_id last_name? relationships?"),
    "phone.delete_contact": (0.3, "contact_id"),
    "phone.send_text_message": (1, "phone_number message=sentence"),
    "phone.show_alarms": (3, _PAGING),
    "phone.create_alarm": (1, "time label? repeat_days? enabled=flag?"),
    "phone.update_alarm": (1, "alarm_id time label? enabled=flag?"),
    "phone.delete_alarm": (0.4, "alarm_id"),
    "venmo.show_transactions": (
        4,
        "query=description? direction? user_email=email? min_amount=amount? max_created_at=day? private=flag?"
        f" sort_by=by_amount? {_PAGING}",
    ),
    "venmo.create_transaction": (1.5, "receiver_email=email amount description=chore? private=flag?"),
    "venmo.show_venmo_balance": (0.4, ""),
    "simple_note.search_notes": (3, f"query=title? tags? pinned=flag? sort_by=by_date? {_PAGING}"),
    "simple_note.show_note": (1, "note_id"),
    "simple_note.create_note": (1, "title=heading content=sentence tags? pinned=flag?"),
    "simple_note.update_note": (1, "note_id pinned=flag title=heading? content=sentence?"),
    "simple_note.delete_note": (0.7, "note_id"),
    "spotify.search_songs": (3, f"query=title? artist_id? genre? min_play_count=amount? sort_by=by_plays? {_PAGING}"),
    "spotify.search_artists": (1.5, f"query=name? genre? {_PAGING}"),
    "spotify.show_song": (0.5, "song_id"),
    "spotify.like_song": (1, "song_id"),
    "spotify.unlike_song": (0.3, "song_id"),
    "spotify.follow_artist": (0.3, "artist_id"),
    "spotify.create_playlist": (0.8, "title=heading is_public=flag?"),
    "spotify.add_song_to_playlist": (1, "playlist_id song_id"),
    "todoist.search_labels": (2, f"query=chore? color? {_PAGING}"),
    "todoist.create_label": (1, "name=chore color"),
    "todoist.update_label": (1, "label_id color name=chore?"),
    "supervisor.show_profile": (0.1, ""),
}
_GENERATORS: dict[str, Callable[[Random], Json]] = {
    "page_index": lambda rng: rng.choice((0, 1, 1, 2)),
    "page_limit": lambda rng: rng.randint(1, 6),
    "flag": lambda rng: rng.random() < 0.5,
    "amount": lambda rng: rng.randint(1, 99) if rng.random() < 0.9 else rng.randint(100, 600),
    "direction": lambda rng: rng.choice(("sent", "received")),
    "by_amount": lambda rng: rng.choice("+-") + rng.choice(("amount", "created_at")),
    "by_date": lambda rng: rng.choice("+-") + rng.choice(("created_at", "updated_at")),
    "by_plays": lambda rng: rng.choice("+-") + rng.choice(("play_count", "rating", "like_count")),
    "tags": lambda rng: rng.sample(WORDS["tags"], rng.randint(1, 2)),
    "relationships": lambda rng: rng.sample(WORDS["kin"], 1),
    "repeat_days": lambda rng: rng.sample(WORDS["days"], rng.randint(1, 2)),
    "heading": lambda rng: random_titles(rng, 1)[0] + rng.choice(("", "", " Mix", " List")),
    "address": lambda rng: random_person(rng, rng.choice(WORDS["first"]))["email"],
    "sentence": random_sentence,
    "time": random_time,
    "day": random_day,
}
_WORD_LISTS = {
    "stranger": "first",
    "relationship": "kin",
    "label": "occasions",
    "chore": "chores",
    "color": "colors",
    "genre": "genres",
}


def explore(client: AppClient, rng: Random) -> Steps:
    """Solve the task, and then make random calls with ids and names from earlier replies."""
    with suppress(LookupError, TypeError, ValueError):
        yield from solve(client)
    observed: dict[str, list[Json]] = defaultdict(list)
    calls = 0
    while calls < _CALLS:
        [api] = rng.choices(list(_APIS), [weight for weight, _ in _APIS.values()])
        arguments = _sample_arguments(_APIS[api][1], observed, rng)
        if arguments is not None:
            calls += 1
            if rng.random() < _BAD_CALL_CHANCE:
                arguments |= rng.choice(({"access_token": "expired"}, dict.fromkeys(list(arguments)[:1])))
            reply = yield from client.call(api, **arguments)
            for path, text in flatten_json(reply):
                if path and text != "null" and not (path[-1] == "email" and api.startswith("todoist")):
                    observed[path[-1]].append(parse_json(text))
    return None


def _sample_arguments(pattern: str, observed: dict[str, list[Json]], rng: Random) -> dict[str, Json] | None:
    """Return `None` if an argument needs a value that no reply has had yet."""
    arguments = {}
    for word in pattern.split():
        if word.endswith("?") and rng.random() > _OPTIONAL_CHANCE:
            continue
        name, _, kind = word.rstrip("?").partition("=")
        kind = kind or name
        if kind in _GENERATORS:
            arguments[name] = _GENERATORS[kind](rng)
        elif kind in _WORD_LISTS:
            arguments[name] = rng.choice(WORDS[_WORD_LISTS[kind]])
        elif not observed[kind]:
            return None
        elif rng.random() < _WRONG_ID_CHANCE and kind.endswith(("_id", "email")):
            arguments[name] = rng.randint(1, 99) if kind.endswith("_id") else _GENERATORS["address"](rng)
        else:
            arguments[name] = rng.choice(observed[kind])
    return arguments
