"""What Cursor's CLI prints with `--output-format stream-json`."""

from collections.abc import Iterable, Iterator

from misstep.core.trajectory import Trajectory
from misstep.readers.dialects import responses
from misstep.readers.dialects.content import said_text
from misstep.readers.formats import chat
from misstep.readers.formats.sessions import sessions_in
from misstep.readers.records import Record
from misstep.readers.scan import Format
from misstep.readers.shapes import Json, as_text, fields, type_of
from misstep.readers.unknown import check_event, unreadable

_MIRRORS = ("system", "result", "interaction_query")


def _opens(event: Json) -> bool:
    """Claude Code opens with much the same line, but lists its tools."""
    is_init = event.get("subtype") == "init" and type_of(event) == "system"
    return (
        is_init and event.get("apiKeySource") in ("env", "flag", "login") and "tools" not in event
    )


def _continues(event: Json) -> bool:
    return "type" in event and "session_id" in event and event.get("subtype") != "init"


def _runs(records: Iterable[Record]) -> Iterator[Record]:
    for events in sessions_in(records, lambda record, _: _opens(record.value)):
        yield events[0]._replace(value={"events": events})


def _items(events: list[Record]) -> list[Json]:
    """The events as Responses items, which nothing divides into steps either."""
    items: list[Json] = []
    growing: Json = {}
    for record in events:
        event, kind, source = record.value, type_of(record.value), {"source": record.place}
        if kind in ("assistant", "thinking"):
            if type_of(growing) != kind:
                growing = {"type": kind, "pieces": []} | source
                items.append(growing)
            text = said_text(fields(event.get("message")).get("content", event.get("text")))
            # Pieces of a reply are followed by the whole of it.
            if kind == "thinking" or ("timestamp_ms" in event and "model_call_id" not in event):
                growing["pieces"].append(text)
            else:
                growing["pieces"], growing = [text], {}
        elif kind in ("user", "tool_call"):
            growing = {}
            items.append(
                (fields(event.get("message")) if kind == "user" else _tool(event)) | source
            )
        elif kind not in _MIRRORS:
            check_event(event, record.place)
    return [_joined(item) if "pieces" in item else item for item in items]


def _joined(item: Json) -> Json:
    text = "".join(map(as_text, item["pieces"]))
    kind = {"type": "reasoning"} if type_of(item) == "thinking" else {"role": "assistant"}
    return kind | {"content": text, "source": item.get("source")}


def _tool(event: Json) -> Json:
    """A call is under its tool's name, as in `readToolCall`, or under `function`."""
    given = fields(event.get("tool_call"))
    key = next((key for key in given if key.endswith("ToolCall") or key == "function"), None)
    if key is None:
        raise unreadable("a tool call", given)
    call, ids = fields(given[key]), {"call_id": event.get("call_id")}
    if event.get("subtype") != "completed":
        name = call.get("name") or key.removesuffix("ToolCall")
        arguments = call.get("args", call.get("arguments"))
        return ids | {"type": "function_call", "name": name, "arguments": arguments}
    result = call.get("result")
    failed = not fields(result).keys().isdisjoint(("error", "failure", "rejected"))
    output = as_text(fields(result).get("success", result))
    return ids | {"type": "function_call_output", "output": output, "is_error": failed}


def _parse(session: Json) -> Trajectory:
    events = session["events"]
    opening = events[0].value
    meta = {name: opening[name] for name in ("cwd", "model") if opening.get(name)}
    messages = list(responses.as_chat(_items(events)))
    return chat.parse({"record_id": opening.get("session_id"), "messages": messages, "meta": meta})


FORMAT = Format(_opens, _parse, _runs, _continues)
