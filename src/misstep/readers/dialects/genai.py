"""OpenTelemetry's GenAI messages, whose content is a list of typed `parts`."""

from misstep.core.trajectory import Message
from misstep.readers.dialects import openai
from misstep.readers.dialects.content import content_text
from misstep.readers.shapes import Json, as_id, as_text, role_of, type_of
from misstep.readers.unknown import check_empty

_CALLS = {"tool_call", "server_tool_call"}
_RESULTS = {"tool_call_response", "server_tool_call_response"}
_MEDIA = {"blob", "uri", "file", "binary", "image-url", "audio-url", "video-url", "document-url"}


def recognises(raw: Json) -> bool:
    parts = raw.get("parts")
    return isinstance(parts, list) and any(map(type_of, parts))


def parse(raw: Json) -> list[Message]:
    """Each result becomes a tool message: before a user's own words, after a hosted call."""
    parts = raw["parts"]
    results = [_result(part) for part in parts if type_of(part) in _RESULTS]
    calls = [_call(part) for part in parts if type_of(part) in _CALLS]
    content = [plain_part(part) for part in parts if type_of(part) not in _CALLS | _RESULTS]
    role = "assistant" if role_of(raw) == "model" else raw.get("role")
    message = openai.parse(raw | {"role": role, "content": content, "tool_calls": calls})
    if message.role == "assistant":
        return [message, *results]
    return [*results, message] if message.content or not results else results


def plain_part(part: object) -> object:
    """A part as chat messages spell it."""
    if not isinstance(part, dict):
        return {"type": "text", "text": part}
    kind = type_of(part)
    if kind in ("text", "reasoning", "thinking", "refusal"):
        return {"type": kind, "text": part.get("content", part.get("text"))}
    if kind in _MEDIA:
        media_type = part.get("mime_type") or part.get("media_type")
        medium = as_text(part.get("modality") or media_type or kind)[:5]
        return {
            "type": medium if medium in ("image", "audio") else "file",
            "media_type": media_type,
            "url": part.get("uri") or part.get("url"),
        }
    return part


def _call(part: Json) -> Json:
    return {"arguments": part.get("server_tool_call")} | part


def _result(part: Json) -> Message:
    keys = ("response", "result", "server_tool_call_response", "content")
    if part.keys().isdisjoint(keys):
        check_empty(part, "a result")
    return Message(
        "tool",
        content_text(next((part[key] for key in keys if key in part), None)),
        tool_call_id=as_id(part.get("id")) or None,
        name=as_text(part.get("name")) or None,
        is_error=part.get("is_error") is True or None,
    )
