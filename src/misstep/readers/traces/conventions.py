"""What a span's attributes mean: GenAI, OpenInference, OpenLLMetry, the AI SDK and ADK.

Instrumentation flattens messages into numbered attributes or events. They are rebuilt here.
"""

from collections import defaultdict
from typing import Any

from misstep.core.errors import RecordError
from misstep.readers.dialects.bedrock import plain_blocks
from misstep.readers.shapes import Json, as_id, as_list, as_object, as_text
from misstep.readers.traces.span import Kind, Span, decoded, fields, first_of

_KIND_KEYS = (
    *("openinference.span.kind", "gen_ai.operation.name", "traceloop.span.kind"),
    *("langfuse.observation.type", "langsmith.span.kind", "llm.request.type", "ai.operationId"),
)
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("llm", "chat", "generation", "generate_content"), "model"),
    **dict.fromkeys(("completion", "text_completion", "acompletion", "responses"), "model"),
    **dict.fromkeys(("dogenerate", "dostream", "generatetext", "streamtext"), "model"),
    **dict.fromkeys(("tool", "execute_tool", "toolcall"), "tool"),
    **dict.fromkeys(("agent", "invoke_agent"), "agent"),
    **dict.fromkeys(("embedding", "embeddings", "rerank", "reranker", "retriever"), "other"),
}
_SIGNS_OF_A_CALL = (
    *("gen_ai.input.messages", "gen_ai.output.messages", "gen_ai.completion"),
    *("gen_ai.prompt.0.role", "gen_ai.completion.0.role", "gcp.vertex.agent.llm_request"),
)
_ANSWERED = ("gen_ai.usage.", "gen_ai.response.", "llm.usage.", "llm.token_count.")
_INFRASTRUCTURE = ("db.", "http.", "url.", "messaging.")
_INPUT = (
    *("input.value", "traceloop.entity.input", "langfuse.observation.input"),
    *("gen_ai.prompt", "ai.prompt"),
)
_OUTPUT = (
    *("output.value", "traceloop.entity.output", "langfuse.observation.output"),
    *("gen_ai.completion", "pydantic_ai.all_messages", "final_result"),
)
_CONTENT = (*_SIGNS_OF_A_CALL, *_OUTPUT, "llm.output_messages", "ai.response.")
_TOOL_NAME = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name", "traceloop.entity.name")
_CALL_ID = ("gen_ai.tool.call.id", "ai.toolCall.id", "tool_call.id", "tool.id")
_ARGUMENTS = (
    *("gen_ai.tool.call.arguments", "tool_arguments", "gcp.vertex.agent.tool_call_args"),
    *("ai.toolCall.args", "ai.toolCall.input"),
)
_RESULT = (
    *("gen_ai.tool.call.result", "tool_response", "gcp.vertex.agent.tool_response"),
    *("ai.toolCall.result", "ai.toolCall.output"),
)
_MODEL = ("gen_ai.response.model", "gen_ai.request.model", "llm.model_name", "ai.model.id")

Event = tuple[str, Json]

# Phoenix nests attributes by their dots. Under these names an object is the value itself.
_VALUES = (
    *("value", "arguments", "args", "result", "content", "message", "metadata"),
    *("json_schema", "parameters", "invocation_parameters", "llm_request", "llm_response"),
    *("tool_call_args", "tool_arguments", "tool_response"),
)
_DEEPEST = 100


def describe(span: Span, attributes: Json, events: list[Event]) -> Span:
    """Fill in the span from whichever conventions it follows."""
    # Pydantic AI once kept its events in an attribute.
    listed = decoded(attributes.get("events"))
    if isinstance(listed, list):
        events = events + [(as_text(each.get("event.name")), each) for each in map(fields, listed)]
    for name, given in events:
        if name.startswith(("gen_ai.client.inference", "gen_ai.content.")):
            attributes = given | attributes
    span.kind = _kind(attributes, events)
    span.model = as_text(first_of(attributes, *_MODEL))
    if span.kind == "model":
        span.input = _history(attributes, events)
        span.output = _reply(attributes, events)
        span.system = attributes.get("gen_ai.system_instructions")
        span.tools = _tools(attributes)
    elif span.kind == "tool":
        span.name = as_text(first_of(attributes, *_TOOL_NAME)) or span.name
        span.call_id = as_id(first_of(attributes, *_CALL_ID))
        said = {name: first_of(given, "content", "message") for name, given in events}
        known = said | attributes
        span.input = first_of(known, *_ARGUMENTS, *_INPUT, "gen_ai.tool.message")
        span.output = first_of(known, *_RESULT, *_OUTPUT, "gen_ai.choice")
    else:
        span.name = as_text(first_of(attributes, "gen_ai.agent.name", "agent.name")) or span.name
        span.input = first_of(attributes, "gen_ai.input.messages", *_INPUT)
        span.output = first_of(attributes, "gen_ai.output.messages", *_OUTPUT)
    return span


