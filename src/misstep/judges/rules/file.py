"""A rules file, read and checked whole before any run is."""

import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date
from difflib import get_close_matches
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin

import msgspec
from msgspec import Meta, Struct

from misstep.core.errors import MisstepError, check_format
from misstep.judges.rules.expressions import Expression, is_free_name
from misstep.judges.rules.scope import FUNCTIONS, VARIABLES, as_time

RULES_FORMAT = 1

Result = Literal["broken", "kept", "undecided", "not applied"]

_Text = Annotated[str, Meta(pattern=r"\S")]
_ID = re.compile(r"[\w][\w.-]{0,79}")
_HEADER = re.compile(r"""\s*\[\[\s*["']?rule["']?\s*\]\]""")
_WORDS_IN_AN_ID = 6


class Event(Struct, forbid_unknown_fields=True):
    """In an example's past: what someone said, or a call with its result."""

    user: str | None = None
    agent: str | None = None
    system: str | None = None
    tool: str | None = None
    args: dict[str, Any] = {}
    result: Any = "ok"


class Example(Struct, forbid_unknown_fields=True):
    expect: Result
    before: list[Event] = []
    tool: str | None = None
    args: dict[str, Any] = {}
    text: str = ""


class Rule(Struct, forbid_unknown_fields=True, omit_defaults=True):
    id: str
    says: _Text
    policy: str | None = None
    """The sentence of the policy that it comes from."""
    on: Literal["call", "reply", "end"] = "call"
    tool: _Text | Annotated[list[_Text], Meta(min_length=1)] = "*"
    when: _Text | None = None
    breach: _Text | None = None
    """Without one, a model is asked."""
    unchecked: Literal["undecided", "breach"] = "undecided"
    """What it is when the agent never looked up what the rule needs."""
    level: Literal["error", "warning"] = "error"
    example: list[Example] = []


_CHOICES = {
    field.name: get_args(field.type)
    for field in (*msgspec.structs.fields(Rule), *msgspec.structs.fields(Example))
    if get_origin(field.type) is Literal
}


class _File(Struct, forbid_unknown_fields=True):
    format: int = RULES_FORMAT
    constants: dict[str, Any] = {}
    values: dict[str, str] = {}
    rule: list[Any] = []


class Parsed(NamedTuple):
    rules: list[Rule]
    named: dict[str, Any]
    """Constants, and the expression of each named value."""
    expressions: dict[str, Expression]
    """By their source."""


def parse_rules(text: str, name: str) -> Parsed:
    """Raises `MisstepError`, with the line at fault."""
    try:
        table = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise MisstepError(f"{name} is not valid TOML: {error}") from None
    check_format(Path(name), table.get("format"), RULES_FORMAT)
    reader = _Reader(text, name)
    file = reader.convert(table, _File, 0)
    if not file.rule:
        raise MisstepError(f"{name} holds no rule: each begins with [[rule]]")
    return reader.parsed(file)


def from_sentences(sentences: Iterable[str], taken: Iterable[str]) -> Iterator[Rule]:
    """Each is named after its first words."""
    ids = set(taken)
    for says in dict.fromkeys(sentences):
        if not isinstance(says, str) or not says.strip():
            raise MisstepError('--rule takes a sentence, such as "Never promise a date."')
        id = stem = "-".join(re.findall(r"\w+", says.lower())[:_WORDS_IN_AN_ID])[:60] or "rule"
        while id in ids:
            id = f"{stem}-{len(ids) + 1}" if id == stem else f"{id}+"
        ids.add(id)
        yield Rule(id, says.strip())


