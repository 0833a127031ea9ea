"""Langfuse traces: downloaded from its pages, fetched from its API, or exported as observations."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from misstep.readers import traces
from misstep.readers.scan import Format
from misstep.readers.shapes import Json, as_id, as_list, as_object, as_text, as_time
from misstep.readers.traces.conventions import describe, flat, is_infrastructure
from misstep.readers.traces.span import Kind, Span, Trace, decoded, fields, first_of, is_structured

_KINDS: dict[str, Kind] = {"GENERATION": "model", "TOOL": "tool", "AGENT": "agent"}
_TRACE_ID = ("traceId", "trace_id")
_START = ("startTime", "start_time")
_META = {"name": "name", "sessionId": "session_id", "session_id": "session_id", "tags": "tags"}
# What is left of the input of each block from the Claude Agent SDK.
_LOST_INPUT = {"content": "role"}
_CAPTURE_HELP = (
    "export observations with their input and output, and turn on capture_input and"
    " capture_output (LANGFUSE_OBSERVE_DECORATOR_IO_CAPTURE_ENABLED), or your instrumentation's"
    " own option"
)


def _is_observation(record: Any) -> bool:
    if not isinstance(record, dict) or not as_text(record.get("type")).isupper():
        return False
    return "id" in record and all(record.keys() & names for names in (_TRACE_ID, _START))


def _is_trace(record: Any) -> bool:
    if not isinstance(record, dict) or not isinstance(listed := record.get("observations"), list):
        return False
    if isinstance(record.get("trace"), dict) or record.keys() & {"htmlPath", "html_path"}:
        return True
    return bool(listed) and bool(fields(listed[0]).keys() & _START) and "type" in fields(listed[0])


def _items(record: Json) -> list[Any]:
    """The API gives pages."""
    page = record.get("data")
    return page if isinstance(page, list) and page and "id" not in record else [record]


def _recognises(record: Json) -> bool:
    first = _items(record)[0]
    return "messages" not in record and (_is_trace(first) or _is_observation(first))


def _split(record: Json) -> Iterator[tuple[str, Json]]:
    for given in _items(record):
        item = as_object(given, "a trace or observation")
        if "observations" not in item:
            yield as_id(first_of(item, *_TRACE_ID)), {"observation": item}
            continue
        trace = fields(item.get("trace")) or item
        # A list of traces gives only the ids of their observations.
        listed = [each for each in as_list(item["observations"], "`observations`") if fields(each)]
        inner = first_of(fields(listed[0]), *_TRACE_ID) if listed else None
        trace_id = as_id(trace.get("id") or inner)
        meta = {name: trace[key] for key, name in _META.items() if trace.get(key)}
        yield trace_id, {"meta": meta | {"scores": trace.get("scores") or item.get("scores")}}
        yield from ((trace_id, {"observation": fields(each)}) for each in listed)


def _join(trace_id: str, pieces: list[Json]) -> Trace:
    meta = {name: value for piece in pieces for name, value in piece.get("meta", {}).items()}
    observations = (piece.get("observation", {}) for piece in pieces)
    meta["environment"] = next(filter(None, (o.get("environment") for o in observations)), None)
    spans = {
        span.id: span
        for position, piece in enumerate(pieces)
        if "observation" in piece and (span := _span(piece["observation"], position))
    }
    return Trace(trace_id, list(spans.values()), meta, _CAPTURE_HELP)


def _span(observation: Json, position: int) -> Span:
    metadata = fields(observation.get("metadata"))
    failed = as_text(observation.get("level")).upper() == "ERROR"
    message = as_text(first_of(observation, "statusMessage", "status_message"))
    span = Span(
        as_id(observation.get("id")) or f"#{position}",
        as_id(first_of(observation, "parentObservationId", "parent_observation_id")),
        name=as_text(observation.get("name")),
        start=as_time(first_of(observation, *_START)),
        end=as_time(first_of(observation, "endTime", "end_time")),
        error=(message or "failed") if failed else None,
    )
    # What came through OpenTelemetry keeps its attributes, which can say more than the fields.
    attributes = flat(fields(metadata.get("attributes")))
    describe(span, attributes, [])
    given, returned = observation.get("input"), observation.get("output")
    stated = _KINDS.get(as_text(observation.get("type")).upper(), span.kind)
    # Langfuse takes any span that names a model for a generation.
    if stated != "model" or not is_infrastructure(attributes):
        span.kind = stated
    span.input = span.input if decoded(given) == _LOST_INPUT else _fuller(given, span.input)
    span.output = _fuller(returned, span.output)
    span.tools = span.tools or metadata.get("tools")
    model = first_of(observation, "model", "providedModelName", "provided_model_name")
    span.model = span.model or as_text(model)
    span.call_id = span.call_id or as_id(first_of(metadata, "tool_call_id", "toolCallId"))
    return span


def _fuller(field: object, from_attributes: object) -> object:
    """A field with no structure may hold only the text of a reply that also made calls."""
    return field if is_structured(field) else from_attributes or field


FORMAT = Format(_recognises, traces.parse, partial(traces.runs, split=_split, join=_join))
