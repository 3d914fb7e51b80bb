import numpy as np

import wmgym
from wmgym.prompts.episode_tokenizer import ContextConfig, EpisodeTokenizer, ScenarioTemplate
from wmgym.training.corpus import tokenize
from wmgym.training.scrambling import find_copied, scrambled


def test_a_copied_word_is_replaced_alike_in_question_and_answer_and_no_other_is():
    tokenizer = wmgym.load_model("bundled", target="ALFWorld").episode_tokenizer.tokenizer
    episode_tokenizer = EpisodeTokenizer(tokenizer, ScenarioTemplate(""), ContextConfig(history=False, omit="SECRET "))
    scenario = wmgym.Scenario(task="1", observation="")
    turns = (
        wmgym.Turn(action="x", notes="SECRET ? drawer", observation="! shelf drawer"),
        wmgym.Turn(action="local", observation="no"),
    )
    episode = wmgym.Episode(target="T", scenario=scenario, turns=turns)
    [row], copied = tokenize(episode, episode_tokenizer), find_copied([([episode], episode_tokenizer)])
    assert tokenizer.decode(copied) == " drawer"
    words = set()
    for own in scrambled(copied, tokenizer, [row] * 50, np.random.default_rng(0)):
        question, answer = tokenizer.decode((~own[own < 0]).tolist()), tokenizer.decode(own[own >= 0].tolist())
        words.add(word := question.removeprefix("x\n?"))
        assert answer == f"! shelf{word}"
    assert " drawer" in words and len(words) > 5