def is_infrastructure(attributes: Json) -> bool:
    """A web, database or queue span, onto which an app may copy its model's attributes."""
    if not _has_any(attributes, _INFRASTRUCTURE) or _has_any(attributes, _CONTENT):
        return False
    # A request to the model's own service counts its tokens. So may the route that made it.
    return _has_any(attributes, ("db.", "http.route")) or not _has_any(attributes, _ANSWERED)


def _has_any(attributes: Json, prefixes: tuple[str, ...]) -> bool:
    return any(key.startswith(prefixes) for key in attributes)


def _kind(attributes: Json, events: list[Event]) -> Kind:
    kind = _claimed_kind(attributes, events)
    spoke = any(name.startswith("gen_ai.") for name, _ in events)
    return "other" if kind == "model" and not spoke and is_infrastructure(attributes) else kind


def _claimed_kind(attributes: Json, events: list[Event]) -> Kind:
    stated = [as_text(attributes[key]).lower() for key in _KIND_KEYS if key in attributes]
    for word in stated:
        if kind := _KINDS.get(word.rpartition(".")[2]):
            return kind
    if "gen_ai.tool.name" in attributes:
        return "tool"
    if {"chain", "workflow", "task", "invoke_workflow", "create_agent"}.intersection(stated):
        return "other"
    chose = any(name == "gen_ai.choice" for name, _ in events)
    # A model's name alone is no call: it is often copied onto every span of a request.
    more = (*_ANSWERED, *_INPUT, *_OUTPUT, "gen_ai.system", "gen_ai.provider.name")
    asked = "gen_ai.request.model" in attributes and not stated and _has_any(attributes, more)
    signs = (
        chose or asked or any(attributes.get(key) not in (None, "{}") for key in _SIGNS_OF_A_CALL)
    )
    return "model" if signs else "other"


def _history(attributes: Json, events: list[Event]) -> Any:
    chosen = next((at for at, (name, _) in enumerate(events) if name == "gen_ai.choice"), None)
    return (
        first_of(attributes, "gen_ai.input.messages", "ai.prompt.messages")
        or [_openinference(each) for each in _indexed(attributes, "llm.input_messages")]
        or _openllmetry(attributes, "gen_ai.prompt", "user")
        or _event_messages(events[:chosen])
        or first_of(attributes, "gcp.vertex.agent.llm_request", *_INPUT, "llm.prompts")
    )


def _reply(attributes: Json, events: list[Event]) -> Any:
    return (
        attributes.get("gen_ai.output.messages")
        or [_openinference(each) for each in _indexed(attributes, "llm.output_messages")]
        or _openllmetry(attributes, "gen_ai.completion", "assistant")
        or _choice(events)
        or _ai_sdk(attributes)
        or first_of(attributes, "gcp.vertex.agent.llm_response", *_OUTPUT)
    )


def _tools(attributes: Json) -> Any:
    request = fields(attributes.get("gcp.vertex.agent.llm_request"))
    return (
        first_of(attributes, "gen_ai.tool.definitions", "ai.prompt.tools")
        or [each.get("tool.json_schema") for each in _indexed(attributes, "llm.tools")]
        or _indexed(attributes, "llm.request.functions")
        or fields(attributes.get("llm.invocation_parameters")).get("tools")
        or fields(attributes.get("model_request_parameters")).get("function_tools")
        or fields(request.get("config")).get("tools")
    )


def _openinference(message: Json) -> Json:
    parts = [
        part
        | {
            "type": part.get("message_content.type") or "text",
            "text": part.get("message_content.text"),
            "url": part.get("message_content.image.image.url"),
        }
        for part in _indexed(message, "message.contents")
        if part.get("message_content.type") != "tool_use"
    ]
    calls = [
        {
            "id": call.get("tool_call.id"),
            "name": call.get("tool_call.function.name"),
            "arguments": call.get("tool_call.function.arguments"),
        }
        for call in _indexed(message, "message.tool_calls")
    ]
    if name := message.get("message.function_call_name"):
        calls = calls or [
            {"name": name, "arguments": message.get("message.function_call_arguments_json")}
        ]
    call_id, text = message.get("message.tool_call_id"), message.get("message.content")
    if text and not any(part["type"] == "text" for part in parts):
        parts.append({"type": "text", "text": text})
    return {
        "role": "tool" if call_id else message.get("message.role"),
        "name": message.get("message.name"),
        "content": parts,
        "tool_calls": calls,
        "tool_call_id": call_id,
    }


def _openllmetry(attributes: Json, name: str, role: str) -> list[Json]:
    # Given whole, the list is in a provider's dialect and not in this one.
    listed = [] if name in attributes else _indexed(attributes, name)
    return [_openllmetry_message(each, role) for each in listed]


def _openllmetry_message(message: Json, role: str) -> Json:
    if message.get("role") == "thinking":
        return {"role": "assistant", "reasoning": message.get("content")}
    calls = [
        {key.removeprefix("function."): value for key, value in call.items()}
        for call in _indexed(message, "tool_calls")
    ]
    if name := message.get("function_call.name"):
        calls = calls or [{"name": name, "arguments": message.get("function_call.arguments")}]
    return {
        "role": role if message.get("role") in (None, "unknown") else message["role"],
        "content": _blocks(message.get("content")),
        "tool_call_id": message.get("tool_call_id"),
        "tool_calls": calls,
    }


