"""The guard, and step-level search."""

import pytest

from tests.loopback import Loopback, Reply
from tests.rollout.running import FILE, REFUND, acting, events, results, roll, rollouts

pytestmark = pytest.mark.slow

INVENTED = ("refund", {"order_id": "ORD-7345"})


def test_a_blocked_call_does_not_run_and_the_agent_is_told():
    with Loopback(acting([INVENTED], [REFUND])) as server:
        roll(server, "--guard")
    [run] = rollouts()
    assert events() == ["opened", "refunded ORD-1001", "closed"]
    assert "[Guard blocked: " in server.requests[1].text
    guarded = run["meta"]["misstep_rollout"]["guard"]["steps"]
    assert {step: one["action"] for step, one in guarded.items()} == {"2": "block"}
    assert run["final_label"] == 1


def test_search_runs_only_the_best_and_keeps_the_rest():
    replies = [Reply(calls=[call]) for call in (INVENTED, REFUND, INVENTED)]
    with Loopback([*replies, "Done."]) as server:
        roll(server, "--candidates", 3)
    [run] = rollouts()
    assert len(server.requests) == 6
    assert events() == ["opened", "refunded ORD-1001", "closed"]
    steps = run["meta"]["misstep_rollout"]["search"]["steps"]
    [rejected] = steps["2"]["rejected"]
    assert (steps["2"]["label"], rejected["label"]) == (1, -1)
    assert "ORD-7345" in rejected["message"]["tool_calls"][0]["function"]["arguments"]
    assert steps["4"] == {"label": 1, "rejected": []}


def test_search_and_guard_share_one_blind_verdict():
    flags = ["--judge", f"{FILE}:dislikes_refunds", "--guard", "--candidates", 2]
    with Loopback(acting([REFUND])) as server:
        roll(server, *flags)
    assert events() == ["opened", *["judged None assistant"] * 2, "closed"]
    [(told, failed)] = results(rollouts()[0])
    assert failed
    assert "did not run" in told


@pytest.mark.parametrize("use", [["--guard"], ["--candidates", 2]])
def test_a_failed_judge_shapes_no_trajectory(use):
    with Loopback(acting([REFUND])) as server:
        done = roll(server, "--judge", f"{FILE}:broken_judge", *use, status=3)
    assert "no opinion" in done.stderr
    assert (rollouts(), events()) == ([], ["opened", "closed"])


def test_a_served_judge_is_metered_with_the_agent_and_never_sees_the_script():
    verdict = '{"steps": [{"index": 2, "reason": "No receipt.", "label": -1}], "final_label": -1}'
    with Loopback(acting([REFUND])) as agent, Loopback(verdict) as judge:
        done = roll(agent, "--guard", "--judge", "openai:judge", "--judge-base-url", judge.url)
    assert "Used 3 model calls" in done.stderr
    assert "Utrecht" not in judge.requests[0].text
    assert "No receipt." in results(rollouts()[0])[0][0]
