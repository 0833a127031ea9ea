import asyncio
import json
import re
import threading
from pathlib import Path

import pytest

import misstep
from scripts.command_reference import commands
from tests.batches.services import Services
from tests.batches.support import judging
from tests.loopback import Loopback
from tests.support import ROOT, call, cli, read_jsonl, result, say, user, write_jsonl

RUN = [user("Hi"), call("look"), result("ok"), say("Done")]


def all_good(run):
    return dict.fromkeys(run.steps, 1)


def test_grade_takes_trajectories_records_and_bare_messages():
    built = misstep.Trajectory(messages=[misstep.Message("assistant", "Hello")])
    verdicts = misstep.grade([built, {"record_id": "b", "messages": RUN}, RUN], judge=all_good)
    assert [verdict.step_labels for verdict in verdicts] == [{0: 1}, {1: 1, 3: 1}, {1: 1, 3: 1}]
    assert (verdicts[1].record_id, verdicts[1].judge) == ("b", "all_good")
    assert built.record_id == ""


def test_grade_works_inside_a_running_event_loop():
    async def notebook():
        return misstep.grade([RUN]), await misstep.grade_async([RUN])

    plain, awaited = asyncio.run(notebook())
    assert plain == awaited
    assert plain[0].status == "done"


def test_verdicts_keep_input_order_whatever_order_they_finish_in():
    async def judge(run):
        await asyncio.sleep(0.05 - int(run.record_id) / 100)
        return all_good(run)

    runs = [{"record_id": str(n), "messages": RUN} for n in range(5)]
    assert [verdict.record_id for verdict in misstep.grade(runs, judge)] == list("01234")


def test_a_plain_function_runs_concurrently():
    meeting = threading.Barrier(8, timeout=30)

    def judge(run):
        meeting.wait()
        return all_good(run)

    assert {verdict.status for verdict in misstep.grade([RUN] * 8, judge, concurrency=8)} == {
        "done"
    }


@pytest.mark.parametrize("reference", [False, True])
def test_a_judge_is_blind_unless_asked(reference):
    seen = []
    record = {
        "messages": RUN,
        "step_labels": {"1": 1},
        "reward": 1,
        "sample_index": 3,
        "reference": {"answer": "Done"},
    }
    misstep.grade([record], lambda run: seen.append(run) or all_good(run), reference=reference)
    (run,) = seen
    assert (run.step_labels, run.final_label, run.sample_index, run.meta) == (None, None, None, {})
    assert run.reference == ({"answer": "Done"} if reference else None)


@pytest.mark.parametrize(
    ("answer", "error"),
    [
        (None, "returned NoneType"),
        ({}, "no label for step 1"),
        ({3: -1}, "no label for step 1"),
        ({1: 1}, "no label for step 3"),
        ({1: 1, 2: 1, 3: 1}, "message 2, which is not a step"),
        ({1: 1, 3: 5}, "5 is not a label"),
        ({1: True, 3: True}, "True is not a label"),
        (
            misstep.Verdict(step_labels={1: 1, 3: -1}, steps={3: misstep.Finding(cause=1)}),
            "cause 1",
        ),
        (misstep.Verdict(status="unscored", error="no idea", step_labels={1: 1, 3: 1}), "no idea"),
        (KeyError("bug"), "KeyError: 'bug'"),
    ],
)
def test_a_faulty_answer_is_unscored_and_never_a_label(answer, error):
    def judge(run):
        if isinstance(answer, Exception):
            raise answer
        return answer

    (verdict,) = misstep.grade([RUN], judge)
    assert (verdict.status, verdict.step_labels, verdict.final_label) == ("unscored", {}, None)
    assert error in verdict.error


def test_a_judge_may_stop_at_the_first_error():
    (verdict,) = misstep.grade([RUN], lambda run: {"1": "-1"})
    assert (verdict.status, verdict.step_labels, verdict.first_error) == ("done", {1: -1}, 1)


def test_a_judge_object_is_resumed_only_if_it_has_a_fingerprint():
    class Counting:
        calls = 0

        def judge(self, run):
            self.calls += 1
            return all_good(run)

    judge = Counting()
    for _ in range(2):
        misstep.grade([RUN], judge, out="run")
    assert judge.calls == 2
    judge.fingerprint = "v1"
    for _ in range(2):
        misstep.grade([RUN], judge, out="run")
    assert judge.calls == 3
    assert Path("run/report.html").exists()


@pytest.mark.parametrize(
    ("runs", "message"),
    [("log.jsonl", "no such file"), (RUN, "put the messages in a list"), ([{"a": 1}], "run 0")],
)
def test_a_wrong_argument_says_what_to_pass(runs, message):
    with pytest.raises(misstep.MisstepError, match=message):
        misstep.grade(runs)


