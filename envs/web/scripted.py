"""An agent that solves the generated booking tasks by reading the accessibility trees."""

import re

from wmgym.core.records import Transcript
from wmgym.envs.common.agents import ActionGenerator


def make_booking(transcript: Transcript) -> ActionGenerator:
    """Look up the guest's room, and fill in the form."""
    page = transcript.first_observation
    [(choice, guest, rush)] = re.findall(r"Book the (\w+) \w+ for (\w+)'s room(,?)", page)
    page = yield f"click({_find_bid(page, 'Guests')!r})"
    match = re.search(rf"{guest} is in room (\d+)", page)
    room = match[1] if match else ""
    page = yield f"click({_find_bid(page, 'Booking')!r})"
    page = yield f"fill({_find_bid(page, 'Room')!r}, {room!r})"
    page = yield f"select_option({_find_bid(page, 'Choice')!r}, {choice!r})"
    if rush:
        page = yield f"click({_find_bid(page, 'Rush')!r})"
    yield f"click({_find_bid(page, 'Send')!r})"


def _find_bid(page: str, element_name: str) -> str:
    match = re.search(rf"\[(\w+)\] \w+ '{element_name}'", page)
    return match[1] if match else "0"
