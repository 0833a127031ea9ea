"""The sessions of pi, which OpenClaw writes too: a header, then entries that form a tree."""

from collections.abc import Iterable, Iterator
from itertools import islice, takewhile

from misstep.core.trajectory import Trajectory
from misstep.readers.formats import chat
from misstep.readers.formats.sessions import (
    BRANCH_CONTEXT,
    as_context,
    is_bookkeeping,
    note,
    sessions_in,
)
from misstep.readers.records import Record
from misstep.readers.scan import Format
from misstep.readers.shapes import Json, as_id, as_object, as_text, as_time, fields, type_of
from misstep.readers.unknown import check_event

_SUMMARIES = {
    **dict.fromkeys(("compaction", "compactionSummary"), "The conversation was compacted."),
    **dict.fromkeys(("branch_summary", "branchSummary"), "Another branch was tried and left."),
}
_INJECTED = ("custom", "hookMessage")
# OpenClaw writes these as the assistant, though no model said them.
_NO_MODEL = ("delivery-mirror", "gateway-injected")


def _is_header(record: Json) -> bool:
    return (
        type_of(record) == "session" and "id" in record and bool(record.keys() & {"cwd", "version"})
    )


def _recognises(record: Json) -> bool:
    is_entry = type_of(record) == "message" and "parentId" in record
    return _is_header(record) or (is_entry and "role" in fields(record.get("message")))


def _runs(records: Iterable[Record]) -> Iterator[Record]:
    for entries in sessions_in(records, lambda record, _: _is_header(record.value)):
        header = entries[0].value if _is_header(entries[0].value) else {}
        session = as_id(header.get("id"))
        for number, (context, own) in enumerate(_branches(entries[1:] if header else entries)):
            copies = sum(1 for _ in takewhile(bool, (_is_copy(each, header) for each in own)))
            context, own = context + own[:copies], own[copies:]
            run = {"header": header, "context": context, "entries": own, "record_id": session}
            if not number:
                yield entries[0]._replace(value=run)
            elif any(fields(each.value.get("message")).get("role") == "assistant" for each in own):
                name = f"{session}/rewind-{as_id(own[0].value.get('id'))}"
                yield own[0]._replace(value=run | {"record_id": name, "parent_id": session})


def _is_copy(record: Record, header: Json) -> bool:
    """A fork opens with its origin's entries, which keep their times."""
    is_fork = bool(header.get("parentSession") or header.get("branchedFrom"))
    return is_fork and as_time(record.value.get("timestamp")) < as_time(header.get("timestamp"))


def _branches(entries: list[Record]) -> Iterator[tuple[list[Record], list[Record]]]:
    """The path to the last entry, then each abandoned branch, after what led up to it."""
    positions: dict[str, int] = {}
    parents: list[int] = []
    for position, record in enumerate(entries):
        # Version 1 has no links, and a torn line breaks one.
        parent = record.value.get("parentId", "")
        parents.append(-1 if parent is None else positions.get(as_id(parent), position - 1))
        positions[as_id(record.value.get("id"))] = position

    def path_up(position: int) -> Iterator[int]:
        while position >= 0:
            yield position
            position = parents[position]

    left = set(range(len(entries)))
    for leaf in reversed(range(len(entries))):
        if own := list(takewhile(left.__contains__, path_up(leaf))):
            left.difference_update(own)
            before = list(islice(path_up(parents[own[-1]]), BRANCH_CONTEXT))
            yield [entries[at] for at in before[::-1]], [entries[at] for at in own[::-1]]
    if not entries:
        yield [], []


def _messages(entries: list[Record]) -> list[Json]:
    return [each | {"source": record.place} for record in entries for each in _entry(record)]


def _entry(record: Record) -> Iterator[Json]:
    entry, kind = record.value, type_of(record.value)
    if kind == "message":
        yield from _message(as_object(entry.get("message"), f"{record.place}: `message`"))
    elif kind in _SUMMARIES:
        yield _summary(kind, entry)
    elif kind == "custom_message":
        yield note(entry.get("content"))
    # An extension keeps its own state in `custom`, which no model sees.
    elif kind != "custom":
        check_event(entry, record.place)


def _summary(kind: str, holder: Json) -> Json:
    return note(f"[{_SUMMARIES[kind]}] {as_text(holder.get('summary'))}")


def _message(message: Json) -> Iterator[Json]:
    role, content = as_text(message.get("role")), message.get("content")
    if role == "toolResult":
        named = {"tool_call_id": message.get("toolCallId"), "name": message.get("toolName")}
        yield message | named | {"role": "tool", "is_error": message.get("isError") or None}
    elif role == "bashExecution":
        if not message.get("excludeFromContext"):
            command, output = as_text(message.get("command")), as_text(message.get("output"))
            yield note(f"[The user ran: {command}]\n{output}")
    elif role in _SUMMARIES:
        yield _summary(role, message)
    elif role in _INJECTED or message.get("model") in _NO_MODEL:
        yield note(content)
    else:
        failed = message.get("stopReason") in ("error", "aborted")
        if content or not failed:
            blocks = list(map(_block, content)) if isinstance(content, list) else content
            yield message | {"content": blocks}
        if failed:
            cause = message.get("errorMessage") or message["stopReason"]
            yield note(f"[The turn failed: {as_text(cause)}]")


def _block(block: object) -> object:
    return fields(block) | {"type": "tool_use"} if type_of(block) == "toolCall" else block


def _parse(run: Json) -> Trajectory:
    header = run["header"]
    said = (fields(record.value.get("message")) for record in run["entries"])
    meta = {
        "cwd": header.get("cwd"),
        "model": next(filter(None, (message.get("model") for message in said)), None),
        "rewound": "parent_id" in run,
    }
    return chat.parse(
        {
            "record_id": run["record_id"],
            "parent_id": run.get("parent_id"),
            "messages": as_context(_messages(run["context"])) + _messages(run["entries"]),
            "meta": {name: value for name, value in meta.items() if value},
        }
    )


FORMAT = Format(_recognises, _parse, _runs, is_bookkeeping)