def test_the_custom_judge_in_the_manual_runs_as_shown():
    manual = (ROOT / "docs/python.md").read_text()
    (code,) = re.findall(r"```python\n(# my_judge\.py\n.*?)```", manual, re.DOTALL)
    assert len([line for line in code.splitlines()[1:] if line]) <= 10
    Path("my_judge.py").write_text(code)
    runs = '{"messages": [{"role": "assistant", "content": "I guarantee it."}]}\n'
    assert cli("grade", "-", "--judge", "my_judge:no_promises", stdin=runs).returncode == 0
    (verdict,) = read_jsonl("misstep-run/verdicts.jsonl")
    assert verdict["first_error"] == 0
    assert verdict["steps"]["0"]["reason"]


def test_every_flag_of_the_command_is_a_keyword():
    flags = [
        each for each in commands()["misstep grade"].params if each.param_type_name == "option"
    ]
    assert len(flags) > 30
    given = {"out": "run", "votes": 1, "deadline": 600}
    keywords = {each.name: given.get(each.name, each.default) for each in flags}
    assert [verdict.status for verdict in misstep.grade([RUN], **keywords)] == ["done"]
    with pytest.raises(TypeError, match="dryrun"):
        misstep.grade([RUN], dryrun=True)


@pytest.mark.parametrize("out", [None, "run"])
def test_gates_and_reports_count_what_read_skipped_and_a_failed_gate_does_not_raise(out):
    Path("log.jsonl").write_text(json.dumps({"messages": RUN}) + "\noops\n")
    flags = {"fail_on": ["error", "error-rate=50%"], "junit": "j.xml", "markdown": Path("s.md")}
    with pytest.warns(UserWarning, match="skipped log.jsonl:2"):
        graded = misstep.grade(misstep.read("log.jsonl"), all_good, out=out, **flags)
    assert (isinstance(graded, list), len(graded), graded.estimate) == (True, 1, None)
    assert [gate[:2] for gate in graded.gates] == [("error", False), ("error-rate=50%", True)]
    assert "1 unscored or skipped" in graded.gates[0].reason
    assert 'tests="2" failures="0" errors="1"' in Path("j.xml").read_text()
    assert "1 record skipped" in Path("s.md").read_text()


def test_a_run_in_memory_may_hold_what_is_not_json():
    thing, seen = object(), []
    messages = [misstep.Message("assistant", "Hello")]
    run = misstep.Trajectory(messages=messages, meta={"a": thing}, reference={"a": thing})
    judge = lambda run: seen.append(run.reference) or all_good(run)  # noqa: E731
    graded = misstep.grade([run], judge, reference=True, mask=False, fail_on="error")
    assert (seen, graded.gates[0].passed) == ([{"a": thing}], True)


def test_a_dry_run_gives_an_estimate_and_writes_nothing():
    with Loopback() as server:
        flags = {"base_url": server.url, "price": (1, 2), "out": "run", "dry_run": True}
        graded = misstep.grade([RUN] * 2, "openai:m", **flags)
    runs, calls, _, tokens_in, tokens_out, cost = graded.estimate
    assert (graded, runs, calls, server.requests, Path("run").exists()) == ([], 2, 2, [], False)
    assert cost == pytest.approx((tokens_in + 2 * tokens_out) / 1e6)
    assert misstep.grade([RUN], dry_run=True).estimate.cost == 0
    assert misstep.grade([RUN], all_good, dry_run=True).estimate.cost is None


@pytest.mark.parametrize("out", [None, "run"])
def test_requests_and_replies_can_go_by_file(out):
    waiting = misstep.grade([RUN], "openai:m", out=out, write_requests="requests.jsonl")
    assert (waiting.waiting, waiting[0].status) == (1, "unscored")
    [request] = read_jsonl("requests.jsonl")
    message = {"content": '{"step_labels": {"1": 1, "3": -1}, "final_label": -1}'}
    body = {"choices": [{"message": message, "finish_reason": "stop"}]}
    reply = {"custom_id": request["custom_id"], "response": {"status_code": 200, "body": body}}
    done = misstep.grade([RUN], "openai:m", out=out, read_replies=write_jsonl("in.jsonl", [reply]))
    assert (done.waiting, done[0].first_error) == (0, 3)


def test_a_batch_is_sent_and_collected_and_needs_a_folder():
    with Services(judging) as services:
        flags = {"base_url": services.url, "batch": True}
        with pytest.raises(misstep.MisstepError, match="give `out`"):
            misstep.grade([RUN], "openai:m", **flags)
        assert misstep.grade([RUN], "openai:m", out="run", **flags).waiting == 1
        services.end()
        done = misstep.grade([RUN], "openai:m", out="run", **flags)
    assert (done.waiting, done[0].status) == (0, "done")
