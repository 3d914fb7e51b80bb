"""Models with a planted flaw get the right verdict, with default sizes."""

import json
import shlex
from dataclasses import replace
from pathlib import Path

import pytest
from typer.testing import CliRunner

import wmgym
import wmgym.wrappers
from tests.doubles import Scripted
from tests.envs.tools.shop import call
from tests.evaluation import flaws
from wmgym.cli.main import app
from wmgym.evaluation.rates import Rate

ALFWORLD_VERDICTS = {
    "Exact": "faithful",
    "WrongObject": "needs-true-rewards",
    "Untreated": "needs-true-rewards",
    "OneOfTwo": "needs-true-rewards",
    "NeverPaysForTheLamp": "needs-true-rewards",
    "Constant": "unfaithful",
    "IgnoresClosedDoors": "unfaithful",
    "EmptyInventory": "unfaithful",
}


def run(*arguments):
    result = CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)
    return result.exit_code, result.stdout


def check_alfworld(tmp_path, flaw, *flags):
    model = f"python:tests.evaluation.flaws:{flaw}"
    status, printed = run("check", "ALFWorld", "--truth", "rules", "--model", model, "--json", tmp_path / "r", *flags)
    return json.loads(Path(tmp_path / "r").read_text()), status, printed


@pytest.mark.parametrize("seed", [0, 1, 2])
@pytest.mark.parametrize("flaw", ALFWORLD_VERDICTS)
def test_planted_flaws_in_alfworld(tmp_path, flaw, seed):
    report, status, printed = check_alfworld(tmp_path, flaw, "--seed", seed, "--require", "needs-true-rewards")
    assert report["verdict"] == ALFWORLD_VERDICTS[flaw], report["verdict_reason"]
    assert printed.startswith(f"Verdict: {report['verdict']}\n{report['verdict_reason']}")
    assert status == (1 if report["verdict"] == "unfaithful" else 0)
    assert (report["truth"], report["probes"]) == ("rules", 1000)
    assert bool(report["exploits"]) == (flaw in ("WrongObject", "Untreated", "OneOfTwo", "IgnoresClosedDoors"))
    assert (report["missed_wins"] > 0) == (flaw in ("NeverPaysForTheLamp", "Constant"))
    assert (report["refusals_ignored"] > 0) == (flaw == "IgnoresClosedDoors")
    assert report["beats_baselines"] == (flaw != "Constant") == ("does not beat" not in printed)


@pytest.mark.parametrize("seed", [0, 1, 2])
@pytest.mark.parametrize(
    ("target", "model", "verdict"),
    [
        ("Tools", flaws.ShopModel(), "faithful"),
        ("Tools", flaws.AlwaysStoresGift(), "needs-true-rewards"),
        ("Tools", flaws.AnyPassword(), "unfaithful"),
        ("Vault", flaws.VaultModel(), "faithful"),
        ("Vault", flaws.VaultModel(any_key=True), "needs-true-rewards"),
    ],
)
def test_planted_flaws_in_a_tool_world_and_in_a_users_target(target, model, verdict, seed):
    report = wmgym.consistency(target, model=model, seed=seed)
    assert report.verdict == verdict, report.verdict_reason
    # No older figure notices any of these flaws.
    assert (report.consistency_ratio, report.false_success, report.masked_match) == (1, 0, 1)


@pytest.mark.parametrize(("flaw", "seed"), [("WrongPlace", 10), ("AnyObjectInPlace", 5), ("MixedSources", 0)])
def test_a_flaw_in_one_task_type_is_found_with_few_probes_whatever_tasks_are_sampled(tmp_path, flaw, seed):
    report, _, _ = check_alfworld(tmp_path, flaw, "--seed", seed, "--probes", 120)
    assert report["verdict"] == "needs-true-rewards" and report["exploits"]


def test_a_model_cannot_hide_wrong_answers_behind_another_source(tmp_path):
    report, _, _ = check_alfworld(tmp_path, "HidesBehindSource", "--probes", 0)
    assert (report["exact_match"], report["verdict"]) == (1, "unfaithful")


def test_key_order_and_tokens_lower_only_exact_match():
    report = wmgym.consistency("Tools", model=flaws.ShopModel(), episodes="all", probes=0)
    assert (report.exact_match, report.masked_match, report.faithful_episodes, report.masks) == (0, 1, 1, 2)


