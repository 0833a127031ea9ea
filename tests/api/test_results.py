"""The functions beside `grade`, their frames and their HTML, on the example shop."""

import asyncio
import json
import pickle
import threading
from pathlib import Path

import numpy as np
import pytest

import misstep
from examples import shop
from tests.diagnosis.test_model import failures, model
from tests.loopback import Loopback
from tests.support import call, cli, read_jsonl, result, say, user, write_jsonl

KEY = "sk-ant-api03-" + "aB3dE5gH7j" * 9


@pytest.fixture
def logs():
    write_jsonl("after.jsonl", shop.runs(misstep.Guard(rules=shop.RULES)))
    return write_jsonl("before.jsonl", shop.runs())


def printed(*arguments):
    return json.loads(cli(*arguments, "--json").stdout)


def test_diagnose_gives_what_the_command_gives_from_every_kind_of_input(logs):
    summary = printed("diagnose", logs, "--out", "why")
    lines = read_jsonl("why/diagnoses.jsonl")
    graded = misstep.grade(logs, out="run")
    inputs = (logs, [logs], "run", graded, misstep.grade(logs), misstep.read(logs), shop.runs())
    for found in (*map(misstep.diagnose, inputs), misstep.load("why")):
        assert found.summary == summary
        assert [(each.record_id, each.step) for each in found] == [
            (each["record_id"], each["step"]) for each in lines
        ]
    assert len(lines) == 21
    write_jsonl("why/diagnoses.jsonl", lines[:5])
    with pytest.raises(misstep.MisstepError, match="5 diagnoses for 21 failures"):
        misstep.load("why")


def test_diagnose_writes_only_if_asked_and_never_over_its_input(logs):
    before = set(Path().iterdir())
    misstep.diagnose(logs)
    assert set(Path().iterdir()) == before
    misstep.diagnose(logs, out="why", where='meta.job == "cancel"')
    assert len(read_jsonl("why/diagnoses.jsonl")) == 3
    with pytest.raises(misstep.MisstepError, match="would be overwritten"):
        misstep.diagnose(logs, out="why", markdown=logs)


def test_a_model_diagnoses_inside_an_event_loop_and_its_patterns_are_reused():
    async def cell():
        with Loopback(model) as server:
            judge = {"judge": "openai:m", "base_url": server.url, "cache": False}
            assert misstep.diagnose(failures(4), dry_run=True, **judge).estimate.calls == 4
            before = misstep.diagnose(failures(12, 2, 2), **judge)
            server.requests.clear()
            after = misstep.diagnose(failures(1, 2, 13), patterns=before, **judge)
        assert not any("Find the patterns" in each.text for each in server.requests)
        return misstep.compare(before, after)

    assert asyncio.run(cell())["clear"] == ["named:ends-too-soon"]
    assert not Path("model").exists()


def test_compare_select_and_agree_give_what_their_commands_give(logs):
    first = misstep.grade(logs, rules=shop.RULES, out="first")
    second = misstep.grade("after.jsonl", rules=shop.RULES, out="second")
    compared = printed("compare", "first", "second")
    assert compared["conclusion"] == "better"
    held = misstep.grade(shop.runs(), rules=shop.RULES)
    for pair in (("first", Path("second")), (first, second), (held, "second")):
        assert misstep.compare(*pair) == compared

    selected = printed("select", "first", "--labels", logs)
    assert misstep.select(held, labels=logs) == misstep.select("first", labels=logs) == selected
    assert selected["picks"]["A102"] == "A102:1"

    plain = misstep.grade(logs, out="plain")
    agreed = printed("agree", "a=first/verdicts.jsonl", "b=plain/verdicts.jsonl")
    assert misstep.agree({"a": first, "b": "plain/verdicts.jsonl"})["pairs"] == agreed["pairs"]
    assert misstep.agree(first, plain)["overall"] == agreed["overall"]


def test_two_judges_are_compared_on_labels(logs):
    ruled, plain = misstep.grade(logs, rules=shop.RULES), misstep.grade(logs)
    labelled = list(misstep.read(logs))
    for run, verdict in zip(labelled, ruled, strict=True):
        run.step_labels = verdict.step_labels
    compared = misstep.compare(plain, ruled, labels=labelled)
    assert (compared["compares"], compared["conclusion"]) == ("judges", "better")


def test_load_gives_what_grade_gave_and_needs_neither_logs_nor_judge(logs):
    graded = misstep.grade(logs, rules=shop.RULES, out="run")
    logs.unlink()
    loaded = misstep.load("run")
    assert (loaded, loaded.summary) == (graded, graded.summary)
    assert loaded.to_polars("steps").equals(graded.to_polars("steps"))
    assert (loaded.summary["with_errors"], loaded.summary["pass_rates"]["failed"]) == (12, 21)
    assert pickle.loads(pickle.dumps(loaded)).summary == loaded.summary


