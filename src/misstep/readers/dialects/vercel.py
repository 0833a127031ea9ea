"""Vercel AI SDK messages: a model's `content` parts, or the `parts` that a chat page stores."""

from misstep.core.trajectory import Message
from misstep.readers.dialects import openai
from misstep.readers.dialects.content import content_text
from misstep.readers.shapes import Json, as_id, as_list, as_object, as_text, type_of
from misstep.readers.unknown import check_empty

_RESULTS = {"tool-result", "tool-error"}
_OUTPUTS = {"output", "result", "errorText", "error"}
_WRAPPED_OUTPUTS = {"text", "json", "content", "error-text", "error-json"}
_FOR_THE_PAGE = ("step-start", "source", "data-", "tool-approval-")


def _is_tool(part: object) -> bool:
    named = isinstance(part, dict) and "toolName" in part
    return named or type_of(part).startswith(("tool-", "dynamic-tool"))


def _parts(raw: Json) -> list[object]:
    parts = raw.get("parts") or raw.get("content")
    # Tracing services keep the calls of a response beside its text.
    calls = raw.get("tool_calls")
    if calls and any(map(_is_tool, listed := as_list(calls, "`tool_calls`"))):
        return [{"type": "text", "text": content_text(parts)}, *listed]
    return parts if isinstance(parts, list) else []


def recognises(raw: Json) -> bool:
    return any(
        _is_tool(part) or type_of(part) == "step-start" or "mediaType" in part
        for part in _parts(raw)
        if isinstance(part, dict)
    )


def parse(raw: Json) -> list[Message]:
    """A stored message holds a whole turn, in which `step-start` opens each model response."""
    steps: list[list[Json]] = [[]]
    for part in _parts(raw):
        if type_of(part) == "step-start":
            steps.append([])
        elif not type_of(part).startswith(_FOR_THE_PAGE):
            steps[-1].append(as_object(part, "a part"))
    return [message for parts in steps if parts for message in _step(raw.get("role"), parts)]


def _step(role: object, parts: list[Json]) -> list[Message]:
    uses = [
        as_object(part.get("toolInvocation"), "`toolInvocation`") or part
        for part in parts
        if _is_tool(part)
    ]
    for use in uses:
        if type_of(use) in _RESULTS and not use.keys() & _OUTPUTS:
            check_empty(use, "a result", read=("input", "args"))
    results = [_result(use) for use in uses if use.keys() & _OUTPUTS]
    message = openai.parse(
        {
            "role": role,
            "content": [_plain_part(part) for part in parts if not _is_tool(part)],
            "tool_calls": [_call(use) for use in uses if type_of(use) not in _RESULTS],
        }
    )
    if message.role == "assistant":
        return [message, *results]
    return [*results, message] if message.content else results


def _plain_part(part: Json) -> Json:
    media_type = as_text(part.get("mediaType") or part.get("mimeType"))
    if not media_type:
        return part
    medium = "image" if media_type.startswith("image") else "file"
    return {"type": medium, "filename": part.get("filename"), "media_type": media_type}


def _call(use: Json) -> Json:
    if use.keys().isdisjoint(("input", "args", "rawInput")):
        check_empty(use, "a tool call", read=_OUTPUTS)
    return {
        "id": use.get("toolCallId"),
        "name": use.get("toolName") or type_of(use).removeprefix("tool-"),
        "arguments": use.get("input", use.get("args", use.get("rawInput"))),
    }


def _result(use: Json) -> Message:
    error = use.get("errorText") or use.get("error")
    output = error or use.get("output", use.get("result"))
    kind = type_of(output)
    if kind in _WRAPPED_OUTPUTS and isinstance(output, dict):
        output = output.get("value", output)
    if kind == "content" and isinstance(output, list):
        output = [_plain_part(as_object(part, "a part")) for part in output]
    failed = error or use.get("isError") is True or kind.startswith(("error-", "execution-denied"))
    return Message(
        "tool",
        content_text(output),
        tool_call_id=as_id(use.get("toolCallId")) or None,
        name=as_text(use.get("toolName")) or None,
        is_error=bool(failed) or None,
    )
