"""What each service needs to be given back."""

from pathlib import Path

from tests.loopback import Loopback, Reply
from tests.rollout.running import REFUND, roll, rollouts


def test_anthropic_gets_its_thinking_back_and_all_results_in_one_message():
    blocks = [
        {"type": "thinking", "thinking": "Refund it.", "signature": "SIGNED"},
        {"type": "tool_use", "id": "a", "name": "refund", "input": REFUND[1]},
        {"type": "redacted_thinking", "data": "SEALED"},
        {"type": "tool_use", "id": "b", "name": "refund", "input": {}},
    ]
    with Loopback([Reply(body={"content": blocks, "stop_reason": "tool_use"}), ""]) as server:
        roll(server, model="anthropic:agent")
    body = server.requests[1].body
    _, step, answers = body["messages"]
    assert step == {"role": "assistant", "content": blocks}
    assert [(b["type"], b["tool_use_id"], b["is_error"]) for b in answers["content"]] == [
        ("tool_result", "a", False),
        ("tool_result", "b", True),
    ]
    assert "cache_control" in answers["content"][-1]
    assert body["tools"][0].keys() == {"name", "description", "input_schema"}
    assert rollouts()[0]["messages"][2]["reasoning"] == "Refund it."
    assert "SIGNED" not in Path("out/rollouts.jsonl").read_text()


def test_compatible_servers_get_reasoning_and_signatures_back_and_no_key_is_stored(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", key := "a-key-for-this-test")
    signature = {"google": {"thought_signature": "SIGNED"}}
    call = {"function": {"name": "refund", "arguments": {"order_id": key}}}
    message = {
        "content": None,
        "reasoning_content": f"I see {key}.",
        "tool_calls": [call | {"extra_content": signature}],
    }
    reply = Reply(body={"choices": [{"message": message, "finish_reason": "stop"}]})
    with Loopback([Reply(status=503), reply, "Done."]) as server:
        roll(server)
    *_, step, answer = server.requests[-1].body["messages"]
    assert step["reasoning_content"] == message["reasoning_content"]
    assert step["tool_calls"][0]["extra_content"] == signature
    assert step["tool_calls"][0]["id"] == answer["tool_call_id"] != ""
    assert key in server.requests[-1].headers["authorization"]
    stored = [file for file in Path("out").rglob("*") if file.is_file()]
    assert Path("out/rollouts.jsonl") in stored
    assert not any(key.encode() in file.read_bytes() for file in stored)
