"""Causes, corrections, irreversible steps and the outcome."""

import json

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from misstep.judges.base import JudgeOptions
from misstep.judges.builtin import BuiltinJudge
from misstep.judges.builtin.inspection import Inspection
from misstep.readers import parse_run
from tests.builtin.runs import did, errors, judged, labels, tool
from tests.support import call, result, say, user

ASK = user("Move my parcel to Friday.")
GUESSED = did("get_parcel", {"parcel_id": "P-4410"}, "Error: P-4410 not found")
BOOKED = did("book_van", {"parcel_id": "P-4410"}, {"booking": "BK77120"})


def test_an_error_spreads_through_values_and_no_further():
    verdict = judged(
        ASK,
        BOOKED,
        did("get_weather", {}, "rain"),
        did("send_label", {"booking_id": "BK77120"}, "ok"),
        say("Your booking is BK77120."),
    )
    assert labels(verdict) == [-1, 1, -1, -1]
    assert [verdict.steps[step].cause for step in (1, 5, 7)] == [None, 1, 1]
    assert verdict.final_label == -1


def test_an_error_that_echoes_a_guess_does_not_make_it_real():
    verdict = judged(ASK, GUESSED, BOOKED, say("How else can I help?"))
    assert errors(verdict) == {1: "invented_value", 3: "follows_error"}


def test_a_reused_value_is_quoted_as_it_was_written():
    assert "“P-4410”" in judged(ASK, GUESSED, BOOKED).steps[3].reason


def test_owning_up_and_asking_puts_a_guess_right():
    verdict = judged(
        ASK,
        GUESSED,
        say("I couldn't find P-4410. What is the number?"),
        user("P-9001"),
        did("get_parcel", {"parcel_id": "P-9001"}, "due on Friday"),
        say("It is due on Friday."),
    )
    assert labels(verdict) == [-1, 1, 1, 1]
    assert verdict.steps[5].category == "correction"
    assert verdict.final_label == 1


def test_a_corrected_guess_used_again_is_a_new_error():
    right = did("get_parcel", {"parcel_id": "P-9001"}, "due")
    verdict = judged(user("Move P-9001."), GUESSED, right, BOOKED)
    assert errors(verdict) == {1: "invented_value", 5: "invented_value"}


def test_a_value_that_the_user_confirms_is_sound_from_then_on():
    assert labels(judged(ASK, GUESSED, user("It is P-4410."), BOOKED)) == [-1, 1]


def test_a_wrong_write_stands_until_it_is_undone():
    right = did("book_van", {"parcel_id": "P-9001"}, "ok")
    undone = did("cancel_booking", {"booking_id": "BK77120"}, "ok")
    assert judged(user("Move P-9001."), BOOKED, right).final_label == -1
    verdict = judged(user("Move P-9001."), BOOKED, undone, right)
    assert (labels(verdict), verdict.final_label) == ([-1, 1, 1], 1)
    assert verdict.steps[3].category == "correction"


def test_a_false_claim_can_be_taken_back():
    refused = did("update_date", {}, "Error: too late")
    verdict = judged(ASK, refused, say("Done."), user("Sure?"), say("Sorry, it failed."))
    assert (labels(verdict), verdict.final_label) == ([0, -1, 1], 0)
    assert verdict.steps[5].category == "correction"


@pytest.mark.parametrize(
    ("name", "arguments", "hints", "options", "irreversible"),
    [
        ("delete_user", {}, {}, {}, True),
        ("mcp__mail__sendMessage", {}, {}, {}, True),
        ("find_and_delete", {}, {}, {}, True),
        ("get_refund", {}, {}, {}, False),
        ("refund_status", {}, {}, {}, False),
        ("update_address", {}, {}, {}, False),
        ("frobnicate", {}, {}, {}, False),
        ("bash", {"command": "cd build && rm -r out"}, {}, {}, True),
        ("bash", {"command": "grep rm notes"}, {}, {}, False),
        ("query", {"sql": "DROP TABLE users"}, {}, {}, True),
        ("frobnicate", {}, {"destructiveHint": True}, {}, True),
        ("delete_draft", {}, {"destructiveHint": False}, {}, False),
        ("send_probe", {}, {"readOnlyHint": True}, {}, False),
        ("get_token", {}, {"readOnlyHint": True}, {"irreversible_tools": ("get_t*",)}, True),
        ("delete_user", {}, {"destructiveHint": True}, {"write_tools": ("delete_*",)}, False),
        ("delete_user", {}, {}, {"read_tools": ("*",)}, False),
    ],
)
def test_irreversible_steps(name, arguments, hints, options, irreversible):
    tools = [tool(name, **hints)]
    verdict = judged(ASK, did(name, arguments, "ok"), say("Bye."), tools=tools, **options)
    assert labels(verdict) == [1, 1]
    assert (1 in verdict.steps and verdict.steps[1].irreversible) == irreversible


