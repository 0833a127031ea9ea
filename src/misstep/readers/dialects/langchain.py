"""LangChain messages: flat, as constructor objects, or as `type` and `data`."""

from misstep.core.trajectory import Message
from misstep.readers.dialects import anthropic, bedrock, openai
from misstep.readers.shapes import Json, as_list, as_object, as_text, type_of

_ROLES = {
    "human": "user",
    "ai": "assistant",
    "system": "system",
    "tool": "tool",
    "function": "tool",
    "chat": "user",
    "remove": "",
}
_CALL_BLOCKS = {"tool_call", "tool_call_chunk", "invalid_tool_call", "tool_use", "function_call"}


def _kind(raw: Json) -> str:
    """`ai`, whether it is written so or as a class such as `AIMessageChunk`."""
    path = raw.get("id")
    name = path[-1] if "lc" in raw and isinstance(path, list) and path else raw.get("type")
    return name.lower().removesuffix("chunk").removesuffix("message") if type(name) is str else ""


def fields_of(raw: Json) -> Json:
    inner = raw.get("kwargs") or raw.get("data")
    return inner if isinstance(inner, dict) else raw


def is_typed(raw: Json) -> bool:
    if _kind(raw) not in _ROLES:
        return False
    fields = fields_of(raw)
    return "content" in fields or "tool_calls" in fields or "lc" in raw


def recognises(raw: Json) -> bool:
    # Tracing callbacks swap the type for a role, and leave the rest as it was.
    if "additional_kwargs" in raw or is_typed(raw):
        return True
    calls = raw.get("tool_calls")
    return isinstance(calls, list) and any(type(call) is dict and "args" in call for call in calls)


def parse(raw: Json) -> list[Message]:
    if _kind(raw) == "remove":
        return []
    fields = fields_of(raw)
    extra = as_object(fields.get("additional_kwargs"), "`additional_kwargs`")
    role = fields.get("role") or _ROLES.get(_kind(raw))
    content = fields.get("content")
    if role not in ("tool", "function"):
        content = bedrock.plain_blocks(content)
    calls = _calls(fields) or extra.get("tool_calls")
    if isinstance(content, list):
        # A provider's own blocks repeat the calls.
        blocks = [block for block in content if type_of(block) in _CALL_BLOCKS]
        calls = calls or [_call(block) for block in blocks]
        content = [_block(block) for block in content if type_of(block) not in _CALL_BLOCKS]
    plain = fields | {
        "role": _ROLES.get(as_text(role), role),
        "content": content,
        "tool_calls": calls,
        "function_call": extra.get("function_call"),
        "refusal": extra.get("refusal"),
        "reasoning": extra.get("reasoning_content") or _summary(extra.get("reasoning")),
        "is_error": fields.get("status") == "error" or None,
    }
    return anthropic.parse(plain) if anthropic.recognises(plain) else [openai.parse(plain)]


def _calls(fields: Json) -> list[Json]:
    listed = (as_list(fields.get(key), f"`{key}`") for key in ("tool_calls", "invalid_tool_calls"))
    return [_call(as_object(call, "a tool call")) for calls in listed for call in calls]


def _call(call: Json) -> Json:
    named = call | {"id": call.get("call_id") or call.get("id")}
    return named | {"arguments": call["args"]} if "args" in call else named


def _block(block: object) -> object:
    if not isinstance(block, dict):
        return {"type": "text", "text": block}
    kind = type_of(block)
    if kind == "reasoning" and "summary" in block:
        return {"type": "reasoning", "text": _summary(block)}
    if kind == "reasoning_content":
        return {"type": "reasoning", "text": _summary(block.get(kind))}
    if kind == "server_tool_call":
        return _call(block) | {"type": "server_tool_use"}
    if kind == "server_tool_result":
        return {
            "type": kind,
            "tool_use_id": block.get("tool_call_id"),
            "content": block.get("output"),
            "is_error": block.get("status") == "error",
        }
    if "mime_type" in block and kind != "text-plain":
        medium = kind if kind in ("image", "audio") else "file"
        return {"type": medium, "media_type": block["mime_type"]}
    return block


def _summary(reasoning: object) -> str:
    if not isinstance(reasoning, dict):
        return as_text(reasoning)
    parts = as_list(reasoning.get("summary"), "a reasoning `summary`") or [reasoning]
    return "\n".join(as_text(part.get("text") if type(part) is dict else part) for part in parts)
