import misstep
from misstep.core.trajectory import logged_messages
from misstep.judges.llm.transcript import entries
from misstep.labelling.records import run_digest
from misstep.masking import Masker
from tests.readers.test_formats import pairs, read


def content(role, *parts):
    return {"role": role, "parts": [{"text": p} if isinstance(p, str) else p for p in parts]}


def calls(name, **args):
    return {"functionCall": {"name": name, "args": args}}


def answers(name, **response):
    return {"function_response": {"name": name, "response": response}, "text": None}


def test_results_pair_by_name_and_order_and_schemas_become_json_schema():
    schema = {"type": "OBJECT", "properties": {"type": {"type": "STRING", "nullable": True}}}
    picture = {"inlineData": {"mimeType": "image/png", "data": "AAAA"}}
    (run,) = read(
        {
            "systemInstruction": {"parts": [{"text": "Be brief."}]},
            "tools": [
                {"functionDeclarations": [{"name": "a", "parameters": schema}]},
                {"googleSearch": {}},
            ],
            "contents": [
                content("user", "See", picture),
                content("model", {"text": "Hmm.", "thought": True}, *map(calls, "aba")),
                content(
                    "user", answers("b", error="No"), answers("a", output="1"), answers("a", n=2)
                ),
            ],
        }
    )
    assert [each.content for each in run.messages[:2]] == ["Be brief.", "See\n[image: image/png]"]
    assert (run.messages[2].reasoning, run.messages[2].source) == ("Hmm.", "contents[1]")
    assert list(pairs(run)) == [("b", '{"error":"No"}'), ("a", "1"), ("a", '{"n":2}')]
    assert [each.is_error for each in run.messages[3:]] == [True, None, None]
    assert [tool.function.name for tool in run.tools] == ["a", "google_search"]
    assert run.tools[0].function.parameters == {
        "type": "object",
        "properties": {"type": {"type": ["string", "null"]}},
    }


def test_hosted_code_is_a_call_with_its_outcome():
    code = {"executableCode": {"code": "1/0"}}
    outcome = {"codeExecutionResult": {"outcome": "OUTCOME_FAILED", "output": "Oops"}}
    (run,) = read([content("user", "Run it"), content("model", code, outcome)])
    assert list(pairs(run)) == [("code_execution", "Oops")]
    assert run.messages[-1].is_error


def test_logged_calls_are_one_run_without_their_headers():
    def logged(history, reply):
        request = {"headers": {"x-goog-api-key": "secret"}, "body": {"contents": history}}
        return {"request": request, "response": {"candidates": [{"content": reply}]}}

    history = [content("user", "Hi"), content("model", calls("a")), content("user", answers("a"))]
    (run,) = read(logged(history[:1], history[1]), logged(history, content("model", "Done")))
    assert [run.messages[step].source for step in run.steps] == ["line 1", "line 2"]
    assert "secret" not in str(run)


def test_adk_events_name_their_authors_and_streamed_pieces_are_left_out():
    def event(id, author, said, **fields):
        return {"id": id, "invocationId": "i", "author": author, "content": said} | fields

    events = [
        event("1", "user", content("user", "Hi")),
        event("2", "desk", content("model", calls("transfer"))),
        event("3", "desk", content("user", answers("transfer", result="ok"))),
        event("4", "desk", None),
        event("5", "clerk", content("model", "Hel"), partial=True),
        event("6", "clerk", content("model", "Hello")),
    ]
    (run,) = read({"id": "s", "appName": "shop", "state": {"pin": 1}, "events": events})
    steps = [run.messages[step] for step in run.steps]
    assert [(each.name, each.source) for each in steps] == [
        ("desk", "event 2"),
        ("clerk", "event 6"),
    ]
    assert list(pairs(run)) == [("transfer", "ok")]
    assert (run.record_id, run.meta["state"]) == ("s", {"pin": 1})
    assert [logged_messages(each) for each in read(events, events)] == [logged_messages(run)] * 2


def test_a_cli_session_reads_the_same_as_a_document_and_as_lines():
    output = {"functionResponse": {"id": "c", "response": {"output": "Output: no\nExit Code: 2"}}}
    ran = {"id": "c", "name": "run_shell_command", "args": {}, "result": [output]}
    thought = {"subject": "Plan", "description": "List."}
    header = {"sessionId": "s", "projectHash": "p"}
    request = {"id": "u", "type": "user", "content": [{"text": "List"}]}
    notice = {"id": "n", "type": "info", "content": "Update available"}
    begun = {"id": "g", "type": "gemini", "content": "", "thoughts": [thought]}
    step = begun | {"toolCalls": [ran | {"status": "success"}]}
    echo = {"id": "e", "type": "user", "content": [output]}
    (whole,) = read(header | {"messages": [request, notice, step]})
    (lines,) = read(header, request, {"$set": {"summary": "x"}}, notice, begun, step, echo)
    assert whole.messages == lines.messages
    assert [each.role for each in whole.messages] == ["user", "assistant", "tool"]
    assert (whole.messages[1].reasoning, whole.messages[2].is_error) == ("Plan: List.", True)


def test_adk_state_is_shown_as_it_stood_before_each_step():
    def event(author, said, **change):
        return {"author": author, "content": said, "actions": {"stateDelta": change}}

    def refund(order):
        return content("model", {"functionCall": {"name": "refund", "args": {"order_id": order}}})

    done = content("user", answers("refund", result="ok"))
    events = [event("user", content("user", "Refund my orders"))]
    events += [event("desk", refund("ORD-11111")), event("desk", done, next="ORD-22222")]
    events += [event("desk", refund("ORD-22222")), event("desk", done)]
    events += [event("desk", refund("ORD-33333")), event("desk", None, next="ORD-33333")]
    state = {"first": "ORD-11111", "next": "ORD-33333"}
    (run,) = read({"appName": "shop", "state": state, "events": events})
    shown = {step: run.messages[step].session_state for step in run.steps}
    assert shown == {1: '{"first":"ORD-11111"}', 3: '{"next":"ORD-22222"}', 5: None}
    assert "first: " in entries(run.messages)[1].body
    (verdict,) = misstep.grade([run])
    assert [step for step, label in verdict.step_labels.items() if label == -1] == [5]
    assert read(run.to_dict())[0].messages == run.messages
    (stateless,) = read({"appName": "shop", "events": [each | {"actions": {}} for each in events]})
    assert (run.record_id, run_digest(run)) == (stateless.record_id, run_digest(stateless))


def test_a_secret_in_adk_state_reaches_no_model():
    key = "ghp_" + "a1B2c3D4e5F6" * 3
    events = [{"author": "desk", "content": content("model", "Hi")}]
    (run,) = read({"appName": "shop", "state": {"key": key}, "events": events})
    assert key in run.messages[0].session_state
    assert key not in Masker().run(run).messages[0].session_state
