"""Where a value ends, and whether it could be a secret or only stands for one."""

import re
from enum import IntEnum
from functools import cache
from typing import NamedTuple


class Look(IntEnum):
    """How much a value looks like a secret by itself."""

    NONE = 0
    WORD = 1
    MIXED = 2
    """Letters with digits or punctuation, as in a password that a person chose."""
    RANDOM = 3
    """Long and random, or mixed as only a password is."""


class Value(NamedTuple):
    start: int
    end: int
    is_quoted: bool


_LONGEST_PHRASE = 500
"""Past this, a string is read as a bare value, so that an unclosed one costs little."""
_OPENING = re.compile(r"""(?:[bruNE@$](?=\\*["']))?(\\{0,15})("{3}|["'`])""")
_SCHEME = re.compile(r"(?i:bearer|basic|token|bot|api-?key|key|ssws|oauth|splunk) +(?=\S)")
# `&`, `;` and `,` may be part of a password, unless the next field or command follows them.
_BARE = re.compile(
    r"""(?:[^\s"'`\\&;,<]|<(?![/a-z]+>|/)|;(?![\s"'`\\]|$|[\w .-]{1,30}[=:])"""
    r"""|[&,](?![\s"'`\\&]|$|[\w.-]{1,30}[=:]))*"""
)
# A variable, a template, or a gap for the reader to fill.
_PLACEHOLDER = re.compile(
    r"\$[{(].*|\$[A-Z_0-9]+(?:\W.*)?|\$[A-Za-z_][A-Za-z_:>.-]*\d?|[#%@]?[{<\[(].*[}>\])]|[{<\[(]+\w*"
    r"|%\w+%|%(?:\(\w+\))?[sdrv]|__\w+__|@\w+@|.*(?:\[secret:|\$\{|\{\{|\{\w*\}|\.\.\.|\*\*\*|…).*"
    r"|(?i:.*xxxx.*|your[a-z]+"
    r"|(?:.*[ _-])?(?:your|placeholder|redacted|here|insert|replace)(?:[ _-].*)?)"
)
# An address, a file, the next flag, a variable's name, a port: at most where the secret is kept.
_ELSEWHERE = re.compile(
    r"\w+://.*|arn:.*|-----.*|(?:~|\.\.?)/.*|(?:/[a-z_.][a-z\d_.-]*)+/?|[A-Z]:\\.*|--?[a-z-]+(?:=.*)?"
    r"|[\w./-]+\.(?:pem|key|crt|json|txt|ya?ml|env|py|html|p12|pub|gz|zip|csv|png|jpg|pdf)|(?:env|file|vault):.*"
    r"|\d?>.*|[A-Z]+(?:_[A-Z]+)+|localhost.*|[\d.:]+:\d+(?:/\w+)?|/(?:tmp|run|var|etc|home|usr)/.*"
)
_NO_SECRET = re.compile(
    r"none|null|nil|undefined|true|false|yes|no|on|off|empty|unset|todo|n/a|str|string|text|bytes"
    r"|bool|boolean|u?int\d*|integer|number|float\d*|object|unknown|any|varchar|required|optional"
    r"|default|value|hidden|masked|missing|invalid|incorrect|expired|enabled|disabled|include|omit"
    r"|password:?|secret|token|\d{4}-\d\d-\d\d(?:[t ][\d:.z+]+)?|\d+-[a-z]+|[a-z\d]+-(?:en)?coded"
    r"|inherit|prompt|pass|fail|(?:pass|fail)ed|error|(?:sha|md|base|utf|oauth|[hre]s|aes)-?\d+"
)
_UUID = re.compile(r"(?i)[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}")
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
# A call, an index, a literal collection, a pointer, or names joined by operators.
_CODE = re.compile(
    r"[*&!@:~-]{0,2}[A-Za-z_][\w.:>?$-]*(?:[(\[{<].*|\.)|[(\[{].*|[*&!@:][A-Za-z_.-]+"
    r"|[A-Za-z_]+(?:(?:\??\.|::|->|[|+*/%=])[A-Za-z_]+\d?)+[!?]?"
)
_SAYABLE = re.compile("(?i)(?=.{4})(?=.*[aeiou])(?!.*[^aeiouy]{5})")
_NAME_WORDS = re.compile(r"pass|pwd|secret|token|key|auth|cred")


