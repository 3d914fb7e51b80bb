"""The tester must pass right rules and catch wrong rules. `benchmarks/rules_against_engine.py` runs it at length."""

import json
from dataclasses import replace

import pytest

import wmgym
from tests.doubles import Stairs, StairsEngine, climb
from wmgym.core.registry import make_target
from wmgym.data.play_logs import PlayLog
from wmgym.evaluation.differential import compare_rules, format_table
from wmgym.evaluation.play_styles import STYLES


class StairsRules(wmgym.Rules):
    def start(self, scenario):
        return scenario.state["height"], ()

    def step(self, state, action):
        state = state[0], (*state[1], action)
        return state, climb(*state)[0]

    def outcome(self, state):
        return climb(*state)[1]

    def score(self, state):
        return state[1].count("up")

    def admissible_actions(self, state):
        return ["up", "jump"]


class RuledStairs(Stairs):
    def __init__(self, rules=None, carpet="none"):
        self.rules, self.carpet = rules or StairsRules(), carpet
        self._engines = []

    def engine(self):
        self._engines.append(StairsEngine())
        return self._engines[-1]

    @property
    def real_steps(self):
        return sum(engine.steps for engine in self._engines)


class WrongText(StairsRules):
    def step(self, state, action):
        state, text = super().step(state, action)
        return state, text.replace("3.", "3. ")


class WrongScore(StairsRules):
    def score(self, state):
        return min(2, super().score(state))


class NeverLoses(StairsRules):
    def outcome(self, state):
        return climb(state[0], [action for action in state[1] if action != "jump"])[1]


class WinsEarly(StairsRules):
    def outcome(self, state):
        return climb(min(state[0], 2), state[1])[1]


class Raises(StairsRules):
    def step(self, state, action):
        if action == "up" and "up" in state[1]:
            raise KeyError("banister")
        return super().step(state, action)


class HidesJump(StairsRules):
    def admissible_actions(self, state):
        return ["up"]


def write_rows(path, *rows):
    path.write_text("".join(json.dumps({"task": task, "actions": actions}) + "\n" for task, actions in rows))
    return path


@pytest.mark.parametrize(
    ("name", "styles", "episodes"),
    [
        ("ALFWorld", ["noisy"], 1),
        ("WebShop", STYLES, 4),
        ("TextWorld", STYLES, 8),
        pytest.param("ScienceWorld", ["noisy"], 30, marks=pytest.mark.needs("java")),
    ],
)
def test_a_sample_of_play_is_equal_in_rules_and_engine(name, styles, episodes):
    comparisons = list(compare_rules(name, styles=styles, episodes=episodes, max_steps=25, shrink=0))
    assert [str(comparison) for comparison in comparisons if not comparison.is_equal] == []
    assert len(comparisons) == episodes * len(styles) and all(comparison.steps for comparison in comparisons)


@pytest.mark.parametrize(
    ("rules", "shortest", "same_endings"),
    [
        (WrongText(), ("up",) * 3, True),
        (WrongScore(), ("up",) * 3, True),
        (NeverLoses(), ("jump",), False),
        (WinsEarly(), ("up",) * 2, False),
        (Raises(), ("up",) * 2, False),
    ],
    ids=lambda value: type(value).__name__,
)
def test_wrong_rules_are_caught_and_shrunk(rules, shortest, same_endings):
    comparisons = list(compare_rules(RuledStairs(rules), episodes=8))
    wrong = [comparison for comparison in comparisons if comparison.difference]
    assert {tuple(map(str.strip, comparison.shortest.actions)) for comparison in wrong} == {shortest}
    assert max(len(comparison.difference.actions) for comparison in wrong) > len(shortest)
    assert all(comparison.equal_steps < comparison.steps for comparison in wrong)
    assert all(comparison.same_ending for comparison in comparisons) == same_endings
    assert all(bool(comparison.error) == isinstance(rules, Raises) for comparison in wrong)


def test_admissible_actions_are_compared_only_when_asked():
    assert all(comparison.is_equal for comparison in compare_rules(RuledStairs(HidesJump()), episodes=1))
    [comparison] = compare_rules(RuledStairs(HidesJump()), styles=["gold"], episodes=1, admissible_actions=True)
    assert "only the engine offers: ['jump']" in str(comparison)


def test_play_depends_only_on_the_seed_and_spoiled_play_can_lose():
    first, again, other = (list(compare_rules(RuledStairs(), episodes=6, seed=seed)) for seed in (1, 1, 2))
    assert first == again and [one.actions for one in first] != [one.actions for one in other]
    endings = {style: {one.real[-1].outcome for one in first if one.case.style == style} for style in STYLES}
    assert endings["gold"] == {"success"} and endings["spoiled"] - {"success"}


def test_the_table_counts_errors_and_steps_after_an_early_ending(tmp_path):
    file = write_rows(tmp_path / "log.jsonl", ("2", ["up", "up"]), ("4", ["up"] * 4), ("3", ["up", "crash"]))
    comparisons = list(compare_rules(RuledStairs(WinsEarly()), styles=[], file=file))
    assert "the stairs gave way" in comparisons[2].error
    assert (
        format_table(comparisons).splitlines()[2] == "| climb | 3 | 1 | 2 | 0 | 6 | 3 (50%) | 1 (33.33%) | 1 (33.33%) |"
    )


def test_a_run_resumes_and_judges_the_rules_as_they_are_now(tmp_path):
    out = tmp_path / "results.jsonl"
    wrong = list(compare_rules(RuledStairs(WrongScore()), episodes=4, out=out))
    target = RuledStairs(WrongScore())
    assert list(compare_rules(target, episodes=4, out=out)) == wrong and target.real_steps == 0
    out.write_bytes(out.read_bytes()[:-30])
    target = RuledStairs()
    right = list(compare_rules(target, episodes=4, out=out))
    assert all(one.is_equal for one in right) and not all(one.is_equal for one in wrong)
    assert target.real_steps == right[-1].steps
    other = RuledStairs(carpet="red")
    assert list(compare_rules(other, episodes=1, out=out)) and other.real_steps > 0


@pytest.mark.parametrize("text", ["notes", "notes\n"])
def test_another_file_is_never_overwritten(tmp_path, text):
    (out := tmp_path / "notes.txt").write_text(text)
    with pytest.raises(wmgym.DataError, match="choose another file"):
        list(compare_rules(RuledStairs(), out=out))
    assert out.read_text() == text


def test_task_types_take_turns():
    class TypedStairs(RuledStairs):
        def scenario(self, task):
            return replace(super().scenario(task), task_type=str(int(task) % 3))

    comparisons = compare_rules(TypedStairs(), styles=["gold"], episodes=4, task_types=["2", "0"])
    assert [comparison.task_type for comparison in comparisons] == ["2", "0"] * 2
    with pytest.raises(wmgym.ConfigError, match="has the type 'slide'"):
        list(compare_rules(RuledStairs(), task_types=["slide"]))


def test_a_logged_row_may_give_its_task_in_parts_with_options(tmp_path):
    task = {"name": "boil", "variation": 21, "simplifications": "easy"}
    log = PlayLog.read(write_rows(tmp_path / "log.jsonl", (task, ["look around"])))
    assert (log.plays[0].task, log.plays[0].options) == ("boil/21", {"simplifications": "easy"})
    assert not log.plays[0].missing_options(make_target("ScienceWorld", simplifications="easy"))
    with pytest.raises(wmgym.DataError, match="pass --option simplifications=easy"):
        log.keep_playable(make_target("ScienceWorld"))