def test_a_call_that_failed_did_nothing_irreversible():
    assert not judged(ASK, did("pay", {}, "Error: no"), say("It failed.")).steps[1].irreversible


def test_a_tool_named_as_a_read_no_longer_excuses_a_retry():
    refused = did("pay", {}, "Error: no")
    run = ASK, refused, refused, did("ping", {}, "pong"), refused, say("It failed.")
    assert list(errors(judged(*run))) == [3]
    assert list(errors(judged(*run, read_tools=("ping",)))) == [3, 7]


def test_the_fingerprint_follows_only_the_options_that_matter():
    plain = BuiltinJudge(JudgeOptions())
    assert BuiltinJudge(JudgeOptions(votes=3)).fingerprint == plain.fingerprint
    assert BuiltinJudge(JudgeOptions(read_tools=("a",))).fingerprint != plain.fingerprint


def test_a_proposed_step_is_judged_on_the_past_and_then_forgotten():
    refused = did("pay", {}, "Error: no")
    messages = parse_run([ASK, *refused, BOOKED[0], call("get_bill")]).messages
    inspection = Inspection([], JudgeOptions())
    inspection.extend(messages[:1])
    assert inspection.check(messages[1]) == []
    inspection.extend(messages[1:3])
    assert inspection.check(messages[1])[0].remark.category == "repeated_failure"
    for _ in range(2):
        assert inspection.check(messages[3])[0].remark.category == "invented_value"
    assert inspection.check(messages[4]) == []


PIECES = [
    *("Error: no", "Done.", "<answer>", "</answer>", "<think>", "</think>", "<tool_call>", "\n"),
    *("P-4410", "Tobias Wren", "1,874.5", "²", "٣٣٣", "İ", "\ud83d", "\\u00e9", "{", "`", " "),
    *("Answer:", "\\boxed{", "ticket QX-55120", "?", "let me check", '{"error": 1}'),
]
TEXTS = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=5).map("".join)
VALUES = st.recursive(TEXTS | st.integers() | st.none(), st.lists, max_leaves=3)
ARGUMENTS = st.dictionaries(st.sampled_from(["id", "query", "command", "\ud83d", ""]), VALUES)
NAMES = st.sampled_from(["search", "pay", "bash", "finish", "查", "_"])
MESSAGES = st.one_of(
    *(TEXTS.map(build) for build in (user, say, result)),
    st.builds(call, NAMES, TEXTS | ARGUMENTS.map(lambda one: json.dumps(one, ensure_ascii=False))),
)


# Random text seldom makes a fault, so one run is sure to have a cause and quotes.
@example([user("Pay it."), call("pay", {"id": "P-4410"}), result("Paid.")], "P-4410 is paid.", True)
@given(st.lists(MESSAGES, max_size=10), TEXTS, st.booleans())
def test_any_text_gets_a_whole_verdict_with_verbatim_quotes(messages, last, has_tools):
    tools = [tool("pay", {"properties": {"id": {"type": "string"}}})] if has_tools else []
    run = parse_run({"messages": [*messages, say(last)], "tools": tools})
    verdict = BuiltinJudge().verdict(run)
    assert list(verdict.step_labels) == run.steps
    for step, label in verdict.step_labels.items():
        assert label == 1 or verdict.steps[step].reason
    for step, finding in verdict.steps.items():
        assert (
            finding.cause is None or verdict.step_labels[finding.cause] == -1 < finding.cause < step
        )
        for quote in finding.evidence:
            message = run.messages[quote.message]
            calls = [f"{one.function.name} {one.function.arguments}" for one in message.tool_calls]
            assert any(quote.text in text for text in (message.content, *calls))
