import json
import re
from dataclasses import replace
from itertools import count

import pytest

import wmgym
from tests.doubles import Scripted, Stairs, altered_rules, always_wins, never_wins, true_stairs
from wmgym import Prediction


def check_stairs(answer, agent="scripted", episodes="all", **options):
    return wmgym.consistency("Stairs", agent, Scripted(answer), episodes, **options)


def test_a_broken_model_lowers_the_ratio():
    def renumber(answer):
        return replace(answer, observation=re.sub(r"(a \w+) \d+", r"\1 9", answer.observation))

    bundled, broken = wmgym.compare(
        "ALFWorld", models=["bundled", altered_rules(renumber)], episodes=2, max_steps=20, probes=0
    ).reports
    assert bundled.real == broken.real == 1
    assert (bundled.consistency_ratio, bundled.false_success) == (1, 0)
    assert broken.consistency_ratio == 0 and broken.exact_match < 0.8 < bundled.exact_match


def test_metrics_of_a_model_that_ends_high_stairs_early():
    def early(query):
        return always_wins(query) if len(query.history) == 2 else true_stairs(query)

    report = check_stairs(early)
    assert (report.real, report.wm, report.w2r, report.consistency_ratio, report.false_success) == (1, 1, 0.5, 0.5, 0.5)
    assert (report.exact_match, report.exact_match_steps, report.free_running_match) == (11 / 14, 14, 8 / 11)
    assert [result.first_divergence for result in report.trials] == [0, 3, 3, 3]
    assert report.consistency_interval == (0, 1)


def test_the_interval_is_paired_by_task():
    def wins_odd_tasks(transcript):
        return "up" if int(transcript.task) % 2 else "jump"

    report = check_stairs(true_stairs, wins_odd_tasks, 20, split="many", max_steps=300)
    assert 0 < report.real < 1 and report.consistency_interval == (1, 1)
    assert "up to 14% of tasks" in " ".join(report.notes)


def test_the_ratio_is_undefined_without_a_real_win():
    report = check_stairs(true_stairs, lambda transcript: "jump")
    stored = json.loads(json.dumps(report.to_json(), allow_nan=False))
    assert (stored["consistency_ratio"], stored["consistency_interval"], stored["real"]) == (None, None, 0)
    assert "undefined" in " ".join(report.notes) and "undefined" in report.to_html()


def test_errors_stay_in_every_denominator():
    report = check_stairs(lambda query: 1 / 0 if query.scenario.task == "5" else true_stairs(query))
    assert (report.episodes, report.errored, report.wm, report.w2r, report.exact_match) == (4, 1, 0.75, 0.75, 9 / 14)
    assert "ZeroDivisionError" in report.notes[-1]


def test_an_engine_failure_in_a_replay_is_counted():
    report = check_stairs(
        never_wins, lambda transcript: "crash" if transcript.observation == "Fog." else "up", max_steps=6
    )
    assert (report.real, report.w2r, report.errored) == (1, 0, 4)


def test_only_turns_from_the_model_are_scored():
    def helped(query):
        return replace(true_stairs(query), source="rules") if query.history else never_wins(query)

    report = check_stairs(helped)
    assert (report.exact_match, report.exact_match_steps, report.free_running_match) == (0, 4, 0)


def test_a_wmgym_error_in_a_model_or_an_agent_ends_only_its_episode():
    def fail():
        raise wmgym.DataError("no such record")

    report = check_stairs(
        lambda query: fail() if query.scenario.task == "5" else true_stairs(query),
        lambda transcript: fail() if transcript.task == "4" else "up",
    )
    assert (report.errored, report.w2r) == (2, 0.5)


def test_an_agent_that_does_not_read_is_flagged():
    report = wmgym.consistency("ALFWorld", "noisy", "rules", 1, max_steps=6, probes=0)
    assert "proves nothing" in " ".join(report.notes) and report.exact_match == 1


def test_a_sample_is_spread_over_the_split_and_is_reproducible():
    def sample(seed):
        return [result.real.task for result in check_stairs(true_stairs, episodes=5, split="many", seed=seed).trials]

    samples = [sample(seed) for seed in (0, 0, 1)]
    assert samples[0] == samples[1] != samples[2] and max(map(int, samples[0])) > 100


def test_the_page_marks_differences_and_escapes_html():
    def injecting(query):
        return Prediction(observation="You are on <script>alert(1)</script> \ud800")

    page = check_stairs(
        injecting, lambda transcript: "<img src=x>" if transcript.observation.startswith("Climb") else "up"
    ).to_html()
    assert page.count("<details") == 4 and "You are on <mark>step </mark>1" in page and "&lt;img src=x&gt;" in page
    assert not re.search("<script|<img|<link|https?:", page.encode().decode())


@pytest.mark.parametrize("episodes", [0, -1, 2.5, "some", 10**9])
def test_bad_episode_counts_are_refused(episodes):
    with pytest.raises(wmgym.ConfigError, match="episodes"):
        check_stairs(true_stairs, episodes=episodes)


def test_the_page_collapses_the_matching_steps_and_keeps_every_step():
    def late(query):
        return always_wins(query) if len(query.history) == 9 else true_stairs(query)

    page = check_stairs(late, episodes=1, split="many").to_html()
    assert "Steps 1 to 7 agree" in page and re.findall(r"<td>(\d+)</td>", page.partition("Diverging episodes")[2]) == [
        str(n) for n in range(1, 11)
    ]


def test_the_control_catches_an_engine_that_does_not_repeat_itself():
    class NondeterministicStairs(Stairs):
        def engine(self):
            engine = super().engine()
            step = engine.step
            engine.step = lambda action: replace(step(action), observation=str(next(draws)))
            return engine

    draws, target = count(), NondeterministicStairs()
    target.name = "Stairs"
    report = wmgym.consistency(target, model=Scripted(true_stairs), episodes="all")
    assert (check_stairs(true_stairs).real_vs_real, report.real_vs_real) == (1, 0)
    assert "did not always repeat itself" in " ".join(report.notes)


def test_only_tasks_that_the_agent_covers_are_sampled():
    def climber(transcript):
        return "up"

    climber.covers = lambda task: task == "3"
    report = check_stairs(true_stairs, climber)
    assert [result.real.task for result in report.trials] == ["3"] and "can play 25%" in " ".join(report.notes)
    assert report.task_types == {"climb": {"episodes": 1, "real": 1, "wm": 1, "w2r": 1, "false_success": 0}}
    climber.covers = lambda task: False
    with pytest.raises(wmgym.ConfigError, match="can play no task"):
        check_stairs(true_stairs, climber)
