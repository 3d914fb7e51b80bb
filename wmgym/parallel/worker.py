"""What a worker is sent, what it does with it, and what it sends back."""

from __future__ import annotations

import os
import pickle
import sys
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path

import cloudpickle

from wmgym.core.episode import Episode
from wmgym.core.errors import ConfigError, WmgymError, reraise_as
from wmgym.parallel.jobs import RunContext


@dataclass(frozen=True)
class Result:
    """A batch's episodes and what language models were asked for them, or the error that a serial run would raise."""

    episodes: list[Episode]
    usages: list[dict[str, int]]
    error: WmgymError | None = None

    def unpack(self, run_context: RunContext) -> list[Episode]:
        """The episodes, after adding the usage to the cast's own."""
        if self.error:
            raise self.error
        for usage, counts in zip(run_context.usages(), self.usages, strict=True):
            for name, count in counts.items():
                setattr(usage, name, getattr(usage, name) + count)
        return self.episodes


def pack(run_context: RunContext) -> bytes:
    """The cast, with the folders in which its files and modules are found."""
    with reraise_as(ConfigError, "workers need a target, agents and models that can be pickled"):
        return pickle.dumps(
            (Path.cwd(), [str(Path(own).absolute()) for own in sys.path], cloudpickle.dumps(run_context))
        )


def work(packed: bytes, order: bytes) -> Result:
    """Do a batch of a duty."""
    try:
        with reraise_as(WmgymError, "a worker failed"):
            run_context, (job, items) = unpack(packed), pickle.loads(order)
            before = [asdict(usage) for usage in run_context.usages()]
            episodes = list(job.run(run_context, items))
    except WmgymError as error:
        return Result([], [], error)
    pairs = zip(run_context.usages(), before, strict=True)
    return Result(episodes, [{name: getattr(usage, name) - old[name] for name in old} for usage, old in pairs])


@lru_cache(maxsize=1)
def unpack(packed: bytes) -> RunContext:
    """The cast, in this process for good."""
    folder, modules, run_context = pickle.loads(packed)
    with suppress(OSError):  # Another machine need not have it.
        os.chdir(folder)
    sys.path += [own for own in modules if own not in sys.path]
    with reraise_as(ConfigError, "a worker cannot load the target, an agent or a model"):
        return pickle.loads(run_context)
