"""The task set `wmgym-verifiers`. verifiers looks for one only among top-level modules."""

from wmgym.adapters.verifiers import WmgymEnv, WmgymTaskset

__all__ = ["WmgymEnv", "WmgymTaskset"]
