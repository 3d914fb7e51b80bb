"""A process for an agent's code, under bubblewrap: it has no network, and no file of the host to write."""

from __future__ import annotations

import os
import platform
import shutil
import struct
import subprocess
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from wmgym.core.errors import MissingExtraError

_SYSTEM = ("/usr", "/lib", "/lib64", "/etc/ld.so.cache")
_PROGRAMS = ("/bin", "/sbin", "/etc/alternatives")
# For each processor its AUDIT_ARCH, and the numbers of unshare, shmget, msgget, semget and io_uring_setup. Each would
# get round the limit on memory.
_BARRED = {"x86_64": (0xC000003E, (272, 29, 68, 64, 425)), "aarch64": (0xC00000B7, (97, 194, 186, 190, 425))}
# A lone process is also barred from clone, clone3, socket, socketpair and, where there are such, fork and vfork.
_ALONE = {"x86_64": (56, 435, 41, 53, 57, 58), "aarch64": (220, 435, 198, 199)}
# A shell is also barred from memfd_create, whose files are in no folder with a size.
_IN_SHELL = {"x86_64": (319,), "aarch64": (279,)}
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_ALLOW, _REFUSE, _X32_CALLS = 0x7FFF0000, 0x00050001, 0x40000000


def find_bubblewrap() -> str:
    """The program's path. Without it, no code is run."""
    if platform.machine() not in _BARRED:
        raise MissingExtraError(f"an agent's code runs only on Linux for {' or '.join(_BARRED)}")
    if not (path := shutil.which("bwrap")):
        remedy = "install it on Linux, as with `apt install bubblewrap`"
        raise MissingExtraError(f"an agent's code runs only under bubblewrap, which is missing; {remedy}")
    return path


def start_in_sandbox(
    command: Sequence[str | Path], readable: Sequence[Path], variables: Mapping[str, str]
) -> subprocess.Popen[bytes]:
    """Start a command that sees only the system's programs and these paths. Its three streams are pipes.

    It can start no process and write no file.
    """
    mounts = [str(own) for path in (*_SYSTEM, *readable) for own in ("--ro-bind-try", path, path)]
    return _started(command, [*mounts, "--dev-bind", "/dev/null", "/dev/null"], _ALONE, variables)


def start_as_sandbox_init(
    command: Sequence[str | Path],
    readable: Mapping[str, Path],
    writable: Mapping[str, int],
    variables: Mapping[str, str],
) -> subprocess.Popen[bytes]:
    """The same for a command that starts others, and must keep them within bounds. It is their process 1.

    Args:
        readable: Paths of the host, by where they appear.
        writable: Empty folders in memory, with the bytes that each can hold.
    """
    mounts: list[str | Path] = ["--as-pid-1", "--hostname", "sandbox", "--unshare-user", "--disable-userns"]
    mounts += ["--uid", "1000", "--gid", "1000", "--proc", "/proc", "--dev", "/dev", "--remount-ro", "/dev"]
    for place, path in ({own: Path(own) for own in (*_SYSTEM, *_PROGRAMS)} | dict(readable)).items():
        mounts += ["--ro-bind-try", path, place]
    for place, size in writable.items():
        mounts += ["--size", str(size), "--tmpfs", place]
    return _started(command, mounts, _IN_SHELL, variables)


def _started(
    command: Sequence[str | Path],
    mounts: Sequence[str | Path],
    also: Mapping[str, Sequence[int]],
    variables: Mapping[str, str],
) -> subprocess.Popen[bytes]:
    program, (architecture, barred), (rules, writer) = find_bubblewrap(), _BARRED[platform.machine()], os.pipe()
    os.write(writer, _filter(architecture, (*barred, *also[platform.machine()])))
    os.close(writer)
    arguments: list[str | Path] = [program, "--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"]
    arguments += [*mounts, "--remount-ro", "/", "--chdir", "/", "--seccomp", str(rules)]

    def start() -> subprocess.Popen[bytes]:
        pipe = subprocess.PIPE
        return subprocess.Popen(
            [*arguments, "--", *command],
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            bufsize=0,
            env=variables,
            pass_fds=[rules],
        )

    try:
        return _lasting_thread(os.getpid()).submit(start).result()
    finally:
        os.close(rules)


@cache
def _lasting_thread(process: int) -> ThreadPoolExecutor:
    """The parent that a sandbox dies with is the thread that started it."""
    return ThreadPoolExecutor(1)


def _filter(architecture: int, barred: Sequence[int]) -> bytes:
    """A seccomp program, in classic BPF."""
    tests = [(_IF_AT_LEAST, _X32_CALLS), *((_IF_EQUAL, number) for number in barred)]
    program = [
        (_LOAD, 0, 0, 4),
        (_IF_EQUAL, 0, len(tests) + 2, architecture),
        (_LOAD, 0, 0, 0),
        *((test, len(tests) - place, 0, number) for place, (test, number) in enumerate(tests)),
        (_RETURN, 0, 0, _ALLOW),
        (_RETURN, 0, 0, _REFUSE),
    ]
    return b"".join(struct.pack("HBBI", *instruction) for instruction in program)
