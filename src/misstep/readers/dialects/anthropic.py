"""Anthropic messages, whose calls and results are content blocks."""

from misstep.core.trajectory import Message
from misstep.readers.dialects import openai
from misstep.readers.dialects.content import content_text
from misstep.readers.shapes import Json, as_id, type_of
from misstep.readers.unknown import check_empty, unreadable


def _is_call(block: object) -> bool:
    return type_of(block).endswith("tool_use")


def _is_result(block: object) -> bool:
    return type_of(block).endswith("tool_result")


def recognises(raw: Json) -> bool:
    blocks = raw.get("content")
    return isinstance(blocks, list) and any(_is_call(part) or _is_result(part) for part in blocks)


def parse(raw: Json) -> list[Message]:
    """Each result becomes a tool message: before a user's own words, after a hosted call."""
    blocks = raw["content"]
    results = [_parse_result(block) for block in blocks if _is_result(block)]
    rest = [block for block in blocks if not _is_call(block) and not _is_result(block)]
    message = openai.parse(raw | {"content": rest})
    if message.role != "assistant":
        if call := next(filter(_is_call, blocks), None):
            raise unreadable(f"a call by the {message.role}", call)
        return [*results, message] if message.content else results
    # Some proxies write a call twice, as a block and under `tool_calls`.
    listed = {call.id for call in message.tool_calls}
    calls = (openai.parse_call(block) for block in blocks if _is_call(block))
    message.tool_calls += [call for call in calls if call.id not in listed]
    return [message, *results]


def _parse_result(block: Json) -> Message:
    content = block.get("content")
    if not content:
        check_empty(block, "a result")
    failed = block.get("is_error") is True or type_of(content).endswith("_error")
    return Message(
        "tool",
        content_text(content),
        tool_call_id=as_id(block.get("tool_use_id")) or None,
        is_error=failed or None,
    )
