from contextlib import closing
from itertools import islice

import gymnasium as gym
import pytest
import torch
import transformers

import wmgym
from tests.cli.test_main import EXAMPLES, run
from tests.doubles import STAIRS_REAL, STAIRS_SIM
from wmgym.envs.alfworld.target import ALFWorld
from wmgym.training.config import FineTuneConfig, TrainConfig
from wmgym.training.finetune import make_fine_tuner


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """An untrained checkpoint with no chat template, a short prompt format, and episodes."""
    folder = tmp_path_factory.mktemp("tuning")
    tokenizer = transformers.AutoTokenizer.from_pretrained(ALFWorld.bundled)
    tokenizer.chat_template = None
    tokenizer.save_pretrained(folder / "base")
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=len(tokenizer), eos_token_id=tokenizer.eos_token_id, **sizes)
    transformers.LlamaForCausalLM(config).save_pretrained(folder / "base")
    (folder / "short.toml").write_text("system = '{{ shown }}'")
    wmgym.write_episodes(folder / "e.jsonl", wmgym.rollout(gym.make(STAIRS_REAL), "scripted", 1))
    return folder


def make_tuner(folder, out, *, steps, lora=False, echo_weight=1.0, prompt="short.toml"):
    config = TrainConfig(steps=steps, learning_rate=0.02, batch_tokens=1)
    base, prompt = str(folder / "base"), str(folder / prompt)
    fine_tune = FineTuneConfig(base=base, lora=lora, prompt=prompt, echo_weight=echo_weight)
    return make_fine_tuner([folder / "e.jsonl"], [], out, config, fine_tune, resume=True)[:2]


def tune(folder, out, stop_after=None, **options):
    tuner, examples = make_tuner(folder, out, **options)
    with closing(tuner.run(examples)) as statuses:
        return list(islice(statuses, stop_after))


def test_a_fine_tune_learns_and_loads_with_its_prompt(folder, tmp_path):
    tune(folder, tmp_path, steps=200)
    [episode] = wmgym.rollout(gym.make(STAIRS_SIM, model=f"hf:{tmp_path}"), "scripted")
    assert episode.success and [turn.observation for turn in episode.turns] == [f"You are on step {n}." for n in (1, 2)]


def test_only_observations_carry_a_loss_and_echoes_weigh_less(folder, tmp_path):
    wmgym.write_episodes(tmp_path / "e.jsonl", wmgym.rollout(gym.make(STAIRS_REAL), "scripted", tasks=["3"]))
    for name in ("base", "short.toml"):
        (tmp_path / name).symlink_to(folder / name)
    tuner, [example] = make_tuner(tmp_path, tmp_path / "out", steps=1, echo_weight=0.25)
    pairs = list(zip(example.tokens, example.weights, strict=True))
    full, echoed = (
        tuner.model.tokenizer.decode([token for token, weight in pairs if weight == wanted]) for wanted in (1, 0.25)
    )
    assert full == "You are on step 1.<|end|>\n\nYou are on step 3. [SUCCESS]<|end|>\n\n"
    assert echoed == "You are on step 2.<|end|>\n\n"


def test_lora_resumes_to_the_same_adapter_which_hf_loads(folder, tmp_path):
    whole = tune(folder, tmp_path / "whole", steps=8, lora=True)
    tune(folder, tmp_path / "parts", stop_after=3, steps=8, lora=True)
    with pytest.raises(wmgym.ConfigError, match="another lora"):
        tune(folder, tmp_path / "parts", steps=8)
    assert tune(folder, tmp_path / "parts", steps=8, lora=True)[0].step == 4 and whole[-1].loss < whole[0].loss
    first, second = ((tmp_path / name / "adapter_model.safetensors").read_bytes() for name in ("whole", "parts"))
    network = wmgym.load_model(f"hf:{tmp_path / 'parts'}")._chat._backend._model.network
    assert first == second and any("lora_B" in name and weight.any() for name, weight in network.named_parameters())


def test_the_command_fine_tunes_a_users_target(folder, tmp_path):
    run(f"collect own_target:Guess --episodes 2 --out {tmp_path / 'e.jsonl'}", EXAMPLES)
    line = f"train {tmp_path / 'e.jsonl'} --target own_target:Guess --base {folder / 'base'} --lora --steps 1"
    done = run(f"{line} --prompt five-part --out {tmp_path / 'm'}", EXAMPLES)
    assert done.returncode == 0, done.stderr
    assert wmgym.load_model(f"hf:{tmp_path / 'm'}").prompter.format.name == "five-part"


def test_plain_text_alone_is_learned(folder, tmp_path):
    (tmp_path / "manual.md").write_text("Stairs go up.")
    config = TrainConfig(steps=30, learning_rate=0.02, batch_tokens=1)
    fine_tune = FineTuneConfig(base=str(folder / "base"))
    tuner, examples, _ = make_fine_tuner([], [tmp_path / "manual.md"], tmp_path / "out", config, fine_tune)
    list(tuner.run(examples))
    tokens = torch.tensor([examples[0].tokens])
    network = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "out")
    assert network(tokens).logits.argmax(-1)[0, :-1].tolist() == examples[0].tokens[1:]
