"""The stages of a long measurement, each written down episode by episode so that it can be resumed."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from wmgym.core.episode import Episode, read_episodes, repair_last_line, write_episodes
from wmgym.core.errors import ConfigError, DataError, reraise_as
from wmgym.core.records import Json
from wmgym.core.target import Target
from wmgym.core.traits import name_of

VERSION = 1
Progress = Callable[[str, int, int], None]


@dataclass(frozen=True)
class Stage:
    """Episodes in the order of their seeds, and the steps per second at which they were played."""

    episodes: list[Episode]
    speed: float


class Journal:
    """Without a folder it only counts and times. With one, nothing else may use the folder until `close`."""

    def __init__(
        self, folder: str | os.PathLike[str] | None, *, resume: bool = False, progress: Progress | None = None
    ) -> None:
        self._folder = None if folder is None else Path(folder).expanduser()
        self.progress: Progress = progress or (lambda *_: None)
        self._lock: FileLock | None = None
        if self._folder is None:
            if resume:
                raise ConfigError("--resume goes on with the run in a folder; name it with --out")
            return
        if self._folder.exists() and not self._folder.is_dir():
            raise ConfigError(f"{folder} is a file; --out names a folder")
        if any(self._folder.glob("*.jsonl")):
            if not (self._folder / "run.json").exists():
                raise ConfigError(f"{folder} holds other episode files; choose a folder of the run's own")
            if not resume:
                raise ConfigError(f"{folder} holds a run already; pass --resume to go on with it, or choose another")
        self._folder.mkdir(parents=True, exist_ok=True)
        self._lock = FileLock(self._folder / "run.lock", blocking=False)
        try:
            self._lock.acquire()
        except Timeout:
            raise ConfigError(f"another run is writing to {folder}") from None

    def begin(self, **settings: Json) -> None:
        """Write down what the run measures, or check that it is what was written."""
        if self._folder is None:
            return
        path, text = self._folder / "run.json", json.dumps({"version": VERSION} | settings, indent=2)
        if not any(self._folder.glob("*.jsonl")):
            return _replace(path, text)
        with reraise_as(DataError, f"{path} is damaged"):
            stored = json.loads(path.read_bytes())
            if changed := [key for key, value in json.loads(text).items() if stored.get(key) != value]:
                raise ConfigError(
                    f"the run in {self._folder} differs from this one in its {' and '.join(changed)}, as {path.name}"
                    " shows; choose another folder, or delete this one"
                )

    def stage(
        self,
        name: str,
        label: str,
        seeds: Sequence[int],
        play: Callable[[list[int]], Iterable[Episode]],
        unkept: Container[int] = (),
    ) -> Stage:
        """One episode per seed: those that the folder has without an error, and the others from `play`.

        Args:
            unkept: The seeds whose episode derives from an errored one, which a resumed run will play again.
        """
        path = self._folder and self._folder / f"{name}.jsonl"
        done, steps, seconds = _stored(path) if path else ({}, 0, 0.0)
        missing = [seed for seed in seeds if seed not in done]
        self.progress(label, count := len(seeds) - len(missing), len(seeds))
        started = time.perf_counter() - seconds
        for episode in play(missing) if missing else ():
            done[episode.seed], steps, seconds = episode, steps + len(episode.turns), time.perf_counter() - started
            if path and episode.seed not in unkept:
                _replace(path.with_suffix(".clock"), json.dumps([steps, seconds]))
                write_episodes(path, [episode], append=True)
            self.progress(label, count := count + 1, len(seeds))
        return Stage([done[seed] for seed in seeds], steps / seconds if seconds else 0.0)

    def close(self) -> None:
        """Free the folder."""
        if self._lock:
            self._lock.release()


def identity(party: object) -> Json:
    """What must not change in a target, an agent or a model between the sittings of a run."""
    if isinstance(party, Target):
        options = {key: str(own.resolve()) if isinstance(own, Path) else own for key, own in vars(party).items()}
        return {key: own for key, own in options.items() if isinstance(own, str | int) and not key.startswith("_")}
    settings = getattr(party, "settings", None)
    return [name_of(party), json.loads(json.dumps(settings, default=lambda own: type(own).__name__))]


def _stored(path: Path) -> tuple[dict[int, Episode], int, float]:
    if not path.exists() or not path.stat().st_size:
        return {}, 0, 0.0
    repair_last_line(path)
    with reraise_as(DataError, f"{path.with_suffix('.clock')} is damaged"):
        steps, seconds = json.loads(path.with_suffix(".clock").read_bytes())
    return {episode.seed: episode for episode in read_episodes(path) if episode.error is None}, steps, seconds


def _replace(path: Path, text: str) -> None:
    part = path.with_name(f"{path.name}.part")
    part.write_text(text + "\n", encoding="utf-8")
    part.replace(path)
