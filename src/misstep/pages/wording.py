"""Text that every page and table shares: counts, caveats, and log text made safe to show."""

import re

_BUILTIN_CAVEAT = (
    "The built-in judge finds only what the log itself proves. It cannot read a policy, "
    "and its +1 means “no fault found”, not “correct”."
)

# Control codes, half surrogate pairs, non-characters and marks that reorder text.
_UNSAFE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff\u202a-\u202e\u2066-\u2069]"
)
_COLOUR_CODE = re.compile(r"\x1b\[[\d;:]*[mK]")


def caveat(judge: str) -> str | None:
    return _BUILTIN_CAVEAT if judge == "builtin" else None


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def visible(text: str) -> str:
    """The text with an escape, such as `\\x1b`, for each character that is unsafe to show."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def one_line(text: str, limit: int = 200) -> str:
    line = " ".join(_COLOUR_CODE.sub("", text).split(maxsplit=limit)[:limit])
    return visible(line if len(line) <= limit else line[: limit - 1] + "…")