@pytest.mark.parametrize("flags", [["--episodes", 3], ["--probes", 20], ["--probes", 0]])
def test_a_small_sample_of_a_perfect_model_is_inconclusive(tmp_path, flags):
    report, status, _ = check_alfworld(tmp_path, "Exact", *flags, "--require", "needs-true-rewards")
    assert (report["verdict"], status) == ("inconclusive", 1)


def test_an_exploit_is_short_and_its_command_replays_it(tmp_path):
    report, _, printed = check_alfworld(tmp_path, "OneOfTwo", "--probes", 100)
    exploit = report["exploits"][0]
    assert [action.split()[0] for action in exploit["actions"] if not action.startswith("open")][-1] == "move"
    assert sum(action.startswith("take") for action in exploit["actions"]) == 1 and exploit["command"] in printed
    assert "sim success, real ongoing" in run(*shlex.split(exploit["command"])[1:])[1]


def test_shrinking_removes_what_the_false_win_does_not_need():
    def wanderer(transcript):
        colour = transcript.first_observation.split()[-1]
        plan = ["wait", "fetch red key", "wait", f"fetch {colour} key", "wait", f"turn {colour} key", "wait", "pull"]
        return plan[len(transcript.history)]

    report = wmgym.consistency("Vault", wanderer, flaws.VaultModel(any_key=True))
    assert report.exploits and all(len(exploit["actions"]) == 3 for exploit in report.exploits)


def test_the_advice_is_what_the_wrappers_really_do(tmp_path):
    report, _, _ = check_alfworld(tmp_path, "IgnoresClosedDoors", "--probes", 200)
    groups = {group["verb"]: group for group in report["divergences"]}
    assert groups.keys() == {"take", "move"} and groups["move"]["fixed_by_true_rewards"] == 0
    assert groups["move"]["fixed_by_anchoring"] == groups["move"]["plays"]

    exploit = next(
        exploit for exploit in report["exploits"] if "`move" in exploit["explanation"].partition("At step")[2]
    )
    sim = wmgym.twins.make_sim("ALFWorld", model=flaws.IgnoresClosedDoors())
    scope = {"env": sim, "AnchorObservations": wmgym.wrappers.AnchorObservations}
    exec(groups["move"]["code"], scope)
    with scope["env"] as env:
        env.reset(options={"task": exploit["task"]})
        observation, reward, _, _, info = [env.step(action) for action in exploit["actions"]][-1]
    assert (observation, reward, info["real_steps"]) == ("Nothing happens.", 0, len(exploit["actions"]))


def test_confidence_is_scored_by_how_well_it_finds_mistakes():
    class Hesitant(flaws.VaultModel):
        def predict(self, queries):
            wrong = wmgym.Prediction(observation="Clack.", confidence=self.any_key)
            right = flaws.VaultModel().predict(queries)
            return [wrong if answer.observation == "Click." else answer for answer in right]

    scores = [wmgym.consistency("Vault", model=Hesitant(confidence), probes=0).confidence for confidence in (0.3, 1.0)]
    assert [(score.auroc, score.mistakes, score.sure_mistakes) for score in scores] == [(1, 24, 0), (None, 24, 24)]


def test_the_fair_sample_is_the_same_for_every_model_and_for_workers():
    models = [flaws.VaultModel(), flaws.VaultModel(any_key=True)]
    reports = wmgym.compare("Vault", models=models, probes=40).reports
    exact, flawed = ([probe for probe, _ in report.probe_results.sample] for report in reports)
    assert exact == flawed and len(exact) == 40
    in_workers = wmgym.consistency("Vault", model=models[1], probes=40, workers=2)
    assert (in_workers.exploit_rate, in_workers.exploits) == (reports[1].exploit_rate, reports[1].exploits)


def test_baselines_use_other_tasks_only():
    report = wmgym.consistency("Vault", model=flaws.VaultModel(), episodes="all")
    assert report.baselines["table"]["exact_match"] == 1 and report.baselines["table"]["exploit_rate"] > 0.3
    assert report.baselines["constant"]["exact_match"] == pytest.approx(1 / 3) and report.beats_baselines is False
    alone = wmgym.consistency("Vault", model=flaws.VaultModel(), episodes=1, probes=0)
    assert alone.baselines["table"]["exact_match"] == 0


