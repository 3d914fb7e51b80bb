"""Code repair as a wmgym target."""

from __future__ import annotations

from wmgym.envs.swe.scripted import repair
from wmgym.envs.swe.tasks import bug
from wmgym.envs.terminal.target import Terminal


class SWE(Terminal):
    """Generated bugs in small Python modules, or a repository and a test command of yours."""

    generate, solve = staticmethod(bug), staticmethod(repair)
