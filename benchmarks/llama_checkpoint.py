"""The speed of a published Llama checkpoint under `hf:`, on the decoder and on `generate` with a prefix cache.

python benchmarks/llama_checkpoint.py [CHECKPOINT] [--envs 8] [--steps 3]
"""

import argparse
import time
from contextlib import closing
from unittest.mock import patch

import wmgym


def play(checkpoint: str, envs: int, steps: int) -> tuple[float, dict[int, list[str]]]:
    """Return the replies per second, and each episode's observations."""
    model = wmgym.load_model(f"hf:{checkpoint}", max_tokens=64)
    with closing(wmgym.make_vec("wmgym/ALFWorld-Sim-v0", envs, model=model, max_steps=steps)) as vector:
        started = time.perf_counter()
        episodes = list(wmgym.rollout(vector, "noisy"))
        speed = model.usage.replies / (time.perf_counter() - started)  # type: ignore[attr-defined]
    return speed, {episode.seed: [turn.observation for turn in episode.turns] for episode in episodes}


def main() -> None:
    """Play the same episodes in both ways."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checkpoint", nargs="?", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--envs", type=int, default=8)
    parser.add_argument("--steps", type=int, default=3)
    arguments = vars(parser.parse_args())
    decoder_speed, decoder_text = play(**arguments)
    with patch("wmgym.llm.hf_backend.decoder_for", return_value=None):
        hf_speed, hf_text = play(**arguments)
    speeds = f"decoder {decoder_speed:.2f}/s, generate {hf_speed:.2f}/s, {decoder_speed / hf_speed:.1f} times"
    print(f"{speeds}; same text: {decoder_text == hf_text}")


if __name__ == "__main__":
    main()
