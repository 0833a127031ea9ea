"""A draft as a rules file, which a later draft replaces only if nobody has edited it."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from misstep.core import jsonio
from misstep.core.errors import MisstepError
from misstep.core.files import replacing
from misstep.core.text import read_named
from misstep.judges.rules.file import RULES_FORMAT

_HEADER = "# Drafted by a model: read each rule before you trust it. Checksum of the draft: "
_DEFAULTS = {"on": "call", "unchecked": "undecided", "level": "error"}


def as_toml(values: Mapping[str, str], rules: Sequence[Mapping[str, Any]]) -> str:
    tables = [f"format = {RULES_FORMAT}"]
    if values:
        tables.append("\n".join(["[values]", *map(_line, values.items())]))
    for rule in rules:
        pairs = (pair for pair in rule.items() if pair not in _DEFAULTS.items())
        tables.append("\n".join(["[[rule]]", *map(_line, pairs)]))
    return "\n\n".join(tables) + "\n"


def check_unedited(path: Path) -> None:
    if path.exists():
        header, _, text = read_named(path, "rules file").partition("\n")
        if header != _HEADER + _checksum(text):
            raise MisstepError(f"{path} has been edited, or is no draft: give another --out")


def save_draft(text: str, path: Path) -> None:
    check_unedited(path)
    with replacing(path) as file:
        file.write(f"{_HEADER}{_checksum(text)}\n{text}".encode())


def _checksum(text: str) -> str:
    return jsonio.digest(text)[:12]


def _line(pair: tuple[str, Any]) -> str:
    """JSON's strings and lists are TOML's too. An expression reads better with no escapes."""
    key, value = pair
    key = key if re.fullmatch(r"[\w-]+", key, re.ASCII) else json.dumps(key)
    is_code = isinstance(value, str) and ('"' in value or "\\" in value)
    if is_code and value.replace("\n", "").isprintable() and "'''" not in value:
        mark = "'''" if "'" in value or "\n" in value else "'"
        return f"{key} = {mark}{value}{mark}"
    return f"{key} = {jsonio.printable(json.dumps(value, ensure_ascii=False))}"
