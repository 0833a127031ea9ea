"""Searching in linear time with RE2, and the pieces that patterns share."""

from typing import Any

import re2

Span = tuple[int, int]

# Each at any depth of JSON's escaping.
QUOTE = r"""\\*["']"""
BLANK = r"(?:\s|\\+[nrt])"
STRING = rf"[bruNE@$]?(?:{QUOTE}|`)"
"""How a string opens, in most languages."""

_WINDOW = 2048


def search_from(pattern: Any, data: bytes, start: int) -> Any:
    """The next match. RE2 is linear for one search, but may read to the end for each of many."""
    for at in range(start, len(data), _WINDOW):
        match = pattern.search(data, at, at + 2 * _WINDOW)
        if match and match.start() < at + _WINDOW:
            return match
    return None


def one_byte_each(text: str) -> bytes:
    """Bytes whose offsets are the text's."""
    return text.encode("latin-1", "replace")


def compile_linear(pattern: str, *, never_capture: bool = False) -> Any:
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    options.never_capture = never_capture
    options.max_mem = 64 << 20
    options.log_errors = False
    return re2.compile(pattern.encode(), options)
