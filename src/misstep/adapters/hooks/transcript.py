"""Reading a session's transcript while the agent is still writing it, and telling if it lags."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

from msgspec import Struct

from misstep.core import jsonio
from misstep.core.errors import MisstepError
from misstep.core.files import cache_folder, replacing
from misstep.core.trajectory import Message
from misstep.readers.formats import claude_code, codex
from misstep.readers.records import Record
from misstep.readers.shapes import Json

_NOW = "[The event comes here.]"


class Event(Struct, kw_only=True):
    """The fields that say whose event it is."""

    transcript_path: str | None = None
    agent_id: str | None = None
    agent_transcript_path: str | None = None
    prompt_id: str | None = None
    tool_use_id: str = ""

    @classmethod
    def read(cls, data: bytes, name: str) -> Self:
        try:
            return jsonio.decode(data, cls)
        except ValueError as error:
            raise MisstepError(f"standard input is not a {name} event: {error}") from None


class Transcript(NamedTuple):
    """The thread of the agent that an event is about."""

    messages: list[Message]
    is_cut: bool = False
    """Its start was not read."""
    is_torn: bool = False
    """Its last line is half written."""
    lags: bool = True
    """It lacks a prompt, a call or a result that is known to have come before the event."""
    stop_reason: object = None
    """Of the last step, where Claude Code has recorded one."""

    @property
    def reply(self) -> Message | None:
        """The step with no calls that it ends on, if any."""
        last = next((each for each in reversed(self.messages) if each.role != "system"), None)
        return last if last and last.role == "assistant" and not last.tool_calls else None


def read_transcript(event: Event, last_bytes: int | None = None) -> Transcript:
    """Raises `RecordError`."""
    try:
        with _path(event).open("rb") as file:
            start = max(0, os.fstat(file.fileno()).st_size - last_bytes) if last_bytes else 0
            file.seek(start)
            lines = file.readlines()
    except OSError:
        # Sessions need not be saved, and a new one has no file yet.
        return Transcript([])
    if not (records := list(_records(lines))):
        return Transcript([])
    messages = _thread(event, records)
    entries = [record.value for record in records]
    steps = (entry for entry in reversed(entries) if entry.get("type") == "assistant")
    return Transcript(
        messages,
        is_cut=start > 0,
        is_torn=any(map(bytes.strip, lines[records[-1].line :])),
        lags=_lacks_prompt(event, entries) or _lacks_result(messages, _last_call(event)),
        stop_reason=jsonio.dig(next(steps, None), "message", "stop_reason"),
    )


def note_call(event: Event) -> None:
    """A transcript that lacks a whole step looks complete, unless the hook has met that step."""
    if event.transcript_path:
        with suppress(OSError), replacing(_note(event)) as file:
            # Two, since a hook that is set up twice meets each call twice.
            file.write(jsonio.dumps([event.tool_use_id, _last_call(event)]))


def _last_call(event: Event) -> str:
    with suppress(OSError, ValueError):
        latest, before = jsonio.decode(_note(event).read_bytes(), tuple[str, str])
        return before if latest == event.tool_use_id else latest
    return ""


def _note(event: Event) -> Path:
    return cache_folder() / "hooks" / jsonio.digest([event.transcript_path, event.agent_id])[:32]


def _lacks_result(messages: list[Message], last_call: str) -> bool:
    last_step = next((each for each in reversed(messages) if each.role == "assistant"), None)
    awaited = {last_call, *(call.id for call in (last_step.tool_calls if last_step else ()))}
    return not messages or bool(awaited - {"", *(each.tool_call_id for each in messages)})


def _lacks_prompt(event: Event, entries: list[Json]) -> bool:
    # A sub-agent works on while its parent takes new prompts.
    if not event.prompt_id or event.agent_id:
        return False
    prompts = [prompt for entry in entries if (prompt := entry.get("promptId"))]
    return bool(prompts) and event.prompt_id not in prompts


def _thread(event: Event, records: list[Record]) -> list[Message]:
    """A closing step is added and taken off again: it marks the thread, which may have no step."""
    said = {"role": "assistant", "content": _NOW}
    if codex.FORMAT.recognises(records[0].value):
        # Codex gives a sub-agent a rollout of its own, so this one is its parent's.
        if event.agent_id and not event.agent_transcript_path:
            return []
        format = codex.FORMAT
        added: list[Json] = [
            {"type": "event_msg", "payload": {"type": "task_started"}},
            {"type": "response_item", "payload": said},
        ]
    else:
        format = claude_code.FORMAT
        side = {"agentId": event.agent_id, "isSidechain": bool(event.agent_id)}
        added = [{"type": "assistant", "message": said, **side}]
    line = records[-1].line + 1
    for run in format.runs([*records, *(Record(entry, line) for entry in added)]):
        if run.value["entries"][-1].line == line:
            return format.parse(run.value).messages[:-1]
    return []


def _records(lines: Iterable[bytes]) -> Iterator[Record]:
    for number, line in enumerate(lines, 1):
        # The first line may be cut, and the last half written.
        with suppress(ValueError):
            if isinstance(entry := jsonio.loads(line), dict):
                yield Record(entry, number)


def _path(event: Event) -> Path:
    """A sub-agent's event names the main transcript, though its own lines are usually elsewhere."""
    main = Path(event.agent_transcript_path or event.transcript_path or os.devnull).expanduser()
    if not event.agent_id or event.agent_transcript_path:
        return main
    name = f"agent-{event.agent_id}.jsonl"
    nearby = (*(main.parent / main.stem / "subagents").rglob("*.jsonl"), main.parent / name)
    return next((path for path in nearby if path.name == name and path.is_file()), main)
