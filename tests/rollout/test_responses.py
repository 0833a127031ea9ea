"""OpenAI's current models, which call tools only through the Responses API, by plain names."""

import json
import re
from pathlib import Path

import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openai.types.responses import FunctionToolParam, Response
from pydantic import TypeAdapter

from misstep.core.trajectory import FunctionDefinition, Tool
from misstep.models.backends import load_backend
from misstep.models.chat import BadReplyError, Ending, Settings
from misstep.models.meter import Meter
from misstep.models.tool_names import with_safe_names
from tests.loopback import Loopback, Reply
from tests.models.asking import connect, error, question, run
from tests.rollout.running import REFUND, results, roll, rollouts
from tests.support import write_jsonl

pytestmark = pytest.mark.slow

NAME = re.compile("[A-Za-z0-9_-]{1,64}")
NO_TOOLS = error(
    400,
    "Function tools with reasoning_effort are not supported for m in /v1/chat/completions. To use "
    "function tools, use /v1/responses or set reasoning_effort to 'none'.",
    param="reasoning_effort",
)
THOUGHT = {
    "type": "reasoning",
    "id": "rs_1",
    "summary": [{"type": "summary_text", "text": "Refund it."}],
    "encrypted_content": "SEALED",
}
CALL = {
    "type": "function_call",
    "id": "fc_1",
    "call_id": "call_1",
    "name": REFUND[0],
    "arguments": json.dumps(REFUND[1], separators=(",", ":")),
}


def said(text, phase="final_answer"):
    part = {"type": "output_text", "text": text, "annotations": []}
    fields = {"id": "msg_1", "role": "assistant", "status": "completed", "phase": phase}
    return {"type": "message", "content": [part], **fields}


def response(*output, **fields):
    details = {
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 1000},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    usage = {"input_tokens": 1000, "output_tokens": 10, "total_tokens": 1010, **details}
    body = {"id": "resp_1", "object": "response", "created_at": 0, "model": "m", "error": None}
    body |= {"tools": [], "tool_choice": "auto", "parallel_tool_calls": True}
    body |= {"status": "completed", "output": output, "usage": usage, **fields}
    Response.model_validate(body)
    return Reply(body=body)


def current_model(*replies):
    left = iter(replies)
    return Loopback(lambda request: next(left) if "/responses" in request.path else NO_TOOLS)


def with_tools(*names):
    return question(tools=tuple(Tool(FunctionDefinition(name)) for name in names))


def test_a_rollout_moves_to_responses_keeps_its_effort_and_gives_reasoning_back():
    step = [THOUGHT, said("One moment.", "commentary"), CALL]
    with current_model(response(*step), response(said("Done."))) as server:
        done = roll(server, "--reasoning-effort", "high", "--max-tokens", "900")
        *_, body = bodies = [request.body for request in server.requests]
        server.script = response()
        openai.OpenAI(base_url=server.url, api_key="made-up").responses.create(**body)
    assert (len(bodies), "refuses" in done.stderr) == (3, False)
    assert (server.requests[-1].path, server.requests[-1].body) == (server.requests[2].path, body)
    assert TypeAdapter(list[FunctionToolParam]).validate_python(body["tools"]) == body["tools"]
    _, *back, answer = body["input"]
    assert (back, answer["type"], answer["call_id"]) == (step, "function_call_output", "call_1")
    assert (body["reasoning"], body["max_output_tokens"]) == ({"effort": "high"}, 900)
    assert (body["store"], body["include"]) == (False, ["reasoning.encrypted_content"])
    [made] = rollouts()
    assert (made["final_label"], made["messages"][2]["reasoning"]) == (1, "Refund it.")
    assert "SEALED" not in Path("out/rollouts.jsonl").read_text()


