"""The true state of a task."""

from dataclasses import dataclass

from wmgym.envs.scienceworld.rules.commands import Command
from wmgym.envs.scienceworld.rules.goals import Progress
from wmgym.envs.scienceworld.rules.world import World


@dataclass(frozen=True, eq=False)
class State:
    """The true state of a task at one step. The checks of `StateCheckReward` receive it, and must not change it.

    Attributes:
        world: Every thing in the house.
        progress: The goals that are met, and the score.
        menu: The options of the menu that waits for an answer.
    """

    world: World
    progress: Progress
    menu: tuple[Command, ...] = ()

    @property
    def score(self) -> float:
        """The engine's score: -100 after a failure, and otherwise 0 to 100."""
        return self.progress.score

    @property
    def room(self) -> str:
        """The name of the room that the agent is in."""
        return self.world[self.world.room].name

    @property
    def inventory(self) -> tuple[str, ...]:
        """The names of the things that the agent carries, without what is inside them."""
        return tuple(self.world[thing].name for thing in self.world.shown(self.world.inventory))
