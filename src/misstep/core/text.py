"""The one way from a user's bytes to text."""

import json
from io import BytesIO, TextIOWrapper
from pathlib import Path

from misstep.core.errors import MisstepError


def encoding_of(data: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32, told by a byte-order mark or by the zeros in the first bytes."""
    encoding = json.detect_encoding(data)
    # Zeros in a row with no mark are what a crash leaves in UTF-8.
    return "utf-8" if encoding.startswith("utf-32-") else encoding


def read_text(path: Path) -> str:
    """With plain newlines and no byte-order mark. Raises `UnicodeError`."""
    data = path.read_bytes()
    return TextIOWrapper(BytesIO(data), encoding_of(data)).read()


def read_named(path: Path, what: str) -> str:
    """`read_text`, with an error that says which of the user's files is at fault."""
    try:
        return read_text(path)
    except OSError as error:
        raise MisstepError(f"cannot read the {what} {path}: {error.strerror}") from None
    except UnicodeError:
        raise MisstepError(f"the {what} {path} is not UTF-8 text") from None
