"""The files of a user's folder."""

from __future__ import annotations

from pathlib import Path

from wmgym.core.errors import DataError, reraise_as

MAX_FILES, MAX_BYTES = 5000, 32 * 2**20
_LEFT_OUT = {".env", ".git", ".venv", "__pycache__", "node_modules"}


def read_tree(folder: Path) -> dict[str, bytes]:
    """Each file's content by its path, without tools' own folders. A link is refused, as it could lead outside."""
    if not folder.is_dir():
        raise DataError(f"{folder} is not a folder")
    files, size, waiting = dict[str, bytes](), 0, [folder]
    with reraise_as(DataError, f"cannot read {folder}"):
        while waiting:
            for path in (own for own in waiting.pop().iterdir() if own.name not in _LEFT_OUT):
                if path.is_symlink() or not (path.is_dir() or path.is_file()):
                    raise DataError(f"{path} is a link or a special file; put a plain copy in its place")
                if path.is_dir():
                    waiting.append(path)
                elif len(files) == MAX_FILES or (size := size + path.stat().st_size) > MAX_BYTES:
                    raise DataError(f"{folder} has over {MAX_FILES:,} files or {MAX_BYTES // 2**20} MiB")
                else:
                    files[path.relative_to(folder).as_posix()] = path.read_bytes()
    return dict(sorted(files.items()))


def as_text(content: bytes) -> str:
    """What a world model is told of a file."""
    return f"(binary, {len(content):,} bytes)" if b"\0" in content else content.decode(errors="replace")
