"""Identifiers that stand nowhere in a run as written, and yet follow from what was said."""

import html
import re
import unicodedata
from collections import deque
from collections.abc import Iterator
from enum import Enum
from itertools import pairwise
from typing import NamedTuple
from urllib.parse import unquote

from misstep.core.trajectory import Role
from misstep.core.words import folded, name_words, tokens, word_set

# These bound the cost of one look-up, which keeps a long run linear.
_SEARCHED_CHARACTERS = 200_000
_RANGES = 200
_ANSWERS = 20

_PART = re.compile(r"[a-z]+|[1-9]\d*|0(?!\d)")
_ENTITY = re.compile(r"&#?\w{1,8};")
_OTHER_DIGIT = re.compile(r"[^\D0-9]")
_NUMBERED = re.compile(r"(?<![a-z0-9])([a-z][a-z_-]{0,24})?(\d{1,18})")
# As in "A-24-7 to A-24-9", where the prefix has digits of its own.
_SAME_PREFIX = re.compile(
    r"(?<![a-z0-9])([a-z0-9_-]{0,30}[a-z_-])(\d{1,18})([^a-z0-9]\D{0,20}?)\1(\d{1,18})\b"
)
# Digits in groups, as in a date or a phone number.
_GROUPED = re.compile(r"(?<!\d)(?:\d{1,9}(?:-\d{1,9}){2,}|\d{3}-\d{4}\b)")
_NEARBY = 20
_LONGEST_NOTE = 240
_SPANS = re.compile(r"\W{0,2}?(?:[-\u2013\u2014~\u301c]|\.\.+|(?:up )?to|through|thru)\W{0,3}")
_LISTS = re.compile(r"\s?(?:[,;:/&\n]|\.(?!\.)|and |or )")
_GOES_ON = re.compile(r"\b(?:next|following|starting|onwards?|consecutive)\b")
_LONGEST_SEQUENCE = 100
# A verb of making, whether it is forbidden, and its object.
_MAKES = re.compile(
    r"((?:not|never|n.t) (?:\w+ ){0,2})?\b(?:generat\w+|invent|ma[kd]e.up|make|create|mint|pick"
    r"|choose|assign|come up with|think (?:of|up)|new|fresh|random|unused|whatever)\b"
    r"((?:[ _-](?!(?:for|with|to|in|on|from|by|of|and|using|sure)\b)\w+){1,5})"
)
_IDS = word_set("id uuid guid identifier reference")
_SAYS_NO = re.compile(r"\W*(?:no|nope|wrong)(?:[,.!]|$)", re.IGNORECASE)


class Basis(Enum):
    GIVEN = "given"
    """It was supplied in another spelling, or as part of a range."""
    LIKELY = "likely"
    """It may well be what the user meant, but the log cannot prove that."""
    UNLIKELY = "unlikely"
    """The user saw it and seems to have said no."""
    NONE = "none"


class _Range(NamedTuple):
    prefix: list[str]
    low: int
    high: int
    is_stated: bool

    def holds(self, parts: list[str]) -> bool:
        *stem, last = parts
        if not last.isdigit() or not self.low <= int(last) <= self.high:
            return False
        # "Tickets 101 to 105" covers `T-103`.
        return stem == self.prefix or not (self.prefix or any(map(str.isdigit, stem)))


