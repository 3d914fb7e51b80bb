"""The task set `wmgym-verifiers`. The `verifiers` library looks for task sets only in top-level modules."""

from wmgym.adapters.verifiers import WmgymEnv, WmgymTaskset

__all__ = ["WmgymEnv", "WmgymTaskset"]