class _Reader:
    def __init__(self, text: str, name: str) -> None:
        self._name, self._lines = name, text.split("\n")
        self._expressions: dict[str, Expression] = {}
        self._known = set(VARIABLES)

    def parsed(self, file: _File) -> Parsed:
        named = self._named(file)
        starts = [number for number, line in enumerate(self._lines) if _HEADER.match(line)]
        rules: dict[str, Rule] = {}
        for number, table in enumerate(file.rule):
            start = starts[number] if number < len(starts) else 0
            rule = self.convert(table, Rule, start)
            if not _ID.fullmatch(rule.id):
                raise self._error("id", start, "an id is letters, digits, `-`, `_` and `.`")
            if rules.setdefault(rule.id, rule) is not rule:
                raise self._error("id", start, f"the id {rule.id!r} is used twice")
            self._check(rule, start)
        return Parsed(list(rules.values()), named, self._expressions)

    def convert(self, table: Any, kind: type[Any], start: int) -> Any:
        try:
            return msgspec.convert(table, kind)
        except msgspec.ValidationError as error:
            cause, _, place = str(error).partition(" - at ")
            if unknown := re.search(r"unknown field `(.*)`", cause):
                fields = [f for each in (kind, Example, Event) for f in each.__struct_fields__]
                raise self._error(
                    unknown[1], start, f"unknown key{_near(unknown[1], fields)}"
                ) from None
            key = "".join(re.findall(r"\.(\w+)", place)[-1:])
            said = cause.replace("Object missing required field", "the rule has no")
            if key in _CHOICES:
                said = f"give {' or '.join(map(repr, _CHOICES[key]))}"
            raise self._error(key, start, f"`{key}`: {said}" if key else said) from None

    def _named(self, file: _File) -> dict[str, Any]:
        for name in (*file.constants, *file.values):
            if name in self._known or not is_free_name(name):
                raise self._error(name, 0, f"{name!r} is taken, or is not a name that CEL takes")
            self._known.add(name)
        values = {name: self._expression(source, name, 0) for name, source in file.values.items()}
        try:
            TopologicalSorter({name: one.variables for name, one in values.items()}).prepare()
        except CycleError as error:
            cycle = error.args[1]
            raise self._error(cycle[0], 0, f"{' needs '.join(reversed(cycle))}") from None
        return {name: _for_cel(value) for name, value in file.constants.items()} | values

    def _check(self, rule: Rule, start: int) -> None:
        if rule.breach is None:
            plain = Rule(rule.id, rule.says, rule.policy, level=rule.level)
            if idle := [
                key for key in Rule.__struct_fields__ if getattr(rule, key) != getattr(plain, key)
            ]:
                raise self._error(idle[0], start, f"`{idle[0]}` needs a `breach` expression")
        elif rule.on != "call" and rule.tool != "*":
            raise self._error("tool", start, f"a rule on the {rule.on} names no tool")
        for key, source in (("when", rule.when), ("breach", rule.breach)):
            if source:
                self._expression(source, key, start)

    def _expression(self, source: str, key: str, start: int) -> Expression:
        try:
            expression = self._expressions[source] = Expression(source)
        except ValueError as error:
            raise self._error(key, start, f"`{key}`: {error}") from None
        for what, used, known in (
            ("name", expression.variables, self._known),
            ("function", expression.functions, FUNCTIONS),
        ):
            if unknown := sorted(used - known):
                raise self._error(key, start, f"unknown {what}{_near(unknown[0], sorted(known))}")
        return expression

    def _error(self, key: str, start: int, cause: str) -> MisstepError:
        """TOML's parser keeps no positions, so the key is looked for from its table's start."""
        sets = re.compile(rf"""(?:^|[\s\[{{,.])["']?{re.escape(key)}["']?\s*[=\]]""")
        lines = enumerate(self._lines[start:], start)
        line = next((n for n, text in lines if key and sets.search(text.partition("#")[0])), start)
        return MisstepError(f"{self._name}:{line + 1}: {cause}")


def _near(word: str, known: Sequence[str]) -> str:
    close = get_close_matches(word, known, 1)
    return f" `{word}`" + (f": did you mean `{close[0]}`?" if close else "")


def _for_cel(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _for_cel(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_for_cel, value))
    return as_time(value) if isinstance(value, date) else value
