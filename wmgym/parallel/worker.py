"""What a worker receives, what it runs, and what it sends back."""

import os
import pickle
import sys
from collections import Counter
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import lru_cache, partial
from pathlib import Path

import cloudpickle

from wmgym.core.episode import Episode
from wmgym.core.errors import ConfigError, WmgymError, reraise_as
from wmgym.parallel.jobs import RunContext


@dataclass(frozen=True)
class BatchResult:
    """A batch's episodes and its usage of each language model, or the error that a serial run would have raised."""

    episodes: list[Episode]
    usages: list[Counter[str]]
    error: WmgymError | None = None

    def collect(self, run_context: RunContext) -> list[Episode]:
        """In the main process, add the batch's usage to the totals and return the episodes, or raise the error."""
        if self.error:
            raise self.error
        for total, counts in zip(run_context.usages(), self.usages, strict=True):
            for name, count in counts.items():
                setattr(total, name, getattr(total, name) + count)
        return self.episodes


class WorkerState:
    """The object that lives in each process of a `ProcessPool`."""

    def __init__(self, packed_context: bytes, cores: int) -> None:
        os.environ["OMP_NUM_THREADS"] = str(cores)
        self.run_batch = partial(run_batch, packed_context)


def run_batch(packed_context: bytes, payload: bytes) -> BatchResult:
    """Run a pickled (job, items) pair."""
    try:
        with reraise_as(WmgymError, "a worker failed"):
            run_context = unpack(packed_context)
            job, items = pickle.loads(payload)
            before = [Counter(asdict(usage)) for usage in run_context.usages()]
            episodes = list(job.run(run_context, items))
    except WmgymError as error:
        return BatchResult([], [], error)
    usages = [Counter(asdict(usage)) - start for usage, start in zip(run_context.usages(), before, strict=True)]
    return BatchResult(episodes, usages)


def pack(run_context: RunContext) -> bytes:
    """Pickle a run context, with the working directory and the import path that its files and modules need."""
    with reraise_as(ConfigError, "workers need a target, agents and models that can be pickled"):
        import_path = [str(Path(folder).absolute()) for folder in sys.path]
        return pickle.dumps((Path.cwd(), import_path, cloudpickle.dumps(run_context)))


@lru_cache(maxsize=1)
def unpack(packed_context: bytes) -> RunContext:
    """Load the result of `pack`. It is cached, so a worker loads its models only once."""
    working_directory, import_path, pickled_context = pickle.loads(packed_context)
    with suppress(OSError):  # Another machine may not have this folder.
        os.chdir(working_directory)
    sys.path += [folder for folder in import_path if folder not in sys.path]
    with reraise_as(ConfigError, "a worker cannot load the target, an agent or a model"):
        return pickle.loads(pickled_context)
