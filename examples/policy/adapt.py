"""Adapt ScienceWorld's bundled model to one agent: train it on the episodes in which it drifted, and then with RL.

python examples/policy/adapt.py runs/adapted
"""

import argparse
from dataclasses import replace
from pathlib import Path
from random import Random

import gymnasium as gym
from stages import TRAINER_DEFAULTS, load, run
from trl import GRPOConfig, GRPOTrainer

import wmgym
from wmgym.adapters.trl import Fidelity

TARGET = "ScienceWorld"


def reinforce(base, episodes, out, steps):
    if not (out / "config.json").exists():
        fidelity = Fidelity(TARGET, base)
        network, tokenizer = load(base)
        settings = GRPOConfig(
            out,
            max_steps=steps,
            learning_rate=2e-5,
            num_generations=4,
            per_device_train_batch_size=4,
            gradient_accumulation_steps=2,
            max_completion_length=128,
            save_strategy="no",
            **TRAINER_DEFAULTS,
        )
        turns = fidelity.dataset(wmgym.read_episodes(episodes))
        trainer = GRPOTrainer(network, fidelity.reward, settings, turns, processing_class=tokenizer)
        trainer.train()
        fidelity.save(trainer, out)
    return out


def score_drift(name, episodes):
    """Yield each episode with its reward replaced by the share of its steps that the model gets wrong."""
    model = wmgym.load_model(name, target=TARGET)
    for episode in episodes:
        history, wrong = wmgym.History(), 0
        for turn in episode.turns:
            query = wmgym.Query(scenario=episode.scenario, history=history, action=turn.action)
            try:
                wrong += not turn.screened and not model.predict([query])[0].as_turn(turn.action).matches(turn)
            except wmgym.ModelError:
                wrong += 1
            history = history.append(turn)
        yield replace(episode, reward=wrong / max(len(history), 1))


def main(options):
    folder = options.folder
    collect = ("collect", TARGET, "--agent", "scripted", "--split", "training_wide", "--episodes", options.episodes)
    drifted = run(*collect, "--drifted", out=folder / "drifted.jsonl")
    adapted = run("train", drifted, "--base", "bundled", "--steps", options.steps, out=folder / "adapted")
    reinforced = reinforce(adapted, drifted, folder / "reinforced", options.rl_steps)

    with gym.make(f"wmgym/{TARGET}-Real-v0") as real:
        test_episodes = list(
            wmgym.rollout(real, "scripted", tasks=sorted(Random(0).sample(wmgym.tasks(TARGET, "test"), options.scored)))
        )
    scores = [list(score_drift(name, test_episodes)) for name in ("bundled", f"hf:{adapted}", f"hf:{reinforced}")]
    for stage, before, after in zip(("adaptation", "RL"), scores, scores[1:], strict=False):
        print(f"Wrong steps, before and after {stage}: {wmgym.gain(before, after, lambda episode: episode.reward)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--episodes", type=int, default=200, help="The number of episodes to play in the sim.")
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--rl-steps", type=int, default=20)
    parser.add_argument("--scored", type=int, default=100, help="The number of test tasks to score on.")
    main(parser.parse_args())
