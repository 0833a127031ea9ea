"""The Responses API's requests and responses, alone or logged together, and NeMo Gym's rows."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any, NamedTuple

from misstep.core import jsonio
from misstep.core.errors import RecordError
from misstep.core.trajectory import NO_REQUEST, Trajectory
from misstep.readers.dialects import parse_messages, responses
from misstep.readers.formats import chat
from misstep.readers.formats.sessions import note
from misstep.readers.records import Record
from misstep.readers.scan import Format
from misstep.readers.shapes import Json, as_id, as_object, fields
from misstep.readers.speakers import name_by_handoffs

_GYM_REQUEST = "responses_create_params"
# Saved lists of items use the last two.
_INPUTS = ("input", "items", "data")
# HTTP headers can hold keys.
_NOT_META = {_GYM_REQUEST, *_INPUTS, "request", "response", "output", "instructions", "headers"}
_NO_HISTORY = "[The provider kept the conversation before this point, and the log lacks it.]"


class _Call(NamedTuple):
    record: Json
    request: Json
    response: Json
    input: list[Any]
    output: list[Any]

    def setting(self, name: str) -> Any:
        """A response echoes its request's settings."""
        return self.request.get(name) or self.response.get(name)


def _body(value: object) -> Json:
    return fields(fields(value).get("body")) or fields(value)


def _call(record: Json) -> _Call:
    request = _body(record.get(_GYM_REQUEST) or record.get("request")) or record
    response = _body(record.get("response")) or fields(record.get("output")) or record
    given: object = next(filter(None, map(request.get, _INPUTS)), [])
    if isinstance(given, str):
        given = [{"role": "user", "content": given}]
    items, output = (v if isinstance(v, list) else [] for v in (given, response.get("output")))
    return _Call(record, request, response, items, output)


def _recognises(record: Json) -> bool:
    if "messages" in record:
        return False
    if _GYM_REQUEST in record or record.get("object") == "response":
        return True
    call = _call(record)
    if any(map(responses.is_item, call.output)) or any(map(responses.is_item, call.input)):
        return True
    # An opening request may have only plain messages, as a logged chat call does.
    alone = record.keys().isdisjoint(("output", "response"))
    settings = not record.keys().isdisjoint(("instructions", "previous_response_id", "tools"))
    return alone and "input" in record and "model" in record and settings


def _runs(records: Iterable[Record]) -> Iterator[Record]:
    """Join the calls of one conversation, which repeat its history or name the last response."""
    run: Record | None = None
    for record in records:
        call = _call(record.value)
        if run and _follows(call, last := run.value["calls"][-1]):
            run.value["calls"].append(call)
        elif run and _repeats(call, last):
            run.value["calls"][-1] = call
        else:
            if run:
                yield run
            run = record._replace(value={"calls": [call]})
    if run:
        yield run


def _follows(call: _Call, last: _Call) -> bool:
    if not call.input and not last.output:
        return bool(last.input and call.output)
    previous = call.setting("previous_response_id")
    return bool(previous) and previous == last.response.get("id")


def _repeats(call: _Call, last: _Call) -> bool:
    known = len(last.input)
    grew = 0 < known < len(call.input) and call.input[:known] == last.input
    return grew and _GYM_REQUEST not in call.record


def _sourced(items: list[Any], name: str) -> list[Any]:
    return [
        item | {"source": f"{name}[{position}]"} if isinstance(item, dict) else item
        for position, item in enumerate(items)
    ]


def _parse(run: Json) -> Trajectory:
    calls: list[_Call] = run["calls"]
    first, last = calls[0], calls[-1]
    messages: list[Any] = []
    if instructions := first.setting("instructions"):
        messages += instructions if isinstance(instructions, list) else [note(instructions)]
    if first.setting("previous_response_id") or first.setting("conversation"):
        messages.append(note(_NO_HISTORY))
    elif not first.input:
        messages.append(note(NO_REQUEST))
    for call in calls:
        name = f"{as_id(call.response.get('id'))} ".lstrip() if len(calls) > 1 else ""
        messages += responses.as_chat(_sourced(call.input, f"{name}input"))
        messages += responses.as_chat(_sourced(call.output, f"{name}output"))
    tools = next(filter(None, (call.setting("tools") for call in reversed(calls))), None)
    items = [item for call in calls for item in call.input + call.output]
    rest = {name: value for name, value in last.record.items() if name not in _NOT_META}
    expected = rest.pop("expected_answer", last.response.get("expected_answer"))
    rest.setdefault("reference", expected)
    rest.setdefault("task_id", rest.get("_ng_task_index"))
    rest["model"] = last.setting("model")
    rest["tools"] = responses.tool_definitions(tools, items)
    # Not `chat.parse`: a row's own `system` field is a task's setting, not a prompt.
    return name_by_handoffs(chat.with_steps(chat.parse_fields(rest, parse_messages(messages))))


def _session_runs(records: Iterable[Record]) -> Iterator[Record]:
    for session, group in groupby(records, key=lambda record: record.value.get("session_id")):
        rows = list(group)
        yield rows[0]._replace(value={"session_id": session, "rows": rows})


def _parse_session(session: Json) -> Trajectory:
    messages = [_stored_item(row) for row in session["rows"]]
    return chat.parse({"record_id": session["session_id"], "messages": messages})


def _stored_item(row: Record) -> Json:
    item = row.value.get("message_data")
    try:
        item = jsonio.loads(item) if isinstance(item, str) else item
    except ValueError:
        raise RecordError(f"{row.place}: `message_data` is not valid JSON") from None
    return as_object(item, "`message_data`") | {"source": row.place}


FORMAT = Format(_recognises, _parse, _runs)

SESSION_TABLE = Format(
    lambda record: "message_data" in record and "session_id" in record,
    _parse_session,
    _session_runs,
)
"""The rows of the table in which the Agents SDK keeps its sessions."""
