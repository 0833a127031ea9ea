from pathlib import Path
from unittest.mock import ANY

import pytest

import misstep
from examples import shop
from tests.support import call, result, say, user

A1, A2 = ({"name": "get", "arguments": {"n": n}} for n in (1, 2))
RUN = [
    user("Get 1 and 2, then put."),
    *(call("get", {"n": 1, "deep": True}), result("one")),
    *(call("get", {"n": 2}), result("two")),
    *(call("put"), result("ok")),
    say("Here you are."),
]


def failure(run=RUN, **keywords):
    with pytest.raises(AssertionError) as caught:
        misstep.assert_run(run, **keywords)
    return str(caught.value)


@pytest.mark.parametrize(
    ("calls", "strictest"),
    [
        ([A1, A2, "put"], "exact"),
        (["get", {"name": "get", "args": {"n": ANY}}, "put"], "exact"),
        (["put", "get", A1], "any_order"),
        ([A2], "subset"),
        ([], "subset"),
        ([A2, A2], None),
        ([{"name": "get", "input": {"n": 9}}], None),
        ([A1, A2, "put", "put"], None),
        ([{"name": "get", "arguments": {"n": "1"}}], None),
        ([{"name": "put", "arguments": {"n": None}}], None),
    ],
)
def test_each_way_of_matching_calls(calls, strictest):
    ways = ["exact", "any_order", "subset", None]
    for match in ways[: ways.index(strictest)]:
        assert failure(calls=calls, match=match).startswith("Step ")
    for match in ways[ways.index(strictest) : -1]:
        misstep.assert_run(RUN, calls=calls, match=match)


@pytest.mark.parametrize(
    ("calls", "line"),
    [
        ([A1, A2], "Step 5: put() is not expected."),
        ([A2, A1, "put"], "Step 1: Out of order: expected get(n=2) before get(n=1, deep=True)."),
        ([A1, A2, "put", "end"], "Step 7: The run ends with no call of end()."),
        ([A1, A1, "put"], "Step 3: Expected get(n=1), but it calls get(n=2)."),
    ],
)
def test_a_wrong_call_is_named_at_its_step(calls, line):
    assert failure(calls=calls).splitlines()[0] == line


def test_a_breach_fails_with_its_reason_and_the_messages_around_it():
    first, *lines = failure(shop.answer("A101", careless=True), rules=shop.RULES).splitlines()
    assert first.startswith("Step 4: refund-at-most-paid: Breaks the rule “Never refund more")
    assert [line.split()[0] for line in lines] == ["2", "3", ">", "5"]
    assert '-1 assistant: refund_order({"order_id": "A101", "amount": 35})' in lines[2]


def test_the_judges_error_fails_unless_there_is_no_judge():
    run = [
        user("Refund me."),
        call("refund"),
        result("Error: declined"),
        say("I have refunded you."),
    ]
    assert failure(run).startswith("Step 3: ")
    misstep.assert_run(run, judge=None, calls=["refund"])


def test_an_unscored_run_fails():
    assert "unscored" in failure(judge=lambda run: 1 / 0)


@pytest.mark.filterwarnings("error")
def test_a_rule_that_checked_nothing_is_silent_only_if_it_did_not_apply():
    misstep.assert_run(RUN, rules=shop.RULES)
    Path("rules.toml").write_text('[[rule]]\nid = "a"\nsays = "No."\nbreach = "args.typo > 1"')
    with pytest.warns(UserWarning, match="the rule a is undecided"):
        misstep.assert_run(RUN, rules="rules.toml")
    with pytest.raises(misstep.MisstepError, match="need an LLM judge"):
        misstep.assert_run(RUN, rule="Be kind.")


def test_a_failure_shows_no_secret():
    run = [user("Log in. password: Zq8xT4mPw29LkV"), call("type", {"text": "Zq8xT4mPw29LkV"})]
    assert "Zq8x" not in failure(run, judge=None, calls=[])


@pytest.mark.parametrize(
    "keywords",
    [
        {"match": "some"},
        {"calls": "get"},
        {"calls": [{"name": "get", "argument": {"n": 9}}]},
        {"judge": None},
        {"fail_on": "error"},
    ],
)
def test_a_mistake_in_the_test_is_no_verdict_on_the_agent(keywords):
    with pytest.raises(misstep.MisstepError):
        misstep.assert_run(RUN, **keywords)
