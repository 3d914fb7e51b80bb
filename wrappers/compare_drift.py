"""A step-by-step comparison of the model with the real env."""

from __future__ import annotations

import gymnasium as gym
from rapidfuzz.distance import Indel

from wmgym.core.jsondata import NOT_JSON, field_f1, json_equal, try_parse_json
from wmgym.core.records import Turn
from wmgym.core.shadow import ShadowEnv
from wmgym.core.twin import Step, twin_of


class CompareDrift(gym.Wrapper[str, str, str, str], gym.utils.RecordConstructorArgs):
    """Steps the real env too, and adds `info["drift"]`. The agent's observations and rewards do not change.

    The comparison is of the model's own prediction, even where another wrapper has corrected it:

    - `match`: whether observation and outcome are the same, whitespace aside;
    - `similarity`: the share of words in common, in order, from 0 to 1;
    - `real_observation`;
    - `first_divergence`: the number, from 1, of the episode's first step that did not match, else 0;
    - in a tool world, `canonical_match`, `field_f1`, `schema_valid` and `state_match`.

    >>> env = CompareDrift(gym.make("wmgym/ALFWorld-Sim-v0"))
    >>> _ = env.reset(seed=1)
    >>> env.step("inventory")[4]["drift"]
    {'match': True, 'similarity': 1.0, 'real_observation': 'You are not carrying anything.', 'first_divergence': 0}

    Args:
        real: The env to take as the truth. The default is the real twin.
    """

    def __init__(self, env: gym.Env[str, str], real: gym.Env[str, str] | None = None) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, real=real, _disable_deepcopy=True)
        gym.Wrapper.__init__(self, env)
        self._twin = twin_of(env)
        self._shadow = ShadowEnv.of(env, real)

    def step(self, action: str) -> Step:
        """Step both envs and compare."""
        with self._twin.undone_on_error():
            observation, reward, terminated, truncated, info = self.env.step(action)
            history, truth = self._twin.history, self._shadow.catch_up()

        def diverge(counts: tuple[int, int], turn: Turn) -> tuple[int, int]:
            number, first = counts[0] + 1, counts[1]
            return number, first or (0 if turn.original.matches(truth.prefix(number).last) else number)

        own, real = history.last.original, truth.last
        drift = {
            "match": own.matches(real),
            "similarity": round(Indel.normalized_similarity(own.observation.split(), real.observation.split()), 3),
            "real_observation": real.observation,
            "first_divergence": history.fold(self, lambda: (0, 0), diverge)[1],
        }
        scenario = self._twin.scenario
        if self._twin.target.is_tool_world(scenario):
            records = self._twin.target.records
            ours, theirs = try_parse_json(own.observation), try_parse_json(real.observation)
            drift |= {
                "canonical_match": own.matches(real) if theirs is NOT_JSON else json_equal(ours, theirs),
                "field_f1": float(own.matches(real)) if theirs is NOT_JSON else round(field_f1(ours, theirs), 3),
                "schema_valid": not own.repairs,
                "state_match": json_equal(records(scenario, history), records(self._shadow.real.scenario, truth)),
            }
        return observation, float(reward), terminated, truncated, info | {"drift": drift}
