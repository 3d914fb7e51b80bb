"""The Logs target."""

from wmgym.envs.common.recorded_target import RecordedTarget


class Logs(RecordedTarget):
    """Any environment, simulated from its logs. `data` is an episode file, such as `wmgym import` writes."""
