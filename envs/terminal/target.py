"""The Terminal target."""

from wmgym.envs.common.shell.target import ShellTarget
from wmgym.envs.terminal.scripted import solve_file_task
from wmgym.envs.terminal.tasks import generate_file_task


class Terminal(ShellTarget):
    """Generated file tasks, or one task in a copy of your folder. `docs/targets/terminal.md` explains the arguments."""

    generate_job = staticmethod(generate_file_task)
    scripted_agent = staticmethod(solve_file_task)
