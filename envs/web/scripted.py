"""An agent that does the generated bookings from the trees that it is shown."""

from __future__ import annotations

import re

from wmgym.core.records import Transcript
from wmgym.envs.common.agents import ActionGenerator


def book(seen: Transcript) -> ActionGenerator:
    """Look up the guest's room, and fill in the form."""
    [(choice, guest, rush)] = re.findall(r"Book the (\w+) \w+ for (\w+)'s room(,?)", seen.first_observation)
    page = yield f"click({_bid(seen.first_observation, 'Guests')!r})"
    room = next(iter(re.findall(rf"{guest} is in room (\d+)", page)), "")
    page = yield f"click({_bid(page, 'Booking')!r})"
    page = yield f"fill({_bid(page, 'Room')!r}, {room!r})"
    page = yield f"select_option({_bid(page, 'Choice')!r}, {choice!r})"
    if rush:
        page = yield f"click({_bid(page, 'Rush')!r})"
    yield f"click({_bid(page, 'Send')!r})"


def _bid(page: str, name: str) -> str:
    return next(iter(re.findall(rf"\[(\w+)\] \w+ '{name}'", page)), "0")
