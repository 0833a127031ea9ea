"""Secrets with no shape of their own, known by the name that introduces them.

RE2 finds each place in one linear pass, at any depth of JSON's escaping. Only there are the name
and the value weighed.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from misstep.masking.names import SECRET_NAME, least_look
from misstep.masking.scanning import BLANK, QUOTE, STRING, Span, compile_linear, search_from
from misstep.masking.values import Look, Value, look_of, names_a_secret, value_at, words_of

_SPACE = r"(?:[ \t]|\\+t)"
_CLOSE = rf"(?:{QUOTE}|`|\*\*)?[\])]?"
_TYPE = (
    r"(?:: ?[&\w][\w\[\]<>.?|' ]*|\[\d*\]| \{[ a-z;]+\}"
    r"| (?:As )?(?i:string|text|n?varchar2?\(\d+\)|for \S+))"
)
_GOES_ON = r"(?: ?[(\[]| \\+(?:\n|\\n))"
_IS = rf"{_CLOSE}{_SPACE}*(?:(?::|\?|\|\|)?=>?|<-|:-?|%3D)(?:\*\* )?"
# What can stand between a name and its value. The first that gives a secret counts. The group, if
# there is one, is the start of the value.
_LINKS = {
    "assigned": rf"{_IS}{_SPACE}*(?:[|>][+-]?{BLANK}+|{BLANK}+- )?",
    "declared": rf"(?:{_TYPE} ?=|{_IS}{_GOES_ON}?){BLANK}*({STRING})",
    "wrapped": rf"{_TYPE}?{_IS} *(?:new )?[\w.:\[\]]+\(({STRING})",
    "compared": rf"{_CLOSE}(?: ?(?:[=!]==?|\|\||\?\?|\?:)| or) ?({STRING})",
    "argument": rf"(?:\(|{QUOTE}\)?(?:,|\.\w+\(){BLANK}*(?:default ?= ?)?)({STRING})",
    "element": rf"(?:{QUOTE})?(?: [\w:]+={QUOTE}[\w:#/.-]*{QUOTE})*>{BLANK}*(?:<!\[CDATA\[)?",
    "paired": (
        rf"(?:{QUOTE}|[,:{{.>-]|{BLANK}|</\w+>|\w+={QUOTE}\w+|type[\\\"':= ]+\w+)+"
        rf"(?:<(?:value|string)>|-(?:value|body) "
        rf"|(?:\w*Value|value|default|text)(?:{_IS} *| ({STRING})))"
    ),
    "column": r"""[\w,` ]*\)(?:\s|\\+n)*(?i:values) ?\(""",
    "spaced": (
        rf"{_CLOSE}(?: (?:for|of) [\w@.' -]+(?::| is)| is:?| to| +\|)?{_SPACE}+"
        rf"({STRING}|[A-Za-z_./-]*[0-9!@#$%^&*+]|[A-Za-z]{{16}})"
    ),
}
NAMED = rf"{SECRET_NAME}(?:{'|'.join(_LINKS.values())})"
# Read backwards. A name starts after an escape, a percent-encoded byte or a terminal's colour code.
_NAME_START = re.compile(r"(?:(?![nrt]\\|[0-9A-F]{2}%|m[\d;]*\[)[\w.-])*")
_NAME_END = re.compile(r"[\w-]*")

# Words of prose and of tests' results, which are names only before these signs.
_EVERYDAY = {"pass": ("=", ":"), "Pass": ("=",), "PASS": ("=",), "auth": ("=", ":")}
_FAR = 200
"""No name, and nothing between a name and its value, is longer."""


def named_in(text: str, data: bytes, known: set[Span]) -> Iterator[Span]:
    """`data` is the text at one byte for each character. What is `known` is not weighed again."""
    at = 0
    while match := search_from(_scanner(), data, at):
        at = _match(_NAME_END, text, match.start()).end()
        for value, place in _values_named(text, match.start(), at):
            is_secret = value[:2] in known or place.is_secret(text[value.start : value.end])
            if is_secret:
                yield value.start, value.end
            # A long value is read once, however many names it holds.
            if is_secret or value.end - value.start > _FAR:
                at = value.end
                break


def _values_named(text: str, word: int, end: int) -> Iterator[tuple[Value, "_Place"]]:
    """Each value that the name which holds this word may have, and what stands around it."""
    before = text[max(0, word - _FAR) : word]
    start = word - _match(_NAME_START, before[::-1]).end()
    name, before = text[start:end], before[: len(before) - (word - start)]
    least = least_look(name, in_cookie="cookie" in before.lower() or " -b " in before)
    if least is None or (name == "secret" and before.endswith("[")):
        return
    for kind, link in _links().items():
        if match := link.match(text, end, end + _FAR):
            start = match.start(match.lastindex) if match.lastindex else match.end()
            if kind == "column":
                cells = rf"(?:(?:'[^']*'|[^,']*), *){{{before.rpartition('(')[2].count(',')}}}|"
                start += _match(re.compile(cells), text[start : start + _FAR]).end()
            value = value_at(text, start)
            after = text[value.end : value.end + 20]
            yield value, _Place(before, name, least, kind, match[0], value.is_quoted, after)


class _Place(NamedTuple):
    """What stands around a value."""

    before: str
    name: str
    least: Look
    kind: str
    link: str
    is_quoted: bool
    after: str

    def is_secret(self, value: str) -> bool:
        least, is_quoted = self.least, self.is_quoted
        if not self._gives_a_value() or self._is_a_name(value):
            return False
        if self.name.lower() == "pin" and not value.isdigit():
            return False
        is_literal = is_quoted or self._is_setting
        look = look_of(value, may_be_code=not is_literal)
        if look is not Look.WORD:
            # A variable such as `SENDGRID_KEY` is a secret more often than a field `key` is.
            is_variable = self.name.isupper() and "_" in self.name
            return look >= (min(least, Look.MIXED) if is_variable and len(value) > 9 else least)
        if least is Look.MIXED:
            is_key = self._is_setting or (is_quoted and "key" in self.name.lower())
            return is_key and re.fullmatch(r"[^\s\d]{12,}", value) is not None
        return least is Look.WORD and self._takes_a_word(value, is_literal)

    @property
    def _is_setting(self) -> bool:
        """Whether this is an env file, a flag, an address, a connection string or XML: not code."""
        is_field = self.name.isupper() or self.name[0] == "-" or self.before.endswith(tuple(";?&"))
        return self.kind == "element" or (self.link == "=" and is_field)

    def _is_a_name(self, value: str) -> bool:
        """As in `ACCESS_TOKEN = "access_token"` and `password = form.get("password1")`."""
        is_indirect = self.kind in ("wrapped", "compared", "argument", "spaced")
        return names_a_secret(value) and (
            is_indirect or {*words_of(value)} <= {*words_of(self.name)}
        )

    def _gives_a_value(self) -> bool:
        if signs := _EVERYDAY.get(self.name):
            is_assigned = self.link.lstrip(" \\\"']").startswith(signs)
            if not (is_assigned or self.before.endswith("<")):
                return False
        if self.kind == "element":
            return re.match(r"(?:\s|\\+n)*(?:</|\]\]>|$)", self.after) is not None
        if self.kind == "argument":
            # A getter takes a secret's name, and names in a list have no values.
            is_first = re.search(r"""\((?:\s*|\w+, ?)\\*["']#?$""", self.before[-40:])
            is_setter = self.link[0] == "(" and not re.search("(?i)get|read|load", self.name)
            return bool(is_first or is_setter or self.name[0] == "-")
        # After a line break, a string with a colon is the next name.
        return not (
            self.is_quoted and self.kind == "declared" and self.after.lstrip("\\\"'")[:1] == ":"
        )

    def _takes_a_word(self, word: str, is_literal: bool) -> bool:
        """Whether a plain word or a number can be the password here."""
        if re.fullmatch(r"(?i:pass|pw|pin)|.*PWD", self.name) and not word.isdigit():
            return self.name == "MYSQL_PWD"
        if self.kind == "spaced":
            return is_literal and (self.name.isupper() or self.name[0] == "-")
        if self.kind == "argument":
            return self.link[0] == "(" and self.name.lower().split(".")[-1].startswith("set")
        if self.kind in ("wrapped", "compared"):
            return False
        if word.isdigit() and self.after.startswith((",", "}")):
            return True
        # Bare, it must end a line of YAML or INI. Code indents what it assigns.
        ends_line = re.match(r"""[ \t]*(?:$|[\r\n#"]|\\+[rn"])""", self.after)
        is_code = " = " in self.link and (self.before.endswith("  ") or "self." in self.name)
        return is_literal or (ends_line is not None and not is_code and len(word) > 4)


def _match(pattern: re.Pattern[str], text: str, start: int = 0) -> re.Match[str]:
    match = pattern.match(text, start)
    assert match, "the pattern also matches no text"
    return match


@cache
def _scanner() -> Any:
    return compile_linear(NAMED, never_capture=True)


@cache
def _links() -> dict[str, re.Pattern[str]]:
    return {kind: re.compile(link) for kind, link in _LINKS.items()}
