"""Play to train on: the ground truth, with other calls in between and with other values."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from random import Random

from wmgym.core.records import Json
from wmgym.envs.bfcl.scenario import Dialogue
from wmgym.envs.common.agents import ActionGenerator
from wmgym.envs.common.tools.aliases import is_handle
from wmgym.envs.common.tools.call import Call
from wmgym.envs.common.tools.scripted import GIVE_UP

_STRAY, _VARIED = 0.6, 0.3


def explore(dialogue: Dialogue, examples: Mapping[str, Sequence[Call]], rng: Random) -> ActionGenerator:
    """`examples` are calls by the name of their function, from other tasks."""
    known = [name for name in dialogue.tools if name in examples]
    own: dict[str, list[Json]] = defaultdict(list)
    for key, value in (item for turn in dialogue.requests for call in turn.calls for item in call.arguments.items()):
        own[key].append(value)

    def varied(call: Call, chance: float) -> str:
        arguments = dict(call.arguments)
        for key, value in arguments.items():
            if own[key] and (is_handle(key) or rng.random() < 0.5) and value not in own[key]:
                arguments[key] = rng.choice(own[key])
            elif not is_handle(key) and rng.random() < chance:
                others = [other.arguments[key] for other in examples.get(call.name, ()) if key in other.arguments]
                arguments[key] = _near(rng.choice([value, *others]), rng)
        return str(Call(call.name, arguments))

    for request in dialogue.requests:
        for call in request.calls:
            while rng.random() < _STRAY:
                yield varied(rng.choice(examples[rng.choice(known)]), 2 * _VARIED)
            yield varied(call, _VARIED)
        yield GIVE_UP


def _near(value: Json, rng: Random) -> Json:
    if isinstance(value, bool) or not isinstance(value, int | float) or rng.random() < 0.3:
        return value
    return type(value)(round(value * rng.uniform(0.3, 1.7), rng.choice((0, 0, 1, 2))))
