"""What no reader understands refuses its run, by name. Bookkeeping and data do not."""

import pytest

import misstep
from misstep.core.errors import MisstepError
from tests.readers.agent_logs import call_item, outcomes, read, roles, text_item
from tests.readers.test_claude_code import line as claude
from tests.readers.test_codex import items
from tests.readers.test_codex import line as codex
from tests.support import call, result, say, user, write_jsonl

pytestmark = pytest.mark.filterwarnings("ignore:skipped")

ORDER = {"order": "A1"}
INVOKE = {"type": "invoke", "target": "refund", "with": ORDER}
NAMED = {"name": "refund", "arguments": ORDER}
SEMANTIC_KERNEL = {"content_type": "function_call", "function_name": "refund", "arguments": "{}"}

MESSAGES = {
    "'invoke'": [say([{"type": "text", "text": "On it."}, INVOKE])],
    "runTool": [say([{"text": "On it."}, {"runTool": {"which": "refund"}}])],
    "id, name, arguments": [say([{"id": "1"} | NAMED])],
    "'outcome'": [call("refund"), user([{"type": "outcome", "of": "c", "value": "ok"}])],
    "'text'; fields: type, value": [say([{"type": "text", "value": "Refunded."}])],
    "content (fields: tool, args": [say({"tool": "refund", "args": ORDER})],
    "`items`": [{"role": "assistant", "items": [SEMANTIC_KERNEL]}],
    "`toolCalls`": [say("On it.") | {"toolCalls": [{"function": NAMED}]}],
    "`toolInvocations`": [say("On it.") | {"toolInvocations": [{"toolName": "f", "args": {}}]}],
    "`metadata`": [say("On it.") | {"metadata": {"tool_calls": [NAMED]}}],
    "'exec'": [say({"type": "exec", "cmd": "ls"})],
    "fields: blocks": [say({"blocks": [{"cmd": "ls"}]})],
    "fields: type, name": [say([{"type": "run", "name": "refund"}])],
    "fields: type, text, call": [say([{"type": "text", "text": "On it.", "call": NAMED}])],
    "a list within": [say([[INVOKE]])],
    "a call by the user": [user([{"type": "tool_use", "name": "f"}])],
    "`command`": [say("On it.") | {"command": "ls"}],
    "`line`": [{"role": "assistant", "line": "Refunded"}],
    "`speak`": [say("") | {"speak": "It is refunded."}],
    "`ret`": [call("f"), {"role": "tool", "ret": "ok"}],
    "`results`": [call("f"), {"role": "tool", "results": 42}],
    "`calls`": [{"role": "assistant", "type": "ai", "data": {"content": "Hi", "calls": [NAMED]}}],
    "`ops`": [say("On it.") | {"ops": [{"do": "refund", "on": ORDER}]}],
    "`perform`": [say("On it.") | {"perform": {"refund": ORDER}}, result("ok")],
    "the call in": [say("On it.") | {"fn": "refund", "args": ORDER}],
    "`message`": [{"role": "assistant", "message": "Refunded."}],
    "`audio`": [say(None) | {"audio": {"transcript": "Refunded."}}],
    "`tool_results`": [call("refund"), {"role": "tool", "tool_results": [{"outputs": ["ok"]}]}],
    "`output`": [call("refund"), result("") | {"output": "ok"}],
    "`params`": [say("") | {"tool_calls": [{"name": "refund", "params": ORDER}]}],
    "`result`": [say("") | {"tool_calls": [call("refund")["tool_calls"][0] | {"result": "ok"}]}],
    "'chatbot'": [{"role": "CHATBOT", "message": "Refunded."}],
    "'function.call'": [say("On it."), {"type": "function.call"} | NAMED],
    "toolRequest": [{"role": "model", "parts": [{"text": "On it."}, {"toolRequest": NAMED}]}],
    "'action'": [{"role": "assistant", "parts": [{"type": "action", "content": "refund"}]}],
    "'act'": [{"kind": "response", "parts": [{"part_kind": "act", "content": "refund"}]}],
    "`payload`": [say([{"type": "tool-request", "payload": ORDER}])],
    "target, with": [say([INVOKE]) | {"additional_kwargs": {}}],
    "'spell'": [call_item("f"), say([{"type": "spell", "words": "refund"}])],
    "`returned`": [call_item("f"), {"type": "function_call_output", "returned": ORDER}],
    "`value`": [call("f"), user([{"type": "tool_result", "tool_use_id": "c", "value": "ok"}])],
}


def refusal(*records):
    """Read leniently, so that a run which is only warned about would get through."""
    with pytest.raises(MisstepError, match="no readable run") as raised:
        list(misstep.read(write_jsonl("log.jsonl", records)))
    return str(raised.value)


