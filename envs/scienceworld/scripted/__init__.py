"""An agent that reads only the text, and has a plan for each of the 30 task types.

It knows the floor plan, how the equipment works, how paints mix and how long animals live. It finds every other answer
by experiment, so it gives a wrong answer if a world model reports a wrong result.
"""

import re
from collections.abc import Callable
from contextlib import suppress

from wmgym.core.records import Transcript
from wmgym.envs.common.agents import ActionGenerator
from wmgym.envs.scienceworld.scripted import biology, chemistry, heat, physics, player
from wmgym.envs.scienceworld.scripted.player import PlanFailedError
from wmgym.envs.scienceworld.tasks import TASK_TYPES

_LIMIT_AND_BOXES = (
    r"(.+?), which is located around the ([a-z ]+)\. .* above (-?\d+\.?\d*) degrees"
    r".*? the (\w+ box)\. .*? the (\w+ box)\. The boxes are located around the ([a-z ]+)\."
)
_PLANS: dict[str, Callable[..., ActionGenerator]] = {
    r"find a\(n\) ([a-z -]+)\. .* move it to the (\w+ box) in the ([a-z ]+)\.": biology.find_thing,
    r"find the animal with the (\w+) life span(?:, then the (\w+) life span)?": biology.compare_life_spans,
    r"focus on the (\d) life stages of the ([a-z ]+),": biology.watch_animal,
    r"focus on the life stages of the ([a-z ]+) plant, .* located ([a-z ]+)\.": biology.order_plant_stages,
    r"grow a ([a-z]+) plant from seed\. Seeds can be found in the ([a-z ]+)\.": biology.grow_plant,
    r"grow a ([a-z]+)\. .* Seeds can be found in the ([a-z ]+)\.": biology.grow_fruit,
    r"whether (\w+) (seed|plant|leaf|flower) \w+ is a dominant or recessive trait in the ([\w ]+) plant\."
    r" .*? the (\w+ box)\. .*? the (\w+ box)\.": biology.find_dominant_trait,
    r"create (orange|green|violet) paint\.": chemistry.mix_secondary_colour,
    r"create ([a-z]+-[a-z]+) paint\.": chemistry.mix_tertiary_colour,
    r"create the substance '(.+)'\. .* near the ([a-z ]+)\.": chemistry.follow_recipe,
    r"task is to (melt|freeze|boil|change the state of matter of) ([a-z ]+)\.": heat.change_state,
    rf"the temperature of {_LIMIT_AND_BOXES}": heat.measure_temperature,
    rf"measure the melting point of {_LIMIT_AND_BOXES}": heat.measure_melting_point,
    r"turn on the ([a-z ]+?)(?: by powering it using a (\w+) power source)?\.": physics.power_component,
    r"determine if (.+) is electrically conductive\. .* around the ([a-z ]+)\."
    r" .*? the (\w+ box)\. .*? the (\w+ box)\.": physics.measure_conductivity,
    r"two inclined planes \((.+), (.+)\) has the (\w+) (friction|angle)\.": physics.compare_planes,
}


class Player(player.Player):
    """Plays one episode. It also offers the plans of the simplest task types as methods."""

    find = biology.find_thing
    compare = biology.compare_life_spans
    mix = chemistry.mix_secondary_colour
    measure = heat.measure_temperature


def covers(task: str) -> bool:
    """Return whether the agent has a plan for this task's type."""
    return task.partition("/")[0] in TASK_TYPES


def play(transcript: Transcript) -> ActionGenerator:
    """Follow the plan that matches the task's description. Stop if no plan matches, or if the plan cannot go on."""
    description = transcript.first_observation.partition("\n\n")[0]
    for pattern, plan in _PLANS.items():
        if match := re.search(pattern, description):
            with suppress(PlanFailedError):
                yield from plan(Player(transcript.first_observation), *match.groups())
            return
