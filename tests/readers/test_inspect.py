import json

import pytest

import misstep
from tests.readers.saved import zipfile
from tests.readers.test_formats import pairs, read
from tests.support import say, user

HEADER = {"version": 2, "eval": {"task": "sums", "model": "m"}}


def calling(name, id="c", **arguments):
    calls = [{"id": id, "function": name, "arguments": arguments}]
    return say("") | {"tool_calls": calls, "source": "generate"}


def answer(name, text, id="c", **fields):
    return {"role": "tool", "tool_call_id": id, "function": name, "content": text} | fields


def sample(*messages, **fields):
    return {"id": 7, "epoch": 1, "input": "", "target": "4", "messages": messages} | fields


def span(id, kind, parent=None):
    return {"event": "span_begin", "id": id, "type": kind, "name": id, "parent_id": parent}


def model(span_id, reply, *history, tools=(), **fields):
    output = {"choices": [{"message": reply}]}
    listed = [{"name": name} for name in tools]
    event = {"event": "model", "span_id": span_id, "input": history, "tools": listed}
    return event | {"output": output} | fields


def log(*samples):
    return HEADER | {"samples": samples}


def test_a_sample_keeps_errors_reasoning_and_attachments_and_hides_its_target():
    thinking = [
        {"type": "reasoning", "reasoning": "Add."},
        {"type": "reasoning", "reasoning": "ciphertext", "redacted": True},
        {"type": "text", "text": "4"},
    ]
    (run,) = read(
        log(
            sample(
                user([{"type": "image", "image": "attachment://a"}]),
                calling("add", x="attachment://b"),
                answer("add", "", error={"type": "timeout", "message": "Too slow"}),
                say(thinking),
                attachments={"a": "data:image/png;base64,AAAA", "b": "2+2"},
                scores={"match": {"value": "C", "explanation": "It is 4"}},
            )
        )
    )
    assert (run.record_id, run.task_id, run.final_label) == ("sums:7:m:1", "sums:7", 1)
    assert [each.content for each in run.messages] == ["[image: image/png]", "", "Too slow", "4"]
    assert run.messages[1].tool_calls[0].function.arguments == '{"x":"2+2"}'
    assert run.messages[1].source == "messages[1]"
    assert run.messages[2].is_error
    assert run.messages[3].reasoning == "Add."
    assert run.reference == {"target": "4"}


@pytest.mark.parametrize(
    ("values", "outcome"),
    [(["I"], -1), ([True, "C"], 1), (["P"], -1), (["C", "I"], None), ([{"a": 1}], None)],
)
def test_an_outcome_needs_scorers_that_agree_on_pass_or_fail(values, outcome):
    scores = {str(number): {"value": value} for number, value in enumerate(values)}
    (run,) = read(log(sample(say("4"), scores=scores)))
    assert run.final_label == outcome


def test_an_agent_used_as_a_tool_is_a_run_but_a_grader_is_not():
    ask, done = calling("helper"), say("4")
    look = calling("look", id="d")
    events = [
        span("main", "agent"),
        model("main", ask, tools=["helper"]),
        span("call", "tool", "main"),
        model("call", say("A tool's own summary"), tools=["unseen"]),
        span("helper", "agent", "call"),
        model("helper", look, tools=["look"]),
        model("helper", say("Four"), input_refs=[[0, 3]]),
        model("main", done),
        span("scorers", "scorers"),
        span("grader", "agent", "scorers"),
        model("grader", say("GRADE: C"), tools=["grade"]),
    ]
    pool = [user("Find it"), look, answer("look", "2+2=4", id="d")]
    messages = (user("2+2?"), ask, answer("helper", "Four"), done)
    main, helper = read(log(sample(*messages, events=events, events_data={"messages": pool})))
    assert [tool.function.name for tool in main.tools] == ["helper"]
    assert (helper.parent_id, helper.meta["agent"]) == (main.record_id, "helper")
    assert list(pairs(helper)) == [("look", "2+2=4")]
    assert helper.messages[-1].source == "events[6]"


def test_a_sample_cut_short_is_read_from_its_events():
    events = [model(None, say("4"), user("2+2?"))]
    (run,) = read(log(sample(user("2+2?"), events=events, error={"message": "Cancelled"})))
    assert [each.content for each in run.messages] == ["2+2?", "4"]


def test_a_hosted_tool_has_a_call_and_a_result():
    used = {"type": "tool_use", "id": "w", "name": "search", "arguments": "{}", "result": "Found"}
    (run,) = read(log(sample(say([used, {"type": "text", "text": "4"}]))))
    assert list(pairs(run)) == [("search", "Found")]


@pytest.mark.parametrize(
    ("header", "packing"),
    [("header.json", zipfile.ZIP_ZSTANDARD), ("_journal/start.json", zipfile.ZIP_DEFLATED)],
)
def test_an_archive_finished_or_not_reads_as_the_json_log_does(header, packing):
    samples = [sample(user("2+2?"), say("4")), sample(user("2+2?"), say("5"), epoch=2)]
    with zipfile.ZipFile("log.eval", "w", packing) as archive:
        archive.writestr(header, json.dumps(HEADER))
        for each in samples:
            archive.writestr(f"samples/7_epoch_{each['epoch']}.json", json.dumps(each))
        archive.writestr("summaries.json", json.dumps(samples))
    assert [run.for_judge() for run in misstep.read("log.eval", strict=True)] == [
        run.for_judge() for run in read(log(*samples))
    ]


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (HEADER, "holds no samples"),
        (log(sample(user("2+2?"), error={"message": "No sandbox"})), "first step: No sandbox"),
    ],
)
def test_a_log_with_no_steps_says_why(record, message):
    with pytest.raises(misstep.MisstepError, match=message):
        read(record)


@pytest.mark.parametrize(
    ("value", "outcome"), [("1", 1), (" 1,0", 1), ("True", 1), ("0.0", -1), ("7", None)]
)
def test_a_reward_may_be_text(value, outcome):
    scored = log(sample(say("4"), scores={"match": {"value": value}}))
    runs = read(scored, {"messages": [say("4")], "reward": value})
    assert [run.final_label for run in runs] == [outcome] * 2
