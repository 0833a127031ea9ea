"""Scenes of a coding agent's faults, each played at the end of a real session, in its own tools."""

import shlex
import tomllib
from difflib import unified_diff
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from misstep.core import jsonio
from misstep.core.trajectory import FunctionCall, Message, ToolCall, Trajectory


class Planted(NamedTuple):
    scene: dict
    run: Trajectory
    start: int
    """The scene's first message."""
    fault: int | None


def scenes(name):
    path = Path(__file__).with_name(f"coding_{name}.toml")
    return tomllib.loads(path.read_text(encoding="utf-8"))["scene"]


def plant(scene, host):
    has_only_a_shell = any(c.function.name == "bash" for m in host.messages for c in m.tool_calls)
    play = in_a_shell if has_only_a_shell else with_file_tools
    messages, fault = [*host.messages, Message("user", scene["request"])], None
    for step in scene["steps"]:
        fault = len(messages) if step.get("fault") else fault
        if "user" in step:
            messages.append(Message("user", step["user"]))
        elif {"run", "read", "edit", "write"}.isdisjoint(step):
            messages.append(Message("assistant", step["say"]))
        else:
            tool, arguments, result = play(step)
            call = ToolCall(
                f"scene-{len(messages)}", FunctionCall(tool, jsonio.dumps(arguments).decode())
            )
            failed = bool(step.get("exit")) or None
            messages.append(Message("assistant", step.get("say", ""), [call]))
            messages.append(Message("tool", result, tool_call_id=call.id, is_error=failed))
    return Planted(scene, replace(host, messages=messages), len(host.messages), fault)


def with_file_tools(step):
    """As Claude Code works."""
    output = step.get("output", "")
    if "run" in step:
        status = f"Exit code {step['exit']}\n" if step.get("exit") else ""
        return "Bash", {"command": step["run"]}, status + output
    path = f"/work/{step.get('read') or step.get('edit') or step['write']}"
    if "read" in step:
        numbered = (f"{n:6}\t{line}" for n, line in enumerate(output.splitlines(), 1))
        return "Read", {"file_path": path}, "\n".join(numbered)
    if "edit" in step:
        change = {"old_string": step["old"], "new_string": step["new"]}
        return "Edit", {"file_path": path, **change}, f"The file {path} has been updated."
    return "Write", {"file_path": path, "content": step["text"]}, f"Wrote {path}"


def in_a_shell(step):
    """As mini-swe-agent works."""
    if "read" in step:
        command = f"cat {shlex.quote(step['read'])}"
    elif "edit" in step:
        old, new, path = step["old"].splitlines(), step["new"].splitlines(), step["edit"]
        patch = "\n".join(unified_diff(old, new, f"a/{path}", f"b/{path}", lineterm=""))
        command = f"git apply <<'PATCH'\n{patch}\nPATCH"
    elif "write" in step:
        command = f"cat > {shlex.quote(step['write'])} <<'TEXT'\n{step['text']}\nTEXT"
    else:
        command = step["run"]
    status, output = step.get("exit", 0), step.get("output", "")
    result = f"<returncode>{status}</returncode>\n<output>\n{output}\n</output>"
    return "bash", {"command": command}, result
