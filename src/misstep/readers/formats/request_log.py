"""Logged model calls: an HTTP recording, or a span with `input` and `output`."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from misstep.readers.formats import chat
from misstep.readers.records import Record, placed
from misstep.readers.scan import Format
from misstep.readers.shapes import Json, fields


def _as_chat(record: Json) -> Json | None:
    """The call as a chat record. HTTP headers are left behind, since they can hold keys."""
    request = record.get("request") or record.get("input")
    if isinstance(request, dict) and "messages" not in request:
        request = request.get("body") or request.get("inputBodyJson")
    if isinstance(request, list) and request and all(map(_is_message, request)):
        tools = fields(record.get("metadata")).get("tools")
        request = {"messages": request, "tools": record.get("tools") or tools}
    if not isinstance(request, dict) or not isinstance(request.get("messages"), list):
        return None
    known = {name: record[name] for name in ("id", "model", "expected") if record.get(name)}
    return known | request | {"response": record.get("response") or record.get("output")}


def _is_message(value: object) -> bool:
    return isinstance(value, dict) and "role" in value


def joined(records: Iterable[Record], as_chat: Callable[[Json], Json | None]) -> Iterator[Record]:
    """Each request repeats the history, so a call that continues the last one replaces it."""
    last: Record | None = None
    # By a step's position in the history, the call that made it.
    origins: dict[int, Record] = {}
    for record in records:
        call = as_chat(record.value)
        if call is None:
            yield record
            continue
        if last and not _continues(call["messages"], last.value["messages"]):
            yield _traced(last, origins)
            origins = {}
        last = record._replace(value=call)
        origins[len(call["messages"])] = record._replace(value=None)
    if last:
        yield _traced(last, origins)


def _traced(last: Record, origins: dict[int, Record]) -> Record:
    if len(origins) == 1:
        return last
    messages = [
        placed(message, origins[position]) if position in origins else message
        for position, message in enumerate(last.value["messages"])
    ]
    newest = [placed(reply, last) for reply in chat.replies(last.value["response"])]
    return last._replace(
        value=last.value | {"messages": messages, "response": newest or last.value["response"]}
    )


def _continues(messages: list[object], earlier: list[object]) -> bool:
    return len(messages) > len(earlier) and messages[: len(earlier)] == earlier


FORMAT = Format(
    lambda record: _as_chat(record) is not None, chat.parse, partial(joined, as_chat=_as_chat)
)
