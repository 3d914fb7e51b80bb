"""A shell as a wmgym target."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from fnmatch import translate
from pathlib import Path

from wmgym.core.errors import ConfigError, check_int, reraise_as, short_repr
from wmgym.core.hooks import Briefing
from wmgym.core.records import Scenario, digest_of
from wmgym.core.target import AgentLike, Target
from wmgym.core.worker.process import check_timeout
from wmgym.envs.common.agents import GeneratorAgent
from wmgym.envs.common.file_tree import as_text, read_tree
from wmgym.envs.common.shell.engine import FAILED, PASSED, SILENT, Shell, opening
from wmgym.envs.common.task_ids import SPLITS, USER_TASK, task_ids, task_number
from wmgym.envs.terminal.job import SUBMIT, Caps, Job
from wmgym.envs.terminal.scripted import tidy
from wmgym.envs.terminal.tasks import chore

MAX_COMMAND_BYTES = 100_000


class Terminal(Target):
    """Generated file tasks, or one task in a copy of your folder. `docs/targets/terminal.md` explains the arguments."""

    splits = tuple(SPLITS)
    twin, needs = "bash under bubblewrap", "bubblewrap 0.8, on Linux"
    manual = (
        f"An action is a bash command line. Its answer is its output or {SILENT}, and [exit status N] unless that "
        f'is 0. The action {SUBMIT} ends the task, with the answer "{PASSED}" or "{FAILED}"'
    )
    generate, solve = staticmethod(chore), staticmethod(tidy)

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
        given = {"memory_mib": memory_mib, "processes": processes, "output": output, "disk_mib": disk_mib}
        # The command line gives text.
        counts = {name: check_int(name, int(own) if str(own).isdecimal() else own) for name, own in given.items()}
        self._caps, self._own = Caps(timeout=check_timeout(timeout, "timeout"), **counts), None
        if self.data or task or check or protect:
            if not (self.data and isinstance(task, str) and task.strip() and isinstance(check, str) and check.strip()):
                raise ConfigError("a task of your own needs its folder, words and command: data=, task= and check=")
            self._own = _own_job(self.data, task, check, protect.split(",") if isinstance(protect, str) else protect)
        self.splits, self.training_split = ((USER_TASK,), None) if self._own else (self.splits, "train")
        # By this a resumed run knows that the task has been edited.
        self.edition = digest_of(repr(self._caps), repr(self._own))

    def tasks(self, split: str) -> Sequence[str]:
        """The task ids of a split."""
        return task_ids(split)

    def scenario(self, task: str) -> Scenario:
        """The task and its files. The check is not in it."""
        job = self._job(task)
        files = {name: as_text(content) for name, content in job.files.items()}
        return Scenario(task=task, task_type=job.kind, observation=opening(job), goal=job.task, state={"files": files})

    def briefing(self, scenario: Scenario, prompt: str) -> Briefing:
        """The files, each under its path."""
        files = (f"==> /work/{name} <==\n{text}" for name, text in scenario.state["files"].items())
        return Briefing(hidden="\n".join(files), shown=scenario.observation)

    def engine(self) -> Shell:
        """Open a shell, or refuse if there is no sandbox."""
        return Shell(self._job, self._caps)

    def agents(self) -> Mapping[str, AgentLike]:
        """One that does the generated tasks."""
        return {"scripted": GeneratorAgent("scripted", self.solve, idle=SUBMIT, covers=USER_TASK.__ne__)}

    def screen(self, command: str) -> str | None:
        """Refuse what cannot be handed to bash."""
        sent = command.encode(errors="replace")
        if len(sent) > MAX_COMMAND_BYTES or b"\0" in sent or sent.decode() != command:
            return f"A command is UTF-8 text of at most {MAX_COMMAND_BYTES:,} bytes, with no null character."
        return None

    def is_refusal(self, observation: str) -> bool:
        """Whether bash knew no such command."""
        return observation.endswith("[exit status 127]")

    def _job(self, task: str) -> Job:
        return self._own if self._own and task == USER_TASK else self.generate(task_number(task))


def _own_job(folder: Path, task: str, check: str, protect: Sequence[str]) -> Job:
    files, patterns = read_tree(folder), []
    with reraise_as(ConfigError, f"protect is a list of folders and patterns, not {short_repr(protect)}"):
        for given in filter(None, (os.fspath(own).strip().removeprefix("./").rstrip("/") for own in protect)):
            # As in a .gitignore, a pattern with no slash holds at any depth.
            patterns.append("(.*/)?" * ("/" not in given) + f"({translate(given)}|{translate(f'{given}/*')})")
            if not any(re.fullmatch(patterns[-1], name, re.DOTALL) for name in files):
                raise ConfigError(f"protect names {short_repr(given)}, which no file in {folder} matches")
    executable = tuple(name for name in files if (folder / name).stat().st_mode & 0o100)
    return Job(
        kind=USER_TASK,
        task=task.strip(),
        files=files,
        check=check,
        protected="|".join(patterns) or Job.protected,
        executable=executable,
    )
