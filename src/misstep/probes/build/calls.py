"""Calls and their values: how they are written in a question, and when two are the same."""

import json
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from misstep.coding.shell import command_in
from misstep.core import jsonio
from misstep.judges.builtin.steps import Call, leaves

_WORD = re.compile(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+")
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|[nrt])")
_WHOLE_NUMBER = re.compile(r"(?<=\d)\.0+\b")


def words(text: str) -> list[str]:
    text = _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else " ", text)
    return _WORD.findall(_WHOLE_NUMBER.sub("", text).lower())


@lru_cache(maxsize=16384, typed=True)
def phrase(value: str | float | None) -> str:
    """A value's words between spaces, so that `in` finds it however a text spells it."""
    return f" {' '.join(words(str(value)))} "


def written(name: str, arguments: Mapping[str, Any]) -> str:
    return f"{name}({written_arguments(arguments)})"


def written_arguments(arguments: Mapping[str, Any]) -> str:
    pairs = (f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in arguments.items())
    return ", ".join(pairs)


def shown(name: str, arguments: str) -> str:
    """A call as a prompt has it, whether or not its arguments are JSON."""
    try:
        value = jsonio.loads(arguments or "{}")
    except ValueError:
        value = None
    return written(name, value) if isinstance(value, dict) else f"{name}({arguments})"


def label(call: Call) -> str:
    """What a call does, without the values that would tie it to one run."""
    if call.runs_tests:
        return "run the tests"
    program = re.match(r"[\w./-]+(?: [a-z]+$)?", call.action) if call.is_command else None
    return f"{call.name}: {program[0]}" if program else call.name


def command_of(call: Call) -> str:
    return command_in(call.arguments or {})


def values_of(call: Call) -> Iterator[Any]:
    return (value for _, value in leaves(call.arguments or {}))


def identity(call: Call) -> object:
    """Equal for calls that differ only in case, spacing, quotes, or the order of keys or items."""
    return _identity(call.name, call.written)


@lru_cache(maxsize=65536)
def _identity(name: str, arguments: str) -> object:
    try:
        value = jsonio.loads(arguments or "{}")
    except ValueError:
        value = arguments
    given = leaves(value if isinstance(value, dict) else {"": value})
    return name, *sorted((key, spelling(each)) for key, each in given if each is not None)


@lru_cache(maxsize=16384)
def shape(value: str) -> str:
    """What identifiers of one kind have in common: their punctuation, and where digits come."""
    return re.sub(r"[A-Z0-9]", "0", re.sub(r"[a-z]+", "a", value))


@lru_cache(maxsize=16384)
def possible_identifiers(text: str) -> list[str]:
    found = dict.fromkeys(re.findall(r"#?\w(?:[\w.@/-]*\w)?", text))
    return [
        each for each in found if len(each) > 3 and (each.isupper() or re.search(r"[\d@]", each))
    ]


def spelling(value: object) -> str:
    """Unlike `phrase` this keeps signs, since `a + 1` is not `a - 1`."""
    return re.sub(r"""[\s"'#]+""", "", _WHOLE_NUMBER.sub("", str(value))).lower()
