"""JSON in and out: msgspec for speed, the standard library for the text that msgspec refuses."""

import hashlib
import json
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec

from misstep.core.errors import check_format

T = TypeVar("T")


def loads(data: bytes | str) -> Any:
    """Parse JSON, with half surrogate pairs kept and NaN read as null. Raises `ValueError`."""
    try:
        try:
            return msgspec.json.decode(data)
        except (msgspec.DecodeError, UnicodeError):
            return json.loads(data, parse_constant=lambda _: None)
    except RecursionError:
        raise ValueError("nested too deeply") from None


def decode(data: bytes | str, kind: type[T]) -> T:
    """Parse JSON into a typed record. Raises `ValueError`."""
    try:
        return msgspec.json.decode(data, type=kind)
    except (msgspec.DecodeError, UnicodeError):
        return msgspec.convert(loads(data), kind, str_keys=True)


def decode_stored(data: bytes, kind: type[T], what: object, newest: int) -> T:
    """`decode`, for a record whose `format` is its version. A newer one is a `MisstepError`."""
    content = loads(data)
    check_format(what, content.get("format") if isinstance(content, dict) else None, newest)
    return msgspec.convert(content, kind, str_keys=True)


def dumps(value: Any, order: Literal["sorted"] | None = None) -> bytes:
    """One line of valid UTF-8 JSON, whatever text the value holds."""
    try:
        return msgspec.json.encode(value, order=order)
    except UnicodeEncodeError:
        plain = msgspec.to_builtins(value, str_keys=True, order=order)
        return json.dumps(plain, separators=(",", ":")).encode()


def plain(value: Any) -> Any:
    """Any value as JSON data. NumPy's become numbers and lists, and other objects their text."""
    try:
        return loads(dumps(msgspec.to_builtins(value, enc_hook=_builtin)))
    except (TypeError, ValueError, RecursionError):
        return (
            {str(key): str(each) for key, each in value.items()}
            if isinstance(value, dict)
            else str(value)
        )


def _builtin(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def pretty(value: Any) -> bytes:
    """Indented JSON, for files that people open."""
    plain = msgspec.to_builtins(value, str_keys=True)
    return json.dumps(plain, indent=2).encode() + b"\n"


def digest(value: Any) -> str:
    """A fingerprint of a value's content that ignores the order of keys."""
    return hashlib.sha256(dumps(value, order="sorted")).hexdigest()


def file_digest(path: str | Path) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()[:16]


def printable(text: str) -> str:
    """The text with U+FFFD for each half surrogate pair, for places that take only UTF-8."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def dig(value: Any, *path: str | int) -> Any:
    """What lies at this path, or None."""
    try:
        for step in path:
            value = value[step]
    except (LookupError, TypeError):
        return None
    return value


def count(value: Any, *path: str | int) -> int:
    """The positive whole number at this path, or 0."""
    found = dig(value, *path)
    return int(found) if type(found) in (int, float) and 0 < found < 2**53 else 0
