"""A bundled model's replies on wmgym's decoder, against plain `generate` with one prompt at a time.

python benchmarks/greedy_parity.py [TARGET] [--steps 2000]
"""

import argparse
from contextlib import closing
from itertools import islice
from typing import Any

import torch
import transformers

import wmgym
from wmgym.inference.tokens import pack_tokens, shared_length
from wmgym.models.learned import MAX_REPLY_TOKENS
from wmgym.prompts.episode_tokenizer import reply_text

TIE = 1e-4
"""Two logits that differ by less are a numerical tie."""


def main() -> None:
    """Play 64 envs, with batching, speculative decoding and the KV cache. Then repeat each step with `generate`."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("target", nargs="?", default="ALFWorld")
    parser.add_argument("--steps", type=int, default=2000)
    arguments = parser.parse_args()
    model: Any = wmgym.load_model("bundled", target=arguments.target)
    network = transformers.AutoModelForCausalLM.from_pretrained(model.folder)
    with closing(wmgym.make_vec(f"wmgym/{arguments.target}-Sim-v0", 64, model=model)) as envs:
        episodes = sorted(wmgym.rollout(envs, "noisy", max(1, arguments.steps // 10)), key=lambda episode: episode.seed)
    played = ((episode, step) for episode in episodes for step, turn in enumerate(episode.turns) if not turn.screened)
    counts = {"equal": 0, "ties": 0, "different": 0}
    for episode, step in islice(played, arguments.steps):
        turn, history = episode.turns[step], wmgym.History.of(episode.turns[:step])
        prompt = model.prompt(wmgym.Query(scenario=episode.scenario, history=history, action=turn.action))
        output = network.generate(
            torch.tensor([prompt]), max_new_tokens=MAX_REPLY_TOKENS, output_logits=True, return_dict_in_generate=True
        )
        hf_tokens = output.sequences[0, len(prompt) :].tolist()
        text, outcome = model.episode_tokenizer.read(hf_tokens[:-1])
        text = model.episode_tokenizer.context_config.symbols_of(episode.scenario).decode(text)
        if (envs.envs[0].unwrapped.target.normalise(text), outcome) == (turn.observation, turn.outcome):
            counts["equal"] += 1
            continue
        [reply] = model.decoder.complete([(None, pack_tokens(prompt))], MAX_REPLY_TOKENS)
        best, second = output.logits[shared_length(reply.tokens, pack_tokens(hf_tokens))][0].topk(2).values.tolist()
        counts["ties" if best - second < TIE else "different"] += 1
        print(f"{episode.task}, step {step + 1}: logits {best - second:.2g} apart, loop barred: {bool(reply.banned)}")
        print(f"  wmgym:    {reply_text(turn)[:200]!r}\n  generate: {text[:200]!r}")
    print(f"{sum(counts.values())} steps: {counts}")


if __name__ == "__main__":
    main()
