"""Token counts without a tokenizer."""

import re

from msgspec import Struct

# The pieces that byte-pair tokenizers tend to make. A single space joins the piece after it.
_LIKELY_TOKEN = re.compile(
    r"""[A-Z]?[a-z]{1,8} | [A-Z]{1,3} | [0-9]{1,3} | [!-/:-@\[-`{-~]{1,2} | \s{2,16} | \n
    | [\u0080-\u07ff]{1,2} | \S""",
    re.VERBOSE,
)
# The pieces that they hardly ever merge: pairs of CJK characters, words, numbers, punctuation.
_LARGEST_TOKEN = re.compile(r"[\u3040-\ud7a3]{1,2}|[^\w\n]?[^\W\d]+|\d{1,3}|[^\w\s]+")
_LEAST_LEFT_BY_A_CUT = 1024
_SHAPES = bytes(
    ord("a" if byte.isalpha() else " " if byte.isspace() else ".")
    for byte in map(int.to_bytes, range(256))
)


class Usage(Struct, frozen=True):
    input: int = 0
    """The whole prompt, with the parts read from and written to the service's cache."""
    output: int = 0
    """The whole reply, with its reasoning."""
    cache_read: int = 0
    cache_write: int = 0
    cost: float | None = None
    """US dollars, where the service says."""


def estimate_tokens(text: str) -> int:
    """About how many tokens the text takes."""
    return _LIKELY_TOKEN.subn("", text)[1]


def was_truncated(prompt: str, tokens_read: int) -> bool:
    """Whether a service read fewer tokens than any tokenizer would make of this prompt."""
    is_placeholder = tokens_read < _LEAST_LEFT_BY_A_CUT or tokens_read in range(0, 2000, 100)
    # Stand-in servers that count four bytes to a token are believed too.
    encoded = prompt.encode(errors="replace")
    if is_placeholder or tokens_read * 4.5 >= len(encoded):
        return False
    # Counting takes longer than all the rest of a call, and an upper bound nearly always will do.
    if tokens_read >= 0.75 * _words_and_symbols(encoded):
        return False
    return tokens_read < 0.75 * _LARGEST_TOKEN.subn("", prompt)[1]


def _words_and_symbols(text: bytes) -> int:
    """Runs of ASCII letters, and other bytes but spaces. Each `_LARGEST_TOKEN` has its own."""
    shape = b" " + text.translate(_SHAPES)
    return shape.count(b" a") + shape.count(b".a") + shape.count(b".")
