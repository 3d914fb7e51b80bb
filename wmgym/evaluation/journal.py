"""Stores each episode of a long run as soon as it ends, so that the run can be resumed.

The folder holds the settings in `run.json`. Each stage has `NAME.jsonl` for its episodes and `NAME.clock` for its time.
"""

import json
import os
import time
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout
from pydantic import TypeAdapter, ValidationError

from wmgym.core.episode import Episode, read_episodes, repair_last_line, write_episodes
from wmgym.core.errors import ConfigError, DataError, reraise_as
from wmgym.core.files import atomic_write
from wmgym.core.protocols import WorldModel
from wmgym.core.records import Json
from wmgym.core.target import BUNDLED_MODELS, Target
from wmgym.core.traits import Traits, name_of

VERSION = 1
FROZEN_NOTE = (
    "The model or agent has changed since this folder was written. Its episodes are scored, and none is added."
)
Item = TypeVar("Item")
Progress = Callable[[str, int, int], None]


@dataclass(frozen=True)
class StageResult:
    """The episodes of a stage in the order of its items, and the speed at which they were played."""

    episodes: list[Episode]
    steps_per_s: float


class Journal:
    """Runs stages, and locks its folder until `close`. Without a folder it only reports progress and measures speed.

    Attributes:
        frozen: Whether the folder's model or agent has changed. Its episodes are then read, and none is added.
    """

    def __init__(
        self, folder: str | os.PathLike[str] | None, *, resume: bool = False, progress: Progress | None = None
    ) -> None:
        self._folder = None if folder is None else Path(folder).expanduser()
        self.progress: Progress = progress or (lambda *_: None)
        self._lock: FileLock | None = None
        self._settings: dict[str, Json] = {}
        self._is_new = True
        self._stages: dict[str, tuple[dict[int, Episode], int, float]] = {}
        self.frozen = False
        if self._folder is None:
            if resume:
                raise ConfigError("resume (--resume) needs the folder of the run; pass it as out (--out)")
            return
        if self._folder.exists() and not self._folder.is_dir():
            raise ConfigError(f"out (--out) must be a folder, got the file {folder}")
        if any(self._folder.glob("*.jsonl")):
            if not (self._folder / "run.json").exists():
                raise ConfigError(f"{folder} holds other episode files; choose a new or empty folder as out (--out)")
            if not resume:
                raise ConfigError(f"{folder} already holds a run; to continue it, set resume=True or pass --resume")
        self._folder.mkdir(parents=True, exist_ok=True)
        self._lock = FileLock(self._folder / "run.lock", blocking=False)
        try:
            self._lock.acquire()
        except Timeout:
            raise ConfigError(f"another run is writing to {folder}") from None

    def begin(self, target: Target, **settings: Json) -> None:
        """Store the settings of a new run. If the folder already has episodes, check that the settings are the same."""
        if self._folder is None:
            return
        path = self._folder / "run.json"
        text = json.dumps({"version": VERSION, "target": target.resume_key()} | settings, indent=2)
        if not any(self._folder.glob("*.jsonl")):
            self._settings = json.loads(text)
            _write_text(path, text)
            return
        with reraise_as(DataError, f"{path} is damaged"):
            self._settings, self._is_new = json.loads(path.read_bytes()), False
            stored = dict(self._settings)
            stored["target"] = _upgrade_key(stored.get("target"), target)
            current = {"truth": None} | json.loads(text)  # `wmgym eval` stores the truth only if it is the rules.
            changed = [key for key, value in current.items() if stored.get(key) != value]
            if "fingerprints" not in stored and all(_same_names(key, stored.get(key), settings) for key in changed):
                self.frozen = bool(changed)  # The defaults of a model or an agent may have changed since.
            elif changed:
                raise ConfigError(
                    f"the run in {self._folder} differs from this one in its {' and '.join(changed)} (see {path.name});"
                    " choose another folder, or delete this folder"
                )

    def check_models(
        self, models: Sequence[WorldModel], fingerprint: Callable[[WorldModel], Json], has_changed: Callable[[], bool]
    ) -> None:
        """After `begin`, store the models' fingerprints, or compare them with the stored ones.

        Args:
            has_changed: Decides for a folder that was written before there were fingerprints.
        """
        if self._folder is None or self.frozen:
            return
        fingerprints, stored = [fingerprint(model) for model in models], self._settings.get("fingerprints")
        if stored is None:
            self.frozen = not self._is_new and has_changed()
            if not self.frozen:
                _write_text(
                    self._folder / "run.json", json.dumps(self._settings | {"fingerprints": fingerprints}, indent=2)
                )
            return
        changed = [name_of(model) for model, old, new in zip(models, stored, fingerprints, strict=True) if old != new]
        if set(changed) - set(BUNDLED_MODELS):
            raise ConfigError(
                f"the weights of {' and '.join(changed)} have changed since the run in {self._folder} began;"
                " choose another folder, or delete this folder"
            )
        self.frozen = bool(changed)  # A newer wmgym has a newer bundled model, and the user cannot undo that.

    def stored(self, name: str) -> list[Episode]:
        """Return the episodes of a stage that the folder has, and that have no error."""
        episodes = _read_stage(self._folder / f"{name}.jsonl" if self._folder else None)[0]
        return [episode for episode in episodes.values() if episode.error is None]

    def run_stage(
        self,
        name: str,
        label: str,
        items: Mapping[int, Item],
        run: Callable[[list[Item]], Iterable[Episode]],
        do_not_store: Container[int] = (),
    ) -> StageResult:
        """Return one episode per item. Stored episodes are reused unless they have an error, and `run` makes the rest.

        Args:
            items: The inputs of `run`, by the seed of the episode that it makes from each input.
            do_not_store: The seeds whose input is an episode with an error. A resumed run plays that episode again,
                so whatever was made from it must be made again too.
        """
        path = self._folder / f"{name}.jsonl" if self._folder else None
        # The probes run one stage many times, and its file is read only once.
        episodes, steps, seconds = self._stages.get(name) or _read_stage(path)
        if not self.frozen:
            episodes = {seed: episode for seed, episode in episodes.items() if episode.error is None}
        missing = [item for seed, item in items.items() if seed not in episodes]
        done = len(items) - len(missing)
        self.progress(label, done, len(items))
        started = time.perf_counter() - seconds
        for episode in run(missing) if missing else ():
            episodes[episode.seed] = episode
            steps += len(episode.turns)
            seconds = time.perf_counter() - started
            if path and not self.frozen and episode.seed not in do_not_store:
                _write_text(path.with_suffix(".clock"), json.dumps([steps, seconds]))
                write_episodes(path, [episode], append=True)
            done += 1
            self.progress(label, done, len(items))
        if path:
            self._stages[name] = episodes, steps, seconds
        return StageResult([episodes[seed] for seed in items], steps / seconds if seconds else 0.0)

    def close(self) -> None:
        """Unlock the folder."""
        if self._lock:
            self._lock.release()


