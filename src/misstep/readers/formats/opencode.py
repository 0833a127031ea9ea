"""What `opencode export` prints: a session's `info`, and messages that are lists of parts."""

from collections.abc import Iterator

from misstep.core.trajectory import Trajectory
from misstep.readers.dialects.content import content_text
from misstep.readers.formats import chat
from misstep.readers.formats.sessions import as_context, note
from misstep.readers.records import located
from misstep.readers.scan import Format
from misstep.readers.shapes import (
    Json,
    as_list,
    as_object,
    as_text,
    as_time,
    fields,
    objects,
    role_of,
    type_of,
)

_BOOKKEEPING = ("step-finish", "snapshot", "patch", "retry", "agent", "compaction")
# A command that the user runs is stored as the agent's, after these words.
_BY_THE_USER = "The following tool was executed by the user"


def _recognises(record: Json) -> bool:
    messages = record.get("messages")
    first = fields(messages[0]) if isinstance(messages, list) and messages else {}
    return "parts" in first and "role" in fields(first.get("info"))


def _created(info: Json) -> float:
    return as_time(fields(info.get("time")).get("created"))


def _parse(export: Json) -> Trajectory:
    session = as_object(export.get("info"), "`info`")
    messages: list[Json] = []
    model = None
    by_the_user = False
    for stored in located(export["messages"], "messages"):
        info = as_object(stored.get("info"), "a message's `info`")
        parts = [as_object(part, "a part") for part in as_list(stored.get("parts"), "`parts`")]
        made = _assistant(info, parts) if role_of(info) == "assistant" else _user(info, parts)
        own = [message | {"source": stored["source"]} for message in made]
        # A fork's copies keep their times. A summary is written for compaction, and is no step.
        is_copy = 0 < _created(info) < _created(session)
        aside = is_copy or by_the_user or info.get("summary") is True
        messages += as_context(own) if aside else own
        by_the_user = any(p.get("synthetic") and p.get("text") == _BY_THE_USER for p in parts)
        model = model or info.get("modelID")
    meta = {name: session.get(name) for name in ("title", "directory", "version")}
    return chat.parse(
        {
            "record_id": session.get("id"),
            "parent_id": session.get("parentID"),
            "messages": messages,
            "meta": {name: value for name, value in (meta | {"model": model}).items() if value},
        }
    )


def _user(info: Json, parts: list[Json]) -> Iterator[Json]:
    if typed := _content([part for part in parts if not part.get("synthetic")]):
        yield {"role": info.get("role"), "content": typed}
    if injected := _content([part for part in parts if part.get("synthetic")]):
        yield note(injected)
    if any(type_of(part) == "compaction" for part in parts):
        yield note("[The conversation was compacted.]")


def _assistant(info: Json, parts: list[Json]) -> Iterator[Json]:
    """Older versions keep a whole turn in one message, in which `step-start` opens each step."""
    steps: list[list[Json]] = [[]]
    for part in parts:
        if type_of(part) == "step-start":
            steps.append([])
        else:
            steps[-1].append(part)
    for step in steps:
        uses = [part for part in step if type_of(part) == "tool"]
        content = _content([part for part in step if type_of(part) != "tool"])
        if content or uses:
            yield {"role": "assistant", "content": content, "tool_calls": list(map(_call, uses))}
            yield from filter(None, map(_result, uses))
    if error := fields(info.get("error")):
        cause = fields(error.get("data")).get("message") or error.get("name")
        yield note(f"[The turn failed: {as_text(cause)}]")


def _content(parts: list[Json]) -> list[Json]:
    shown = (part for part in parts if type_of(part) not in _BOOKKEEPING)
    return [_plain(part) for part in shown if not part.get("ignored")]


def _plain(part: Json) -> Json:
    if type_of(part) == "subtask":
        return {"type": "text", "text": part.get("prompt")}
    if type_of(part) == "file":
        medium = "image" if as_text(part.get("mime")).startswith("image") else "file"
        return {"type": medium, "filename": part.get("filename"), "media_type": part.get("mime")}
    return part


def _call(use: Json) -> Json:
    state = as_object(use.get("state"), "a tool's `state`")
    return {"id": use.get("callID"), "name": use.get("tool"), "arguments": state.get("input")}


def _result(use: Json) -> Json | None:
    state = fields(use.get("state"))
    if state.get("status") in ("pending", "running"):
        return None
    attached = content_text(_content(objects(state.get("attachments"))))
    texts = (state.get("error"), state.get("output"), attached)
    failed = state.get("status") == "error" or fields(state.get("metadata")).get("exit")
    return {
        "role": "tool",
        "tool_call_id": use.get("callID"),
        "content": "\n".join(filter(None, map(as_text, texts))),
        "is_error": bool(failed) or None,
    }


FORMAT = Format(_recognises, _parse)