class Derivations:
    """Reads nothing until it is asked, since most runs copy every identifier exactly."""

    def __init__(self) -> None:
        self._unread: list[tuple[Role, str]] = []
        self._spelled = {"user": "", "system": "", "tool": ""}
        self._ranges: deque[_Range] = deque(maxlen=_RANGES)
        self._to_make: set[str] = set()
        self._answered: deque[tuple[str, str]] = deque(maxlen=_ANSWERS)

    def add(self, role: Role, text: str) -> None:
        self._unread.append((role, text))

    def add_answer(self, said: str, answer: str) -> None:
        """Take in what the agent said to the user, and what the user said to that."""
        self._answered.append((said, answer))

    def basis(self, key: str, value: str) -> Basis:
        self._catch_up()
        parts = _parts(value)
        numbers = [part for part in parts if part.isdigit()]
        # All zeros is a placeholder, and no padded number.
        if numbers != ["0"] and any(_spaced(parts) in text for text in self._spelled.values()):
            return Basis.GIVEN
        ranges = [one for one in self._ranges if one.holds(parts)]
        if any(one.is_stated for one in ranges):
            return Basis.GIVEN
        # "Invoice 42" may be `INV-00042`.
        padded = len(numbers) == 1 and re.search(r"(?<!\d)0+[1-9]", value)
        if ranges or (padded and _spaced(numbers) in self._spelled["user"]):
            return Basis.LIKELY
        if not self._to_make.isdisjoint(["id", *map(_noun, name_words(key)[-1:])]):
            return Basis.LIKELY
        return self.put_to_user(" ".join(tokens(value)))

    def put_to_user(self, phrase: str) -> Basis:
        """Whether the agent named it to the user, who then had a say."""
        for said, answer in reversed(self._answered):
            if f" {phrase} " in _spaced(tokens(said)):
                return Basis.UNLIKELY if _SAYS_NO.match(answer) else Basis.LIKELY
        return Basis.NONE

    def _catch_up(self) -> None:
        for role, text in self._unread:
            plain = _plain(text[-_SEARCHED_CHARACTERS:])
            spelled = self._spelled[role] + _spaced(_parts(plain))
            self._spelled[role] = spelled[-_SEARCHED_CHARACTERS:]
            # A listing is full of numbers that only happen to be neighbours.
            if role != "tool" or len(plain) <= _LONGEST_NOTE:
                ranges = _ranges_in(plain)
                self._ranges += (one for one in ranges if role == "user" or one.is_stated)
            if role != "tool":
                wanted = (words for denied, words in _MAKES.findall(plain) if not denied)
                self._to_make.update(_noun(word) for one in wanted for word in name_words(one))
        self._unread.clear()


def _plain(text: str) -> str:
    """Without the encodings of URLs and HTML, and with ASCII for full-width and other digits."""
    text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), unquote(text))
    text = unicodedata.normalize("NFKC", text).lower()
    return text if text.isascii() else _OTHER_DIGIT.sub(lambda digit: str(int(digit[0])), text)


def _parts(text: str) -> list[str]:
    """Runs of letters, and numbers without their leading zeros."""
    return _PART.findall(folded(text))


def _spaced(parts: list[str]) -> str:
    return f" {' '.join(parts)} "


def _noun(word: str) -> str:
    singular = word.removesuffix("s")
    return "id" if singular in _IDS else singular


def _ranges_in(text: str) -> Iterator[_Range]:
    """Two numbers close together may bound a range in any language, unless they are a list."""
    numbers = list(_NUMBERED.finditer(_GROUPED.sub(lambda found: "," * len(found[0]), text)))
    pairs = [(one.start(), one[1], one[2], one[3], one[4]) for one in _SAME_PREFIX.finditer(text)]
    pairs += [
        (one.start(), one[1] or "", one[2], text[one.end() : other.start()], other[2])
        for one, other in pairwise(numbers)
        if other.start() - one.end() <= _NEARBY and other[1] in (None, one[1])
    ]
    for start, prefix, first, link, last in pairs:
        lead = text[max(0, start - _NEARBY) : start]
        if _SPANS.fullmatch(link) or ("and" in link and "between" in lead):
            # "1040-45" ends at 1045.
            high = int(first[: -len(last)] + last)
            yield _Range(_parts(prefix), int(first), high, is_stated=True)
        elif not _LISTS.match(link):
            yield _Range(_parts(prefix), int(first), int(last), is_stated=False)
    for one in numbers if _GOES_ON.search(text) else ():
        low = int(one[2])
        yield _Range(_parts(one[1] or ""), low, low + _LONGEST_SEQUENCE, is_stated=False)
