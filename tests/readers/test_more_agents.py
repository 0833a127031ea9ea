"""Bedrock Converse, Cursor, opencode, Copilot CLI and pi, and forked sessions."""

import pytest

import misstep
from tests.readers.agent_logs import outcomes, read, roles, said, text_item
from tests.readers.test_claude_code import line as claude
from tests.support import read_jsonl, say, user


def steps(run):
    return [run.messages[step].content for step in run.steps]


def test_logs_that_were_misread_give_their_counts(data):
    for entry in read_jsonl(data / "reported/expected.jsonl"):
        if entry["path"] not in ("langfuse-agno.json", "smolagents-spans.json"):
            (run,) = misstep.read(data / "reported" / entry["path"], strict=True)
            counts = (len(run.steps), len(outcomes(run)))
            assert counts == (entry["assistant_steps"], entry["tool_calls"]), entry["path"]


def test_bedrock_blocks_tools_and_the_logged_reply():
    def use(id):
        return {"toolUse": {"toolUseId": id, "name": id, "input": {"n": 1}}}

    def answer(id, block, status):
        return {"toolResult": {"toolUseId": id, "content": [block], "status": status}}

    cache = {"cachePoint": {"type": "default"}}
    image = {"image": {"format": "png", "source": {"bytes": "AAAA"}}}
    spec = {"toolSpec": {"name": "a", "inputSchema": {"json": {"type": "object"}}}}
    request = {
        "system": [{"text": "Be brief."}, cache],
        "toolConfig": {"tools": [spec, cache]},
        "messages": [
            user([{"guardContent": {"text": {"text": "Look"}}}, image]),
            say([{"reasoningContent": {"reasoningText": {"text": "Hm."}}}, use("a"), use("b")]),
            user([answer("b", {"text": "no"}, "error"), answer("a", {"json": [1]}, "success")]),
        ],
    }
    response = {"output": {"message": say([{"citationsContent": {"content": [{"text": "One."}]}}])}}
    for record in (
        {"request": request, "response": response},
        {"input": {"inputBodyJson": request}, "output": {"outputBodyJson": response}},
    ):
        (run,) = read(record)
        assert said(run)[:2] == [("system", "Be brief."), ("user", "Look\n[image: png]")]
        assert (steps(run), run.messages[2].reasoning) == (["", "One."], "Hm.")
        assert outcomes(run) == [("a", "[1]", False), ("b", "no", True)]
        assert [tool.function.parameters for tool in run.tools] == [{"type": "object"}]


def test_cursors_transcripts_have_calls_with_no_results():
    def reads(path):
        use = {"type": "tool_use", "name": "Read", "input": {"path": path}}
        return {"role": "assistant", "message": {"content": [use]}}

    (run,) = read(
        {"role": "user", "message": {"content": "<user_query>\nRead index.md\n</user_query>"}},
        {"role": "assistant", "message": {"content": [{"type": "tool_use", "name": "LS"}]}},
        reads("index.md"),
        {"type": "turn_ended", "status": "error", "error": "Aborted"},
    )
    assert said(run)[::3] == [("user", "Read index.md"), ("system", "[The turn failed: Aborted]")]
    assert outcomes(run) == [("LS", None, False), ("Read", None, False)]


def test_cursors_stream_joins_pieces_and_parallel_calls_into_one_step():
    def event(type, **fields):
        return {"type": type, "session_id": "s"} | fields

    def tool(subtype, name, **fields):
        given = {f"{name}ToolCall": {"args": {}} | fields}
        return event("tool_call", subtype=subtype, call_id=name, tool_call=given)

    (run,) = read(
        event("system", subtype="init", apiKeySource="login"),
        event("user", message=user("Go")),
        event("thinking", subtype="delta", text="Hm."),
        *(event("assistant", message=say(piece), timestamp_ms=1) for piece in ("Look", "ing")),
        event("assistant", message=say("Looking"), timestamp_ms=2, model_call_id="m"),
        *(tool("started", name) for name in ("read", "shell")),
        tool("completed", "shell", result={"failure": {"exitCode": 1}}),
        tool("completed", "read", result={"success": "text"}),
        event("assistant", message=say("Done")),
        event("result", subtype="success", result="Done"),
    )
    assert (run.record_id, steps(run), run.messages[1].reasoning) == (
        "s",
        ["Looking", "Done"],
        "Hm.",
    )
    assert outcomes(run) == [("read", "text", False), ("shell", '{"failure":{"exitCode":1}}', True)]


def test_opencode_counts_only_the_models_own_steps():
    def stored(role, *parts, at=20, **info):
        return {"info": {"role": role, "time": {"created": at}} | info, "parts": parts}

    def text(words, **more):
        return {"type": "text", "text": words} | more

    def tool(name, status, **state):
        return {"type": "tool", "tool": name, "callID": name, "state": {"status": status} | state}

    start = {"type": "step-start"}
    messages = [
        stored("assistant", text("Copied"), at=5),
        stored("user", text("Go"), {"type": "file", "mime": "image/png", "url": "data:,"}),
        stored(
            "assistant",
            *(start, {"type": "reasoning", "text": "Hm."}, tool("edit", "error", error="no")),
            tool("bash", "completed", output="1 failed", metadata={"exit": 1}),
            *({"type": "patch", "files": ["a"]}, start, text("Next"), tool("read", "running")),
        ),
        stored("user", {"type": "compaction"}),
        stored("assistant", text("So far"), summary=True),
        stored("user", text("The following tool was executed by the user", synthetic=True)),
        stored("assistant", tool("ls", "completed", output="a")),
        stored("assistant", error={"name": "APIError", "data": {"message": "Overloaded"}}),
    ]
    (run,) = read(
        {"info": {"id": "s", "parentID": "p", "time": {"created": 10}}, "messages": messages}
    )
    assert (run.record_id, run.parent_id, steps(run)) == ("s", "p", ["", "Next"])
    assert outcomes(run) == [
        ("edit", "no", True),
        ("bash", "1 failed", True),
        ("read", None, False),
    ]
    assert said(run)[1] == ("user", "Go\n[image: image/png]")
    assert said(run)[-1] == ("system", "[The turn failed: Overloaded]")
    assert run.messages[2].reasoning == "Hm."