def words_of(name: str) -> list[str]:
    return [word.lower() for word in _WORDS.findall(name)]


def value_at(text: str, start: int) -> Value:
    """The value that starts here, without its quotes or a scheme such as `Bearer`."""
    if opening := _OPENING.match(text, start):
        start = opening.end()
    if scheme := _SCHEME.match(text, start):
        start = scheme.end()
    if opening:
        closing = _closing(*opening.groups()).search(text, start, start + _LONGEST_PHRASE)
        if closing and closing[1]:
            return Value(start, closing.start(), is_quoted=True)
    found = match[0] if (match := _BARE.match(text, start)) else ""
    opened = "".join(close for open_, close in ("()", "[]", "{}", "<>") if open_ not in found)
    found = found.rstrip(".:" + opened).removesuffix("**")
    return Value(start, start + len(found), is_quoted=False)


@cache
def _closing(escapes: str, quote: str) -> re.Pattern[str]:
    return re.compile(rf"(?<!\\)({re.escape(escapes)}{quote})|\n")


def look_of(value: str, *, may_be_code: bool) -> Look:
    if len(value) < 4 or _PLACEHOLDER.fullmatch(value) or _ELSEWHERE.fullmatch(value):
        return Look.NONE
    if _UUID.fullmatch(value):
        return Look.MIXED
    if _is_random(value):
        return Look.RANDOM
    if _NO_SECRET.fullmatch(value.lower()) or not any(map(str.isalnum, value)):
        return Look.NONE
    if may_be_code and (_CODE.fullmatch(value) or names_a_secret(value)):
        return Look.NONE
    if re.search(r"""\s|["']\s*[,:]\s*["']""", value):
        # A passphrase, but not a sentence or the code between two strings.
        is_phrase = re.fullmatch(r"[^\W_][\w!@#$&*-]*(?: [\w!@#$&*-]+){1,7}", value)
        is_sentence = re.match("[A-Z][a-z]* [a-z]", value) or _NAME_WORDS.search(value.lower())
        return Look.WORD if is_phrase and not is_sentence else Look.NONE
    if len(value) >= 6 and re.search("[A-Za-z]", value) and re.search(r"\d|[!@#$%^&*+?~=].", value):
        is_strong = all(re.search(kind, value) for kind in ("[a-z]", r"\d", "[!@#$&*^]", ".{8}"))
        return (
            Look.RANDOM
            if is_strong and not re.search(r"[(\[\\/=]|@\w+\.|^#", value)
            else Look.MIXED
        )
    is_variable = may_be_code and not re.fullmatch(r"[a-z]+(?:-[a-z]+)*|\d+", value)
    return Look.NONE if is_variable else Look.WORD


def _is_random(value: str) -> bool:
    """Whether it is long, and breaks into pieces too short to be words."""
    if len(value) < 16 or not re.fullmatch(r"[\w+/=.~:%|-]+", value):
        return False
    if not re.search("[A-Za-z0-9+]{9}", value):
        return False
    pieces = _WORDS.findall(value)
    in_words = sum(map(len, filter(_SAYABLE.match, pieces)))
    kinds = sum(map(str.isdigit, pieces)) + sum(map(str.isupper, pieces))
    return len(pieces) > 3 and kinds > 1 and in_words < 0.55 * len(value)


def names_a_secret(value: str) -> bool:
    """Whether it is the name of a field or a variable, as `new_password2` and `API_KEY` are."""
    if not re.fullmatch(r"(?:[a-z_][A-Za-z_.]*|[A-Z_]+|[A-Z][A-Za-z]*$)\d?", value):
        return False
    return any(
        re.fullmatch(rf"(?:{_NAME_WORDS.pattern})(?:word|wd|s)?", w) for w in words_of(value)
    )
