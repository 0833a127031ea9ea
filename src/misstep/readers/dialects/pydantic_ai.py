"""Pydantic AI's own messages, as `all_messages_json()` writes them: requests and responses."""

from typing import TypeGuard

from misstep.core.trajectory import Message
from misstep.readers.dialects import openai
from misstep.readers.dialects.content import content_text
from misstep.readers.shapes import Json, as_id, as_list, as_object, as_text
from misstep.readers.unknown import check_part

_KINDS = ("text", "file", "thinking", "compaction", "tool-call", "tool-return", "-prompt")


def recognises(raw: Json) -> bool:
    return raw.get("kind") in ("request", "response") and isinstance(raw.get("parts"), list)


def parse(raw: Json) -> list[Message]:
    parts = [as_object(part, "a part") for part in as_list(raw["parts"], "`parts`")]
    for part in parts:
        if not _kind(part).endswith(_KINDS):
            check_part(part)
    if raw["kind"] == "response":
        return _response(parts)
    messages = list(map(_request_part, parts))
    # Every request repeats the instructions, so they are shown only where the user speaks.
    instructions = as_text(raw.get("instructions"))
    if instructions and any(_kind(part) == "user-prompt" for part in parts):
        messages.insert(0, Message("system", instructions))
    return messages


def _response(parts: list[Json]) -> list[Message]:
    def of_kind(*endings: str) -> list[Json]:
        return [part for part in parts if _kind(part).endswith(endings)]

    calls = [
        {
            "id": part.get("tool_call_id"),
            "name": part.get("tool_name"),
            "arguments": part.get("args"),
        }
        for part in of_kind("tool-call")
    ]
    step = openai.parse({"role": "assistant", "tool_calls": calls})
    step.content = "\n".join(map(_text, of_kind("text", "file")))
    step.reasoning = "\n".join(map(_text, of_kind("thinking"))) or None
    # A provider's hosted tool returns within the response.
    return [step, *map(_result, of_kind("tool-return"))]


def _request_part(part: Json) -> Message:
    if part.get("tool_name"):
        return _result(part)
    return Message("system" if _kind(part) == "system-prompt" else "user", _text(part))


def _result(part: Json) -> Message:
    failed = _kind(part) == "retry-prompt" or part.get("outcome") not in (None, "success")
    return Message(
        "tool",
        _text(part),
        tool_call_id=as_id(part.get("tool_call_id")) or None,
        name=as_text(part.get("tool_name")) or None,
        is_error=failed or None,
    )


def _kind(part: Json) -> str:
    return as_text(part.get("part_kind"))


def _text(part: Json) -> str:
    content = part.get("content")
    items = content if isinstance(content, list) else [content]
    if not any(map(_is_media, items)):
        return as_text(content)
    return "\n".join(_placeholder(item) if _is_media(item) else as_text(item) for item in items)


def _is_media(item: object) -> TypeGuard[Json]:
    kind = as_text(item.get("kind")) if isinstance(item, dict) else ""
    return kind == "binary" or kind.endswith("-url")


def _placeholder(item: Json) -> str:
    media_type = as_text(item.get("media_type"))
    is_image = item["kind"] == "image-url" or media_type.startswith("image")
    return content_text([{"type": "image" if is_image else "file", "media_type": media_type}])
