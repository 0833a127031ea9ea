"""Traces that hide their calls, only look like model calls, or leave pairing in doubt."""

import json

import pytest

import misstep
from misstep.core.errors import MisstepError
from misstep.judges.llm.transcript import entries
from tests.readers.spans import ANSWER, ASK, LOOK, WHOLE, model, read, span, told, tool, two_calls
from tests.support import cli, read_jsonl, say, user, write_jsonl


@pytest.mark.parametrize("name", ["langfuse-agno.json", "smolagents-spans.json"])
def test_real_traces_keep_their_calls(data, name):
    (right,) = (e for e in read_jsonl(data / "reported/expected.jsonl") if e["path"] == name)
    (run,) = misstep.read(data / "reported" / name, strict=True)
    calls = sum(len(message.tool_calls) for message in run.messages)
    results = sum(message.role == "tool" for message in run.messages)
    assert (len(run.steps), calls, results) == (
        right["assistant_steps"],
        *[right["tool_calls"]] * 2,
    )


def raw(at, sent, received, **fields):
    given = {"input.value": sent, "output.value": received}
    texts = {key: v if isinstance(v, str) else json.dumps(v) for key, v in given.items()}
    return span(at, {"openinference.span.kind": "LLM"} | texts, **fields)


def test_a_layer_that_flattens_the_call_gives_way_to_one_that_does_not():
    flat = [raw(2, "user: Where?", "None", parent=1), raw(6, "user: ?\ntool: x", "It", parent=5)]
    (run,) = read(*two_calls(), *flat)
    assert told(run) == WHOLE


@pytest.mark.parametrize("code", ["<code>\nlook(7)\n", "```py\nlook(7)\n```<end_code>"])
@pytest.mark.parametrize("sign", ["step", "tool", "echo"])
def test_code_is_a_call_once_the_trace_shows_that_it_ran(code, sign):
    step = say(f"I look.\n{code}")
    echo = {"role": "tool-call", "content": "Calling tools:\n[{'name': 'python_interpreter'}]"}
    seen = {"role": "tool-response", "content": "Observation: Leeds"}
    action = {"input.value": '{"memory_step": ""}', "output.value": "Leeds"}
    signs = {
        "step": span(1, action, name="Step 1", until=4),
        "tool": tool(3, "look", [7], "Leeds"),
        "echo": model(5, [ASK, step, echo, seen], ANSWER),
    }
    (run,) = read(model(2, [ASK], step, parent=1), signs[sign])
    assert told(run)[1] == ("assistant", 'I look.python_interpreter{"code":"look(7)"}')
    assert (run.messages[2].role, run.messages[2].content[-5:]) == ("tool", "Leeds")
    assert told(read(model(2, [ASK], step))[0])[1] == ("assistant", step["content"])


@pytest.mark.parametrize(
    ("sent", "received", "shape"),
    [
        ({"history": [{"speaker": "user", "says": "Hi"}]}, "Hello", "input .* speaker, says"),
        ({"messages": ["role='user' content='Hi'", "role='tool'"]}, "Hello", "Python objects"),
        ("user: Hi\nassistant: None\ntool: 3", "Hello", "flattened"),
        ("Hi", {"reply": {"toolInvocations": [{"tool": "look"}]}}, "fields: reply"),
        ("Hi", {"text": "", "do": {"fn": "look", "args": {}}, "finish_reason": "x"}, "text, do"),
        ("Hi", "ModelResponse(id='1', choices=[Choices(index=0)])", "Python objects"),
    ],
)
def test_a_payload_of_an_unknown_shape_is_refused_by_name(sent, received, shape):
    with pytest.raises(MisstepError, match=f"span s1: .*{shape}"):
        read(raw(1, sent, received))


def test_a_structured_answer_is_still_an_answer():
    answer = {"staff": [{"role": "nurse"}], "tool_calls_made": 0}
    assert json.loads(read(raw(1, "Who?", answer))[0].messages[1].content) == answer


@pytest.mark.parametrize(
    "own",
    [
        {},
        {"http.request.method": "POST", "gen_ai.system": "openai"},
        {"http.route": "/chat", "gen_ai.usage.input_tokens": 9},
        {"db.system": "postgresql", "gen_ai.operation.name": "chat"},
    ],
)
def test_a_span_that_only_names_a_model_is_no_call(own):
    copied = own | {"gen_ai.request.model": "m"}
    others = [span(2, copied, parent=1), span(8, copied), span(9, copied, trace="other")]
    assert [told(run) for run in read(*two_calls(), *others)] == [WHOLE]


def parallel(*orders):
    calls = [
        {"id": f"c{order}", "function": {"name": "refund", "arguments": f'{{"order": {order}}}'}}
        for order in orders
    ]
    return LOOK | {"tool_calls": calls}


@pytest.mark.parametrize(
    ("ids", "arguments", "guessed"),
    [(False, False, True), (True, False, None), (False, True, None)],
)
def test_spans_that_fit_several_calls_are_flagged(ids, arguments, guessed):
    ran = [
        tool(at, "refund", {"order": n} if arguments else None, f"r{n}", f"c{n}" if ids else None)
        for at, n in ((3, 8), (4, 7))
    ]
    (run,) = read(model(1, [ASK], parallel(7, 8)), *ran)
    assert [each.guessed for each in run.messages[2:]] == [guessed] * 2


def test_a_guess_is_told_and_is_no_proof():
    def run(*ids):
        texts = ("Error: order is already refunded", "Refunded")
        results = [
            {"role": "tool", "content": text, "tool_call_id": id}
            for text, id in zip(texts, ids, strict=True)
        ]
        again = [parallel(7), results[0] | {"tool_call_id": "c7"}]
        return {"messages": [user("Refund 7 and 8"), parallel(7, 8), *results, *again * 2]}

    certain, guessed = read(run("c7", "c8"), run(None, None))
    assert ["guess" in entries(each.messages)[2].header for each in (certain, guessed)] == [0, 1]
    sure, unsure = misstep.grade([certain, guessed])
    assert (sure.steps[1].category, unsure.step_labels[1]) == ("tool_failure", 1)
    assert read(guessed.to_dict())[0].messages == guessed.messages
    done = cli("convert", write_jsonl("log.jsonl", [run("c7", "c8"), run(None, None)]))
    assert "by guess, for want of call ids (the first is at log.jsonl:2): 1" in done.stderr


def test_a_guess_makes_no_true_claim_false():
    done = {"role": "tool", "content": "Refunded"}
    messages = [user("Refund 7 and 8"), parallel(7, 8), done, done, say("I have refunded both.")]
    assert misstep.grade([messages])[0].first_error is None
