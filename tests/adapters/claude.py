"""Claude Code's side of a hook: its transcripts and its events."""

import json

from typer.testing import CliRunner

from misstep.cli.guard import app
from tests.support import write_jsonl

REQUEST = "Please cancel order W1234567."


def hook(given, *flags):
    text = given if isinstance(given, str) else json.dumps(given)
    done = CliRunner().invoke(app, ["hook", *flags], input=text, catch_exceptions=False)
    assert done.exit_code == 0
    reply = json.loads(done.stdout)
    assert decided(reply) in (None, "ask", "deny")
    return reply


def decided(reply):
    return reply.get("hookSpecificOutput", {}).get("permissionDecision")


def says(role, content, **fields):
    message = {"role": role, "content": content}
    return {"type": role, "sessionId": "s", "message": message} | fields


def uses(name, given, id="now", **fields):
    return says(
        "assistant", [{"type": "tool_use", "id": id, "name": name, "input": given}], **fields
    )


def gets(text, id, **fields):
    return says("user", [{"type": "tool_result", "tool_use_id": id, "content": text, **fields}])


def session_of(path, past, *last):
    """A request, then a step for each (tool, input, result) of `past`, then the lines `last`."""
    lines = [says("user", REQUEST)]
    for number, (name, given, text) in enumerate(past):
        lines += [uses(name, given, f"t{number}"), gets(text, f"t{number}")]
    return write_jsonl(path, [*lines, *last])


def event(path, name, given, id="now", **fields):
    return {
        "session_id": "s",
        "transcript_path": str(path),
        "cwd": str(path.parent),
        "permission_mode": "default",
        "hook_event_name": "PreToolUse",
        "tool_name": name,
        "tool_input": given,
        "tool_use_id": id,
    } | fields


def stop(path, said, **fields):
    return {
        "session_id": "s",
        "transcript_path": str(path),
        "cwd": str(path.parent),
        "hook_event_name": "Stop",
        "stop_hook_active": False,
        "last_assistant_message": said,
    } | fields


def replayed(lines, path):
    """The event of each call in a session. No line of its message is written until it is over."""
    first_line = {}
    for number, line in enumerate(lines):
        content = line["message"]["content"] if line.get("type") == "assistant" else []
        for block in content if isinstance(content, list) else []:
            start = first_line.setdefault(line["message"].get("id") or number, number)
            if block["type"] == "tool_use" and {"id", "name", "input"} <= block.keys():
                write_jsonl(path, lines[:start])
                agent = line.get("agentId") or line.get("parent_tool_use_id")
                yield event(path, block["name"], block["input"], block["id"], agent_id=agent)