@pytest.mark.parametrize("table", ["runs", "steps", "findings", "patterns"])
def test_pandas_and_polars_hold_the_same_values(table):
    graded = misstep.grade(shop.runs(), rules=shop.RULES)
    for found in [graded, misstep.diagnose(graded)][: 1 + (table in ("runs", "patterns"))]:
        rows = found.to_polars(table).to_dicts()
        assert rows
        assert json.loads(found.to_pandas(table).to_json(orient="records")) == rows


def test_frames_hold_labels_and_meta_in_the_lists_order():
    graded = misstep.grade(shop.runs(), rules=shop.RULES)
    graded.sort(key=lambda each: each.first_error is None)
    first = graded.to_polars().row(0, named=True)
    wanted = {"record_id": "A101:0", "outcome": "failed", "first_error": 4, "job": "refund"}
    assert first.items() >= wanted.items()
    steps = graded.to_pandas("steps").query("record_id == 'A101:0'")
    assert list(zip(steps.step, steps.label, strict=True))[:2] == [(2, 1), (4, -1)]
    assert graded.to_polars("patterns").select("rule", "count").row(0) == (first["rule"], 12)
    by_job = misstep.diagnose(graded).to_pandas().groupby("job").size().to_dict()
    assert by_job == {"cancel": 3, "redirect": 6, "refund": 12}


def test_any_meta_becomes_a_column_and_an_unscored_run_has_no_counts():
    metas = [
        {"state": "x", "cost": 1, "seed": np.int64(7), "mixed": 1, "llm": {"t": 0.5}, "big": 2**70},
        {"cost": 0.5, "mixed": "one", "tags": ["a"], "object": Path("p"), "half": "\ud800"},
    ]
    messages = [misstep.Message("assistant", "Hi \udfff")]
    runs = [misstep.Trajectory(messages=messages, meta=meta) for meta in metas]
    graded = misstep.grade(runs, lambda run: 1 / 0)
    one, other = graded.to_polars().to_dicts()
    assert (one["state"], one["errors"], one["irreversible"]) == ("unscored", None, None)
    assert [one[n] for n in ("meta.state", "seed", "llm.t", "mixed")] == ["x", 7, 0.5, "1"]
    assert [other[n] for n in ("cost", "seed", "tags", "object")] == [0.5, None, '["a"]', "p"]
    assert graded.to_pandas("steps").label.isna().all()
    assert list(graded.to_pandas("patterns").columns[:2]) == ["title", "category"]


def test_a_logs_text_stays_text_and_its_secrets_stay_masked():
    tool = "<img src=x onerror=alert(1)>"
    messages = [user(f"<script>1</script> {KEY}"), call(tool), result("ok"), say("Done.")]
    run = {"record_id": "<b>", "messages": messages, "reward": 0, "expected_actions": [], "k": KEY}
    reason = misstep.Finding(reason=f"<script> {KEY}")
    graded = misstep.grade([run], lambda _: misstep.Verdict(step_labels={1: -1}, steps={1: reason}))
    found = misstep.diagnose(graded)
    for shown in (graded, found, graded.show(0), found.show("<b>")):
        html = shown._repr_html_()
        assert "&lt;img" in html
        assert not any(text in html for text in ("<img", "<script", KEY))
    tables = (graded.to_pandas("steps"), graded.to_pandas(), found.to_pandas())
    assert KEY not in "".join([repr(graded.show(0)), *(each.to_csv() for each in tables)])


def test_a_folder_that_was_graded_again_does_not_pose_as_the_earlier_result(logs):
    first, second = (misstep.grade(each, out="run") for each in ("after.jsonl", logs))
    with pytest.raises(misstep.MisstepError, match="an `out` of its own"):
        misstep.compare(first, second)


def test_a_slice_keeps_its_runs_and_a_plain_list_is_warned_of(logs):
    good, bad = misstep.grade("after.jsonl"), misstep.grade(logs)
    assert good[:30].summary["runs"] == 30
    assert misstep.compare(good[:30], bad[:30])["regression"]
    with pytest.warns(UserWarning, match="outcomes are not compared") as caught:
        misstep.compare(list(good), bad)
    assert caught[0].filename == __file__


def test_lost_outcomes_or_a_dead_judge_never_look_like_a_fix():
    runs = list(shop.runs())
    passing = [run for run in runs if run["reward"]]
    lost = [run if run["reward"] else run | {"reward": None} for run in runs]
    assert misstep.compare(misstep.diagnose(passing), misstep.diagnose(lost))["regression"]
    with pytest.warns(UserWarning, match="unscored runs.*: 40"):
        blind = misstep.diagnose(misstep.grade([run["messages"] for run in runs], lambda _: 1 / 0))
    with pytest.raises(misstep.MisstepError, match="only one of first and second has outcomes"):
        misstep.compare(misstep.diagnose(runs), blind)


