"""Message content, which may be a string, null, or a list of parts."""

from misstep.readers.shapes import Json, as_text, listed, objects, type_of
from misstep.readers.unknown import check_object, check_part, holds_call, unreadable

_TEXT_PARTS = {"text", "input_text", "output_text", "refusal"}
_THINKING_PARTS = {"thinking", "reasoning", "redacted_thinking"}
_MEDIA_PARTS = {
    "image": "image",
    "image_url": "image",
    "input_image": "image",
    "audio": "audio",
    "input_audio": "audio",
    "file": "file",
    "input_file": "file",
    "document": "document",
    "document_url": "document",
    "audio_url": "audio",
    "output_audio": "audio",
}
# These say what a model was given or cited, and are shown as JSON.
_DATA_PARTS = {"search_result", "container_upload", "resource", "resource_link", "reference"}
_DATA_PARTS |= {
    "text-plain",
    "compaction",
    "video",
    "video_url",
    "input_video",
    "encrypted_content",
}


def content_text(content: object) -> str:
    """What a reader of the message sees. Media become a placeholder that says what was there."""
    if not _is_parts(content):
        return as_text(content)
    texts = (_part_text(part) for part in listed(content) if type_of(part) not in _THINKING_PARTS)
    return "\n".join(filter(None, texts))


def said_text(content: object, *, by_agent: bool = True) -> str:
    """The same for what an agent or a user said, in which an unknown part could be a call."""
    if isinstance(content, list):
        return content_text(list(filter(_says_something, content)))
    if isinstance(content, dict) and not _is_known(content):
        check_object(content, by_agent=by_agent)
    return content_text(content)


def _says_something(part: object) -> bool:
    if isinstance(part, list) and objects(part):
        raise unreadable("a list within a list of parts", objects(part)[0])
    if not isinstance(part, dict):
        return True
    if not _is_known(part):
        check_part(part)
        return False
    if len(part) > 2 and type_of(part) in _TEXT_PARTS and holds_call(part):
        raise unreadable("a part", part)
    return True


def _is_known(part: Json) -> bool:
    kind = type_of(part)
    if kind in _TEXT_PARTS:
        return "text" in part or "refusal" in part
    return kind in _THINKING_PARTS or kind in _MEDIA_PARTS or kind in _DATA_PARTS


def thinking_text(content: object) -> str:
    parts = content if isinstance(content, list) else []
    texts = (
        content_text(part.get("thinking") or part.get("reasoning") or part.get("text"))
        for part in parts
        if type_of(part) in _THINKING_PARTS
    )
    return "\n".join(filter(None, texts))


def _is_parts(content: object) -> bool:
    """A tool may return a list of its own, which stays JSON."""
    if isinstance(content, list):
        return not content or any(map(type_of, content))
    return type_of(content) in _TEXT_PARTS


def _part_text(part: object) -> str:
    if not isinstance(part, dict):
        return as_text(part)
    kind = type_of(part)
    if kind in _TEXT_PARTS and ("text" in part or "refusal" in part):
        return as_text(part.get("text") or part.get("refusal"))
    if kind in _MEDIA_PARTS:
        return _media_text(_MEDIA_PARTS[kind], part)
    return as_text({key: value for key, value in part.items() if key != "encrypted_content"})


def _media_text(medium: str, part: Json) -> str:
    inner = part.get("source") or part.get(part["type"]) or part.get("image_url") or {}
    fields = part | (inner if isinstance(inner, dict) else {"url": inner})
    if fields.get("type") == "text":
        return as_text(fields.get("data"))
    # Cohere's tools return their data as documents.
    if isinstance(part.get("document"), dict) and "data" in part["document"]:
        return as_text(fields["data"])
    address = as_text(fields.get("url"))
    if address.startswith("data:"):
        address = address.removeprefix("data:").partition(";")[0]
    about = fields.get("filename") or fields.get("title") or fields.get("media_type") or address
    return f"[{medium}: {as_text(about)[:200]}]" if about else f"[{medium}]"