@pytest.mark.parametrize(
    ("first", "then"),
    [
        (error(404, "Not Found"), "/v1/chat/completions"),
        (error(401, "Missing scopes: api.responses.write"), "/v1/chat/completions"),
        (error(400, "Encrypted content is not supported here.", param="include"), "/v1/responses"),
        (error(400, "Unsupported parameter: 'temperature'", param="temperature"), "/v1/responses"),
    ],
)
def test_openai_itself_is_asked_through_responses_first(first, then):
    with Loopback([first, "Done."]) as server:
        backend = load_backend("openai:m", Settings(server.url, temperature=1))
        backend.endpoint.host = "api.openai.com"  # Calls still go to the loopback's address.
        backend.endpoint.key = "made-up"
        reply = run(backend.connection, backend.send(with_tools("a"), None))
    assert [request.path for request in server.requests] == ["/v1/responses", then]
    assert reply.ending is Ending.COMPLETE


def test_a_gateway_with_chat_alone_passes_on_why_the_tools_were_refused():
    with current_model(error(404, "Not Found")) as server:
        assert "set reasoning_effort to 'none'" in roll(server, status=3).stderr


def cut(reason):
    return response(THOUGHT, CALL, status="incomplete", incomplete_details={"reason": reason})


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (cut("max_output_tokens"), "cut off"),
        (cut("content_filter"), "refusal"),
        (cut("reasoning_deadline_exceeded"), "not end normally"),
        (response(said("") | {"content": [{"type": "refusal", "refusal": "No"}]}), "refusal: No"),
    ],
)
def test_an_incomplete_response_is_paid_for_and_is_no_step(reply, words):
    with current_model(reply) as server:
        client = connect(server, meter=(meter := Meter()))
        with pytest.raises(BadReplyError, match=words):
            run(client, client.sample(with_tools("a")))
    assert (meter.input_tokens, meter.output_tokens) == (1000, 10)


ODD_NAMES = ["files.read", "files_read", "x" * 70 + ".a", "x" * 70 + "_a"]
SERVER = f"""
from mcp.server.mcpserver import MCPServer

class Odd:
    def __init__(self, task):
        self.mcp = MCPServer("odd")
        for name in {ODD_NAMES}:
            self.mcp.add_tool((lambda name: lambda: name)(name), name=name, description="A tool.")
"""


@pytest.mark.parametrize("api", ["chat", "responses", "anthropic"])
def test_mcp_names_are_changed_on_the_wire_only(api):
    def script(request):
        body = request.body
        if api == "responses" and "input" not in body:
            return NO_TOOLS
        if not all(map(NAME.fullmatch, re.findall(r'"name": "(.*?)"', json.dumps(body)))):
            return error(400, "Invalid 'name': string does not match pattern.")
        is_first = len(json.dumps(body.get("input") or body["messages"])) < 200
        names = [tool.get("function", tool)["name"] for tool in body["tools"]] + ["no.such"]
        if api != "responses":
            return Reply(calls=[(name, {}) for name in names]) if is_first else "Done."
        calls = [CALL | {"name": name, "call_id": name, "arguments": "{}"} for name in names]
        return response(*calls) if is_first else response(said("Done."))

    Path("odd.py").write_text(SERVER)
    tasks = write_jsonl("tasks.jsonl", [{"task_id": "t", "prompt": "Go."}])
    model = "anthropic:m" if api == "anthropic" else "openai:m"
    with Loopback(script) as server:
        roll(server, "--tasks", tasks, model=model, environment="odd.py:Odd")
    [made] = rollouts()
    called = [call["function"]["name"] for call in made["messages"][1]["tool_calls"]]
    assert called == [*ODD_NAMES, "no.such"]
    assert [tool["function"]["name"] for tool in made["tools"]] == ODD_NAMES
    assert results(made)[:4] == [(name, False) for name in ODD_NAMES]


@given(st.sets(st.builds(str.__mul__, st.text("a._é", max_size=3), st.sampled_from([1, 32, 65]))))
def test_any_names_become_distinct_plain_ones_and_plain_ones_stay(names):
    sent, real = with_safe_names(with_tools(*names))
    safe = [tool.function.name for tool in sent.tools]
    assert all(map(NAME.fullmatch, safe))
    assert [real[name] for name in safe] == list(names)
    assert set(filter(NAME.fullmatch, names)) == {name for name in safe if real[name] == name}
