"""Generated sites: a list of guests to look someone up in, and a form to fill in for them."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count
from random import Random

_GUESTS = ("Ansa", "Borr", "Cyra", "Dagny", "Eiko", "Falk", "Gita", "Hugo", "Ilka", "Joss", "Kemi", "Lior")
_HOUSES = ("Aurora", "Bellevue", "Cedar", "Dune", "Estuary")
_OFFERS = {"meal": ("soup", "risotto", "curry", "salad"), "tour": ("harbour", "castle", "market", "forest")}
_START = """RootWebArea '{house} Hotel'
\t[1] heading '{house} Hotel'
\t[2] link 'Guests'
\t[3] link 'Booking'"""
_PAGES = {
    "index.html": "",
    "guests.html": "<ul>{guests}</ul>",
    "booking.html": """<form
onsubmit="window.sent = [...new FormData(this).values()]; this.innerText = 'Booked.'; return false">
<input aria-label="Room" name="room">
<select aria-label="Choice" name="choice">{options}</select>
<input aria-label="Rush" name="rush" type="checkbox">
<button>Send</button>
</form>""",
}
_FRAME = """<!doctype html><title>{house} Hotel</title><h1>{house} Hotel</h1>
<a href="guests.html">Guests</a> <a href="booking.html">Booking</a>
"""


@dataclass(frozen=True, kw_only=True)
class Site:
    """Pages, and a task in them.

    Attributes:
        won: A JavaScript expression that is true on the page once the task is done. `lost` is its counterpart.
        start: The first page's tree, where that is known without a browser.
    """

    kind: str
    task: str
    files: Mapping[str, bytes]
    won: str
    lost: str = "false"
    start: str | None = None


def site(number: int) -> Site:
    """The task of a number. Each element has its `bid` in the source, so that a world model can know it."""
    rng, kind = Random(number), list(_OFFERS)[number % len(_OFFERS)]
    rooms = dict(zip(rng.sample(_GUESTS, 5), rng.sample(range(100, 500), 5), strict=True))
    house, guest, choice, rush = (
        rng.choice(_HOUSES),
        rng.choice(list(rooms)),
        rng.choice(_OFFERS[kind]),
        rng.random() < 0.5,
    )
    slots = {
        "house": house,
        "guests": "".join(f"<li>{name} is in room {room}</li>" for name, room in rooms.items()),
        "options": "".join(f"<option>{own}</option>" for own in _OFFERS[kind]),
    }
    wanted = json.dumps(",".join([str(rooms[guest]), choice, *["on"] * rush]))
    return Site(
        kind=kind,
        task=f"Book the {choice} {kind} for {guest}'s room{', as a rush order' * rush}.",
        files={name: _with_bids((_FRAME + body).format(**slots)).encode() for name, body in _PAGES.items()},
        won=f"window.sent?.map(value => value.trim()).join() === {wanted}",
        lost="Boolean(window.sent)",
        start=_START.format(house=house),
    )


def opening(own: Site, tree: str) -> str:
    """What an agent is shown first."""
    return f"Task: {own.task}\n\n{tree}"


def _with_bids(html: str) -> str:
    bids = count(1)
    return re.sub(r"<(?!title)\w+", lambda tag: f'{tag[0]} bid="{next(bids)}"', html)
