"""Outcomes from a harness's files and from `--outcomes`, and choosing runs."""

import json

import pytest

import misstep
from tests.support import cli, parse_jsonl, read_jsonl, say, user, write_jsonl

SESSION = "cbac8d35-9295-4d8e-b766-9fdbe5797891"


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content, indent=1))
    return path


def stream(path):
    """Claude Code's stream-json, which lacks the request. Its reply is empty, which is an error."""
    message = {"role": "assistant", "content": [{"type": "text", "text": " "}]}
    return put(path, json.dumps({"type": "assistant", "session_id": SESSION, "message": message}))


def run(id, **fields):
    return {"record_id": id, "messages": [user(f"Do {id}"), say("Done")]} | fields


def converted(*arguments):
    done = cli("convert", *arguments)
    assert done.returncode == 0, done.stderr
    return parse_jsonl(done.stdout), done.stderr


def outcomes(runs):
    return [each.get("final_label") for each in runs]


def test_terminal_bench_gives_outcome_task_and_request_and_labels_stay(tmp_path):
    trial = tmp_path / "job/zork/zork.1-of-1.monday"
    log = stream(trial / "sessions/claude.jsonl")
    (bare,), _ = converted(log)
    labels = write_jsonl(tmp_path / "labels.jsonl", [bare | {"step_labels": {"1": -1}}])
    result = {"task_id": "zork", "is_resolved": False, "failure_mode": "agent_timeout"}
    put(trial / "results.json", result | {"instruction": "Play Zork."})

    for named in (log, trial, tmp_path / "job"):
        (found,), notes = converted(named)
        assert (found["record_id"], found["task_id"], found["final_label"]) == (SESSION, "zork", -1)
        assert [each["role"] for each in found["messages"]] == ["user", "assistant"]
        assert found["messages"][0]["content"] == "Play Zork."
        assert (found["meta"]["ending"], notes) == ("agent_timeout", "")

    out = tmp_path / "out"
    assert "zork · trial 1-of-1.monday" in cli("grade", log, "--out", out).stdout
    cli("labels", "import", labels, "--into", out, "--labeller", "Ann", "--by", "person")
    (kept,) = parse_jsonl(cli("labels", "export", out).stdout)
    assert kept["step_labels"] == {"1": -1}


def test_decimal_commas_do_not_pass_for_the_delimiter(tmp_path):
    runs = write_jsonl(tmp_path / "runs.jsonl", [run("a"), run("b")])
    sheet = put(tmp_path / "scores.csv", "record_id;score\na;1,0\nb;0,25\n")
    assert outcomes(converted(runs, "--outcomes", sheet)[0]) == [1, -1]


def test_harbor_results_that_are_missing_or_broken_are_unknown(tmp_path):
    results = {
        "a": {"verifier_result": {"rewards": {"reward": 1.0, "style": 0.2}}},
        "b": {"verifier_result": {"rewards": {"reward": 0.5}}},
        "c": {"verifier_result": None, "exception_info": {"exception_type": "VerifierTimeout"}},
        "d": '{\n "verifier_result": {"rew',
        "e": None,
    }
    for task, result in results.items():
        trial = tmp_path / f"{task}__x1"
        write_jsonl(put(trial / "agent/log.jsonl", ""), [run(task + "1")])
        put(trial / "verifier/reward.txt", "1\n")
        if result:
            put(trial / "result.json", result)
    write_jsonl(tmp_path / "a__x1/agent/same.jsonl", [run("a2")])

    runs, notes = converted(tmp_path)
    assert "".join(each["task_id"] for each in runs) == "aabcde"
    assert outcomes(runs) == [1, None, -1, None, None, 1]
    assert "outcome is unknown: 2 (first, c__x1: it has no result, after VerifierTimeout)" in notes
    assert "partial score, under 1" in notes
    assert "counts only once: 1" in notes
    assert "passed over" not in notes
    assert outcomes(converted(tmp_path / "b__x1", "--pass-threshold", 0.5)[0]) == [1]


def test_a_spreadsheet_joins_by_task_and_trial_and_its_faults_are_told(tmp_path):
    runs = [run(f"{task}{trial}", task_id=task, trial=trial) for task in "abc" for trial in (0, 1)]
    rows = ["a;0;TRUE", "a;1;0,5", "b;0;pass", "b;0;fail", "b;1;", "c;;no", "z;0;yes", "a;2;maybe"]
    sheet = tmp_path / "sheet.csv"
    sheet.write_text("\r\n".join(["Task ID;Trial;Passed", *rows]), encoding="utf-8-sig")
    found, notes = converted(write_jsonl(tmp_path / "runs.jsonl", runs), "--outcomes", sheet)
    assert outcomes(found) == [1, -1, None, None, -1, -1]
    for note in ("be read: 1", "disagree, left unknown: 1", "no run: 1", "count for each: 1"):
        assert note in notes


