"""Amazon Bedrock's Converse messages, in which a block's one field names its kind."""

from misstep.core.trajectory import Message
from misstep.readers.dialects import anthropic
from misstep.readers.shapes import Json, as_text, fields, listed, objects, role_of

_MEDIA = {"image": "image", "audio": "audio", "video": "file", "document": "document"}
_KINDS = {"text", "toolUse", "toolResult", "reasoningContent", "cachePoint", *_MEDIA}
_KINDS |= {"guardContent", "citationsContent", "searchResult"}


def _kind(block: object) -> str:
    # Some SDKs write the other members as null.
    given = [key for key, value in fields(block).items() if value is not None]
    return given[0] if len(given) == 1 and given[0] in _KINDS else ""


def recognises(raw: Json) -> bool:
    if not isinstance(blocks := raw.get("content"), list):
        return False
    kinds = set(map(_kind, blocks)) - {""}
    # A tool may return a list of its own that looks like blocks.
    return "toolResult" in kinds if role_of(raw) in ("tool", "function") else bool(kinds)


def parse(raw: Json) -> list[Message]:
    return anthropic.parse(raw | {"content": plain_blocks(raw["content"])})


def plain_blocks(content: object) -> object:
    """The content as Anthropic spells it. What is not Bedrock's is left as it is."""
    return list(map(_plain, content)) if isinstance(content, list) else content


def _plain(block: object) -> object:
    kind = _kind(block)
    value = fields(block).get(kind)
    if kind == "text":
        return _text(value)
    if not isinstance(value, dict):
        return block
    if kind == "toolUse":
        return value | {"type": "tool_use", "id": value.get("toolUseId")}
    if kind == "toolResult":
        return _result(value)
    if kind == "reasoningContent":
        return {"type": "thinking", "text": fields(value.get("reasoningText", value)).get("text")}
    if kind in _MEDIA:
        if text := fields(value.get("source")).get("text"):
            return _text(text)
        return {"type": _MEDIA[kind], "title": value.get("name") or value.get("format")}
    if kind == "guardContent":
        return _text(fields(value["text"]).get("text")) if "text" in value else _plain(value)
    texts = [value.get(key) for key in ("title", "source")]
    texts += [each.get("text") for each in objects(value.get("content"))]
    return _text("\n".join(map(as_text, filter(None, texts))))


def _text(text: object) -> Json:
    return {"type": "text", "text": as_text(text)}


def _result(result: Json) -> Json:
    content = [
        _text(each["json"]) if "json" in fields(each) else _plain(each)
        for each in listed(result.get("content"))
    ]
    return result | {
        "type": "tool_result",
        "tool_use_id": result.get("toolUseId"),
        "content": content,
        "is_error": result.get("status") == "error",
    }


def tools(config: object) -> list[Json]:
    """The definitions in a request's `toolConfig`, less its cache points."""
    given = objects(fields(config).get("tools"))
    specs = (fields(tool.get("toolSpec") or tool.get("systemTool")) for tool in given)
    return [
        spec | {"inputSchema": fields(spec.get("inputSchema")).get("json")}
        for spec in specs
        if spec
    ]
