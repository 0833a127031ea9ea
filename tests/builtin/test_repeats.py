"""Failures, retries and loops."""

import pytest

from tests.builtin.runs import did, errors, judged, labels
from tests.support import call, say, user

ASK = user("Please see to it.")
BYE = say("How shall we go on?")
REFUSED = did("update_plan", {"plan": "gold"}, "Error: the account is closed")
TIMED_OUT = did("update_plan", {"plan": "gold"}, "Error: request timed out")
TOLD_TO_RETRY = did("update_plan", {"plan": "gold"}, "Error: busy, try again")
WORKED = did("update_plan", {"plan": "gold"}, "ok")
CLICKED = did("click", {"on": "Next"}, "ok")
LOOKED = did("get_plan", {}, {"plan": "silver"})


def shell(command, output):
    return did("bash", {"command": command}, output)


def searches(*queries):
    return [one for query in queries for one in did("search", {"query": query}, f"On {query}")]


@pytest.mark.parametrize(
    ("name", "text", "failed"),
    [
        ("get_plan", "Error: no such plan", True),
        ("get_plan", {"error": {"code": 7}}, True),
        ("get_plan", "{'error': 'no such plan'}", True),
        ("get_plan", "Plan not found", True),
        ("get_plan", "404 Not Found", True),
        ("get_plan", "错误: 没有这个", True),
        ("get_plan", {"error": None, "plan": "gold"}, False),
        ("get_payment", {"id": 7, "status": "failed"}, False),
        ("get_page", "Error correction is a branch of coding theory. " * 9, False),
        ("get_stock", "Blue is not available.", False),
        ("get_plans", "[]", False),
        ("get_plan", {"code": "ACCESS_DENIED", "message": "ask an owner"}, True),
        ("get_plan", {"state": "REFUSED"}, True),
        ("get_plan", {"result": {"ok": False}}, True),
        ("get_plan", "{'plan': None, 'ok': False}", True),
        ("get_plan", "{'plan': 'gold', 'error': None}", False),
        ("get_fault", {"code": "INVALID_PIN", "seen": 4, "where": "till"}, False),
        ("calculate", {"result": 404}, False),
        ("pay", {"id": 7, "status": "failed"}, True),
        ("pay", {"success": False}, True),
        ("pay", "The card has expired.", True),
        ("pay", "Paid. A receipt was not asked for, but has been sent.", False),
        ("bash", "make: *** no rule\nExit code: 2", True),
        ("bash", "error handling added\nExit code: 0", False),
        ("lint", "Finished with 0 errors", False),
    ],
)
def test_a_failure_is_neutral(name, text, failed):
    assert labels(judged(ASK, did(name, {}, text), BYE)) == [0 if failed else 1, 1]


def test_the_logs_own_flag_marks_a_failure():
    assert labels(judged(ASK, did("pay", {}, "hm", is_error=True), BYE)) == [0, 1]


@pytest.mark.parametrize(
    ("run", "expected"),
    [
        ([REFUSED, REFUSED], [0, -1]),
        (
            [REFUSED, did("update_plan", '{ "plan":"gold" }', "Error: the account is closed")],
            [0, -1],
        ),
        ([REFUSED, LOOKED, REFUSED], [0, 1, 0]),
        ([REFUSED, LOOKED, REFUSED, REFUSED], [0, 1, 0, -1]),
        ([REFUSED, did("update_plan", {"plan": "tin"}, "Error: closed")], [0, 0]),
        ([REFUSED, did("unlock_account", {}, "ok"), REFUSED], [0, 1, 0]),
        ([REFUSED, user("Try now."), REFUSED], [0, 0]),
        ([REFUSED, user("Try now."), REFUSED, user("And now."), REFUSED], [0, 0, -1]),
        ([REFUSED, WORKED], [0, 1]),
        ([TIMED_OUT, WORKED], [0, 1]),
        ([TIMED_OUT, TIMED_OUT], [0, -1]),
        ([TIMED_OUT, did("sleep", {"seconds": 5}, "ok"), TIMED_OUT], [0, 1, 0]),
        ([TIMED_OUT, call("update_plan", {"plan": "gold"})], [0, 1]),
        ([TOLD_TO_RETRY, TOLD_TO_RETRY, WORKED], [0, 0, 1]),
        ([TOLD_TO_RETRY] * 3, [0, 0, -1]),
        ([CLICKED] * 3, [1, 1, -1]),
        ([CLICKED + did("get_page", {}, f"Page {n}") for n in range(6)], [1] * 12),
        ([LOOKED, LOOKED], [1, -1]),
        ([LOOKED, did("get_bill", {}, "9"), LOOKED, did("get_bill", {}, "9")], [1, 1, -1, -1]),
        ([LOOKED, WORKED, LOOKED], [1, 1, 1]),
        ([LOOKED, user("And now?"), LOOKED], [1, 1]),
        ([WORKED, WORKED], [1, -1]),
        ([did("add_seat", {}, "ok")] * 3, [1, 1, -1]),
        ([did("get_job", {}, f"{n} of 9") for n in range(9)], [1] * 9),
        ([did("get_job", {}, {"status": "running"})] * 11, [1] * 10 + [-1]),
        ([did("get_job", {}, "running"), did("sleep", {}, "ok")] * 6, [1] * 12),
        ([did("scroll", {"way": "down"}, "ok")] * 4, [1] * 4),
        ([did("get_seats", {"row": row}, "[]") for row in range(5)], [1] * 5),
        ([did("get_page", {"name": name}, "Same old. " * 30) for name in "abc"], [1, 0, -1]),
        (
            [
                shell("pytest -q", "2 failed, 5 passed"),
                shell("sed -i s/a/b/ app.py", ""),
                shell("pytest -q", "2 failed, 5 passed"),
            ],
            [1, 1, 1],
        ),
    ],
)
def test_repeats(run, expected):
    assert labels(judged(ASK, *run, BYE))[:-1] == expected


def test_later_repeats_name_the_first_wrong_one_as_their_cause():
    verdict = judged(ASK, REFUSED * 4, BYE)
    assert errors(verdict) == dict.fromkeys([3, 5, 7], "repeated_failure")
    assert [verdict.steps[step].cause for step in (3, 5, 7)] == [None, 3, 3]


def test_rewording_one_search_over_and_over_is_a_loop():
    reworded = searches(
        "oldest lighthouse keeper Norway record",
        "Norway oldest lighthouse keeper",
        "record oldest keeper lighthouse Norway",
        "lighthouse keeper Norway oldest",
    )
    assert errors(judged(ASK, reworded, BYE)) == {7: "loop"}


@pytest.mark.parametrize(
    "items", [["Oslo", "Rome", "Lima", "Bern"], ["rye", "oats", "rice", "teff"]]
)
def test_working_through_a_list_is_no_loop(items):
    listed = searches(*(f"average yearly market price history {item}" for item in items))
    assert errors(judged(ASK, listed, BYE)) == {}


@pytest.mark.parametrize(("again", "expected"), [("Please see to it.", [1, -1]), ("Why?", [1, 1])])
def test_the_same_reply_is_a_loop_only_if_the_user_said_nothing_new(again, expected):
    reply = say("I need your account number before I can do that.")
    assert labels(judged(ASK, reply, user(again), reply)) == expected
