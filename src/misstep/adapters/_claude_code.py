"""Claude Code's PreToolUse hook. No answer says "allow", which would skip its own prompts."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from misstep.core import jsonio
from misstep.core.errors import MisstepError, RecordError
from misstep.core.trajectory import FunctionCall, Message, ToolCall, Trajectory
from misstep.guard import Decision, Guard
from misstep.guard.guard import OneShotGuard
from misstep.judges.base import JudgeOptions
from misstep.judges.builtin.effects import Effect, effect_of
from misstep.readers.formats.claude_code import FORMAT
from misstep.readers.records import Record

_MEMORY_FILES = ("CLAUDE.md", "CLAUDE.local.md", ".claude/CLAUDE.md")
_CUT = "[The earlier part of this session is left out.]"
_NOW = "[The proposed call comes here.]"

Answer = dict[str, Any]

_EVENT = "PreToolUse"
# The hook starts anew for each call, so a long session is read whole only to confirm a fault.
_RECENT_BYTES = 500_000
_LAG_PAUSES = (0.1, 0.2, 0.4)
_LAGGING = "The transcript does not show this call yet, so the guard may lack what led to it."


class Event(Struct, kw_only=True):
    """The fields of a PreToolUse event that a guard needs."""

    tool_name: str
    tool_input: dict[str, Any]
    tool_use_id: str = ""
    transcript_path: str | None = None
    agent_id: str | None = None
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
    """The conversation that led to a call, from a transcript that is still being written."""

    messages: list[Message]
    """They end on the proposed call, alone in its step."""
    is_current: bool
    """The transcript holds the call, and so all that came before it."""


def serve(data: bytes, **keywords: Any) -> None:
    """Print the answer to an event. To Claude Code, a crash would let the call through."""
    try:
        # Whatever a user's judge prints would spoil the answer.
        with redirect_stdout(sys.stderr):
            reply = answer(read_event(data), OneShotGuard(**keywords))
    except Exception as error:  # noqa: BLE001
        serve_unchecked(data, error)
    else:
        _print(reply)


def serve_unchecked(data: bytes, error: Exception) -> None:
    """With no guard, reads go on and a person is asked about the rest."""
    problem = str(error) if isinstance(error, MisstepError) else repr(error)
    reason = f"Misstep could not check this call: {problem}"
    reply = _decided("ask", reason)
    with suppress(MisstepError):
        event = read_event(data)
        if effect_of(event.tool_name, event.tool_input, {}, JudgeOptions()) is Effect.READ:
            reply = {"systemMessage": reason}
    _print(reply)


def read_event(data: bytes) -> Event:
    try:
        content = jsonio.loads(data)
        name = content.get("hook_event_name") if isinstance(content, dict) else None
        if name not in (_EVENT, None):
            raise MisstepError(f"this hook is for {_EVENT}, not {name}: move it in the settings")
        return jsonio.decode(data, Event)
    except ValueError as error:
        raise MisstepError(f"standard input is not a {_EVENT} event: {error}") from None


def answer(event: Event, guard: Guard) -> Answer:
    view = _view_of(event, _RECENT_BYTES)
    decision = guard.check(view.messages)
    if decision.action != "allow" and not (decision.held or decision.error):
        whole = _whole_view(event, waits=decision.action == "block")
        if whole != view:
            view, decision = whole, guard.check(whole.messages)
    return _answer(decision, view)


def _whole_view(event: Event, *, waits: bool) -> View:
    for pause in _LAG_PAUSES if waits else ():
        if _view_of(event, _RECENT_BYTES).is_current:
            break
        time.sleep(pause)
    return _view_of(event)


def _answer(decision: Decision, view: View) -> Answer:
    reason = f"Misstep: {decision.reason}"
    if decision.action == "allow":
        return {}
    if decision.action == "warn":
        return {"systemMessage": reason} | _output(additionalContext=decision.message)
    if decision.held:
        return _decided("ask", reason)
    if not view.is_current:
        return _decided("ask", f"{reason} {_LAGGING}")
    return _decided("deny", decision.message)


def _decided(decision: Literal["ask", "deny"], reason: str) -> Answer:
    return _output(permissionDecision=decision, permissionDecisionReason=reason)


def _output(**fields: str) -> Answer:
    return {"hookSpecificOutput": {"hookEventName": _EVENT, **fields}}


def _print(reply: Answer) -> None:
    sys.stdout.buffer.write(jsonio.pretty(reply))


def _view_of(event: Event, last_bytes: int | None = None) -> View:
    past: list[Message] = []
    for run, is_cut in _threads(event, last_bytes):
        opening = [Message("user", _CUT)] if is_cut else []
        if (found := _up_to_the_call(event, run.messages)) is not None:
            return View([*_memory_files(event), *opening, *found], is_current=True)
        if run.messages[-1].content == _NOW:
            past = [*opening, *run.messages[:-1]]
    return View([*_memory_files(event), *past, event.step], is_current=False)


def _up_to_the_call(event: Event, messages: list[Message]) -> list[Message] | None:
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


def _threads(event: Event, last_bytes: int | None) -> Iterator[tuple[Trajectory, bool]]:
    try:
        with _transcript(event).open("rb") as file:
            start = max(0, os.fstat(file.fileno()).st_size - last_bytes) if last_bytes else 0
            file.seek(start)
            records = list(_records(file))
    except OSError:
        # Sessions need not be saved, and a new one has no file yet.
        return
    # The reader puts this line in the caller's thread, which may have had no step yet.
    now = {"type": "assistant", "message": {"content": _NOW}, "agentId": event.agent_id}
    records.append(Record(now | {"isSidechain": bool(event.agent_id)}, len(records) + 1))
    for thread in FORMAT.runs(records):
        with suppress(RecordError):
            run = FORMAT.parse(thread.value)
            if not run.meta.get("rewound"):
                yield run, start > 0


def _records(lines: Iterator[bytes]) -> Iterator[Record]:
    for number, line in enumerate(lines, 1):
        # The first line may be cut, and the last half written.
        with suppress(ValueError):
            if isinstance(entry := jsonio.loads(line), dict):
                yield Record(entry, number)


def _transcript(event: Event) -> Path:
    """A sub-agent's event names the main transcript, though its own lines are usually elsewhere."""
    main = Path(event.transcript_path or os.devnull).expanduser()
    if not event.agent_id:
        return main
    name = f"agent-{event.agent_id}.jsonl"
    nearby = (*(main.parent / main.stem / "subagents").rglob("*.jsonl"), main.parent / name)
    return next((path for path in nearby if path.name == name and path.is_file()), main)


def _memory_files(event: Event) -> list[Message]:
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
