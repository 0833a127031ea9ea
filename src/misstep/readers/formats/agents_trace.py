"""Traces that the OpenAI Agents SDK exports: `trace` and `trace.span` objects."""

from collections.abc import Iterable, Iterator
from typing import Any

from misstep.core.errors import RecordError
from misstep.core.trajectory import Trajectory
from misstep.readers.dialects import responses
from misstep.readers.formats import chat
from misstep.readers.formats.sessions import as_context, note
from misstep.readers.records import Record
from misstep.readers.scan import Format
from misstep.readers.shapes import (
    Json,
    as_id,
    as_list,
    as_text,
    as_time,
    fields,
    objects,
    role_of,
    type_of,
)
from misstep.readers.speakers import name_by_source

_CAPTURE_OFF = (
    "the trace holds no content: run the agent with `trace_include_sensitive_data=True` and "
    "export each response span's `input` and `response` too, or save `result.to_input_list()`"
)
_CALLS_ONLY = "[The trace holds the agent's tool calls, but not its request or its words.]"


def _entries(record: Json) -> list[Json]:
    """The exporter sends them in batches, under `data`."""
    return [
        entry
        for entry in objects(record.get("data")) or [record]
        if entry.get("object") in ("trace", "trace.span")
    ]


def _data(span: Json) -> Json:
    return fields(span.get("span_data"))


def _is_model(span: Json) -> bool:
    return type_of(_data(span)) in ("generation", "response")


def _runs(records: Iterable[Record]) -> Iterator[Record]:
    # A span is exported as it ends, so those of several traces may be mixed.
    traces: dict[str, tuple[Record, list[Json]]] = {}
    for record in records:
        for entry in _entries(record.value):
            name = as_id(entry.get("trace_id") or entry.get("id"))
            traces.setdefault(name, (record, []))[1].append(entry)
    for name, (record, entries) in traces.items():
        header = next((entry for entry in entries if entry["object"] == "trace"), {})
        meta = {key: header.get(key) for key in ("workflow_name", "group_id", "metadata")}
        spans = {as_id(entry.get("id")): entry for entry in entries if "span_data" in entry}
        # An agent that runs within a tool call is a sub-agent.
        callers = _nearest(spans, "function")
        speakers = {
            f"span {key}": as_text(_data(spans.get(agent, {})).get("name"))
            for key, agent in _nearest(spans, "agent").items()
        }
        by_caller: dict[str, list[Json]] = {"": []}
        for key in sorted(spans, key=lambda key: as_time(spans[key].get("started_at"))):
            by_caller.setdefault(callers[key], []).append(spans[key])
        agents = [caller for caller, own in by_caller.items() if any(map(_is_model, own))]
        for caller in agents or [""]:
            parent = f"{name}/{callers[caller]}".rstrip("/") if caller else None
            run = {"record_id": f"{name}/{caller}".rstrip("/"), "parent_id": parent, "meta": meta}
            yield record._replace(value=run | {"spans": by_caller[caller], "speakers": speakers})


def _nearest(spans: dict[str, Json], kind: str) -> dict[str, str]:
    """The nearest span of that kind above each span."""
    found: dict[str, str] = {}
    for key in spans:
        path: dict[str, None] = {}
        while key in spans and key not in found and key not in path:
            path[key] = None
            key = as_id(spans[key].get("parent_id"))
        for below in reversed(path):
            is_one = type_of(_data(spans.get(key, {}))) == kind
            found[below] = key if is_one else found.get(key, "")
            key = below
    return found


def _response(span: Json) -> Json:
    """A streamed generation holds a whole response as its output."""
    data = _data(span)
    first = next(iter(objects(data.get("output"))), {})
    whole = fields(data.get("response") or data.get("_response"))
    return whole or (first if "output" in first else data)


def _input(span: Json) -> list[Any]:
    given = _data(span).get("input") or _data(span).get("_input")
    if isinstance(given, str):
        given = [{"role": "user", "content": given}]
    listed = list(responses.as_chat(as_list(given, "a span's `input`")))
    instructions = _response(span).get("instructions")
    return [note(instructions), *listed] if instructions else listed


