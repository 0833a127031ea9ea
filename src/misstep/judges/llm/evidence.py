"""Checking a model's quote against the text that it is said to come from."""

import re
from collections.abc import Iterator

from misstep.core.trajectory import Message

_ESCAPE = re.compile(r"\\[nrt]|\\u[0-9a-fA-F]{4}")
_WORD = re.compile(r"[^\W_]+")
_ELLIPSIS = re.compile(r"\.\.\.|\u2026")


def as_it_stands(quote: str, text: str) -> str | None:
    """The passage of the text that has the quote's words in order, or None if there is none.

    A prompt shows JSON without its quotes and escapes, so only the words are compared. A quote
    may leave out a middle part, marked with dots.
    """
    parts = [words for part in _ELLIPSIS.split(quote) if (words := _WORD.findall(_plain(part)))]
    plain, start, end = _plain(text), None, 0
    for words in parts:
        pattern = r"(?<![^\W_])" + r"[\W_]+".join(map(re.escape, words))
        if not (found := re.compile(pattern, re.IGNORECASE).search(plain, end)):
            return None
        start, end = found.start() if start is None else start, found.end()
    return None if start is None else text[start:end]


def texts_of(message: Message) -> Iterator[str]:
    yield message.content
    yield from (f"{call.function.name} {call.function.arguments}" for call in message.tool_calls)
    yield message.reasoning or ""


def _plain(text: str) -> str:
    """With spaces for escapes, so that positions stay as they were."""
    return _ESCAPE.sub(lambda found: " " * len(found[0]), text)
