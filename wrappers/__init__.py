"""Wrappers that tie a simulated env to the truth, or a real one to a world model."""

from wmgym.wrappers.anchor_observations import AnchorObservations
from wmgym.wrappers.compare_drift import CompareDrift
from wmgym.wrappers.inject_faults import InjectFaults
from wmgym.wrappers.pin_replies import PinReplies
from wmgym.wrappers.state_check_reward import Check, StateCheckReward
from wmgym.wrappers.verify_actions import VerifyActions

__all__ = [
    "AnchorObservations",
    "Check",
    "CompareDrift",
    "InjectFaults",
    "PinReplies",
    "StateCheckReward",
    "VerifyActions",
]
