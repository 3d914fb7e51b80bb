"""Web pages as a wmgym target."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import cached_property, partial

from wmgym.core.errors import ConfigError, DataError
from wmgym.core.hooks import Briefing
from wmgym.core.records import Scenario, digest_of
from wmgym.core.target import AgentLike, Target
from wmgym.core.worker.pool import EnginePool, PooledEngine
from wmgym.core.worker.process import check_timeout
from wmgym.envs.common.agents import GeneratorAgent
from wmgym.envs.common.file_tree import as_text, read_tree
from wmgym.envs.common.python_calls import described
from wmgym.envs.common.task_ids import SPLITS, USER_TASK, task_ids, task_number
from wmgym.envs.web.actions import SIGNATURES, page_action
from wmgym.envs.web.engine import FAILED, Tab, chromium
from wmgym.envs.web.scripted import book
from wmgym.envs.web.tasks import Site, opening, site


class Web(Target):
    """Generated sites, or one task in a folder of your pages. `docs/targets/web.md` explains the arguments."""

    splits = tuple(SPLITS)
    twin, needs = "Chromium through Playwright", "the extra `web`, and Chromium"
    manual = (
        f"An action is one call with plain values: {described(SIGNATURES)}. A bid is the number before an element, "
        "as a string. The answer is the page's whole accessibility tree."
    )

    def __init__(
        self,
        *,
        data: str | os.PathLike[str] | None = None,
        task: str | None = None,
        check: str | None = None,
        browser: str | os.PathLike[str] | None = None,
        deadline: float = 60,
        engines: int | None = None,
    ) -> None:
        super().__init__(data=data)
        self._program, self._own = os.fspath(browser) if browser else None, None
        self._pool = EnginePool(partial(_tab, self._program), check_timeout(deadline), engines or 1, share_process=True)
        if self.data or task or check:
            if not (self.data and isinstance(task, str) and task.strip() and isinstance(check, str) and check.strip()):
                raise ConfigError("a task of your own needs its pages, words and expression: data=, task= and check=")
            self._own = Site(kind=USER_TASK, task=task.strip(), files=read_tree(self.data), won=check)
            if "index.html" not in self._own.files:
                raise DataError(f"{self.data} has no index.html")
        self.splits, self.training_split = ((USER_TASK,), None) if self._own else (self.splits, "train")
        # By this a resumed run knows that the task has been edited.
        self.edition = digest_of(repr(self._own))

    def tasks(self, split: str) -> Sequence[str]:
        """The task ids of a split."""
        return task_ids(split)

    def scenario(self, task: str) -> Scenario:
        """The task, the first page, and the source of all pages. The check is not in it."""
        own = self._site(task)
        first = opening(own, own.start) if own.start else self._own_start
        files = {name: as_text(content) for name, content in own.files.items()}
        return Scenario(task=task, task_type=own.kind, observation=first, goal=own.task, state={"files": files})

    def briefing(self, scenario: Scenario, prompt: str) -> Briefing:
        """The files, each under its path."""
        files = (f"==> /{name} <==\n{text}" for name, text in scenario.state["files"].items())
        return Briefing(hidden="\n".join(files), shown=scenario.observation)

    def engine(self) -> PooledEngine:
        """Open a tab."""
        return PooledEngine(self._pool, chromium(self._program)[1], self._site)

    def agents(self) -> Mapping[str, AgentLike]:
        """One that does the generated tasks."""
        return {"scripted": GeneratorAgent("scripted", book, idle="noop()", covers=USER_TASK.__ne__)}

    def screen(self, command: str) -> str | None:
        """Refuse anything but one of the calls."""
        try:
            page_action(command)
        except ValueError as error:
            return f"Invalid action: {error}"
        return None

    def is_refusal(self, observation: str) -> bool:
        """Whether the action could not be done."""
        return observation.startswith(FAILED)

    @cached_property
    def _own_start(self) -> str:
        with closing(self.engine()) as tab:
            return tab.reset(USER_TASK)

    def _site(self, task: str) -> Site:
        return self._own if self._own and task == USER_TASK else site(task_number(task))


def _tab(program: str | None) -> Tab:
    return Tab(chromium(program)[0])
