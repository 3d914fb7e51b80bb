"""Plain text, for continued pre-training."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from wmgym.core.errors import DataError, reraise_as

MAX_BYTES = 64 * 2**20
PASSAGE_TOKENS = 1024
_SUFFIXES = (".txt", ".md")
_EPISODE_START = b'{"version":'


def split_files(paths: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """Split paths into episode files and text files."""
    texts = [path for path in paths if path.suffix.lower() in _SUFFIXES and not _holds_episodes(path)]
    return [path for path in paths if path not in texts], texts


def read_passages(
    texts: Sequence[Path], encode: Callable[[str], list[int]], end: int, context: int | None = None
) -> Iterator[list[int]]:
    """Cut each file's tokens into passages that overlap by one token. Each passage finishes with `end`."""
    size = min(PASSAGE_TOKENS, context or PASSAGE_TOKENS) - 2
    for path in texts:
        if path.stat().st_size > MAX_BYTES:
            raise DataError(f"{path} is over the limit of {MAX_BYTES // 2**20} MiB for a text; split it")
        with reraise_as(DataError, f"{path} is not UTF-8 text"):
            tokens = encode(path.read_text(encoding="utf-8-sig").strip())
        if not tokens:
            raise DataError(f"{path} is empty")
        yield from ([*tokens[start : start + size + 1], end] for start in range(0, len(tokens), size))


def _holds_episodes(path: Path) -> bool:
    """Look at the content, because an episode file may have any suffix."""
    with reraise_as(DataError, f"cannot read {path}"), path.open("rb") as file:
        return _EPISODE_START in file.read(32)