def _output(span: Json) -> list[Any]:
    output = as_list(_response(span).get("output"), "a span's `output`")
    steps = (
        responses.as_chat(output) if any(map(responses.is_item, output)) else chat.replies(output)
    )
    return [fields(step) | {"source": f"span {as_id(span.get('id'))}"} for step in steps]


def _result(span: Json) -> Json:
    data, error = _data(span), span.get("error")
    content = data.get("output") or error
    return {"role": "tool", "name": data.get("name"), "content": content, "is_error": bool(error)}


def _turns(spans: list[Json]) -> list[tuple[Json, list[Json]]]:
    """Each model call, with the tools that ran after it."""
    turns: list[tuple[Json, list[Json]]] = []
    for span in spans:
        if _is_model(span):
            turns.append((span, []))
        elif turns and type_of(_data(span)) in ("function", "handoff"):
            turns[-1][1].append(span)
    return turns


def _conversation(turns: list[tuple[Json, list[Json]]]) -> Iterator[Any]:
    prompt: list[Any] = []
    ran: list[Json] = []
    for number, (span, tools) in enumerate(turns):
        given = _input(span)
        roles = [role_of(fields(message)) for message in given]
        start = max((at + 1 for at, role in enumerate(roles) if role == "assistant"), default=0)
        opening = given[:1] if roles[:1] == ["system"] else []
        start = start or len(opening)
        if number == 0:
            yield from as_context(given[:start]) + given[start:]
        else:
            # A handoff changes the system prompt.
            yield from _with_results(given[start:], ran) + (opening if opening != prompt else [])
        prompt = opening
        yield from _output(span)
        ran = [_result(tool) for tool in tools if type_of(_data(tool)) == "function"]
    yield from ran


def _with_results(news: list[Any], ran: list[Json]) -> list[Any]:
    """The next input has the results with their call ids, but only a span knows of a failure."""
    if not any(role_of(fields(message)) == "tool" for message in news):
        return ran + news
    failures = {as_text(result["content"]) for result in ran if result["is_error"]}
    return [
        message | {"is_error": True} if as_text(message.get("content")) in failures else message
        for message in map(fields, news)
    ]


def _calls_alone(turns: list[tuple[Json, list[Json]]]) -> Iterator[Json]:
    """By default a response span holds only an id, but the tools' spans are whole."""
    yield note(_CALLS_ONLY)
    for span, tools in turns:
        calls = [_call(tool) for tool in tools]
        yield {
            "role": "assistant",
            # An empty reply would look like the agent's fault.
            "content": "" if calls else "[a reply that the trace does not hold]",
            "tool_calls": calls,
            "source": f"span {as_id(span.get('id'))}",
        }
        yield from (_result(tool) | {"tool_call_id": tool.get("id")} for tool in tools)


def _call(span: Json) -> Json:
    data = _data(span)
    if type_of(data) == "handoff":
        data = {"name": "handoff", "input": {"to_agent": data.get("to_agent")}}
    return {"id": span.get("id"), "name": data.get("name"), "arguments": data.get("input") or None}


def _parse(run: Json) -> Trajectory:
    rest = dict(run)
    turns, speakers = _turns(rest.pop("spans")), rest.pop("speakers")
    replies = [_response(span) for span, _ in turns]
    if any(reply.get("output") for reply in replies) or not turns:
        messages = list(_conversation(turns))
    elif any(_data(tool).get("input") for _, tools in turns for tool in tools):
        messages = list(_calls_alone(turns))
    else:
        raise RecordError(_CAPTURE_OFF)
    tools = [tool for reply in replies for tool in objects(reply.get("tools"))]
    model = next(filter(None, (reply.get("model") for reply in replies)), None)
    rest |= {"messages": messages, "tools": responses.tool_definitions(tools, []), "model": model}
    return name_by_source(chat.parse(rest), speakers)


FORMAT = Format(lambda record: bool(_entries(record)), _parse, _runs)
