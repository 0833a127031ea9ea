"""LangChain messages: alone, or in a LangGraph state, snapshot, checkpoint or traced output."""

from dataclasses import replace
from typing import Any

from misstep.core.errors import RecordError
from misstep.core.trajectory import Trajectory
from misstep.readers.dialects import langchain
from misstep.readers.formats import chat
from misstep.readers.scan import Format
from misstep.readers.shapes import Json, as_list

_HOLDERS = ("values", "channel_values", "checkpoint", "output", "outputs", "state")
_MESSAGE_FIELDS = {
    *("type", "content", "id", "name", "tool_calls", "invalid_tool_calls", "tool_call_id"),
    *("status", "artifact", "example", "response_metadata", "usage_metadata"),
    *("data", "lc", "kwargs"),
}


def _is_message(record: Any) -> bool:
    """Other logs have lines typed `system` or `tool` too, but with fields of their own."""
    if not isinstance(record, dict) or not langchain.is_typed(record):
        return False
    return "additional_kwargs" in record or record.keys() <= _MESSAGE_FIELDS


def _state(record: Json) -> Json | None:
    holder: Any = record
    for _ in range(3):
        messages = holder.get("messages")
        if isinstance(messages, list):
            return holder if any(map(_is_message, messages[-2:])) else None
        holder = next((holder[key] for key in _HOLDERS if isinstance(holder.get(key), dict)), {})
    return None


def _parse(record: Json) -> Trajectory:
    state = _state(record) or record
    if state.get("messages") is None:
        raise RecordError("it has no `messages`")
    messages = [
        {"source": f"messages[{position}]"} | each if isinstance(each, dict) else each
        for position, each in enumerate(as_list(state["messages"], "`messages`"))
    ]
    outer = {key: value for key, value in record.items() if key not in (*_HOLDERS, "input")}
    return chat.parse(outer | state | {"messages": messages})


STATE = Format(lambda record: _state(record) is not None, _parse)
MESSAGES = replace(chat.BARE_MESSAGES, recognises=_is_message, parse=_parse)
