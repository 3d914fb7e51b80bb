import gymnasium as gym
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wmgym
from tests.gate import SIM, Gate, play
from wmgym import Pin, Query, Scenario, Turn
from wmgym.prompts.symbols import Symbols, symbols_of
from wmgym.training.config import FineTuneConfig, TrainConfig
from wmgym.training.setup import prepare_training

TEXT = st.lists(st.sampled_from(["mug", "red", " ", "s", "⟦", "⟧", "thing 1", ".", "\n", "é"]), max_size=12).map(
    "".join
)
SCENARIO = Scenario(task="1", observation="A hall.", state={"names": ["mug", "pen", "mug"]})


def replies(episodes):
    return [(turn.observation, turn.outcome) for episode in episodes for turn in episode.turns]


def train(folder, **options):
    wmgym.write_episodes(folder / "episodes.jsonl", play("rules", "training"))
    config = TrainConfig(steps=250, width=64, layers=2, batch_tokens=512, **options)
    list(prepare_training([folder / "episodes.jsonl"], folder / "model", config)[1])
    return folder / "model"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return train(tmp_path_factory.mktemp("gate"))


@given(st.lists(TEXT.map(str.strip).filter(lambda text: text not in ("", "⟦")), unique=True), TEXT)
def test_any_text_comes_back_unchanged(originals, text):
    symbols = Symbols({original: f"thing {number}" for number, original in enumerate(originals)})
    assert symbols.decode(symbols.encode(text)) == text


def test_texts_are_numbered_by_role_in_the_order_of_the_calls():
    source = '{% for name in state.names %}{{ symbol(name, "thing") }}{% endfor %}{{ symbol(observation, "room", "") }}'
    symbols = symbols_of(source, SCENARIO)
    assert symbols.encode("A hall. A pen, a mug, a penny.") == "⟦room⟧ A ⟦thing 2⟧, a ⟦thing 1⟧, a penny."
    turn = symbols.encode_turn(Turn(action="take pen", observation="No pen.", notes="mug"))
    assert (turn.action, turn.observation, turn.notes) == ("take ⟦thing 2⟧", "No ⟦thing 2⟧.", "⟦thing 1⟧")


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ('{{ symbol("a", "x", 1) }}{{ symbol("b", "x", 1) }}', "'x 1' is empty, is used twice"),
        ('{{ symbol("a", "⟧") }}', "has a bracket"),
        ("{{ symbol(state.missing, 'x') }}", "missing"),
        ('{% for i in range(10001) %}{{ symbol(i | string, "x") }}{% endfor %}', "at most 10,000"),
    ],
)
def test_a_template_that_would_lose_text_is_refused(source, cause):
    with pytest.raises(wmgym.DataError, match=cause):
        symbols_of(source, SCENARIO)


def test_a_model_treats_unseen_names_like_seen_ones_and_a_typed_symbol_names_nothing(folder):
    truth = play("rules")
    assert any("⟦" in action for episode in truth for action in episode.actions)
    assert replies(play(f"hf:{folder}")) == replies(truth)


def test_a_model_keeps_what_it_knows_when_it_gets_a_new_tokenizer(folder, tmp_path):
    extra = wmgym.rollout(gym.make(SIM, model="rules"), lambda _: "abracadabra", 20)
    wmgym.write_episodes(tmp_path / "e.jsonl", [*play("rules", "training"), *extra])
    fine_tune = FineTuneConfig(base=str(folder), retokenize=True)
    list(prepare_training([tmp_path / "e.jsonl"], tmp_path / "new", TrainConfig(steps=1), fine_tune)[1])
    assert (folder / "tokenizer.json").read_bytes() != (tmp_path / "new/tokenizer.json").read_bytes()
    assert replies(play(f"hf:{tmp_path / 'new'}")) == replies(play("rules"))


def test_the_chat_path_applies_the_symbols_too(folder):
    assert replies(play(wmgym.load_model(f"hf:{folder}", batch=4))) == replies(play("rules"))


def test_a_served_copy_is_sent_symbols_and_its_reply_is_decoded(folder, server):
    server.answer = lambda body: "⟦greeting⟧ [SUCCESS]"
    model = wmgym.load_model(server.model, prompt=folder, target="Gate")
    scenario = Gate().scenario("3")
    [prediction] = model.predict(
        [Query(scenario=scenario, history=wmgym.History(), action=f"say {scenario.state['password']}")]
    )
    assert server.requests[0]["messages"][-1]["content"] == "say ⟦password⟧"
    assert (prediction.observation, prediction.outcome) == (scenario.state["greeting"], "success")


def test_a_diffusion_model_reads_symbols_and_keeps_a_pin_that_has_a_name(tmp_path):
    model = wmgym.load_model(f"diffusion:{train(tmp_path, block=4)}")
    assert replies(play(model)) == replies(play("rules"))
    scenario = Gate().scenario("3")
    pin = Pin(prefix=scenario.state["greeting"])
    [prediction] = model.predict([Query(scenario=scenario, history=wmgym.History(), action="say no", pin=pin)])
    assert prediction.observation.startswith(pin.prefix)
