"""Hooks for Claude Code and Codex. Each event starts a process, so each loads only its own hook."""

import sys
from contextlib import redirect_stdout, suppress
from typing import Any

from misstep.core import jsonio
from misstep.core.errors import MisstepError

Answer = dict[str, Any]

TOOL_USE = "PreToolUse"
STOPS = ("Stop", "SubagentStop")


def serve(data: bytes, **keywords: Any) -> None:
    """Print the answer to an event. `keywords` are those of `Guard`."""
    try:
        # Whatever a user's judge prints would spoil the answer.
        with redirect_stdout(sys.stderr):
            reply = answer(data, **keywords)
    except Exception as error:  # noqa: BLE001 - a crash would let a call through
        serve_unchecked(data, error)
    else:
        _print(reply)


def answer(data: bytes, **keywords: Any) -> Answer:
    name = _event_name(data)
    if name == TOOL_USE:
        from misstep.adapters.hooks import tool_use

        return tool_use.answer(data, **keywords)
    if name in STOPS:
        from misstep.adapters.hooks import stop

        return stop.answer(data, keywords.get("mask", True))
    raise MisstepError(
        f"this hook is for {TOOL_USE}, {' and '.join(STOPS)}, not {name}: move it in the settings"
    )


def serve_unchecked(data: bytes, error: Exception) -> None:
    """Name what went wrong. Only a tool call may be held up for it."""
    problem = str(error) if isinstance(error, MisstepError) else repr(error)
    if _event_name(data) == TOOL_USE:
        from misstep.adapters.hooks import tool_use

        _print(tool_use.unchecked(data, f"Misstep could not check this call: {problem}"))
    else:
        _print({"systemMessage": f"Misstep could not check this turn: {problem}"})


def _event_name(data: bytes) -> object:
    with suppress(ValueError):
        if name := jsonio.dig(jsonio.loads(data), "hook_event_name"):
            return name
    return STOPS[0] if b'"stop_hook_active"' in data else TOOL_USE


def _print(reply: Answer) -> None:
    sys.stdout.buffer.write(jsonio.pretty(reply))
