"""Payloads that would pass for plain text, but hide turns. The dialects refuse hidden calls."""

import re
from collections.abc import Iterator
from typing import Any

from misstep.core.errors import RecordError
from misstep.readers.shapes import Json, listed
from misstep.readers.unknown import unreadable

_SPEAKER_KEYS = {"role", "speaker", "author", "sender", "from", "who", "actor"}
_SPEAKERS = {"user", "human", "assistant", "ai", "bot", "chatbot", "model", "agent", "tool"}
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
        raise RecordError("no reader understands its input (turns flattened to `role: text` lines)")
    _check("input", value)


def check_reply(value: Any) -> None:
    """Raises `RecordError` if this is a provider's response, and not a structured answer."""
    _check("output", value)


def _check(side: str, value: Any) -> None:
    if any(isinstance(each, str) and _PRINTED_OBJECT.match(each) for each in listed(value)):
        raise RecordError(f"no reader understands its {side} (messages printed as Python objects)")
    for each in _objects(value):
        if any(_names_a_speaker(key, item) for key, item in each.items()):
            raise unreadable(f"its {side}", each)


def _names_a_speaker(key: str, value: object) -> bool:
    return key.lower() in _SPEAKER_KEYS and isinstance(value, str) and value.lower() in _SPEAKERS


def _objects(value: Any) -> Iterator[Json]:
    pending = [value]
    while pending:
        each = pending.pop()
        if isinstance(each, dict):
            yield each
            pending += each.values()
        elif isinstance(each, list):
            pending += reversed(each)
