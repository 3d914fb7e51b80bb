import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wmgym import History, Outcome, Prediction, Turn

turns = st.lists(st.builds(Turn, action=st.text(max_size=3), observation=st.text(max_size=3)), max_size=6)


@given(turns, turns)
def test_digests_tell_histories_apart(first, second):
    a, b = History.of(first), History.of(second)
    assert (a.digest == b.digest) == (first == second)
    assert (a.path == b.path) == ([turn.action for turn in first] == [turn.action for turn in second])


@given(turns, st.integers(0, 7))
def test_prefix_and_since_split_a_history(items, cut):
    history = History.of(items)
    assert (list(history.prefix(cut)), history.since(cut)) == (items[:cut], items[cut:])


def test_a_fold_pays_only_for_new_turns_and_forks():
    seen = []

    def spell(history):
        return history.fold("key", str, lambda text, turn: seen.append(turn.action) or text + turn.action)

    trunk = History.of(Turn(action=letter, observation="") for letter in "ab")
    forks = [trunk.append(Turn(action=letter, observation="")) for letter in "xy"]
    assert [spell(history) for history in (*forks, trunk)] == ["abx", "aby", "ab"]
    assert seen == list("abxy")


def test_a_long_history_pickles():
    history = History.of([Turn(action="a", observation="b")] * 20_000)
    assert pickle.loads(pickle.dumps(history)) == history


def test_turns_match_on_words_and_outcome():
    turn = Turn(action="a", observation="A  desk.\n")
    assert turn.matches(Turn(action="b", observation="A desk."))
    assert not turn.matches(Turn(action="a", observation="A Desk."))
    assert not turn.matches(Turn(action="a", observation="A desk.", outcome=Outcome.SUCCESS))


@pytest.mark.parametrize("fields", [{"observation": None}, {"outcome": "won"}, {"confidence": float("nan")}])
def test_a_malformed_prediction_is_refused(fields):
    with pytest.raises((TypeError, ValueError)):
        Prediction(**{"observation": "Fine."} | fields)
