"""The SWE target."""

from wmgym.envs.common.shell.target import ShellTarget
from wmgym.envs.swe.scripted import fix_bug
from wmgym.envs.swe.tasks import generate_bug_task


class SWE(ShellTarget):
    """Generated bugs in small Python modules, or your repository and test command. The arguments are Terminal's."""

    generate_job = staticmethod(generate_bug_task)
    scripted_agent = staticmethod(fix_bug)
