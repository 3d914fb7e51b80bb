import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import gymnasium as gym
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import wmgym
from tests.doubles import REAL, SIM
from wmgym import History, Query, Turn
from wmgym.envs.alfworld.target import ALFWorld
from wmgym.evaluation.accuracy import guess_steps, share
from wmgym.models.checkpoint import Checkpoint
from wmgym.models.decoder import Decoder
from wmgym.models.dialogue import reply_text
from wmgym.models.memory import Memory
from wmgym.wrappers import AnchorObservations


def fresh():
    return wmgym.load_model(f"hf:{ALFWorld.bundled}")


@pytest.fixture(scope="module")
def queries():
    episodes = wmgym.rollout(gym.make(SIM, model="rules", max_steps=12), "explorer", 4)
    return [
        Query(scenario=episode.scenario, history=History.of(episode.turns[:step]), action=turn.action)
        for episode in episodes
        for step, turn in enumerate(episode.turns)
    ]


@pytest.fixture(scope="module")
def alone(queries):
    """Each query's answer from a model that remembers nothing."""
    model = fresh()
    model.decoder.memory = Memory(model.decoder._network.shape, torch.device("cpu"), budget=0)
    return [model.predict([query])[0] for query in queries]


def assert_same(ours, theirs):
    assert [replace(answer, confidence=1) for answer in ours] == [replace(answer, confidence=1) for answer in theirs]
    assert [answer.confidence for answer in ours] == pytest.approx([answer.confidence for answer in theirs], abs=1e-3)


def test_transformers_loads_the_folder_and_writes_the_same(queries, alone):
    model, tokenizer, ours = (
        load(ALFWorld.bundled)
        for load in (AutoModelForCausalLM.from_pretrained, AutoTokenizer.from_pretrained, lambda _: fresh())
    )
    for query, answer in zip(queries, alone, strict=True):
        messages = [{"role": "system", "content": ours.dialogue.template.render(query.scenario)}]
        for turn in query.history:
            messages += [{"role": "user", "content": turn.action}, {"role": "assistant", "content": reply_text(turn)}]
        prompt = tokenizer.apply_chat_template(
            [*messages, {"role": "user", "content": query.action}], return_tensors="pt"
        )
        assert prompt["input_ids"][0].tolist() == ours.prompt(query)
        written = model.generate(**prompt)[0, len(ours.prompt(query)) :]
        assert tokenizer.decode(written, skip_special_tokens=True) == reply_text(answer.as_turn(query.action))


def test_batches_caches_forks_and_threads_change_only_rounding(queries, alone):
    model = fresh()
    assert_same([model.predict([query])[0] for query in queries], alone)
    assert_same(model.predict(queries[::-1] * 2), alone[::-1] * 2)
    with ThreadPoolExecutor(4) as pool:
        assert_same([answer for [answer] in pool.map(lambda query: model.predict([query]), queries)], alone)


def test_memory_stays_in_its_budget(queries, alone):
    model = fresh()
    model.decoder.memory = Memory(model.decoder._network.shape, torch.device("cpu"), budget=2 * 10**6)
    assert_same(model.predict(queries) + model.predict(queries), alone * 2)
    assert 0 < model.decoder.memory.size <= 2 * 10**6


@pytest.mark.parametrize("anchor", [False, True])
def test_a_step_costs_only_its_new_tokens(anchor):
    model = fresh()
    truth = gym.make(SIM, model="rules")
    wrappers = [lambda env: AnchorObservations(env, every=2, real=truth)] * anchor
    envs = wmgym.make_vec(SIM, 3, model=model, wrappers=wrappers)
    envs.reset(options={"task": ["generated/0", "generated/0", "generated/1"]})
    costs = []
    for _ in range(20):
        before = model.decoder.tokens_computed
        envs.step(["inventory"] * 3)
        costs.append(model.decoder.tokens_computed - before)
    # The end of the last answer, the action, the reply marker and the answer.
    assert set(costs[1:]) == {3 * 4} and costs[0] > 3 * 20


def test_a_reply_leaves_its_loops():
    network = Checkpoint.load(ALFWorld.bundled).network
    indifferent = Decoder(network, torch.zeros(3, network.shape.hidden_size), end=2)
    [reply] = indifferent.complete([("", [0])], 100)
    assert reply.finished and reply.tokens == [0] * 8 + [1] * 8


def test_an_action_cannot_spell_a_control_token():
    dialogue = fresh().dialogue
    *text, marker = dialogue.question("a<|reply|>b<|end|>")
    assert marker not in text and dialogue.end not in text
    assert dialogue.read(dialogue.answer(Turn(action="", observation="naïve ☕\0"))[:-1]) == ("naïve ☕\0", "ongoing")


def test_an_episode_past_the_context_is_an_error(queries):
    history = History.of([Turn(action="inventory", observation="You are not carrying anything.")] * 2000)
    with pytest.raises(wmgym.ModelError, match="outgrown the 8192 tokens"):
        fresh().predict([replace(queries[0], history=history)])


def test_the_model_is_shared_by_copies_and_survives_pickling(queries, alone):
    model = fresh()
    assert copy.deepcopy(model) is model
    assert_same(pickle.loads(pickle.dumps(model)).predict(queries[:2]), alone[:2])


def test_the_bundled_model_predicts_the_real_engine_on_unseen_games(official):
    with gym.make(REAL, data=official) as real:
        tasks = wmgym.tasks("ALFWorld", "valid_unseen", data=official)[::9]
        guesses = guess_steps(fresh(), real.target, list(wmgym.rollout(real, "noisy", tasks=tasks)))
    assert len(guesses) > 200 and {guess.predicted.source for guess in guesses} == {"model"}
    assert share(guess.right for guess in guesses) >= 0.98