@pytest.mark.parametrize("legacy", [False, True])
def test_copilot_keeps_a_sub_agent_and_the_users_commands_apart(legacy):
    def event(type, **data):
        return {"type": type, "data": data}

    def inner(type, **data):
        if legacy:
            return event(type, parentToolCallId="task", **data)
        return event(type, **data) | {"agentId": "x"}

    def request(name, **arguments):
        return {"toolCallId": name, "name": name, "arguments": arguments}

    done, exited = "tool.execution_complete", "<exited with exit code 2>"
    main, helper = read(
        event("session.start", sessionId="s"),
        event("user.message", content="Go"),
        event("assistant.reasoning", content="Hm."),
        event("assistant.message", toolRequests=[request("task", prompt="Look"), request("bash")]),
        event("tool.execution_start", toolCallId="bash", toolName="bash", arguments={}),
        inner("subagent.started", toolCallId="task"),
        inner("assistant.message", content="Seen"),
        event(done, toolCallId="bash", success=True, result={"content": exited}),
        event(done, toolCallId="task", success=False, error={"message": "Denied"}),
        event("tool.user_requested", toolCallId="u", toolName="bash", arguments={"command": "ls"}),
        event("tool.execution_start", toolCallId="u", toolName="bash"),
        event(done, toolCallId="u", success=True, result={"content": "a.py"}),
        event("session.compaction_complete", summaryContent="So far"),
    )
    assert roles(main) == ["user", "assistant", "tool", "tool", "system", "system", "system"]
    assert outcomes(main) == [("task", "Denied", True), ("bash", exited, True)]
    assert main.messages[1].reasoning == "Hm."
    assert (helper.record_id, helper.parent_id) == ("s/agent-task", "s")
    assert said(helper) == [("user", "Look"), ("assistant", "Seen")]


def test_pi_follows_its_tree_and_sets_a_forks_copies_aside():
    def entry(id, parent, message, day=3):
        links = {"id": id, "parentId": parent, "timestamp": f"2026-01-0{day}"}
        return {"type": "message", "message": message} | links

    use = {"type": "toolCall", "id": "c", "name": "bash", "arguments": {"command": "ls"}}
    failed = {"role": "toolResult", "toolCallId": "c", "content": "no", "isError": True}
    main, left = read(
        {"type": "session", "id": "s", "cwd": "/", "timestamp": "2026-01-02", "parentSession": "p"},
        entry("0", None, say("Copied"), day=1),
        entry("1", "0", user("Go")),
        entry("2", "1", say("Wrong way")),
        entry("3", "1", None) | {"type": "branch_summary", "summary": "It failed."},
        entry("4", "3", say([{"type": "thinking", "thinking": "Hm."}, use])),
        entry("5", "4", failed),
        entry("6", "5", {"role": "bashExecution", "command": "pwd", "output": "/"}),
        entry("7", "6", say([]) | {"stopReason": "error", "errorMessage": "Overloaded"}),
        entry("8", "7", say("Sent") | {"model": "delivery-mirror"}),
    )
    assert roles(main) == ["system", "user", "system", "assistant", "tool", *["system"] * 3]
    assert (outcomes(main), main.messages[3].reasoning) == ([("bash", "no", True)], "Hm.")
    assert (left.record_id, left.parent_id, steps(left)) == ("s/rewind-2", "s", ["Wrong way"])
    assert ("user", "Go") in said(left)


def test_a_claude_code_fork_keeps_its_origins_steps_as_context():
    copied = {"forkedFrom": {"sessionId": "origin"}}
    (run,) = read(
        claude("user", "1", None, "Go", **copied),
        claude("assistant", "2", "1", "Theirs", **copied),
        claude("user", "3", "2", "More"),
        claude("assistant", "4", "3", "Mine"),
    )
    assert (run.steps, run.meta["forked_from_id"]) == ([3], "origin")
    assert said(run)[1] == ("system", "[Earlier step] Theirs")


@pytest.mark.parametrize("sign", ["turn ids", "stamps", "ordinals"])
def test_a_codex_fork_keeps_its_origins_steps_as_context(sign):
    def uuid(second):
        return f"00000000-{second * 1000:04x}-7000-8000-000000000000"

    def turn(second, words):
        started = {"type": "task_started", "turn_id": uuid(second) if sign == "turn ids" else None}
        return [("event_msg", started), ("response_item", text_item("assistant", words))]

    header = {"id": uuid(10), "forked_from_id": "origin"}
    if sign == "ordinals":
        header["subagent_history_start_ordinal"] = 5
    origin = ("session_meta", {"id": "origin"})
    lines = [("session_meta", header), origin, *turn(1, "Theirs"), origin, *turn(20, "Mine")]
    late = 20 if sign == "stamps" else 10
    (run,) = read(
        *(
            {"type": type, "payload": payload, "ordinal": at}
            | {"timestamp": f"1970-01-01T00:00:{late if at >= 5 else 10}Z"}
            for at, (type, payload) in enumerate(lines)
        )
    )
    assert said(run) == [("system", "[Earlier step] Theirs"), ("assistant", "Mine")]