def test_rows_join_by_log_file_even_if_logs_share_a_name(tmp_path):
    logs = [write_jsonl(put(tmp_path / name / "log.jsonl", ""), [run(name)]) for name in "ab"]
    rows = [{"file": f"{name}/log.jsonl", "task": "t", "resolved": name == "b"} for name in "ab"]
    table = write_jsonl(tmp_path / "outcomes.jsonl", rows)
    for inputs in (logs, [tmp_path]):
        runs, notes = converted(*inputs, "--outcomes", table)
        assert (outcomes(runs), runs[0]["task_id"], notes) == ([-1, 1], "t", "")


def test_swe_bench_reports_flat_keyed_and_summed_up(tmp_path):
    log = write_jsonl(tmp_path / "runs.jsonl", [run(f"{task}:m", task_id=task) for task in "abcd"])
    put(tmp_path / "logs/a/report.json", {"resolved": True})
    put(tmp_path / "logs/b/report.json", {"b": {"resolved": False}})
    put(tmp_path / "logs/c/report.json", {"c": {"resolved": False, "infra_failure": True}})
    put(tmp_path / "logs/d/report.json", "")
    lists = {"resolved_ids": ["a"], "unresolved_ids": ["b", "c"], "error_ids": ["d"]}
    summary = put(tmp_path / "m.r1.json", lists | {"infra_failure_ids": ["c"]})
    for path in (tmp_path / "logs", summary):
        assert outcomes(converted(log, "--outcomes", path)[0]) == [1, -1, None, None]


def test_adding_outcomes_asks_no_judge_again_and_the_file_is_never_overwritten(tmp_path):
    asked = []

    def judge(trajectory):
        asked.append(trajectory.record_id)
        return {1: 1}

    judge.fingerprint = "1"
    table = write_jsonl(tmp_path / "o.jsonl", [{"record_id": "a", "task": "t", "passed": False}])
    out = tmp_path / "out"
    misstep.grade([run("a")], judge, out=out)
    failed = misstep.grade([run("a")], judge, out=out, outcomes=table, where='outcome == "failed"')
    assert (asked, [each.task_id for each in failed]) == (["a"], ["t"])
    with pytest.raises(misstep.MisstepError, match="is an input"):
        misstep.grade([run("a")], outcomes=table, markdown=table)
    assert len(read_jsonl(table)) == 1


RUNS = [
    run(f"r{n}", model=f"m{n % 2}", reward=n % 3 == 0, date=f"2026-0{n + 1}-01") for n in range(9)
]


def chosen(**options):
    return [each.record_id for each in misstep.grade(RUNS, **options)]


def test_runs_are_chosen_by_expression_then_sample_then_limit():
    assert chosen(where='outcome == "failed" && model == "m1" && date > "2026-03"') == ["r5", "r7"]
    assert chosen(where="meta.reward", limit=2) == ["r0", "r3"]
    few, more = chosen(sample=3), chosen(sample=6)
    assert len(few) == 3
    assert set(few) < set(more)
    assert more == sorted(more) != chosen(sample=6, seed=1)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"where": "model = 1"}, "not valid CEL"),
        ({"where": 'modle == "m1"'}, "no field or function 'modle'"),
        ({"where": "meta.team == 1"}, "no field 'team'"),
        ({"where": 'outcome != "pass"'}, 'an outcome is "passed"'),
        ({"where": "model"}, "should be true or false"),
        ({"where": 'model == "m2"'}, "chooses none of the 9 runs"),
        ({"limit": 0}, "1 or more"),
        ({"outcomes": __file__}, "no outcome in"),
    ],
)
def test_a_bad_choice_is_an_error(options, cause):
    with pytest.raises(misstep.MisstepError, match=cause):
        chosen(**options)


def test_tau2_keeps_the_users_own_calls(tmp_path):
    calls = [{"id": name, "name": name, "arguments": {"on": True}} for name in "ab"]
    answers = [{"role": "tool", "requestor": "user", "id": id, "error": id == "b"} for id in "ba"]
    messages = [say("Hi"), {"role": "user", "tool_calls": calls}, *answers, user("No"), say("Bye")]
    simulation = {"messages": messages, "policy": "Help.", "start_time": "2025-06-04T12:22:38"}
    (found,) = misstep.read(put(tmp_path / "results.json", {"simulations": [simulation]}))
    assert found.meta["date"] == "2025-06-04"
    assert found.meta["user_actions"] == [
        {"name": name, "arguments": {"on": True}, "failed": name == "b", "after": 1}
        for name in "ab"
    ]
