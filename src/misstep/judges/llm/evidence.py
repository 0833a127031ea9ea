"""Checking a model's quote against the text that it is said to come from."""

import re
from collections.abc import Iterable, Iterator, Sequence

from misstep.core.trajectory import Message
from misstep.core.verdict import Quote

_WORD = re.compile(r"[^\W_]+")
_ESCAPED_BREAK = re.compile(r"\\+[nrt]")
_ELLIPSIS = re.compile(r"\.\.\.|\u2026|\[\u00a7[^\]]*\]")
_GAP = r"(?:\\+[nrt]|\\+u[0-9a-f]{4}|[\W_])+?"
_MOST_WORDS = 200


def as_it_stands(quote: str, text: str) -> str | None:
    """The passage of the text that has the quote's words in order, or None if there is none.

    A prompt shows JSON without its quotes and escapes, so only the words are compared. A quote
    may leave out a middle part, marked with dots.
    """
    for reading in dict.fromkeys([quote, _ESCAPED_BREAK.sub(" ", quote)]):
        parts = [words for part in _ELLIPSIS.split(reading) if (words := _WORD.findall(part))]
        spans: list[tuple[int, int]] = []
        for words in parts:
            pattern = _whole_words(words[:_MOST_WORDS])
            if not (found := pattern.search(text, spans[-1][1] if spans else 0)):
                break
            spans.append(found.span())
        if spans and len(spans) == len(parts):
            return text[spans[0][0] : spans[-1][1]]
    return None


def located(quote: str, messages: Sequence[Message], places: Iterable[int]) -> Quote | None:
    """In the first of these messages that holds it."""
    for place in places:
        for text in _texts_of(messages[place]):
            if passage := as_it_stands(quote, text):
                return Quote(place, passage)
    return None


def checked_quotes(
    given: object, messages: Sequence[Message], step: int
) -> tuple[list[Quote], int]:
    """Those that the run holds, and how many it does not. The nearest to the step is meant."""
    listed = given if isinstance(given, list) else [given]
    said = [each for each in listed if isinstance(each, str) and _WORD.search(each)]
    places = [*range(step, -1, -1), *range(step + 1, len(messages))]
    found = [quote for each in said if (quote := located(each, messages, places))]
    return found, len(said) - len(found)


def _texts_of(message: Message) -> Iterator[str]:
    yield message.content
    yield from (call.function.arguments for call in message.tool_calls)
    yield from (f"{call.function.name} {call.function.arguments}" for call in message.tool_calls)
    yield from filter(None, [message.reasoning, message.session_state])


def _whole_words(words: list[str]) -> re.Pattern[str]:
    """So that "possible" is not found in "impossible". Other scripts may have no spaces."""
    start = r"(?:(?<![a-z0-9])|(?<=\\[nrt])|(?<=\\u[0-9a-f]{4}))" * words[0][0].isascii()
    end = r"(?![a-z0-9])" * words[-1][-1].isascii()
    return re.compile(start + _GAP.join(map(_spelt, words)) + end, re.IGNORECASE)


def _spelt(word: str) -> str:
    """A letter that is not ASCII may stand in JSON as an escape."""
    return "".join(c if c.isascii() else rf"(?:{c}|\\+u{ord(c):04x})" for c in word)
