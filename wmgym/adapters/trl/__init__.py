"""Training a policy in a sim, or a world model for fidelity, with TRL. See `docs/guides/rl.md`."""

from wmgym.core.errors import require_extra

with require_extra("trl", "wmgym.adapters.trl"):
    from wmgym.adapters.trl.conversation import supervised_dataset
    from wmgym.adapters.trl.fidelity import Fidelity
    from wmgym.adapters.trl.rollouts import Rollouts

__all__ = ["Fidelity", "Rollouts", "supervised_dataset"]
