"""Wrappers that tie a simulated env to the truth. They work in any order."""

from wmgym.wrappers.anchor_observations import AnchorObservations
from wmgym.wrappers.compare_drift import CompareDrift
from wmgym.wrappers.inject_faults import InjectFaults
from wmgym.wrappers.state_check_reward import Check, StateCheckReward

__all__ = ["AnchorObservations", "Check", "CompareDrift", "InjectFaults", "StateCheckReward"]
