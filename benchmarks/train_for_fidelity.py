"""Train a world model on by GRPO, with the reward for agreeing with real episodes. It runs on a CPU.

    python benchmarks/train_for_fidelity.py EPISODES --base FOLDER --steps 30 --out FOLDER

Each update samples one group of replies to one turn. A group whose rewards are all equal teaches nothing, so the last
line counts the other groups. Run the same command again to resume.
"""

import argparse
from pathlib import Path
from typing import Any

import torch
from transformers.trainer_utils import get_last_checkpoint
from trl import GRPOConfig, GRPOTrainer

import wmgym
from wmgym.adapters.trl import Fidelity


class SkippingTrainer(GRPOTrainer):
    """Skips the forward and backward pass of a reply whose advantage is 0, because its gradient is 0."""

    def compute_loss(self, model: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        """Return the loss of one reply."""
        if not inputs["advantages"].any():
            return torch.zeros((), requires_grad=True)
        return super().compute_loss(model, inputs, *args, **kwargs)


def main() -> None:
    """Train, save the model, and print how many groups had different rewards."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("episodes", type=Path, help="A file from `wmgym collect --model real`.")
    parser.add_argument("--base", required=True, help="A folder from `wmgym train --base`, without --lora.")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--group", type=int, default=4, help="The number of replies to each turn.")
    parser.add_argument("--learning-rate", type=float, default=1e-5)
    parser.add_argument("--max-tokens", type=int, default=256)
    parser.add_argument("--bf16", action="store_true", help="Use bfloat16. It is slower without hardware support.")
    arguments = parser.parse_args()
    episodes = list(wmgym.read_episodes(arguments.episodes))
    fidelity, checkpoints = Fidelity(episodes[0].target, arguments.base), arguments.out / "checkpoints"
    checkpoints.mkdir(parents=True, exist_ok=True)
    last = get_last_checkpoint(checkpoints)
    if last and int(last.rpartition("-")[2]) >= arguments.steps:  # The trainer would make one more update.
        parser.error(f"{last} has reached --steps; raise --steps, or choose another folder")
    config = GRPOConfig(
        str(checkpoints),
        max_steps=arguments.steps,
        learning_rate=arguments.learning_rate,
        num_generations=arguments.group,
        per_device_train_batch_size=1,
        gradient_accumulation_steps=arguments.group,
        max_completion_length=arguments.max_tokens,
        use_cpu=True,
        bf16=arguments.bf16,
        activation_checkpointing=False,
        logging_steps=1,
        save_steps=10,
        save_total_limit=1,
    )
    trainer = SkippingTrainer(arguments.base, fidelity.reward, config, fidelity.dataset(episodes))
    trainer.train(resume_from_checkpoint=last)
    fidelity.save(trainer, arguments.out)
    groups = [entry for entry in trainer.state.log_history if "reward" in entry]
    varied = sum(not group["frac_reward_zero_std"] for group in groups)
    mean = sum(group["reward"] for group in groups) / len(groups)
    print(f"{varied} of {len(groups)} groups had different rewards; the mean reward was {mean:.3f}")


if __name__ == "__main__":
    main()