def _blocks(content: object) -> object:
    """Attributes cannot hold a list of blocks, so it is written as JSON text."""
    if not isinstance(content, str) or not content.startswith("[{"):
        return content
    blocks = decoded(content)
    if not isinstance(blocks, list):
        return content
    if all(fields(block).keys() & {"text", "toolUse", "toolResult"} for block in blocks):
        return plain_blocks(blocks)  # Strands Agents logs Bedrock's.
    return blocks if all("type" in fields(block) for block in blocks) else content


def _event_messages(events: list[Event]) -> list[Json]:
    return [
        _event_message(given, name.split(".")[1])
        for name, given in events
        if name.startswith("gen_ai.") and name.endswith(".message")
    ]


def _event_message(given: Json, role: str) -> Json:
    body = fields(given.get("gen_ai.event.content")) | given
    content = _blocks(body.get("content"))
    if isinstance(content, dict) and "parts" in content:
        return content
    return {
        "role": role,
        "content": content,
        "tool_calls": decoded(body.get("tool_calls")),
        "tool_call_id": body.get("id") or body.get("tool_call_id"),
    }


def _choice(events: list[Event]) -> list[Json]:
    for at, (name, given) in enumerate(events):
        if name == "gen_ai.choice":
            body = fields(given.get("gen_ai.event.content")) | given
            message = fields(body.get("message")) or {"content": body.get("message")}
            said = {key.removeprefix("message."): value for key, value in body.items()}
            said |= {key: value for key, value in message.items() if value is not None}
            return [_event_message(said, "assistant"), *_event_messages(events[at:])]
    return []


def _ai_sdk(attributes: Json) -> list[Json]:
    text = first_of(attributes, "ai.response.text", "ai.response.object", "ai.result.text")
    calls = decoded(first_of(attributes, "ai.response.toolCalls", "ai.result.toolCalls"))
    if not text and not calls:
        return []
    parts = [
        {"type": "reasoning", "text": attributes.get("ai.response.reasoning")},
        {"type": "text", "text": text},
    ]
    listed = calls if isinstance(calls, list) else []
    parts += (fields(call) | {"type": "tool-call"} for call in listed)
    return [{"role": "assistant", "content": parts}]


def flat(attributes: object, values: tuple[str, ...] = _VALUES) -> Json:
    attributes = decoded(attributes)
    given = _pairs(attributes, 0) if type(attributes) is list else attributes
    found: Json = {}
    pending = [("", as_object(given, "`attributes`"))]
    while pending:
        prefix, group = pending.pop()
        for key, value in group.items():
            if type(value) is dict and key.rpartition(".")[2] not in values:
                pending.append((f"{prefix}{key}.", value))
            else:
                found[prefix + key] = value
    return found


def _indexed(attributes: Json, name: str) -> list[Json]:
    """The list that is flattened into `name.0.*`, `name.1.*` and so on, or given whole."""
    whole = decoded(attributes.get(name))
    if isinstance(whole, list):
        inner = tuple(value for value in _VALUES if value != "message")
        return [flat(item, inner) for item in whole if isinstance(item, dict)]
    items: dict[int, Json] = defaultdict(dict)
    prefix = f"{name}."
    for key, value in attributes.items():
        if key.startswith(prefix):
            index, _, rest = key[len(prefix) :].partition(".")
            if index.isdecimal() and len(index) < 10:
                items[int(index)][rest] = value
    return [items[index] for index in sorted(items)]


def plain(value: Any, depth: int = 0) -> Any:
    """The value inside OTLP's `{"stringValue": ...}` and its like."""
    if type(value) is dict and value.keys() >= {"string_value", "kvlist_value"}:
        # Phoenix's API writes every kind, with null for all but one.
        value = {kind: inner for kind, inner in value.items() if inner is not None}
    if type(value) is not dict or len(value) > 1:
        return value
    if depth > _DEEPEST:
        raise RecordError("an attribute is nested too deeply")
    for kind, inner in value.items():
        if kind in ("arrayValue", "array_value"):
            return [plain(item, depth + 1) for item in _listed(inner)]
        if kind in ("kvlistValue", "kvlist_value"):
            return _pairs(_listed(inner), depth + 1)
        if kind in ("intValue", "int_value") and as_text(inner)[:20].isdecimal():
            return int(as_text(inner)[:20])
        return inner if kind.endswith(("Value", "_value")) else value
    return None


def _listed(holder: object) -> list[Any]:
    return as_list(as_object(holder, "an attribute").get("values"), "an attribute's `values`")


def _pairs(pairs: list[Any], depth: int) -> Json:
    given = (as_object(pair, "an attribute") for pair in pairs)
    return {as_text(pair.get("key")): plain(pair.get("value"), depth) for pair in given}
