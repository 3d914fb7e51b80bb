"""The steps that all plans share: walking, answering menus, and fetching a pot and water."""

import re
from collections.abc import Generator

from wmgym.envs.common.agents import ActionGenerator
from wmgym.envs.scienceworld.messages import parse_menu
from wmgym.envs.scienceworld.tasks import NEIGHBOURS, find_route

ReturnsText = Generator[str, str, str]
POT = "metal pot"
_ROOM = re.compile(r"(?:is called|You move to) the ([a-z ]+)\.")
_OPEN_DOOR = re.compile(r"A door to the ([a-z ]+) \(that is open\)")
_MAX_MOVES = 12
"""The longest route has four doors. The other moves are for a world model that refuses a move or names a wrong room."""


class PlanFailedError(Exception):
    """The text does not show what the plan needs for its next step."""


def expect(pattern: str | re.Pattern[str], text: str) -> re.Match[str]:
    """Return the first match of a pattern. If there is none, end the plan."""
    if match := re.search(pattern, text):
        return match
    raise PlanFailedError(f"the text does not match {pattern}")


class Player:
    """Plays one episode. It tracks the room that it believes it is in, and the doors that it has seen open."""

    def __init__(self, observation: str) -> None:
        self.room = "hallway"
        self.open_doors: set[frozenset[str]] = set()
        self._observe(observation)

    def do(self, action: str, *, prefer: str = "") -> ReturnsText:
        """Play an action. In a menu, choose the first option that matches the pattern `prefer`, or else the first."""
        observation = yield action
        if options := parse_menu(observation):
            preferred = [number for number, option in options.items() if re.search(prefer, option)]
            observation = yield (preferred or list(options))[0]
        self._observe(observation)
        return observation

    def go(self, destination: str) -> ActionGenerator:
        """Walk to a room, opening the doors that are not known to be open."""
        for _ in range(_MAX_MOVES):
            if self.room == destination or destination not in NEIGHBOURS:
                break
            room = find_route(self.room, destination)[0]
            door = frozenset((self.room, room))
            if door not in self.open_doors:
                yield from self.do(f"open door to {room}")
            yield from self.do(f"go to {room}")
            if self.room == room:
                self.open_doors.add(door)
            else:
                self.open_doors.discard(door)
        if self.room != destination:
            raise PlanFailedError(f"cannot reach the {destination}")

    def look_in(self, room: str) -> ReturnsText:
        """Walk to a room and look around."""
        yield from self.go(room)
        return (yield from self.do("look around"))

    def wait_for(self, pattern: str, *, wait: str = "wait", times: int = 6) -> Generator[str, str, re.Match[str]]:
        """Look around until the room shows the pattern, and play `wait` between looks."""
        for _ in range(times):
            if match := re.search(pattern, (yield from self.do("look around"))):
                return match
            yield from self.do(wait)
        raise PlanFailedError(f"the room never showed {pattern}")

    def fetch_pot(self) -> ActionGenerator:
        """Take the metal pot from the kitchen cupboard."""
        yield from self.go("kitchen")
        yield from self.do("open cupboard")
        yield from self.do(f"pick up {POT} in cupboard")

    def fill_pot(self) -> ActionGenerator:
        """Add water to the pot that is held, from the first sink that works."""
        for room in ("kitchen", "bathroom"):
            yield from self.go(room)
            if "broken" not in (yield from self.do("activate sink")):
                yield from self.do(f"move {POT} in inventory to sink")
                yield from self.do("deactivate sink")
                yield from self.do(f"pick up {POT} in sink")
                return
        raise PlanFailedError("no sink works")

    def _observe(self, observation: str) -> None:
        if (room := _ROOM.search(observation)) and room[1] in NEIGHBOURS:
            self.room = room[1]
        self.open_doors.update(frozenset((self.room, other)) for other in _OPEN_DOOR.findall(observation))
