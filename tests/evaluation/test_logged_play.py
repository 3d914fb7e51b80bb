"""`check --file` and `eval --file`."""

import json

import pytest

import wmgym
from tests.evaluation import flaws
from tests.evaluation.test_verdict import run
from wmgym.data.play_logs import PlayLog

WIN = ["fetch red key", "turn red key", "pull"]
ANY_KEY = ["--model", "python:tests.evaluation.flaws:VaultModel", "-m", "any_key=true"]


def score(tmp_path, command, name, content, *flags, target="Vault"):
    (tmp_path / name).write_bytes(content.encode())
    status, printed = run(command, target, "--file", tmp_path / name, "--json", tmp_path / "r.json", *flags)
    assert status == 0
    return json.loads((tmp_path / "r.json").read_text()), printed


def rows(*plays):
    return "".join(json.dumps({"task": task, "actions": actions}) + "\n" for task, actions in plays)


def test_rows_are_played_in_both_twins_and_a_bad_row_names_its_line(tmp_path):
    content = rows(("0", WIN), ("nowhere", WIN), ("1", WIN), ({"name": "x"}, WIN), ("5", ["wait"] * 60 + WIN))
    report, printed = score(tmp_path, "check", "log.jsonl", content, *ANY_KEY, "--html", tmp_path / "r.html")
    assert (report["episodes"], report["exact_match_steps"], report["false_success"]) == (3, 69, 1 / 3)
    assert report["faithful_episodes"] == 2 / 3 and report["exploit_rate"] > 0
    losing, paid = (sum(kind[key] for kind in report["mutations"].values()) for key in ("losing_probes", "false_wins"))
    assert len(report["mutations"]) > 1 and (losing, paid / losing) == (report["losing_probes"], report["exploit_rate"])
    assert [report[key] for key in ("real", "wm", "w2r", "consistency_ratio")] == [None] * 4
    assert "line 2: unknown task 'nowhere'" in printed and "line 4: task must be an id" in printed
    assert "need a live agent" in printed and report["verdict"] in (tmp_path / "r.html").read_text()

    scores, printed = score(tmp_path, "eval", "log.jsonl", content, *ANY_KEY)
    assert (scores["episodes"], scores["steps"], scores["exact_match"]) == (3, 69, report["exact_match"])
    assert scores["baselines"]["constant"]["exact_match"] == report["baselines"]["constant"]["exact_match"]
    assert "line 2: unknown task" in printed and printed.startswith(f"Verdict: {scores['verdict']}")


def test_a_win_that_is_paid_too_early_is_a_false_success(tmp_path):
    report, _ = score(tmp_path, "check", "log.jsonl", rows(("1", WIN)), *ANY_KEY, "--probes", 0)
    assert (report["false_success"], report["false_wins"], report["tasks"][0]["first_divergence"]) == (1, 1, 3)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", "\ufeff\r\n" + rows(("0", WIN), ("1", WIN[:1])).replace("\n", "\r\n\r\n")),
        ("a.json", json.dumps([{"Task": 0, "Actions": WIN}, {"Task": 1, "Actions": WIN[:1]}], indent=1)),
        ("a.csv", 'task,actions\n0,"[""fetch red key"", ""turn red key"", ""pull""]"\n1,fetch red key\n'),
        ("a.CSV", '\ufeffTask;Actions\r\n\r\n0;"fetch red key\r\nturn red key\r\npull"\r\n1;fetch red key\r\n;\r\n'),
        ("a.csv", "episode,task,action\na,0,fetch red key\nb,1,fetch red key\na,0,turn red key\na,0,pull"),
        ("a.tsv", "task\taction\n0\tfetch red key\n0\tturn red key\n0\tpull\n1\tfetch red key"),
    ],
)
def test_every_layout_gives_the_same_plays(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode())
    log = PlayLog.read(tmp_path / name)
    assert [(play.task, list(play.actions)) for play in log.plays] == [("0", WIN), ("1", WIN[:1])] and not log.skipped


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "id,steps\n0,pull\n", "must have the columns"),
        ("a.csv", "task,actions\n0,fetch red key,pull\n", "line 2 has more cells"),
        ("a.csv", "task,actions\n0,\"['pull']\"\n", "line 2: actions must be a JSON list"),
        ("a.jsonl", '{"messages": [{"role": "user", "content": "hi"}]}', "wmgym import"),
        ("a.jsonl", rows(("0", ["wait"] * 2001)), "at most 2,000"),
        ("a.jsonl", rows(("0", [{"action": "pull", "observation": "No."}])), "texts or tool calls"),
        ("a.jsonl", "", "no episodes"),
    ],
)
def test_a_file_with_nothing_to_play_is_refused(tmp_path, name, content, cause):
    with pytest.raises(wmgym.DataError, match=cause):
        score(tmp_path, "check", name, content, *ANY_KEY)


@pytest.mark.parametrize("command", ["check", "eval"])
def test_imported_logs_are_replayed_so_the_model_gets_the_hidden_state(tmp_path, command):
    texts = ["You are in a room.", "inventory", "Something else.", "look", "A room."]
    messages = [{"role": ("user", "assistant")[i % 2], "content": text} for i, text in enumerate(texts)]
    (tmp_path / "chat.jsonl").write_text(json.dumps({"task_id": "generated/3", "messages": messages}))
    run("import", tmp_path / "chat.jsonl", "--acts", "assistant", "--target", "ALFWorld", "--out", tmp_path / "e")
    flags = ["--model", "rules", "--truth", "rules", *(["--probes", 0] if command == "check" else [])]
    report, _ = score(tmp_path, command, "e.jsonl", (tmp_path / "e").read_text(), *flags, target="ALFWorld")
    assert report["exact_match"] == 1


def test_a_target_without_an_engine_is_checked_against_its_recording(tmp_path):
    messages = [{"role": ("user", "assistant")[i % 2], "content": text} for i, text in enumerate("abcde")]
    (tmp_path / "chat.jsonl").write_text(json.dumps({"messages": messages}))
    run("import", tmp_path / "chat.jsonl", "--acts", "assistant", "--out", tmp_path / "e")
    model = ["--model", f"python:{flaws.__name__}:Constant"]
    report, _ = score(tmp_path, "check", "e.jsonl", (tmp_path / "e").read_text(), *model, target="Logs")
    assert (report["truth"], report["exact_match"], report["exact_match_steps"], report["probes"]) == (
        "recorded",
        0,
        2,
        0,
    )


def test_real_agents_actions_are_scored_as_they_are_published(tmp_path, test_data, official):
    content = (test_data / "agent_actions" / "alfworld.jsonl").read_text()
    flags = ["--data", official, "--model", "rules", "--episodes", 2, "--probes", 2]
    report, _ = score(tmp_path, "check", "log.jsonl", content, *flags, target="ALFWorld")
    assert (report["episodes"], report["exact_match"], report["probes"], report["truth"]) == (2, 1, 2, "real")
