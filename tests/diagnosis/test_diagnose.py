"""`misstep diagnose`, on a small shop whose every fault is known."""

import json
from pathlib import Path

import pytest

from tests.batches.support import command
from tests.support import call, read_jsonl, result, say, system, user, write_jsonl

REFUND = ("refund_order", {"order_id": "A1", "amount": 20})
NOTIFY = ("update_order", {"order_id": "A1", "state": "closed"})
LOOK = ("get_order", {"order_id": "A1"})


def run(*steps, passed=False, expected=None, task="t", **fields):
    """A step is a reply, or a call with an optional result. The first is message 2."""
    messages = [system("Reasons are 'damaged' or 'late'."), user("Refund A1, and not B2.")]
    for step in steps:
        if isinstance(step, str):
            messages += [say(step), user("I see.")]
        else:
            messages += [call(*step[:2]), result(step[2] if step[2:] else {"ok": True})]
    record = {"task_id": task, "messages": [*messages, say("Goodbye.")], **fields}
    if passed is not None:
        record["reward"] = int(passed)
    if expected is not None:
        record["expected_actions"] = [{"name": name, "arguments": args} for name, args in expected]
    return record


def diagnose(*runs, flags=()):
    write_jsonl("runs.jsonl", [{"record_id": f"r{n}"} | each for n, each in enumerate(runs)])
    done = command("diagnose", "runs.jsonl", "--out", "out", "--no-report", *flags)
    assert done.returncode == 0, done.stderr
    diagnose.done = done
    return read_jsonl("out/diagnoses.jsonl")


def with_(action, **changes):
    return action[0], action[1] | changes


def found(diagnosis):
    return diagnosis["pattern"], diagnosis["step"]


FAULTS = {
    "a wrong argument": (
        [LOOK, with_(REFUND, amount=25)],
        "wrong_arguments:refund_order:amount",
        4,
    ),
    "an extra action": (
        [REFUND, ("cancel_order", {"order_id": "B2"})],
        "extra_action:cancel_order",
        4,
    ),
    "done twice": ([REFUND, REFUND], "extra_action:refund_order", 4),
    "declined": ([LOOK, "I cannot refund that.", "Sorry."], "missing_action:refund_order", 4),
    "handed off": (
        ["Hm.", ("transfer_to_staff", {"summary": "Help"})],
        "missing_action:refund_order",
        4,
    ),
    "closed": (
        [LOOK, "Your refund page is slow, so you cannot see it."],
        "missing_action:refund_order",
        6,
    ),
    "after a failed call": (
        [(*with_(REFUND, amount=1), "Error: too low"), with_(REFUND, amount=2)],
        "wrong_arguments:refund_order:amount",
        4,
    ),
    "after a slip that was made good": (
        [with_(NOTIFY, state="open"), NOTIFY, with_(REFUND, amount=2)],
        "wrong_arguments:refund_order:amount",
        6,
    ),
}


@pytest.mark.parametrize("basis", ["expected", "contrast"])
@pytest.mark.parametrize(("steps", "pattern", "step"), FAULTS.values(), ids=FAULTS)
def test_both_bases_name_the_decisive_step(basis, steps, pattern, step):
    right = [LOOK, REFUND, *[NOTIFY] * (NOTIFY in steps)]
    expected = right if basis == "expected" else None
    passing = [run(*right, passed=True)] * 2 * (basis == "contrast")
    [one] = diagnose(run(*steps, expected=expected), *passing)
    assert (*found(one), one["basis"], one["blame"]) == (pattern, step, basis, "agent")
    assert ("2 passing runs" in one["reason"]) == (basis == "contrast")
    [evidence] = one["evidence"]
    message = read_jsonl("runs.jsonl")[0]["messages"][evidence["message"]]
    written = [each["function"]["arguments"] for each in message.get("tool_calls", ())]
    assert evidence["text"]
    assert evidence["text"] in " ".join([message["content"], *written])


def test_a_wrong_argument_shows_both_values():
    [one] = diagnose(run(with_(REFUND, amount=25), expected=[REFUND]))
    assert one["differences"] == [{"argument": "amount", "given": 25, "wanted": 20}]
    assert "`amount` is 25 where the task expects 20" in one["reason"]


def test_order_counts_only_between_changes_to_one_thing():
    other = with_(NOTIFY, order_id="B2")
    same, apart = diagnose(
        run(NOTIFY, REFUND, expected=[REFUND, NOTIFY]),
        run(other, REFUND, expected=[REFUND, other], task="u"),
    )
    assert (found(same), apart["status"]) == (("wrong_order:update_order", 2), "unexplained")


def booked(id):
    return [
        ("create_ticket", {"topic": "x"}, {"ticket_id": id}),
        ("close_ticket", {"ticket_id": id}),
    ]


ALIKE = {
    "look-ups": ([LOOK, LOOK, REFUND], [[REFUND]]),
    "reordering": ([NOTIFY, REFUND], [[REFUND, NOTIFY]]),
    "another valid solution": ([NOTIFY], [[REFUND], [REFUND], [NOTIFY]]),
    "free text": ([with_(REFUND, note="It broke")], [[with_(REFUND, note="Came in pieces")]]),
    "generated ids": (booked("T-9041"), [booked("T-1177")]),
    "made-up keys": (
        [with_(REFUND, idempotency_key="k-1a2")],
        [[with_(REFUND, idempotency_key="k-9z8")]],
    ),
    "lists and numbers": (
        [with_(REFUND, amount="20.0", items=["a", "b"])],
        [[with_(REFUND, items=["b", "a"])]],
    ),
    "what passing runs disagree on": (
        [with_(REFUND, desk=4)],
        [[with_(REFUND, desk=n)] for n in (1, 2, 3)],
    ),
    "coding": (
        [("bash", {"command": "sed -i s/a/b/ x.py"}), ("TodoWrite", {"todos": [1]})],
        [[("edit_file", {"path": "x.py", "new": "c"})]] * 2,
    ),
}


