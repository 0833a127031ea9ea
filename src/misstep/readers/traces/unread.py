"""Payloads that no convention reads, and that hide turns or tool calls, so are not plain text."""

import re
from collections.abc import Iterator
from typing import Any

from misstep.core.errors import RecordError
from misstep.readers.shapes import Json, listed

_SPEAKER_KEYS = {"role", "speaker", "author", "sender", "from", "who", "actor"}
_SPEAKERS = {"user", "human", "assistant", "ai", "bot", "chatbot", "model", "agent", "tool"}
_CALLS = re.compile(r"(?:tool|function)_?(?:call|use|invocation|request)s?", re.I)
_PRINTED_OBJECT = re.compile(
    r"role=['<]|content=.*\b(?:tool_calls|additional_kwargs)="
    r"|\[?[A-Z]\w*\(\w+=(?:.*\W)?(?:role|tool_calls|choices|additional_kwargs)="
    r"|\[?\w*Message\(\w+=",
    re.S,
)
_OPENS_TRANSCRIPT = ("system: ", "developer: ", "user: ")


def check_prompt(value: Any) -> None:
    """Raises `RecordError` if this is a history, and not one prompt."""
    if isinstance(value, str) and value.startswith(_OPENS_TRANSCRIPT) and "\ntool: " in value:
        raise _unread("input", "a conversation flattened into `role: text` lines")
    _check("input", value)


def check_reply(value: Any) -> None:
    """Raises `RecordError` if this is a provider's response, and not a structured answer."""
    _check("output", value)


def _check(side: str, value: Any) -> None:
    if any(isinstance(each, str) and _PRINTED_OBJECT.match(each) for each in listed(value)):
        raise _unread(side, "messages printed as Python objects")
    for each in _objects(value):
        if any(_is_turn_or_call(key, item) for key, item in each.items()):
            raise _unread(side, f"an object with the fields {', '.join(list(each)[:8]):.160}")


def _is_turn_or_call(key: str, value: object) -> bool:
    if isinstance(value, str):
        return key.lower() in _SPEAKER_KEYS and value.lower() in _SPEAKERS
    return isinstance(value, dict | list) and bool(value and _CALLS.fullmatch(key))


def _objects(value: Any) -> Iterator[Json]:
    pending = [value]
    while pending:
        each = pending.pop()
        if isinstance(each, dict):
            yield each
            pending += each.values()
        elif isinstance(each, list):
            pending += reversed(each)


def _unread(side: str, shape: str) -> RecordError:
    return RecordError(f"its {side} is in a shape that no reader knows: {shape}")
