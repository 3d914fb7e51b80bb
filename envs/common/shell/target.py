"""The base class of the targets whose actions are bash command lines."""

import fnmatch
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from wmgym.core.errors import ConfigError, check_int, reraise_as, short_repr
from wmgym.core.records import Scenario, Transcript, digest_of
from wmgym.core.target import AgentLike
from wmgym.core.worker.process import check_timeout
from wmgym.envs.common.agents import ActionGenerator, GeneratorAgent
from wmgym.envs.common.file_tree import FileTreeTarget, files_as_state, read_tree
from wmgym.envs.common.shell.engine import FAILED, NO_OUTPUT, PASSED, SUBMIT, Caps, Job, ShellEngine
from wmgym.envs.common.task_ids import USER_TASK, is_generated, task_number

MAX_COMMAND_BYTES = 100_000


class ShellTarget(FileTreeTarget):
    """A subclass sets `generate_job` and `scripted_agent`. `docs/targets/terminal.md` explains the arguments."""

    twin, needs = "bash under bubblewrap", "bubblewrap 0.8, on Linux"
    manual = (
        f"An action is a bash command line. Its answer is its output or {NO_OUTPUT}, and [exit status N] unless that "
        f'is 0. The action {SUBMIT} ends the task, with the answer "{PASSED}" or "{FAILED}"'
    )
    root = "/work/"
    mask_patterns = (r"(?:(?<=test in )|(?<=tests in )|(?<=passed in )|(?<=failed in ))\d+\.\d+s",)
    """The running times that unittest and pytest print."""
    generate_job: Callable[[int], Job]
    scripted_agent: Callable[[Transcript], ActionGenerator]

    def __init__(
        self,
        *,
        data: str | os.PathLike[str] | None = None,
        task: str | None = None,
        check: str | None = None,
        protect: str | Sequence[str] = (),
        timeout: float = Caps.timeout,
        memory_mib: int = Caps.memory_mib,
        processes: int = Caps.processes,
        output: int = Caps.output,
        disk_mib: int = Caps.disk_mib,
    ) -> None:
        super().__init__(data=data)
        counts = {"memory_mib": memory_mib, "processes": processes, "output": output, "disk_mib": disk_mib}
        counts = {name: check_int(name, count) for name, count in counts.items()}
        self._caps = Caps(timeout=check_timeout(timeout, "timeout"), **counts)
        self._user_job = None
        if self.data or task or check or protect:
            self._user_job = _read_user_job(*self._use_user_task(task, check), protect)
        self.edition = digest_of(repr(self._caps), repr(self._user_job))

    def scenario(self, task: str) -> Scenario:
        """Return the task and its files. The check is left out, so that no model sees it."""
        job = self._job(task)
        state = files_as_state(job.files)
        return Scenario(task=task, task_type=job.kind, observation=job.first_observation(), goal=job.task, state=state)

    def engine(self) -> ShellEngine:
        """Open a shell. Raise `MissingExtraError` if bubblewrap is not installed."""
        return ShellEngine(self._job, self._caps)

    def agents(self) -> Mapping[str, AgentLike]:
        """Return the agent that solves the generated tasks."""
        return {"scripted": GeneratorAgent("scripted", self.scripted_agent, idle=SUBMIT, covers=is_generated)}

    def screen(self, command: str) -> str | None:
        """Refuse text that cannot be passed to bash."""
        encoded = command.encode(errors="replace")
        if len(encoded) > MAX_COMMAND_BYTES or b"\0" in encoded or encoded.decode() != command:
            return f"A command is UTF-8 text of at most {MAX_COMMAND_BYTES:,} bytes, with no null character."
        return None

    def is_refusal(self, observation: str) -> bool:
        """Return whether bash did not find the command."""
        return observation.endswith("[exit status 127]")

    def _job(self, task: str) -> Job:
        return self._user_job if self._user_job and task == USER_TASK else self.generate_job(task_number(task))


def _read_user_job(folder: Path, task: str, check: str, protect: str | Sequence[str]) -> Job:
    files = read_tree(folder)
    patterns = []
    with reraise_as(ConfigError, f"protect must be a list of folders and patterns, got {short_repr(protect)}"):
        entries = protect.split(",") if isinstance(protect, str) else protect
        for glob in filter(None, (os.fspath(entry).strip().removeprefix("./").rstrip("/") for entry in entries)):
            pattern = f"({fnmatch.translate(glob)}|{fnmatch.translate(f'{glob}/*')})"
            if "/" not in glob:  # As in a .gitignore, a pattern with no slash matches at any depth.
                pattern = f"(.*/)?{pattern}"
            if not any(re.fullmatch(pattern, name, re.DOTALL) for name in files):
                raise ConfigError(f"{short_repr(glob)} in protect matches no file in {folder}")
            patterns.append(pattern)
    protected = "|".join(patterns) or Job.protected
    executable = tuple(name for name in files if (folder / name).stat().st_mode & 0o100)
    return Job(kind=USER_TASK, task=task, files=files, check=check, protected=protected, executable=executable)