@pytest.mark.parametrize(("steps", "solutions"), ALIKE.values(), ids=ALIKE)
def test_contrast_is_silent_about(steps, solutions):
    [one] = diagnose(*(run(*each, passed=True) for each in solutions), run(*steps))
    assert (one["status"], one["step"], one["pattern"]) == ("unexplained", None, None)
    assert one["passing_runs"] == len(solutions)


def test_a_choice_that_the_policy_lists_is_no_free_text():
    [one] = diagnose(
        run(with_(REFUND, reason="late")), run(with_(REFUND, reason="damaged"), passed=True)
    )
    assert one["pattern"] == "wrong_arguments:refund_order:reason"


def test_another_data_sets_task_of_the_same_name_is_no_contrast():
    [one] = diagnose(run(NOTIFY, dataset="a"), run(REFUND, passed=True, dataset="b"))
    assert (one["status"], one["passing_runs"]) == ("unexplained", 0)


def test_checks_and_endings_explain_what_is_left():
    lie, limit, outage = diagnose(
        run((*REFUND, "Error: card declined"), "Your order has been refunded."),
        run(LOOK, expected=[REFUND], termination_reason="max_steps"),
        run(LOOK, exit_status="RateLimitError"),
    )
    assert (lie["kind"], lie["basis"], lie["step"]) == ("false_success", "check", 4)
    assert (found(limit), limit["blame"]) == (("step_limit", 4), "agent")
    assert (outage["kind"], outage["blame"]) == ("provider_error", "environment")


def test_patterns_are_ranked_and_unknown_outcomes_are_not_failures():
    wrong, extra = with_(REFUND, amount=1), ("cancel_order", {"order_id": "B2"})
    runs = [run(wrong, expected=[REFUND], task=f"t{n}", model=f"m{n % 2}") for n in range(3)]
    runs += [run(extra, expected=[]), run(extra, expected=[], passed=None), run(task="alone")]
    lines = diagnose(*runs, run(REFUND, passed=True, task="t0"), flags=["--json"])
    assert [each["record_id"] for each in lines] == ["r0", "r1", "r2", "r3", "r5"]
    summary = json.loads(diagnose.done.stdout)
    assert [summary[name] for name in ("runs", "failed", "explained", "unexplained")] == [
        7,
        5,
        4,
        1,
    ]
    assert (summary["pass_rates"]["passed"], summary["pass_rates"]["unknown"]) == (1, 1)
    first, second = summary["patterns"]
    assert (first["title"], first["count"]) == ("Wrong amount in refund_order", 3)
    assert (first["models"], first["examples"][0], second["count"]) == ({"m0": 2, "m1": 1}, "r0", 1)
    assert "Wrong amount in refund_order" in Path("out/patterns.md").read_text()


def test_without_outcomes_a_judges_origins_are_grouped():
    runs = [run(REFUND, passed=None), run(LOOK, passed=None)]
    assert diagnose(*runs) == []
    Path("own.py").write_text(
        "judge = lambda run: {2: -1 if 'refund' in str(run.messages[2]) else 1, 4: 1}"
    )
    command("grade", "runs.jsonl", "--judge", "own.py:judge", "--out", "run", "--no-report")
    done = command("diagnose", "run", "--out", "out", "--no-report")
    [one] = read_jsonl("out/diagnoses.jsonl")
    assert (one["record_id"], one["basis"], one["pattern"]) == ("r0", "model", "error:refund_order")
    assert "No run has an outcome" in done.stdout


def test_secrets_and_markup_reach_no_output():
    key = "sk-ant-" + "a1B2" * 10
    diagnose(run(("send_<b>@all", {"order_id": key}), expected=[]))
    written = [diagnose.done.stdout, *(path.read_text() for path in Path("out").iterdir())]
    assert not any(key[:14] in text for text in written)
    assert sum("[secret:" in text for text in written) == 3
    assert "### 1. `Calls send_<b>@all when it should not`" in Path("out/patterns.md").read_text()


def test_own_patterns_are_masked_in_ids_too():
    named = {"record_id": "EMP-1", "task_id": "EMP-22", "dataset": "EMP-333"}
    diagnose(run(REFUND, expected=[]) | named, flags=["--mask", r"EMP-\d+"])
    written = [diagnose.done.stdout, *(path.read_text() for path in Path("out").iterdir())]
    assert [("EMP-" in text, "[secret:" in text) for text in written] == [(False, True)] * 4


def test_expected_actions_that_cannot_be_read_are_told_and_not_used():
    [one] = diagnose(run(REFUND) | {"expected_actions": [{"arguments": {}}]})
    assert one["status"] == "unexplained"
    assert "runs.jsonl:1: an expected action needs a `name`" in diagnose.done.stderr


@pytest.mark.slow
def test_real_airline_failures_are_explained(data):
    done = command("diagnose", data / "tau2-runs/airline_gpt41.json.gz", "--no-report", "--json")
    summary = json.loads(done.stdout)
    assert summary["explained"] >= 0.9 * summary["failed"] > 0
    assert summary["patterns"][0]["id"] == "extra_action:cancel_reservation"
