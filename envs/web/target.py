"""The Web target."""

import os
from collections.abc import Mapping
from contextlib import closing
from functools import cached_property, partial
from importlib.metadata import version

from wmgym.core.errors import DataError
from wmgym.core.records import Scenario, digest_of
from wmgym.core.target import AgentLike
from wmgym.core.worker.pool import EnginePool, PooledEngine
from wmgym.core.worker.process import check_timeout
from wmgym.envs.common.agents import GeneratorAgent
from wmgym.envs.common.file_tree import FileTreeTarget, files_as_state, read_tree
from wmgym.envs.common.python_calls import describe_calls
from wmgym.envs.common.task_ids import USER_TASK, is_generated, task_number
from wmgym.envs.web.actions import SIGNATURES, parse_action
from wmgym.envs.web.engine import FAILED, WebEngine, find_chromium
from wmgym.envs.web.scripted import make_booking
from wmgym.envs.web.tasks import Site, generate_site


class Web(FileTreeTarget):
    """Generated sites, or one task on your pages. `docs/targets/web.md` explains the arguments."""

    twin, needs = "Chromium through Playwright", "the extra `web`, and Chromium"
    manual = (
        f"An action is one call with plain values: {describe_calls(SIGNATURES)}. A bid is the number before an "
        "element, as a string. The answer is the page's whole accessibility tree."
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
        self._browser = os.fspath(browser) if browser else None
        build = partial(WebEngine, self._browser)
        self._pool = EnginePool(build, check_timeout(deadline), engines or 1, share_process=True)
        self._user_site = None
        if self.data or task or check:
            folder, task, check = self._use_user_task(task, check)
            self._user_site = Site(kind=USER_TASK, task=task, files=read_tree(folder), won=check)
            if "index.html" not in self._user_site.files:
                raise DataError(f"{folder} has no index.html")
        self.edition = digest_of(repr(self._user_site))

    def scenario(self, task: str) -> Scenario:
        """Return the task, the first page and all files. The check is left out, so that no model sees it."""
        site = self._site(task)
        observation = site.first_observation(site.start) if site.start else self._user_first_observation
        state = files_as_state(site.files)
        return Scenario(task=task, task_type=site.kind, observation=observation, goal=site.task, state=state)

    def engine(self) -> PooledEngine:
        """Open a browser tab. Raise `MissingExtraError` if Playwright or Chromium is not installed."""
        find_chromium(self._browser)
        return PooledEngine(self._pool, f"Chromium, playwright {version('playwright')}", self._site)

    def agents(self) -> Mapping[str, AgentLike]:
        """Return the agent that solves the generated tasks."""
        return {"scripted": GeneratorAgent("scripted", make_booking, idle="noop()", covers=is_generated)}

    def screen(self, command: str) -> str | None:
        """Refuse anything except a single allowed call."""
        try:
            parse_action(command)
        except ValueError as error:
            return f"Invalid action: {error}"
        return None

    def is_refusal(self, observation: str) -> bool:
        """Return whether the browser could not do the action."""
        return observation.startswith(FAILED)

    @cached_property
    def _user_first_observation(self) -> str:
        with closing(self.engine()) as engine:
            return engine.reset(USER_TASK)

    def _site(self, task: str) -> Site:
        return self._user_site if self._user_site and task == USER_TASK else generate_site(task_number(task))
