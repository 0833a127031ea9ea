"""Checks on the shape of raw JSON, with errors that name the field, and look-ups with none."""

import ast
import math
import re
import unicodedata
import warnings
from datetime import UTC, datetime
from typing import Any

from misstep.core import jsonio
from misstep.core.errors import RecordError

Json = dict[str, Any]

_KINDS = {dict: "an object", list: "a list", str: "text", bool: "a boolean", type(None): "missing"}


def kind_of(value: object) -> str:
    return _KINDS.get(type(value), "a number")


def as_object(value: object, what: str) -> Json:
    """The value as an object. Null counts as empty."""
    if isinstance(value, dict):
        return value
    if value is None:
        return {}
    raise RecordError(f"{what} should be an object, but is {kind_of(value)}")


def as_list(value: object, what: str) -> list[Any]:
    """The value as a list. Null counts as empty, and tables often hold a list as JSON text."""
    if isinstance(value, str) and value.lstrip().startswith("["):
        try:
            value = jsonio.loads(value)
        except ValueError:
            raise RecordError(f"{what} is text that is not valid JSON") from None
    if isinstance(value, list):
        return value
    if value is None:
        return []
    raise RecordError(f"{what} should be a list, but is {kind_of(value)}")


def fields(value: object) -> Json:
    """The value if it is an object, for code that must not raise."""
    return value if isinstance(value, dict) else {}


def objects(value: object) -> list[Json]:
    """The objects in a list, for code that must not raise."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def listed(value: object) -> list[Any]:
    """A list, where a log may give one item alone."""
    return value if isinstance(value, list) else [] if value is None else [value]


def as_text(value: object) -> str:
    """Text as it is, null as nothing, and anything else as JSON."""
    if isinstance(value, str):
        return value
    return "" if value is None else jsonio.dumps(value).decode()


def as_id(value: object) -> str:
    """An id as text. Tables write the id 7 as 7.0, and people leave spaces around it."""
    if isinstance(value, str):
        # macOS writes an accent as a character of its own.
        return value.strip() if value.isascii() else unicodedata.normalize("NFC", value.strip())
    return as_text(int(value) if isinstance(value, float) and value.is_integer() else value)


def joined_id(*parts: str) -> str:
    """An id made of several, less those that the log lacks."""
    return ":".join(filter(None, parts))


def type_of(value: object) -> str:
    """The `type` field of an event or a content part, or nothing."""
    return as_text(value.get("type")) if isinstance(value, dict) else ""


def role_of(message: Json) -> str:
    """In lower case, as formats compare it."""
    return as_text(message.get("role")).strip().lower()


def as_index(value: object, what: str) -> int | None:
    if value is None or (type(value) is int and 0 <= value < 10**18):
        return value
    text = as_id(value).strip()
    if not text.isdecimal() or len(text) > 18:
        raise RecordError(f"{what} should be a whole number, but is {value!r:.40}")
    return int(text)


def as_number(value: object) -> float | None:
    """A number or a boolean, however a log or a sheet wrote it: 1, "1", "1,0" or "True"."""
    if isinstance(value, str):
        text = re.sub(r",(?=\d\d?$)", ".", value.strip().lower())
        value = {"true": 1, "false": 0}.get(text, text)
    try:
        number = float(value)  # type: ignore[arg-type]
    except (OverflowError, TypeError, ValueError):
        return None
    return number if math.isfinite(number) else None


def as_time(value: object) -> float:
    """An ISO date or a number, to put records in order. One with no date comes first, at 0."""
    if isinstance(value, int | float):
        return value if abs(value) < 1e30 else 0
    try:
        moment = datetime.fromisoformat(as_text(value).strip())
    except ValueError:
        return 0
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def as_date(value: object) -> str | None:
    """The day that an ISO time begins with, as YYYY-MM-DD."""
    found = re.match(r"\d{4}-\d\d-\d\d", value) if isinstance(value, str) else None
    return found[0] if found else None


def python_literal(text: str) -> object:
    """Raises `ValueError`. The parser takes hundreds of bytes for each one, so bound the text."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(text)
    except (SyntaxError, TypeError, OverflowError, MemoryError, RecursionError) as error:
        raise ValueError(f"not a Python literal: {error}") from None
