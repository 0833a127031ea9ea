"""Claude Code's PreToolUse hook. No answer says "allow", which would skip its own prompts."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

from msgspec.structs import replace

from misstep.adapters.hooks import TOOL_USE, Answer
from misstep.adapters.hooks.transcript import Event, Transcript, note_call, read_transcript
from misstep.core import jsonio
from misstep.core.errors import MisstepError, RecordError
from misstep.core.trajectory import FunctionCall, Message, ToolCall
from misstep.guard import Decision
from misstep.guard.guard import OneShotGuard
from misstep.judges.base import JudgeOptions
from misstep.judges.builtin.effects import Effect, effect_of

_MEMORY_FILES = (
    "CLAUDE.md",
    "CLAUDE.local.md",
    ".claude/CLAUDE.md",
    "AGENTS.md",
    ".claude/AGENTS.md",
)
_CUT = "[The earlier part of this session is left out.]"
# The hook starts anew for each call, so a long session is read whole only to confirm a fault.
_RECENT_BYTES = 500_000
_LAGGING = "The transcript lags behind the session, so the guard may lack what led to this call."


class ToolUse(Event, kw_only=True):
    tool_name: str
    tool_input: dict[str, Any]
    cwd: str = ""

    @property
    def step(self) -> Message:
        function = FunctionCall(self.tool_name, jsonio.dumps(self.tool_input).decode())
        return Message("assistant", "", [ToolCall(self.tool_use_id or "proposed", function)])

    def is_about(self, call: ToolCall) -> bool:
        if self.tool_use_id:
            return call.id == self.tool_use_id
        # Older versions give no id.
        same_tool = call.function.name == self.tool_name
        return same_tool and jsonio.loads(call.function.arguments) == self.tool_input


class View(NamedTuple):
    """The conversation that led to a call."""

    messages: list[Message]
    """They end on the proposed call, alone in its step."""
    is_current: bool
    """As far as can be told, they hold all that came before the call."""


def answer(data: bytes, **keywords: Any) -> Answer:
    event, guard = ToolUse.read(data, TOOL_USE), OneShotGuard(**keywords)
    # A rule may count calls, or ask what was said, from the very start.
    view = _view_of(event, None if keywords.get("rules") else _RECENT_BYTES)
    decision = guard.check(view.messages)
    if decision.action != "allow" and not (decision.held or decision.error):
        whole = _view_of(event)
        if whole != view:
            view, decision = whole, guard.check(whole.messages)
    if decision.action == "block" and not decision.held and view.is_current:
        return _decided("deny", decision.message)
    note_call(event)
    return _short_of_denial(decision)


def unchecked(data: bytes, reason: str) -> Answer:
    """With no guard, reads go on and a person is asked about the rest."""
    with suppress(MisstepError):
        event = ToolUse.read(data, TOOL_USE)
        if effect_of(event.tool_name, event.tool_input, {}, JudgeOptions()) is Effect.READ:
            return {"systemMessage": reason}
    return _decided("ask", reason)


def _short_of_denial(decision: Decision) -> Answer:
    reason = f"Misstep: {decision.reason}"
    if decision.action == "allow":
        return {}
    if decision.action == "warn":
        return {"systemMessage": reason} | _output(additionalContext=decision.message)
    return _decided("ask", reason if decision.held else f"{reason} {_LAGGING}")


def _decided(decision: Literal["ask", "deny"], reason: str) -> Answer:
    return _output(permissionDecision=decision, permissionDecisionReason=reason)


def _output(**fields: str) -> Answer:
    return {"hookSpecificOutput": {"hookEventName": TOOL_USE, **fields}}


def _view_of(event: ToolUse, last_bytes: int | None = None) -> View:
    try:
        transcript = read_transcript(event, last_bytes)
    except RecordError:
        # One line of a new kind must not hold up every call.
        transcript = Transcript([])
    opening = [*_memory_files(event), *([Message("user", _CUT)] if transcript.is_cut else [])]
    if (found := _up_to_the_call(event, transcript.messages)) is not None:
        return View([*opening, *found], is_current=True)
    # As a rule the call is written only after its hook has ended. No call follows a finished
    # reply, so a transcript that ends on one lacks the prompt that came next.
    lacks_prompt = transcript.reply and transcript.stop_reason != "tool_use"
    is_current = not (transcript.lags or transcript.is_torn or lacks_prompt)
    return View([*opening, *transcript.messages, event.step], is_current)


def _up_to_the_call(event: ToolUse, messages: list[Message]) -> list[Message] | None:
    answered = {message.tool_call_id for message in messages}
    for index in reversed(range(len(messages))):
        step = messages[index]
        for number, call in enumerate(step.tool_calls):
            if event.is_about(call) and (event.tool_use_id or call.id not in answered):
                # Claude Code asks about one call at a time, so the step's earlier ones are past.
                earlier = step.tool_calls[:number]
                ids = {one.id for one in earlier}
                results = [m for m in messages[index:] if m.tool_call_id in ids]
                before = [replace(step, tool_calls=earlier), *results] if earlier else []
                proposed = replace(event.step, content="" if earlier else step.content)
                return [*messages[:index], *before, proposed]
    return None


def _memory_files(event: ToolUse) -> list[Message]:
    """Claude reads these at the start, and no transcript has them."""
    if not event.cwd:
        return []
    settings = Path(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude").expanduser()
    folders = (*reversed(Path(event.cwd).parents), Path(event.cwd))
    files = [settings / "CLAUDE.md", *(f / name for f in folders for name in _MEMORY_FILES)]
    texts = [f"Working directory: {event.cwd}"]
    for path in dict.fromkeys(files):
        with suppress(OSError):
            texts.append(path.read_text(encoding="utf-8", errors="replace"))
    return [Message("system", "\n\n".join(texts))]
