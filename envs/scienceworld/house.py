"""The floor plan, which is the same in every task."""

from __future__ import annotations

_DOORS = (
    *(("hallway", room) for room in ("art studio", "bedroom", "greenhouse", "kitchen", "living room", "workshop")),
    *(("outside", room) for room in ("foundry", "greenhouse", "kitchen")),
    ("kitchen", "bathroom"),
)
NEIGHBOURS = {
    room: [other for door in _DOORS if room in door for other in door if other != room]
    for door in _DOORS
    for room in door
}


def route(start: str, end: str) -> list[str]:
    """The rooms to pass through, after `start` and up to `end`."""
    routes: dict[str, list[str]] = {start: []}
    while end not in routes:
        routes = {other: [*way, other] for room, way in routes.items() for other in NEIGHBOURS[room]} | routes
    return routes[end]
