"""Train a policy in a learned sim, by fine-tuning on demonstrations and then by GRPO. Score both in the real env.

    python examples/policy/grpo.py runs/policy
    python examples/policy/grpo.py runs/science --target ScienceWorld --base HuggingFaceTB/SmolLM2-135M-Instruct

It needs the extra `trl` and the target's extra. A stage is skipped if its output is already in the folder.
"""

import argparse
from contextlib import closing
from pathlib import Path

import torch
from stages import (
    SMALL_PROMPT,
    TRAINER_DEFAULTS,
    demonstrate,
    fine_tune,
    load,
    logprobs_at,
    play_in_real_env,
    run,
    small_base,
)
from transformers.trainer_utils import get_last_checkpoint
from trl import GRPOConfig, GRPOTrainer

import wmgym
from wmgym.adapters.trl import Rollouts
from wmgym.training.muon import Muon

SPLITS = {
    "ALFWorld": ("train", "valid_unseen"),
    "ScienceWorld": ("training", "bundled"),
    "AppWorld": ("generated_train", "generated"),
}


class LeanTrainer(GRPOTrainer):
    """Computes the same gradients as `GRPOTrainer`, with less work on a CPU.

    TRL computes logits for every token. This class computes them only for the policy's tokens, and skips rows whose
    advantage is 0. It supports neither a KL term nor a second iteration.
    """

    def _compute_loss(self, model, inputs):
        self.wanted = (inputs["tool_mask"] * inputs["completion_mask"]).bool() & (inputs["advantages"] != 0)[:, None]
        return super()._compute_loss(model, inputs)

    def _get_per_token_logps_and_entropies(self, model, input_ids, attention_mask, logits_to_keep, **_):
        wanted = torch.nn.functional.pad(self.wanted, (input_ids.shape[1] - logits_to_keep, 0))
        rows = zip(input_ids, wanted, attention_mask.bool(), strict=True)
        logprobs = []
        for tokens, is_wanted, not_padding in rows:
            if is_wanted.any():
                logprobs.append(logprobs_at(model, tokens[not_padding], is_wanted[not_padding], self.temperature))
        blank = torch.zeros(self.wanted.shape, device=input_ids.device, requires_grad=True)
        return blank.masked_scatter(self.wanted, torch.cat(logprobs)) if logprobs else blank, blank.detach(), None


def reinforce(base, rollouts, out, options):
    if not (out / "config.json").exists():
        network, tokenizer = load(base)
        settings = GRPOConfig(
            out,
            max_steps=options.steps,
            learning_rate=options.rate * 0.4,
            warmup_steps=0.03,
            num_generations=options.group,
            per_device_train_batch_size=options.group,
            gradient_accumulation_steps=options.tasks,
            max_completion_length=options.tokens,
            temperature=options.temperature,
            logging_steps=10,
            save_steps=50,
            save_total_limit=1,
            **TRAINER_DEFAULTS,
        )
        # With such noisy gradients, AdamW's updates have a low rank, and undo the fine-tuning faster than they teach.
        matrices = [weight for weight in network.parameters() if weight.requires_grad and weight.ndim == 2]
        muon = Muon(matrices, settings.learning_rate)
        trainer = LeanTrainer(
            network,
            rollouts.reward,
            settings,
            rollouts.dataset(),
            processing_class=tokenizer,
            rollout_func=rollouts,
            optimizers=(muon, None),
        )
        trainer.train(resume_from_checkpoint=get_last_checkpoint(out) if out.is_dir() else None)
        trainer.save_model()
    return out


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--target", choices=SPLITS, default="ALFWorld")
    parser.add_argument("--base", help="Any chat model. The default is made from the target's bundled world model.")
    parser.add_argument("--model", default="bundled", help="The world model.")
    parser.add_argument("--splits", nargs=2, help="The split to train on, and the split to score on.")
    parser.add_argument("--option", action="append", default=[], metavar="NAME=VALUE", help="A target option.")
    parser.add_argument("--demonstrations", type=int, default=300, help="The number of scripted episodes in the sim.")
    parser.add_argument("--epochs", type=float, default=18)
    parser.add_argument("--rate", type=float, help="The learning rate of fine-tuning. GRPO uses 0.4 times this rate.")
    parser.add_argument("--steps", type=int, default=800, help="The number of GRPO updates.")
    parser.add_argument("--tasks", type=int, default=8, help="The number of tasks in an update.")
    parser.add_argument("--group", type=int, default=8, help="The number of episodes per task.")
    parser.add_argument(
        "--temperature",
        type=float,
        default=1.3,
        help="The temperature in GRPO. A converged policy explores little at 1.",
    )
    parser.add_argument("--max-steps", type=int, default=25, help="The step limit of a training episode.")
    parser.add_argument("--patience", type=int, default=1, help="End an episode after this many refusals or loops.")
    parser.add_argument("--tokens", type=int, default=4096, help="The token limit of an episode, after its prompt.")
    parser.add_argument("--scored", type=int, help="Score on only this many tasks.")
    parser.add_argument("--scored-steps", type=int, default=50, help="The step limit of a scored episode.")
    options = parser.parse_args()
    options.rate = options.rate or (2e-5 if options.base else 1e-3)
    return options


def main(options):
    folder, target = options.folder, options.target
    pairs = (pair.split("=", 1) for pair in options.option)
    target_options = {name: int(value) if value.isdecimal() else value for name, value in pairs}
    training, scoring = options.splits or SPLITS[target]
    tasks = wmgym.tasks(target, scoring, **target_options)[: options.scored]
    prompt = None if options.base else SMALL_PROMPT
    export_flags = [word for pair in options.option for word in ("--option", pair)]
    if prompt:
        export_flags += ["--prompt", prompt]

    episodes = demonstrate(
        target, training, options.demonstrations, folder / "shown.jsonl", model=options.model, **target_options
    )
    chats = run("export", episodes, "--agent", "--successes", *export_flags, out=folder / "chats.jsonl")
    base = options.base or small_base(target, folder / "base")
    tuned = fine_tune(base, chats, folder / "tuned", options.epochs, options.rate)

    rollouts = Rollouts(
        target,
        model=options.model,
        split=training,
        max_steps=options.max_steps,
        prompt=prompt,
        reply_tokens=128 if options.base or target != "ALFWorld" else 3,
        patience=options.patience,
        tolerance=0.25,
        **target_options,
    )
    with closing(rollouts):
        trained = reinforce(tuned, rollouts, folder / "trained", options)

    before = play_in_real_env(tuned, target, tasks, prompt, max_steps=options.scored_steps, **target_options)
    after = play_in_real_env(trained, target, tasks, prompt, max_steps=options.scored_steps, **target_options)
    print(f"Real success on {scoring}, before and after GRPO: {wmgym.gain(before, after)}")


if __name__ == "__main__":
    main(parse_arguments())
