"""Finding secrets in a text that may be JSON, so that masking them leaves it valid."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from misstep.core import jsonio
from misstep.masking.scanning import Span

_LITERAL = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*')
_CHARACTER = re.compile(r"(?is)\\ud[89ab]..\\ud[c-f]..|\\u....|\\.|.|$")


class Found(NamedTuple):
    start: int
    end: int
    secret: str
    """With JSON's escapes undone."""
    quote: str = ""
    """What must stand on both sides of the mask, where it replaces a number."""


def found_in(text: str, spans_in: Callable[[str], Iterable[Span]], *, alone: bool) -> list[Found]:
    """In order, and apart. With `alone`, even a string without escapes is searched by itself."""
    whole = [Found(start, end, text[start:end]) for start, end in merged(spans_in(text))]
    if not (whole or alone or "\\" in text) or not _is_json(text):
        return whole
    found: list[Found] = []
    across: list[Found] = []
    waiting = whole[::-1]
    for literal in _LITERAL.finditer(text):
        # Only the whole text shows a value beside the name that gives it away.
        here: list[Found] = []
        while waiting and waiting[-1].start < literal.end():
            each = waiting.pop()
            is_inside = literal.start() <= each.start and each.end <= literal.end()
            (here if is_inside else across).append(each)
        if here or alone or "\\" in literal[0]:
            found += _in_literal(literal, here, spans_in, alone)
    # A private key can span a list of lines.
    if across and _is_json(replaced(text, every := _apart(found + across), lambda _: "x")):
        return every
    return _apart(found)


def _in_literal(
    literal: re.Match[str],
    here: list[Found],
    spans_in: Callable[[str], Iterable[Span]],
    alone: bool,
) -> Iterator[Found]:
    raw = literal[0]
    if raw[0] != '"':
        if here or any(spans_in(raw)):
            yield Found(*literal.span(), raw, '"')
        return
    start, end = literal.start() + 1, literal.end() - 1
    inner, plain_end = (
        (jsonio.loads(raw), start + raw.index("\\") - 1) if "\\" in raw else (raw[1:-1], end)
    )
    is_nested = _is_json(inner)
    for each in here:
        if (each.start, each.end) == (start, end):
            yield each if plain_end == end else Found(start, end, inner)
        elif start <= each.start and each.end <= plain_end and not is_nested:
            yield each
    if (alone or is_nested or plain_end < end) and (
        found := found_in(inner, spans_in, alone=alone)
    ):
        places = [start + each.start() for each in _CHARACTER.finditer(raw[1:-1])]
        for each in found:
            quote = jsonio.dumps(each.quote).decode()[1:-1]
            yield Found(places[each.start], places[each.end], each.secret, quote)


def _is_json(text: str) -> bool:
    try:
        return text.lstrip().startswith(("{", "[", '"')) and jsonio.loads(text) is not None
    except ValueError:
        return False


def _apart(found: Iterable[Found]) -> list[Found]:
    """Those that overlap become one, under the mask of the one that starts first."""
    apart: list[Found] = []
    for each in sorted(found, key=lambda each: (each.start, -each.end)):
        if not apart or each.start >= apart[-1].end:
            apart.append(each)
        elif each.end > apart[-1].end:
            apart[-1] = apart[-1]._replace(end=each.end)
    return apart


def merged(spans: Iterable[Span]) -> list[Span]:
    apart: list[Span] = []
    for start, end in sorted(spans):
        if apart and start < apart[-1][1]:
            apart[-1] = apart[-1][0], max(end, apart[-1][1])
        else:
            apart.append((start, end))
    return apart


def replaced(text: str, found: Iterable[Found], mask_for: Callable[[str], str]) -> str:
    parts: list[str] = []
    done = 0
    for start, end, secret, quote in found:
        parts += text[done:start], quote, mask_for(secret), quote
        done = end
    return "".join([*parts, text[done:]])