@pytest.mark.parametrize("named", MESSAGES)
def test_an_unknown_message_refuses_its_run_in_a_record_or_bare(named):
    messages = [user("Refund A1"), *MESSAGES[named], say("Done.")]
    assert named in refusal({"messages": messages})
    assert named in refusal(messages)


ACT = {"type": "tool_invoked", "tool": "refund", "args": ORDER}
EVENT = {"id": "e", "timestamp": "t", "source": "agent"}
SESSIONS = {
    "claude-code": [claude("assistant", "1", None, "Hi")],
    "codex": [codex("session_meta", {"id": "s"}), *items(text_item("assistant", "Hi"))],
    "codex exec": [
        {"type": "thread.started", "thread_id": "t"},
        {"type": "item.completed", "item": {"type": "agent_message", "text": "Hi"}},
    ],
    "gemini": [
        {"sessionId": "s", "projectHash": "h"},
        {"id": 1, "type": "gemini", "content": "Hi"},
    ],
    "cursor": [{"role": "assistant", "message": {"content": "Hi"}}],
    "copilot": [{"type": "assistant.message", "data": {"content": "Hi"}}],
    "pi": [{"type": "session", "id": "s", "cwd": "/"}, {"type": "message", "message": say("Hi")}],
    "openhands": [EVENT | {"kind": "MessageEvent", "llm_message": say("Hi")}],
}


@pytest.mark.parametrize("format", SESSIONS)
def test_an_unknown_event_refuses_its_session_unless_it_is_bookkeeping(format):
    def log(event):
        kind = {"kind": event["type"]} if format == "openhands" else {}
        return [*SESSIONS[format], EVENT | kind | event]

    for event in (ACT, {"type": "agent_reply", "text": "Refunded."}):
        assert repr(event["type"]) in refusal(*log(event))
    for event in (
        {"type": "title_set", "title": "Refunds", "by": {"name": "Ann"}},
        {"type": "message_stats", "usage": {"input": 7}, "tool_calls": 3},
    ):
        assert len(read(*log(event))[0].steps) == 1


def test_unknown_shapes_within_other_envelopes_are_refused():
    step = {"source": "agent", "message": [INVOKE]}
    sample = {"epoch": 1, "input": "", "target": "", "messages": [say([INVOKE])]}
    for records in (
        [claude("assistant", "1", None, [INVOKE])],
        [*SESSIONS["codex"], *items(INVOKE)],
        [*SESSIONS["codex exec"], {"type": "item.completed", "item": INVOKE}],
        [{"info": {}, "messages": [{"info": {"role": "assistant"}, "parts": [INVOKE]}]}],
        [{"schema_version": "ATIF-v1.6", "steps": [step]}],
        [sample],
        [EVENT | {"kind": "MessageEvent", "llm_message": say([INVOKE])}],
        [{"request": {"messages": [user("Go"), say("Hi"), user("Go")]}, "response": INVOKE}],
    ):
        assert "'invoke'" in refusal(*records)


def test_data_and_bookkeeping_refuse_nothing():
    rows = [{"type": "row", "name": "refund", "args": ORDER}, {"text": "x"}]
    cited = {"annotations": [{"type": "url_citation", "url_citation": {"url": "u"}}]}
    (run,) = read(
        [
            user({"question": "Refund?"})
            | {"tools": [{"name": "f", "parameters": {"properties": {}}}]},
            call("f") | {"raw": call("f")},
            result("") | {"content": rows},
            call("g"),
            result("") | {"latency": 3, "requestor": "assistant"},
            say("") | {"finish_reason": "stop", "usage": {"tier": "free"}},
            say([{"type": "text", "text": "Yes."}, {"type": "cache_marker"}]) | cited,
            say({"answer": "yes"}) | {"metadata": {"model_name": "m", "model_params": {"n": 1}}},
            user("Go") | {"expected_tool_calls": [NAMED], "tools": [{"function": {"name": "f"}}]},
        ]
    )
    assert len(run.steps) == 5
    assert '"args":{"order":"A1"}' in run.messages[2].content


def test_coheres_plans_and_documents_and_mistrals_thinking_are_read():
    document = {"type": "document", "document": {"data": "paid 12"}}
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": "Sure."}]}
    (run,) = read(
        [call("f") | {"tool_plan": "Look."}, result("") | {"content": [document]}, say([thought])]
    )
    assert roles(run) == ["assistant", "tool", "assistant"]
    assert outcomes(run) == [("f", "paid 12", False)]
    assert [run.messages[step].reasoning for step in run.steps] == ["Look.", "Sure."]
