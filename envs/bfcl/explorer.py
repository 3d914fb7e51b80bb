"""An agent that makes training data: it plays the ground truth with extra calls and changed values."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from random import Random

from wmgym.core.records import Json
from wmgym.envs.bfcl.scenario import BFCLTask
from wmgym.envs.common.agents import ActionGenerator
from wmgym.envs.common.tools.aliases import is_id_field
from wmgym.envs.common.tools.call import Call
from wmgym.envs.common.tools.scripted import GIVE_UP

_EXTRA_CALL_CHANCE = 0.6
_CHANGE_CHANCE = 0.3


def explore(task: BFCLTask, examples: Mapping[str, Sequence[Call]], rng: Random) -> ActionGenerator:
    """Play one task. `examples` has calls from other tasks, by function name."""
    functions = [name for name in task.tools if name in examples]
    task_values: dict[str, list[Json]] = defaultdict(list)
    for request in task.requests:
        for call in request.calls:
            for key, value in call.arguments.items():
                task_values[key].append(value)

    def vary(call: Call, chance: float) -> str:
        arguments = dict(call.arguments)
        for key, value in arguments.items():
            if task_values[key] and (is_id_field(key) or rng.random() < 0.5) and value not in task_values[key]:
                arguments[key] = rng.choice(task_values[key])
            elif not is_id_field(key) and rng.random() < chance:
                others = [other.arguments[key] for other in examples.get(call.name, ()) if key in other.arguments]
                arguments[key] = _perturb_number(rng.choice([value, *others]), rng)
        return str(Call(call.name, arguments))

    for request in task.requests:
        for call in request.calls:
            while rng.random() < _EXTRA_CALL_CHANCE:
                yield vary(rng.choice(examples[rng.choice(functions)]), 2 * _CHANGE_CHANCE)
            yield vary(call, _CHANGE_CHANCE)
        yield GIVE_UP  # `final_answer`, which ends the request.


def _perturb_number(value: Json, rng: Random) -> Json:
    if isinstance(value, bool) or not isinstance(value, int | float) or rng.random() < 0.3:
        return value
    return type(value)(round(value * rng.uniform(0.3, 1.7), rng.choice((0, 0, 1, 2))))