def resume_key_of(agent_or_model: object) -> Json:
    """Return the name and the settings, which must be unchanged when a run is resumed."""
    settings = json.dumps(Traits(agent_or_model).settings, default=lambda value: type(value).__name__)
    return [name_of(agent_or_model), json.loads(settings)]


def _same_names(key: str, stored: Json, settings: Mapping[str, Json]) -> bool:
    """Return whether a key of `run.json` names the same models or agents as before, whatever their settings."""
    if key in ("model", "agent"):
        return bool(stored) and stored[0] == settings[key][0]
    return key in ("models", "agents") and [item[0] for item in stored or ()] == [item[0] for item in settings[key]]


def _upgrade_key(stored_key: Json, target: Target) -> Json:
    """Accept a key whose file has moved. Also, older versions stored `-o size=3` as the text "3", and no floats."""
    current_key = target.resume_key()
    if not isinstance(stored_key, dict) or not isinstance(current_key, dict):
        return stored_key
    upgraded = dict(stored_key)
    if target.edition_covers_data and stored_key.get("edition") == target.edition and "data" in current_key:
        upgraded["data"] = current_key["data"]
    for name, value in vars(target).items():
        if isinstance(value, int | float) and isinstance(stored_key.get(name), str):
            with suppress(ValidationError):
                if TypeAdapter(type(value)).validate_python(stored_key[name]) == value:
                    upgraded[name] = value
        elif isinstance(value, float) and name in current_key:
            upgraded.setdefault(name, value)
    return upgraded


def _read_stage(path: Path | None) -> tuple[dict[int, Episode], int, float]:
    """Return a stage's stored episodes, and the steps and seconds that it has taken so far."""
    if path is None or not path.exists() or not path.stat().st_size:
        return {}, 0, 0.0
    repair_last_line(path)
    with reraise_as(DataError, f"{path.with_suffix('.clock')} is damaged"):
        steps, seconds = json.loads(path.with_suffix(".clock").read_bytes())
    return {episode.seed: episode for episode in read_episodes(path)}, steps, seconds


def _write_text(path: Path, text: str) -> None:
    with atomic_write(path) as partial:
        partial.write_text(text + "\n", encoding="utf-8")
