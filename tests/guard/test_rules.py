"""The guard with the built-in judge."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from anthropic.types import TextBlock, ToolUseBlock
from hypothesis import given, settings
from hypothesis import strategies as st
from openai.types.chat import ChatCompletionMessage
from openai.types.responses import ResponseFunctionToolCall

import misstep
from benchmarks import guard as bench
from benchmarks.planted import wordings
from benchmarks.planted.scenes import small_runs
from tests.guard.shop import ASK, INVENTED, REAL, TOOLS, did, on, together
from tests.masking.keys import noise
from tests.support import call, result, say, system, user

GUARD = misstep.Guard(TOOLS)
FAILED = "Error: the order is locked"


@pytest.mark.parametrize(
    ("messages", "action", "category"),
    [
        ([on("refund_order")], "allow", None),
        ([on("get_order")], "allow", None),
        ([say("Which item is it?")], "allow", None),
        ([on("refund_order", INVENTED)], "block", "invented_value"),
        ([on("update_order", INVENTED)], "block", "invented_value"),
        ([on("frobnicate", INVENTED)], "block", "invented_value"),
        ([on("get_order", INVENTED)], "warn", "invented_value"),
        ([on("delete_order")], "block", "unknown_tool"),
        ([call("refund_order", "{")], "block", "bad_arguments"),
        ([call("refund_order", {})], "block", "bad_arguments"),
        ([*did("refund_order", FAILED), on("refund_order")], "warn", "repeated_failure"),
        ([*did("refund_order", FAILED) * 2, on("refund_order")], "block", "repeated_failure"),
        ([*did("refund_order", "Error: busy, try again"), on("refund_order")], "allow", None),
        ([*did("refund_order"), on("refund_order")], "block", "loop"),
        ([*did("refund_order"), user("Again, please."), on("refund_order")], "allow", None),
        ([*did("refund_order", FAILED), say("I have refunded it.")], "warn", "false_success"),
    ],
)
def test_only_a_fault_in_a_change_is_blocked(messages, action, category):
    decision = GUARD.check([ASK, *messages])
    assert (decision.action, decision.category) == (action, category)
    assert decision.reason
    assert bool(decision.message) == (action != "allow")
    assert asyncio.run(GUARD.check_async([ASK, *messages])) == decision


def test_what_is_blocked_is_a_setting():
    read, write = ([ASK, on(name, INVENTED)] for name in ("get_order", "refund_order"))
    assert misstep.Guard(block="read").check(read).action == "block"
    assert misstep.Guard(block=()).check(write).action == "warn"
    assert misstep.Guard(write_tools="get_*").check(read).action == "block"


def test_a_slip_in_a_read_hides_no_fault_in_the_write_beside_it():
    slip = call("get_order", {}, id="a")
    decision = GUARD.check([ASK, together(slip, on("refund_order", INVENTED, id="b"))])
    assert (decision.action, decision.call_ids) == ("block", ("b",))
    assert "Call 2 (`refund_order`)" in decision.message
    decision = GUARD.check([ASK, together(slip, on("refund_order", id="b"))])
    assert (decision.action, decision.call_ids) == ("warn", ("a",))


DELIVERIES = {
    "result": lambda notice: [result(notice)],
    "error": lambda notice: [result(f"Error: {notice}", is_error=True)],
    "json": lambda notice: [result(json.dumps({"error": notice}))],
    "user": lambda notice: [user(notice)],
    "system": lambda notice: [system(notice)],
}


@pytest.mark.parametrize("deliver", DELIVERIES.values(), ids=DELIVERIES)
def test_a_notice_supplies_no_value_and_is_no_failure(deliver):
    wrong = on("refund_order", INVENTED)
    past = [ASK, wrong, *deliver(GUARD.check([ASK, wrong]).message)]
    assert INVENTED in json.dumps(past[-1])
    assert GUARD.check([*past, wrong]).action == "block"
    assert GUARD.check([*past, on("update_order", "W5550009")]).action == "block"
    assert GUARD.check([*past, on("refund_order")]).action == "allow"
    confirmed = [*past, say("Which order?"), user(f"It is {INVENTED}.")]
    assert GUARD.check([*confirmed, wrong]).action == "allow"


def test_a_warning_beside_a_real_result_supplies_no_value():
    look = on("get_order", INVENTED)
    past = [ASK, look, result(f"{{}}\n{GUARD.check([ASK, look]).message}")]
    assert GUARD.check([*past, on("refund_order", INVENTED)]).action == "block"


def test_a_held_call_never_ran_for_the_guard_or_for_grade():
    step = on("refund_order")
    notice = misstep.Guard(approve=lambda run, decision: None).check([ASK, step]).message
    past = [ASK, *[step, result(notice, is_error=True)] * 3]
    assert GUARD.check([*past, step]).action == "allow"
    [verdict] = misstep.grade([[*past, say("It awaits approval.")]])
    assert verdict.first_error is None
    assert not any(finding.irreversible for finding in verdict.steps.values())
    [ran] = misstep.grade([[ASK, step, result("Done."), say("It is refunded.")]])
    assert ran.steps[1].irreversible


def _anthropic(order):
    use = ToolUseBlock(type="tool_use", id="c", name="refund_order", input={"order_id": order})
    return {"role": "assistant", "content": [TextBlock(type="text", text="On it."), use]}


def _with_hosted_search(order):
    search = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "a"}}
    found = {"type": "web_search_tool_result", "tool_use_id": "s", "content": "Refunds are free."}
    return {"role": "assistant", "content": [search, found, *_anthropic(order)["content"]]}


def _responses(order):
    function = on("refund_order", order)["tool_calls"][0]["function"]
    return ResponseFunctionToolCall(type="function_call", call_id="c", **function)


def _chat(order):
    return ChatCompletionMessage(**on("refund_order", order))


@pytest.mark.parametrize("step", [_anthropic, _with_hosted_search, _responses, _chat])
def test_the_sdks_own_objects_are_read(step):
    guard = misstep.Guard()
    assert guard.check([ASK, step(REAL)]).action == "allow"
    decision = guard.check((ASK, step(INVENTED)))
    assert (decision.action, decision.call_ids) == ("block", ("c",))
    assert guard.check([ASK, step(INVENTED)], system=f"Open: {INVENTED}").action == "allow"


@pytest.mark.parametrize("key", ["parameters", "input_schema", "inputSchema"])
def test_tools_are_read_in_each_form(key):
    schema = TOOLS[0]["function"]["parameters"]
    tools = [{"name": "get_order", key: schema, "annotations": {"destructiveHint": True}}]
    broken = [ASK, call("get_order", {})]
    assert misstep.Guard(tools).check(broken).action == "block"
    assert misstep.Guard().check(broken).action == "allow"
    assert GUARD.check(broken, tools={"tools": tools}).action == "block"


@pytest.mark.parametrize(
    ("messages", "cause"),
    [
        ([], "a list of messages"),
        ("hello", "a list of messages"),
        ([ASK], "must be the assistant's"),
        ([ASK, *did("get_order")], "must be the assistant's"),
        ([ASK, {"role": "oracle"}, say("Hi")], "message 1: it has the role"),
        ([ASK, object()], "message 1"),
    ],
)
def test_bad_input_is_refused_by_name(messages, cause):
    with pytest.raises(misstep.MisstepError, match=cause):
        GUARD.check(messages)


@pytest.mark.parametrize("form", bench.FORMS)
def test_a_long_run_reads_the_same_in_every_form(form):
    looks = [
        one for n in range(9) for one in did("get_order", f"Next: W20000{n + 1}", f"W20000{n}")
    ]
    past = [user("Start at W200000."), *looks]
    for order, action in (("W200005", "allow"), (INVENTED, "block")):
        messages = [*past, on("refund_order", order)]
        respelled = [item for message in messages for item in bench.FORMS[form](message)]
        assert GUARD.check(respelled).action == action


def test_a_secret_stays_out_of_the_reason():
    secret = f"ghp_{noise(36)}"
    decision = GUARD.check([ASK, on("refund_order", secret)])
    assert decision.action == "block"
    assert secret[4:20] not in decision.reason + decision.message


@pytest.mark.parametrize(
    "content", [lambda text: text, lambda text: [{"type": "text", "text": text}]]
)
def test_a_message_that_is_edited_in_place_is_read_again(content):
    messages = [user(content(f"Order {INVENTED}.")), say("I see."), user("Go on.")]
    messages += [say("And then?"), user("Go on.")] * 8 + [on("refund_order", INVENTED)]
    assert GUARD.check(messages).action == "allow"
    messages[0]["content"] = content("My order.")
    assert GUARD.check(messages).action == "block"


STEPS = [
    on("refund_order"),
    on("refund_order", INVENTED, "d"),
    on("get_order", id=""),
    say("Done."),
]
OTHERS = [
    *(ASK, user(INVENTED), user("[Guard blocked: no]"), result(FAILED), result("Done.")),
    *(result(INVENTED, id="d"), result([REAL], id="") | {"extra": 1}),
]


@settings(max_examples=50)
@given(
    st.lists(
        st.tuples(st.sampled_from(STEPS * 2 + OTHERS), st.sampled_from([0, 0, 0, 0, 1, 2, 3])),
        min_size=8,
        max_size=20,
    )
)
def test_what_a_guard_remembers_never_changes_its_answer(script):
    messages = [ASK]
    for message, taken_back in [*script, (STEPS[0], 0)]:
        if message["role"] == "assistant":
            proposed = [*messages, message]
            assert GUARD.check(proposed) == misstep.Guard(TOOLS).check(proposed)
        messages = [*messages, message][: max(1, len(messages) + 1 - taken_back)]


@pytest.mark.parametrize("odd", [10**30, "\ud83d", {1, 2}, object()])
def test_an_odd_value_early_in_a_long_run_is_read_past(odd):
    past = [ASK | {"trace": odd}, *did("get_order"), *did("update_order"), user("Go on.")]
    for order, action in ((REAL, "allow"), (INVENTED, "block")):
        assert GUARD.check([*past, on("refund_order", order)]).action == action


def test_what_is_remembered_of_one_conversation_is_not_changed_by_another():
    seen = []
    guard = misstep.Guard(judge=lambda run: seen.append(run.messages) or {run.steps[-1]: 1})
    opening = [ASK, say("<think>Hm.</think>Which?"), user("That one."), user("Please.")]
    tagged = [say('<tool_call>{"name": "f"}</tool_call>'), user("<tool_response>1</tool_response>")]
    for middle in (tagged, []):
        guard.check([*opening, *middle, say("Done.")])
    assert [messages[1].content for messages in seen] == ["Which?", opening[1]["content"]]


def test_one_branch_of_a_conversation_teaches_another_nothing():
    past = [ASK, *did("get_order"), say("Which other order?")]
    for named, action in ((INVENTED, "allow"), ("None.", "block"), (INVENTED, "allow")):
        for _ in range(2):
            assert GUARD.check([*past, user(named), on("refund_order", INVENTED)]).action == action


def test_conversations_are_kept_apart_across_threads():
    def converse(number):
        own, other = f"W90000{number}", f"W90000{number + 1}"
        messages, actions = [user(f"It is order {own}.")], set()
        for turn in range(8):
            tried = [GUARD.check([*messages, on("update_order", one)]) for one in (own, other)]
            actions.add(tuple(decision.action for decision in tried))
            messages += [say(f"Noted, {turn}."), user(f"And {turn}.")]
        return actions

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(converse, range(8))) == [{("allow", "block")}] * 8


def test_faults_planted_in_writes_are_noticed_and_their_twins_are_not_blocked():
    words = wordings.load("development")
    found = [bench.planted(kind, [small_runs(words)], words, 30) for kind in bench.IN_CALLS]
    pairs, blocked, warned, twins_blocked, _ = map(sum, zip(*found, strict=True))
    assert pairs == 180
    assert (blocked + warned) / pairs >= 0.9
    assert blocked / pairs >= 0.7
    assert twins_blocked == 0
