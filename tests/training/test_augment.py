from collections import Counter
from itertools import islice, pairwise, repeat

import numpy as np

import wmgym
from wmgym.prompts.episode_tokenizer import ContextConfig, EpisodeTokenizer, ScenarioTemplate
from wmgym.training.augment import augment_batches, find_copied, scramble_rows
from wmgym.training.corpus import tokenize
from wmgym.training.plays import PlayBuilder
from wmgym.training.vocabulary import train_tokenizer

NAMES = [" lantern", " biscuit", " marmot"]
TOKENIZER = train_tokenizer(Counter(dict.fromkeys(NAMES, 100)), Counter(), r" \w+")


def test_a_swap_is_the_same_throughout_an_episode_and_keeps_the_loss_mask():
    names = [TOKENIZER.encode(name).ids[0] for name in NAMES]
    read = np.array(TOKENIZER.encode(" lantern; biscuit").ids, dtype=np.int16)
    stream = augment_batches(repeat([np.concatenate((~read, read))]), [names], TOKENIZER, 6, seed=0, copy_batches=150)
    rows = [row for [row] in islice(stream, 150, 600) if len(row) < 50]
    assert all((~row[row < 0]).tolist() == row[row >= 0].tolist() for row in rows)
    texts = {TOKENIZER.decode(row[row >= 0].tolist()) for row in rows}
    assert texts > {f"{first};{second}" for first in NAMES for second in NAMES if first != second}
    assert any(text.startswith(" martern;") for text in texts)


def test_a_copy_row_asks_only_for_tokens_of_its_text():
    [row] = next(augment_batches(iter(()), [], TOKENIZER, 1, seed=0, copy_batches=1))
    tokens = np.maximum(row, ~row).tolist()
    text = tokens[: np.argmax(row >= 0)]
    asked = [(tokens[place - 1], tokens[place]) for place in np.flatnonzero(row >= 0)]
    assert asked and set(asked) <= set(pairwise(text))


def test_a_copied_word_is_replaced_alike_in_question_and_answer_and_no_other_is():
    tokenizer = wmgym.load_model("bundled", target="ALFWorld").episode_tokenizer.tokenizer
    episode_tokenizer = EpisodeTokenizer(tokenizer, ScenarioTemplate(""), ContextConfig(history=False, omit="SECRET "))
    scenario = wmgym.Scenario(task="1", observation="")
    turns = (
        wmgym.Turn(action="x", notes="SECRET ? drawer", observation="! shelf drawer"),
        wmgym.Turn(action="local", observation="no"),
    )
    episode = wmgym.Episode(target="T", scenario=scenario, turns=turns)
    [row] = tokenize(PlayBuilder().build([episode], episode_tokenizer.context_config), episode_tokenizer)
    copied = find_copied({"T": [episode]}, {"T": episode_tokenizer})
    assert tokenizer.decode(copied) == " drawer"
    words = set()
    for changed in scramble_rows(copied, tokenizer, [row] * 50, np.random.default_rng(0)):
        question, answer = (
            tokenizer.decode((~changed[changed < 0]).tolist()),
            tokenizer.decode(changed[changed >= 0].tolist()),
        )
        word = question.removeprefix("x\n?")
        words.add(word)
        assert answer == f"! shelf{word}"
    assert " drawer" in words and len(words) > 5
