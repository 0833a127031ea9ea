"""OpenTelemetry traces: OTLP and Tempo exports, and the flat spans that SDKs dump."""

import re
from base64 import b64decode
from collections.abc import Iterator
from functools import partial
from typing import Any

from misstep.readers import traces
from misstep.readers.scan import Format
from misstep.readers.shapes import Json, as_id, as_list, as_object, as_text, as_time
from misstep.readers.traces.conventions import Event, describe, flat, plain
from misstep.readers.traces.span import Span, Trace, fields, first_of

_RESOURCES = ("resourceSpans", "resource_spans", "batches", "resourceLogs", "resource_logs")
_SCOPES = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans", "scopeLogs", "scope_logs")
_ITEMS = ("spans", "logRecords", "log_records")
_START = ("startTimeUnixNano", "start_time_unix_nano", "start_time", "startTime", "timestamp")
_END = ("endTimeUnixNano", "end_time_unix_nano", "end_time", "endTime")
_PARENT = ("parentSpanId", "parent_span_id", "parent_id", "parentId")
_SESSION = ("gen_ai.conversation.id", "session.id")
_BASE64_ID = re.compile(r"[A-Za-z0-9+/]{11}=|[A-Za-z0-9+/]{22}==")
_CAPTURE_HELP = (
    "set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=true (SPAN_ONLY with the latest"
    " conventions) or TRACELOOP_TRACE_CONTENT=true, unset OPENINFERENCE_HIDE_*, or turn on your"
    " framework's own option, such as include_content; if content goes to logs, add them to"
    " this file"
)


def _is_span(record: object) -> bool:
    if not isinstance(record, dict) or not _id(record, "span") or not _id(record, "trace"):
        return False
    return "attributes" in record or "context.span_id" in record or "startTimeUnixNano" in record


def _batch(record: Json) -> list[Any]:
    """The spans that a dump or Phoenix's API holds in a list."""
    listed = record.get("spans") or record.get("data")
    return listed if isinstance(listed, list) and listed and _is_span(listed[0]) else []


def _resources(record: Json) -> Any:
    # Tempo and Jaeger put the export under a name.
    inner = record.get("trace") or record.get("result")
    return first_of(inner if isinstance(inner, dict) else record, *_RESOURCES)


def _recognises(record: Json) -> bool:
    if "messages" in record:
        return False
    listed = _resources(record)
    if isinstance(listed, list) and listed and first_of(fields(listed[0]), *_SCOPES) is not None:
        return True
    return "resourceSpans" in record or bool(_batch(record)) or _is_span(record)


def _continues(record: Json) -> bool:
    return "resourceMetrics" in record or "resource_metrics" in record


def _split(record: Json) -> Iterator[tuple[str, Json]]:
    items = [record] if _is_span(record) else list(_batch(record))
    for resource in as_list(_resources(record), "`resourceSpans`"):
        for scope in as_list(first_of(as_object(resource, "a resource"), *_SCOPES), "`scopeSpans`"):
            items += as_list(first_of(as_object(scope, "a scope"), *_ITEMS), "`spans`")
    for item in items:
        span = as_object(item, "a span")
        yield _id(span, "trace"), span


def _id(span: Json, of: str) -> str:
    context = span.get("context") or span.get("spanContext") or span.get("_spanContext")
    given = span | context if isinstance(context, dict) else span
    return _hex(given.get(f"{of}Id") or given.get(f"{of}_id") or given.get(f"context.{of}_id"))


def _hex(value: object) -> str:
    """An id as tracing services take it back."""
    text = as_id(value)
    return b64decode(text).hex() if _BASE64_ID.fullmatch(text) else text.removeprefix("0x")


def _join(trace_id: str, pieces: list[Json]) -> Trace:
    given: dict[str, Json] = {}
    logged: dict[str, list[Event]] = {}
    for position, piece in enumerate(pieces):
        span_id = _id(piece, "span") or f"#{position}"
        if "name" not in piece and piece.keys() & {"body", "eventName", "event_name"}:
            logged.setdefault(span_id, []).append(_event(piece))
            given.setdefault(span_id, {"timestamp": first_of(piece, "timeUnixNano", "timestamp")})
        else:
            given[span_id] = piece
    spans, meta = [], {}
    for span_id, piece in given.items():
        attributes = _attributes(piece)
        listed = as_list(piece.get("events") or piece.get("span_events"), "`events`")
        events = [_event(as_object(each, "an event")) for each in listed] + logged.get(span_id, [])
        span = Span(
            span_id,
            _hex(first_of(piece, *_PARENT)) or _id(fields(piece.get("parentSpanContext")), "span"),
            name=as_text(piece.get("name")),
            start=_time(first_of(piece, *_START)),
            end=_time(first_of(piece, *_END)),
            error=_error(piece, attributes, events),
        )
        spans.append(describe(span, attributes, events))
        if session := first_of(attributes, *_SESSION):
            meta["session_id"] = session
    return Trace(trace_id, spans, meta, _CAPTURE_HELP)


def _attributes(span: Json) -> Json:
    # A table from Phoenix has a column for each attribute, and one for the kind.
    columns = {
        key.removeprefix("attributes."): value
        for key, value in span.items()
        if key.startswith("attributes.") and value is not None
    }
    # It gathers OpenLLMetry's numbered attributes into lists, which would pass for a provider's.
    gathered = fields(columns.get("gen_ai"))
    for name in ("prompt", "completion"):
        if isinstance(listed := gathered.get(name), list):
            gathered = columns["gen_ai"] = gathered | {
                name: {str(at): m for at, m in enumerate(listed)}
            }
    if "span_kind" in span:
        columns.setdefault("openinference.span.kind", span["span_kind"])
    return flat(columns) | flat(span.get("attributes"))


def _event(event: Json) -> Event:
    given = flat(event.get("attributes")) | fields(plain(event.get("body")))
    name = first_of(event, "name", "eventName", "event_name") or given.get("event.name")
    return as_text(name), given


def _time(value: object) -> float:
    if isinstance(value, list) and len(value) == 2:
        # JavaScript's seconds and nanoseconds.
        return as_time(value[0]) + as_time(value[1]) / 1e9
    text = as_text(value)
    return as_time(int(text) if text.isdecimal() and len(text) < 30 else value)


def _error(span: Json, attributes: Json, events: list[Event]) -> str | None:
    status = span | fields(span.get("status"))
    code = as_text(first_of(status, "code", "status_code", "status")).upper()
    raised = next((given for name, given in events if name == "exception"), None)
    kind = attributes.get("error.type")
    # An exception may have been handled, in a span that then says it went well.
    unhandled = raised is not None and code != "1" and not code.endswith("OK")
    if not (code == "2" or code.endswith("ERROR") or kind or unhandled):
        return None
    said = first_of(status, "message", "description", "status_message")
    return as_text(said or fields(raised).get("exception.message") or kind) or "failed"


FORMAT = Format(
    _recognises, traces.parse, partial(traces.runs, split=_split, join=_join), _continues
)
