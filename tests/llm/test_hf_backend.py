from contextlib import closing

import gymnasium as gym
import pytest
import torch
import transformers

import wmgym
from tests.doubles import SIM, STAIRS_REAL, STAIRS_SIM
from wmgym.envs.alfworld.target import ALFWorld
from wmgym.llm.hf_backend import HFBackend
from wmgym.llm.messages import Request
from wmgym.llm.settings import HFSettings

SMOL = "hf:HuggingFaceTB/SmolLM2-135M-Instruct"
SIZES = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
FAMILIES = {
    "gpt2": {"n_embd": 32, "n_layer": 2, "n_head": 2},
    "mistral": SIZES | {"num_key_value_heads": 1, "sliding_window": 16},
}


def test_the_chat_path_gives_the_bundled_models_answers_and_computes_each_token_once():
    def play(model):
        with closing(gym.make_vec(SIM, 5, model=model, max_steps=12)) as envs:
            episodes = sorted(wmgym.rollout(envs, "noisy"), key=lambda episode: episode.seed)
        return [turn for episode in episodes for turn in episode.turns]

    model = wmgym.load_model(f"hf:{ALFWorld.bundled}", batch=3)
    for expected, actual in zip(play("bundled"), play(model), strict=True):
        assert expected.matches(actual) and expected.confidence == pytest.approx(actual.confidence, abs=0.004)
    assert model._chat._backend.decoder.stats.tokens < model.usage.prompt_tokens / 5


def save_random(folder, family, *, plain=False, **sizes):
    tokenizer = transformers.AutoTokenizer.from_pretrained(ALFWorld.bundled)
    if plain:
        tokenizer.chat_template = None
    tokenizer.save_pretrained(folder)
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, vocab_size=len(tokenizer), initializer_range=0.5, **sizes)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)


@pytest.mark.parametrize(
    ("sizes", "runner"), [({"head_dim": 32}, "CompiledRunner"), ({}, "EagerRunner"), ({"mlp_bias": True}, None)]
)
def test_a_plain_llama_runs_on_the_fast_decoder_and_matches_generate(tmp_path, sizes, runner):
    save_random(tmp_path, "llama", **SIZES, **sizes)
    fast, reference = (HFBackend(str(tmp_path), HFSettings(max_tokens=12)) for _ in range(2))
    reference.decoder, reference._model.network = None, transformers.AutoModelForCausalLM.from_pretrained(tmp_path)
    requests = [Request(messages=[{"role": "user", "content": "look " * n}], seed=0) for n in (1, 30, 31)]
    assert (fast.decoder and type(fast.decoder.runner).__name__) == runner
    for reply, expected in zip(fast.complete(requests), reference.complete(requests), strict=True):
        assert (reply.text, reply.cut_off, reply.completion_tokens) == (expected.text, expected.cut_off, 12)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_reply_depends_on_its_seed_and_not_on_its_batch(tmp_path, family):
    save_random(tmp_path, family, plain=True, **FAMILIES[family])
    backend = HFBackend(str(tmp_path), HFSettings(temperature=1, max_tokens=6))
    prompts = [("look", 0), ("look", 1), ("go to the desk and look under it", 0)]
    requests = [Request(messages=[{"role": "user", "content": text}], seed=seed) for text, seed in prompts]
    together = [reply.text for reply in backend.complete(requests)]
    assert (backend.prefix_cache is None) == (family == "mistral") and len(set(together)) == 3
    assert together == [reply.text for reply in backend.complete(requests)]
    backend.prefix_cache = None
    assert together == [backend.complete([request])[0].text for request in requests]


def test_a_history_that_outgrows_the_context_is_shortened():
    env = gym.make(SIM, model=wmgym.load_model(f"hf:{ALFWorld.bundled}", context=260, max_tokens=30))
    env.reset(seed=0)
    *_, (observation, _, _, _, info) = (env.step("inventory") for _ in range(50))
    assert observation == "You are not carrying anything." and info["dropped_turns"] > 0


def test_a_published_chat_model_is_a_world_model_and_an_agent():
    sim = gym.make(STAIRS_SIM, model=wmgym.load_model(SMOL, max_tokens=60))
    for env, agent in ((sim, "scripted"), (gym.make(STAIRS_REAL), wmgym.load_agent(SMOL, "Stairs", max_tokens=60))):
        env.unwrapped.max_steps = 1
        [episode] = wmgym.rollout(env, agent)
        assert episode.error is None and episode.turns[0].action and episode.turns[0].observation
