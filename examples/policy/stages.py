"""The stages that `grpo.py` and `experience.py` share. Each is skipped if its output is there."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from random import Random

import gymnasium as gym
import torch
from torch.nn.functional import cross_entropy, scaled_dot_product_attention
from transformers import (
    AttentionInterface,
    AttentionMaskInterface,
    AutoModelForCausalLM,
    AutoTokenizer,
    Trainer,
    TrainingArguments,
)

import wmgym
from wmgym.adapters.trl import supervised_dataset
from wmgym.wrappers import StateCheckReward

SMALL_PROMPT = Path(__file__).with_name("small.toml")
# The world model's own chat template with the roles swapped, so that an episode reads as it did in its training.
SWAPPED = "{% for m in messages %}{{ m.content }}{{ '<|reply|>' if m.role == 'assistant' else '<|end|>' }}{% endfor %}"
PLAIN = {
    "use_cpu": not torch.cuda.is_available(),
    "bf16": False,
    "activation_checkpointing": False,
    "report_to": "none",
    "disable_tqdm": True,
}


def run(*arguments, out):
    """A wmgym command. `collect` and `train` go on where they stopped. Others are skipped if their file is there."""
    resuming = ["--resume"] * (arguments[0] in ("collect", "train"))
    if resuming or not out.exists():
        subprocess.run([sys.executable, "-m", "wmgym", *map(str, arguments), *resuming, "--out", out], check=True)
    return out


def demonstrate(target, split, count, out, **options):
    """The scripted agent's episodes in the sim, on tasks drawn at random."""
    if not out.exists():
        with closing(
            wmgym.make_vec(
                f"wmgym/{target}-Sim-v0", min(count, 32), wrappers=[StateCheckReward], split=split, **options
            )
        ) as envs:
            twin = envs.envs[0].unwrapped
            covers = getattr(wmgym.load_agent("scripted", twin.target), "covers", None)
            tasks = Random(0).choices(list(filter(covers, twin.tasks)), k=count)
            wmgym.write_episodes(out, wmgym.rollout(envs, "scripted", tasks=tasks))
    return out


def small_base(target, folder):
    """The target's bundled world model, as a chat model that writes the actions."""
    bundled = wmgym.load_model("bundled", target=target).folder
    tokenizer = AutoTokenizer.from_pretrained(bundled, eos_token="<|reply|>")
    tokenizer.chat_template = SWAPPED
    network = AutoModelForCausalLM.from_pretrained(bundled)
    network.config.eos_token_id = network.generation_config.eos_token_id = tokenizer.eos_token_id
    for part in (tokenizer, network):
        part.save_pretrained(folder)
    return folder


def attend(module, query, key, value, attention_mask, scaling, **_):
    """Attention that copies no shared keys, as transformers' does when there is padding."""
    causal = attention_mask is None and query.shape[2] > 1
    mixed = scaled_dot_product_attention(
        query, key, value, attention_mask, is_causal=causal, scale=scaling, enable_gqa=True
    )
    return mixed.transpose(1, 2), None


AttentionInterface.register("shared", attend)
AttentionMaskInterface.register("shared", AttentionMaskInterface()["sdpa"])


def load(folder):
    """Embeddings stay as they are, so that what is learned of one name holds for the others."""
    network = AutoModelForCausalLM.from_pretrained(folder, dtype="float32")
    if network.config.model_type == "llama":
        network.set_attn_implementation("shared")
    network.get_input_embeddings().requires_grad_(False)
    return network, AutoTokenizer.from_pretrained(folder)


def logprobs_at(network, tokens, wanted, temperature=1):
    """The log-probabilities of some tokens of one row. No other logits are computed."""
    [places] = wanted.nonzero(as_tuple=True)
    [logits] = network(tokens[None], logits_to_keep=places - 1, use_cache=False).logits
    return -cross_entropy(logits.float() / temperature, tokens[places], reduction="none")


class RowTrainer(Trainer):
    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        return -logprobs_at(model, inputs["input_ids"][0], inputs["labels"][0] >= 0).sum() / num_items_in_batch


def fine_tune(base, conversations, out, epochs, rate, seed=0):
    if not (out / "config.json").exists():
        network, tokenizer = load(base)
        settings = TrainingArguments(
            out,
            num_train_epochs=epochs,
            learning_rate=rate,
            warmup_steps=0.05,
            per_device_train_batch_size=1,
            gradient_accumulation_steps=8,
            logging_steps=0.1,
            save_strategy="no",
            seed=seed,
            **PLAIN,
        )
        rows = supervised_dataset(conversations, tokenizer)
        trainer = RowTrainer(network, settings, train_dataset=rows, processing_class=tokenizer)
        trainer.train()
        trainer.save_model()
    return out


def played_for_real(folder, target, tasks, prompt, **options):
    """The policy's greedy play, which is kept in its folder."""
    file = folder / f"real-{options['max_steps']}.jsonl"
    played = {episode.task: episode for episode in wmgym.read_episodes(file)} if file.exists() else {}
    if missing := [task for task in tasks if task not in played]:
        agent = wmgym.load_agent(f"hf:{folder}", target, prompt=prompt, max_tokens=128)
        with closing(gym.make_vec(f"wmgym/{target}-Real-v0", 2, **options)) as envs, ThreadPoolExecutor(2) as threads:
            idle = list(envs.envs)

            def play(task):
                [episode] = wmgym.rollout(env := idle.pop(), agent, tasks=[task])
                idle.append(env)
                return episode

            # In lockstep, each engine would wait through the other's slow resets.
            wmgym.write_episodes(file, threads.map(play, missing), append=True)
    return [episode for episode in wmgym.read_episodes(file) if episode.task in tasks]
