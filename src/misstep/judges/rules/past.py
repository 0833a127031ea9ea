"""A run's calls, with their arguments and results as data."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

from misstep.core import jsonio
from misstep.core.trajectory import Exchange, Message, exchanges
from misstep.judges.base import JudgeOptions
from misstep.judges.builtin.effects import Effect, effect_of
from misstep.judges.builtin.inspection import stands_for_a_stopped_call, without_notices
from misstep.judges.builtin.outcomes import Outcome, outcome_of
from misstep.readers.shapes import python_literal

Tools = str | Sequence[str]


class Made:
    """A call of the run. Its result is parsed only if a rule asks for it."""

    def __init__(self, exchange: Exchange, messages: Sequence[Message]) -> None:
        self.step, self.call, self.result_at = exchange
        self.tool = self.call.function.name
        self._answer = None if self.result_at is None else messages[self.result_at]

    @cached_property
    def args(self) -> dict[str, Any] | None:
        value = _parsed(self.call.function.arguments.strip() or "{}")
        return value if isinstance(value, dict) else None

    @cached_property
    def effect(self) -> Effect:
        return effect_of(self.tool, self.args or {}, {}, JudgeOptions())

    @cached_property
    def worked(self) -> bool:
        answer = self._answer
        if not answer or stands_for_a_stopped_call(answer.content):
            return False
        outcome = outcome_of(answer, reads=self.effect is Effect.READ, runs_tests=False)
        return outcome not in (Outcome.FAILED, Outcome.DECLINED)

    @cached_property
    def result(self) -> Any:
        return _parsed(without_notices(self._answer.content)) if self._answer else None

    def matches(self, tools: Tools, arguments: Mapping[str, Any] | None) -> bool:
        if not names_tool(tools, self.tool):
            return False
        return all((self.args or {}).get(key) == value for key, value in (arguments or {}).items())


class Past:
    """A run, read once for all of its steps."""

    def __init__(self, messages: Sequence[Message]) -> None:
        self.messages = messages
        self.calls = [Made(exchange, messages) for exchange in exchanges(messages)]


def names_tool(patterns: Tools, tool: str) -> bool:
    if isinstance(patterns, str):
        return fnmatchcase(tool, patterns)
    return any(fnmatchcase(tool, pattern) for pattern in patterns)


def _parsed(text: str) -> Any:
    """JSON, or a Python dict or list as many tools print one, or else the text itself."""
    with suppress(ValueError, RecursionError):
        return jsonio.loads(text)
    if text.startswith(("{", "[")):
        with suppress(ValueError, TypeError, RecursionError):
            return jsonio.loads(jsonio.dumps(python_literal(text)))
    return jsonio.printable(text)
