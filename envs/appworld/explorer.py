"""Play to train on: writes, lists and mistakes across the APIs that generated tasks use."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from random import Random

from wmgym.core.jsondata import flatten_json, parse_json
from wmgym.core.records import Json
from wmgym.envs.appworld.scripted import Phone, Steps, solve
from wmgym.envs.appworld.tasks import WORDS, clock, day, person, sentence, titles

_CALLS = 36
_OPTIONAL, _MISTAKEN, _SLIP = 0.25, 0.08, 0.06
# How often each API is called, and its arguments. One with a question mark may be left out, and one with an equals
# sign is drawn like the name after that.
_PAGING = "page_index? page_limit?"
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
_DRAWS: dict[str, Callable[[Random], Json]] = {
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
    "heading": lambda rng: titles(rng, 1)[0] + rng.choice(("", "", " Mix", " List")),
    "address": lambda rng: person(rng, rng.choice(WORDS["first"]))["email"],
    "sentence": sentence,
    "time": clock,
    "day": day,
}
_LISTS = {
    "stranger": "first",
    "relationship": "kin",
    "label": "occasions",
    "chore": "chores",
    "color": "colors",
    "genre": "genres",
}


def explore(phone: Phone, opening: str, rng: Random) -> Steps:
    """Do the task, and then call at random, with the ids and names that the replies had."""
    with suppress(LookupError, TypeError, ValueError):
        yield from solve(phone, opening)
    seen: dict[str, list[Json]] = defaultdict(list)
    calls = 0
    while calls < _CALLS:
        [api] = rng.choices(list(_APIS), [weight for weight, _ in _APIS.values()])
        if (arguments := _arguments(_APIS[api][1], seen, rng)) is not None:
            calls += 1
            if rng.random() < _SLIP:
                arguments |= rng.choice(({"access_token": "expired"}, dict.fromkeys(list(arguments)[:1])))
            for path, text in flatten_json((yield from phone.call(api, **arguments))):
                if path and text != "null" and not (path[-1] == "email" and api.startswith("todoist")):
                    seen[path[-1]].append(parse_json(text))
    return None


def _arguments(pattern: str, seen: dict[str, list[Json]], rng: Random) -> dict[str, Json] | None:
    """There are none yet if they need a value that no reply has had."""
    arguments = {}
    for word in pattern.split():
        if word.endswith("?") and rng.random() > _OPTIONAL:
            continue
        name, _, like = word.rstrip("?").partition("=")
        if (like := like or name) in _DRAWS or like in _LISTS:
            arguments[name] = _DRAWS[like](rng) if like in _DRAWS else rng.choice(WORDS[_LISTS[like]])
        elif not seen[like]:
            return None
        elif rng.random() < _MISTAKEN and like.endswith(("_id", "email")):
            arguments[name] = rng.randint(1, 99) if like.endswith("_id") else _DRAWS["address"](rng)
        else:
            arguments[name] = rng.choice(seen[like])
    return arguments
