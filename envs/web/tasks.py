"""Generated sites: the agent looks up a guest's room in a list, and then fills in a booking form."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count
from random import Random

_GUESTS = ("Ansa", "Borr", "Cyra", "Dagny", "Eiko", "Falk", "Gita", "Hugo", "Ilka", "Joss", "Kemi", "Lior")
_HOUSES = ("Aurora", "Bellevue", "Cedar", "Dune", "Estuary")
_OFFERS = {"meal": ("soup", "risotto", "curry", "salad"), "tour": ("harbour", "castle", "market", "forest")}
_FIRST_TREE = """RootWebArea '{house} Hotel'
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
_PAGE_HEADER = """<!doctype html><title>{house} Hotel</title><h1>{house} Hotel</h1>
<a href="guests.html">Guests</a> <a href="booking.html">Booking</a>
"""


@dataclass(frozen=True, kw_only=True)
class Site:
    """Web pages and a task. `--resume` compares a hash of its `repr`, so do not rename the class or its fields.

    Attributes:
        won: A JavaScript expression that is true on the page when the task is won. `lost` is the same for a loss.
        start: The accessibility tree of the first page, if it is known without a browser.
    """

    kind: str
    task: str
    files: Mapping[str, bytes]
    won: str
    lost: str = "false"
    start: str | None = None

    def first_observation(self, tree: str) -> str:
        """Return the text that the agent sees at reset, given the first page's tree."""
        return f"Task: {self.task}\n\n{tree}"


def generate_site(number: int) -> Site:
    """Return the task with this number. Each element's `bid` is in the HTML, so that a world model can read it."""
    rng = Random(number)
    kind = list(_OFFERS)[number % len(_OFFERS)]
    rooms = dict(zip(rng.sample(_GUESTS, 5), rng.sample(range(100, 500), 5), strict=True))
    house = rng.choice(_HOUSES)
    guest = rng.choice(list(rooms))
    choice = rng.choice(_OFFERS[kind])
    task = f"Book the {choice} {kind} for {guest}'s room"
    form_values = f"{rooms[guest]},{choice}"
    if rng.random() < 0.5:
        task += ", as a rush order"
        form_values += ",on"
    slots = {
        "house": house,
        "guests": "".join(f"<li>{name} is in room {room}</li>" for name, room in rooms.items()),
        "options": "".join(f"<option>{offer}</option>" for offer in _OFFERS[kind]),
    }
    return Site(
        kind=kind,
        task=f"{task}.",
        files={name: _add_bids((_PAGE_HEADER + body).format(**slots)).encode() for name, body in _PAGES.items()},
        won=f"window.sent?.map(value => value.trim()).join() === {json.dumps(form_values)}",
        lost="Boolean(window.sent)",
        start=_FIRST_TREE.format(house=house),
    )


def _add_bids(html: str) -> str:
    bids = count(1)
    return re.sub(r"<(?!title)\w+", lambda tag: f'{tag[0]} bid="{next(bids)}"', html)