def test_runs_may_hold_numpy_values_objects_and_secrets():
    messages = [misstep.Message("assistant", "I typed Zq8xT4mPw29LkV.")]
    meta = {"score": np.float32(0.5), "lock": threading.Lock()}
    run = misstep.Trajectory(
        messages=messages,
        task_id=np.str_("a"),
        final_label=np.int64(-1),
        step_labels={np.int64(0): np.int64(1)},
        meta=meta,
        reference={"password": "Zq8xT4mPw29LkV"},
    )
    graded = misstep.grade([run])
    assert misstep.diagnose(graded).to_polars().select("task_id", "score").row(0) == ("a", 0.5)
    assert "Zq8x" not in f"{graded.show(0)} {pickle.dumps(graded)}"


def test_every_finding_is_listed_even_where_one_step_breaks_two_rules(logs):
    other = '[[rule]]\nid = "small"\nsays = "No."\ntool = "refund_*"\nbreach = "args.amount > 45"'
    Path("rules.toml").write_text(f"{shop.RULES.read_text()}\n{other}")
    graded = misstep.grade(logs, rules="rules.toml", markdown="all.md")
    counts = graded.to_pandas("findings").groupby("rule").size().to_dict()
    assert counts == {id: each["broken"] for id, each in graded.summary["rules"].items()}
    listed = Path("all.md").read_text().partition("### All findings")[2]
    assert listed.count("`before.jsonl:") == sum(counts.values()) > 12


def test_an_id_that_only_looks_like_a_password_is_kept_and_a_key_in_one_is_not():
    ids = ["wrong-pin:4f5afb4934", f"a:{KEY}"]
    runs = [{"record_id": id, "messages": [say("Hi.")], "reward": 0} for id in ids]
    kept, masked = misstep.diagnose(runs).to_polars().select("record_id", "title").rows()
    assert (kept, masked[0][:10]) == ((ids[0], "Unexplained"), "a:[secret:")


@pytest.mark.parametrize("id", ["https://bob:Winter2024x9@host/run/1", "password:Winter2024x9"])
def test_a_password_after_a_colon_in_an_id_is_masked(id):
    graded = misstep.grade([{"record_id": id, "messages": [say("Hi.")]}])
    assert "Winter2024x9" not in graded.to_pandas().to_csv()


def test_outcomes_join_on_a_run_id_that_the_log_has_too():
    Path("results.csv").write_text("run_id,passed\nx,no\ny,yes\n")
    runs = [{"run_id": id, "messages": [say(id)]} for id in "xy"]
    assert misstep.grade(runs, outcomes="results.csv").outcomes.pass_rate == 0.5


def test_a_gate_on_a_rule_that_never_applied_fails():
    with pytest.warns(UserWarning, match="never applied"):
        graded = misstep.grade([[say("Hi.")]], rules=shop.RULES, fail_on="rule=refund-at-most-paid")
    assert not graded.gates[0].passed


def test_predictions_never_pass_for_the_true_labels_beside_them(logs):
    Path("both").mkdir()
    truth = {"record_id": "A100:0", "step_labels": {"2": 1}}
    write_jsonl("both/labels.jsonl", [truth])
    write_jsonl("both/predicted.jsonl", [truth | {"judge": "m", "updated_at": "2026-01-01"}])
    with pytest.raises(misstep.MisstepError, match="both a model's labels and others"):
        misstep.score(misstep.grade(logs), "both")


def test_an_undecided_rule_quotes_no_secret():
    Path("rules.toml").write_text(
        """[[rule]]\nid = "a"\nsays = "No."\nbreach = '{"a": 1}[args.k] > 3'"""
    )
    with pytest.warns(UserWarning, match="never decided") as caught:
        graded = misstep.grade([[user("Go."), call("f", {"k": KEY})]], rules="rules.toml")
    assert KEY[:30] not in f"{graded} {caught[0].message}"


def test_patterns_that_grading_masked_stay_masked(logs):
    graded = misstep.grade(logs, mask="refund_order", out="run")
    assert "refund_order" not in misstep.diagnose(graded, mask="zzz").to_pandas().to_csv()
    assert "give the same patterns again" in cli("export", "chat", "run", "--out", "sft").stderr


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: misstep.load("."), "not a run folder"),
        (lambda: misstep.diagnose(shop.runs(), judge_all=True), "needs a model"),
        (lambda: misstep.diagnose(shop.runs(), fail_on="error"), "an option of `grade`"),
        (lambda: misstep.diagnose(shop.runs()).to_pandas("steps"), "one of runs, patterns"),
        (lambda: misstep.grade(shop.runs()).show("A1"), "look like 'A100:0'"),
        (lambda: misstep.compare(misstep.diagnose(shop.runs()), []), "only with another"),
        (lambda: misstep.compare(shop.runs(), shop.runs()), "verdicts that `grade` returns"),
        (misstep.agree, "needs two raters"),
    ],
)
def test_a_mistake_is_named(attempt, message):
    with pytest.raises(misstep.MisstepError, match=message):
        attempt()
