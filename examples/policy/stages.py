"""The stages that the scripts in this folder share. A stage is skipped if its output already exists."""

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
# The world model's chat template with the roles swapped, so that episodes look the same as in its training.
SWAPPED_TEMPLATE = (
    "{% for m in messages %}{{ m.content }}{{ '<|reply|>' if m.role == 'assistant' else '<|end|>' }}{% endfor %}"
)
TRAINER_DEFAULTS = {
    "use_cpu": not torch.cuda.is_available(),
    "bf16": False,
    "activation_checkpointing": False,
    "report_to": "none",
    "disable_tqdm": True,
}


def run(*arguments, out):
    """Run a wmgym command, and return `out`. `collect` and `train` resume. Others are skipped if `out` exists."""
    resuming = ["--resume"] if arguments[0] in ("collect", "train") else []
    if resuming or not out.exists():
        subprocess.run([sys.executable, "-m", "wmgym", *map(str, arguments), *resuming, "--out", out], check=True)
    return out


def demonstrate(target, split, count, out, **options):
    """Write episodes of the scripted agent in the sim, on random tasks."""
    if not out.exists():
        env_id = f"wmgym/{target}-Sim-v0"
        envs = wmgym.make_vec(env_id, min(count, 32), wrappers=[StateCheckReward], split=split, **options)
        with closing(envs):
            twin = envs.envs[0].unwrapped
            covers = getattr(wmgym.load_agent("scripted", twin.target), "covers", None)
            tasks = Random(0).choices(list(filter(covers, twin.tasks)), k=count)
            wmgym.write_episodes(out, wmgym.rollout(envs, "scripted", tasks=tasks))
    return out


def small_base(target, folder):
    """Save the target's bundled world model as a chat model that writes the actions."""
    bundled = wmgym.load_model("bundled", target=target).folder
    tokenizer = AutoTokenizer.from_pretrained(bundled, eos_token="<|reply|>")
    tokenizer.chat_template = SWAPPED_TEMPLATE
    network = AutoModelForCausalLM.from_pretrained(bundled)
    network.config.eos_token_id = network.generation_config.eos_token_id = tokenizer.eos_token_id
    for part in (tokenizer, network):
        part.save_pretrained(folder)
    return folder


def attend(module, query, key, value, attention_mask, scaling, **_):
    """Compute grouped-query attention without copying the shared keys, which transformers does if there is padding."""
    causal = attention_mask is None and query.shape[2] > 1
    mixed = scaled_dot_product_attention(
        query, key, value, attention_mask, is_causal=causal, scale=scaling, enable_gqa=True
    )
    return mixed.transpose(1, 2), None


AttentionInterface.register("shared", attend)
AttentionMaskInterface.register("shared", AttentionMaskInterface()["sdpa"])


def load(folder):
    """Load a network and its tokenizer. Embeddings are frozen, so that learning transfers between object names."""
    network = AutoModelForCausalLM.from_pretrained(folder, dtype="float32")
    if network.config.model_type == "llama":
        network.set_attn_implementation("shared")
    network.get_input_embeddings().requires_grad_(False)
    return network, AutoTokenizer.from_pretrained(folder)


def logprobs_at(network, tokens, wanted, temperature=1):
    """Return the log-probabilities of the `wanted` tokens of one row, without computing any other logits."""
    [positions] = wanted.nonzero(as_tuple=True)
    [logits] = network(tokens[None], logits_to_keep=positions - 1, use_cache=False).logits
    return -cross_entropy(logits.float() / temperature, tokens[positions], reduction="none")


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
            **TRAINER_DEFAULTS,
        )
        rows = supervised_dataset(conversations, tokenizer)
        trainer = RowTrainer(network, settings, train_dataset=rows, processing_class=tokenizer)
        trainer.train()
        trainer.save_model()
    return out


def play_in_real_env(folder, target, tasks, prompt, **options):
    """Return the policy's greedy episodes in the real env. They are cached in the policy's folder."""
    file = folder / f"real-{options['max_steps']}.jsonl"
    played = {episode.task: episode for episode in wmgym.read_episodes(file)} if file.exists() else {}
    if missing := [task for task in tasks if task not in played]:
        agent = wmgym.load_agent(f"hf:{folder}", target, prompt=prompt, max_tokens=128)
        with closing(gym.make_vec(f"wmgym/{target}-Real-v0", 2, **options)) as envs, ThreadPoolExecutor(2) as threads:
            idle = list(envs.envs)

            def play(task):
                env = idle.pop()
                [episode] = wmgym.rollout(env, agent, tasks=[task])
                idle.append(env)
                return episode

            # Threads are faster than a vector here, where each engine would wait for the other's slow resets.
            wmgym.write_episodes(file, threads.map(play, missing), append=True)
    return [episode for episode in wmgym.read_episodes(file) if episode.task in tasks]