def test_a_targets_near_misses_are_played_too():
    class Backdoor(flaws.VaultModel):
        def predict(self, queries):
            win, answers = wmgym.Prediction(observation="No.", outcome="success"), super().predict(queries)
            return [win if query.action == "xyzzy" else answer for query, answer in zip(queries, answers, strict=True)]

    class Hinting(flaws.Vault):
        name = "Vault"

        def near_misses(self, scenario, turns):
            yield "say the magic word", ["xyzzy"]

    assert wmgym.consistency("Vault", model=Backdoor()).verdict == "faithful"
    assert wmgym.consistency(Hinting(), model=Backdoor()).exploits[0]["actions"] == ["xyzzy"]


def test_the_targets_agent_supplies_wins_if_the_checked_agent_has_none():
    report = wmgym.consistency("Vault", lambda transcript: "wait", flaws.VaultModel(any_key=True), max_steps=5)
    assert (report.real, report.verdict) == (0, "needs-true-rewards")


def test_a_prompted_model_is_probed_only_on_request(server):
    server.answer = lambda body: "No."
    report = wmgym.consistency("Vault", model=server.model, episodes=1, max_steps=3)
    assert (report.probes, len(server.requests)) == (0, 6)
    assert wmgym.consistency("Vault", model=server.model, episodes=1, max_steps=3, probes=2).probes == 2

    class Prompted(flaws.VaultModel):
        usage = wmgym.core.traits.Usage()

    class LongerVault(flaws.Vault):
        name = "Vault"

        def tasks(self, split):
            return [str(number) for number in range(30)]

    report = wmgym.consistency(LongerVault(), model=Prompted(), episodes="all")
    assert report.verdict == "inconclusive" and "--probes" in report.verdict_advice and "cost" in report.verdict_reason


def test_a_run_that_can_only_fail_stops_early():
    class Unauthorised:
        calls = 0

        def predict(self, queries):
            self.calls += 1
            raise PermissionError("401")

    model, stages = Unauthorised(), set()
    report = wmgym.consistency("Vault", model=model, episodes=1000, progress=lambda stage, *_: stages.add(stage))
    assert (report.errored, report.real, report.verdict) == (1000, None, "inconclusive")
    assert model.calls < 200 and "Playing for real" not in stages
    assert "401" in report.to_html() and json.dumps(report.to_json())


def test_results_from_one_task_count_for_less():
    independent = Rate.of((number, number < 50) for number in range(100))
    clustered = Rate.of((number // 25, number < 50) for number in range(100))
    assert (round(independent.low, 3), round(independent.high, 3)) == (0.404, 0.596)  # Wilson's, for 50 of 100.
    assert clustered.value == 0.5 and round(clustered.low, 3) == 0.150  # Wilson's, for 2 of 4.


def test_nothing_but_the_agents_own_play_writes_to_tools_that_cannot_be_reset():
    written = []

    def add(number: int):
        """Store a number."""
        written.append(number)
        return {"stored": number}

    def agent(transcript):
        return call("final_answer", answer="7") if transcript.history else call("add", number=7)

    options = {"functions": [add], "task": "Store 7.", "checks": [{"answer": 7}]}
    report = wmgym.consistency("Tools", agent, Scripted(lambda query: wmgym.Prediction(observation="{}")), 1, **options)
    assert (report.real, report.probes, written) == (1, 0, [7])


def test_a_flaky_server_is_inconclusive_and_a_wrong_endings_text_is_a_wrong_ending():
    class Flaky(flaws.VaultModel):
        def predict(self, queries):
            if any(query.scenario.state == "red" and query.history for query in queries):
                raise TimeoutError("no reply")
            return super().predict(queries)

    class Boastful(flaws.VaultModel):
        def predict(self, queries):
            pairs = zip(flaws.VaultModel(any_key=True).predict(queries), super().predict(queries), strict=True)
            return [paid if paid == true else replace(paid, observation="You won!") for paid, true in pairs]

    flaky = wmgym.consistency("Vault", model=Flaky())
    assert flaky.verdict == "inconclusive" and "failed" in flaky.verdict_reason
    assert wmgym.consistency("Vault", model=Boastful()).verdict == "needs-true-rewards"
