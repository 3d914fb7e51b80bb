"""The hand-written world model: ScienceWorld's simulator reimplemented in plain Python, with its quirks.

The behaviour, the sentences and the tables in `worlds.json.xz` are those of allenai/ScienceWorld 1.2.3 (Apache-2.0).
"""

from wmgym.envs.scienceworld.rules.game import RULES, SUB_GOALS, ScienceWorldRules
from wmgym.envs.scienceworld.rules.state import State

__all__ = ["RULES", "SUB_GOALS", "ScienceWorldRules", "State"]
