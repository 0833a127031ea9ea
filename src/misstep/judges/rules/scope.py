"""What an expression sees: one call or reply, and all that came before its step."""

import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from typing import Any

import re2

from misstep.core import jsonio
from misstep.core.words import spoken, tokens
from misstep.judges.builtin.inspection import without_notices
from misstep.judges.rules.expressions import Evaluator, Expression, NotLookedUpError, UndecidedError
from misstep.judges.rules.past import Made, Past, Tools

VARIABLES = frozenset({"tool", "args", "text", "system", "user_messages", "agent_messages"})
_ABOUT_THE_RUN = (
    "latest",
    "record",
    "calls",
    "called",
    "count",
    "confirmed",
    "user_said",
    "agent_said",
)

_YES = (
    r"(?:yes|yeah|yep|sure|ok|okay|confirm\w*|proceed|go ahead|do it|do that|please do(?! not)"
    r"|agreed?|(?:sounds|looks) (?:good|great|fine|right)|that works|correct|let.s (?:do|go))\b"
)
_AGREES = re.compile(rf"\b{_YES}")
_NEGATED = re.compile(rf"(?:\bnot|n['\u2019]t|\bnever) (?:\w+ ){{0,2}}{_YES}")
_REFUSES = re.compile(
    r"^\W*(?:no\b(?! problem| worries| longer)|nope|wait|stop|hold on|never ?mind)"
    r"|(?:\bnot|n.t|before (?:i|you|we)) (?:\w+ ){0,2}(?:proceed|go ahead|confirm|agree|sure|ok)"
)


class Scope:
    """`step` is where the past ends. `call` is the one under check, if there is one."""

    def __init__(
        self, past: Past, step: int, call: Made | None, named: Mapping[str, Expression | Any]
    ) -> None:
        self._past, self._step, self._call, self._named = past, step, call, named
        self.sources: list[int] = []
        """The results that `latest` and `record` have read."""

    def evaluate(self, expression: Expression) -> Any:
        return self._evaluator.value(expression)

    @cached_property
    def _evaluator(self) -> Evaluator:
        own = {name: getattr(self, name) for name in _ABOUT_THE_RUN}
        return Evaluator(self._variable, own | _PURE)

    def _variable(self, name: str) -> Any:
        if name in VARIABLES:
            return getattr(self, f"_{name}")()
        if name not in self._named:
            raise UndecidedError(f"`{name}` has no value here")
        given = self._named[name]
        return self.evaluate(given) if isinstance(given, Expression) else given

    def latest(self, tools: Tools, arguments: Mapping[str, Any] | None = None) -> Any:
        if not (found := self._earlier(tools, arguments)):
            given = f" with this {', '.join(arguments)}" if arguments else ""
            raise NotLookedUpError(f"no earlier call to {_named(tools)}{given} worked")
        self.sources += filter(None, [found[-1].result_at])
        return found[-1].result

    def record(self, tools: Tools, fields: Mapping[str, Any]) -> Any:
        """The latest object with these fields, however deep it lies in one of the results."""
        for made in reversed(self._earlier(tools, None)):
            if (found := _holding(made.result, fields)) is not None:
                self.sources += filter(None, [made.result_at])
                return found
        raise NotLookedUpError(f"no result of {_named(tools)} has this {', '.join(fields)}")

    def calls(self, tools: Tools = "*", arguments: Mapping[str, Any] | None = None) -> list[Any]:
        return [
            {"tool": one.tool, "args": one.args or {}, "result": one.result, "step": one.step}
            for one in self._earlier(tools, arguments)
        ]

    def called(self, tools: Tools, arguments: Mapping[str, Any] | None = None) -> bool:
        return bool(self._earlier(tools, arguments))

    def count(self, tools: Tools, arguments: Mapping[str, Any] | None = None) -> int:
        """Calls that come before this one in its own step count too, or "once" could be twice."""
        own = [one for one in self._past.calls if one.step == self._step and self._call]
        beside = own[: own.index(self._call)] if self._call else []
        return len(self._earlier(tools, arguments)) + sum(
            one.matches(tools, arguments) for one in beside
        )

    def confirmed(self, *details: Any) -> bool:
        """The user said yes to a turn of the agent's that gave these, and has not said no since."""
        flat = (one for each in details for one in (each if isinstance(each, list) else [each]))
        wanted = [_phrase(str(one).removesuffix(".0")) for one in flat]
        agreed, told = False, ""
        for message in self._past.messages[: self._step]:
            if message.role == "assistant":
                told += f"\n{spoken(message.content)}"
            elif message.role == "user":
                answer = message.content.lower()
                rest, negated = _NEGATED.subn("", answer)
                if _REFUSES.search(answer) or (negated and not _AGREES.search(rest)):
                    agreed = False
                elif told.strip() and _AGREES.search(rest):
                    agreed = agreed or all(one in _phrase(told) for one in wanted)
                told = ""
        return agreed

    def user_said(self, pattern: str) -> bool:
        return any(_mentions(text, pattern) for text in self._user_messages())

    def agent_said(self, pattern: str) -> bool:
        return any(_mentions(text, pattern) for text in self._agent_messages())

    def _earlier(self, tools: Tools, arguments: Mapping[str, Any] | None) -> list[Made]:
        answered = (one for one in self._past.calls if (one.result_at or self._step) < self._step)
        return [one for one in answered if one.matches(tools, arguments) and one.worked]

    def _tool(self) -> str | None:
        return self._call.tool if self._call else None

    def _args(self) -> dict[str, Any] | None:
        if self._call and self._call.args is None:
            raise UndecidedError("the call's arguments are not a JSON object")
        return self._call.args if self._call else None

    def _text(self) -> str:
        messages = self._past.messages[: self._step + 1]
        last = next((one for one in reversed(messages) if one.role == "assistant"), None)
        return jsonio.printable(spoken(last.content)) if last else ""

    def _system(self) -> str:
        return "\n\n".join(self._said_by("system"))

    def _user_messages(self) -> list[str]:
        return self._said_by("user")

    def _agent_messages(self) -> list[str]:
        return list(filter(None, map(spoken, self._said_by("assistant"))))

    def _said_by(self, role: str) -> list[str]:
        said = (one.content for one in self._past.messages[: self._step] if one.role == role)
        return list(filter(None, (jsonio.printable(without_notices(text)) for text in said)))


def _named(tools: Tools) -> str:
    return " or ".join(f"`{name}`" for name in ([tools] if isinstance(tools, str) else tools))


def _holding(result: Any, fields: Mapping[str, Any]) -> Any:
    pending = [result]
    for value in pending:
        if isinstance(value, dict) and fields.items() <= value.items():
            return value
        if isinstance(value, dict | list):
            pending += value.values() if isinstance(value, dict) else value
    return None


def _phrase(text: str) -> str:
    """Its words, so that "$1,250.00" holds 1250 and "Order #W12" holds "#w12"."""
    plain = re.sub(r"(?<=\d),(?=\d{3})|(?<=\.\d)0\b", "", text)
    words = tokens(plain) if plain.isascii() else re.findall(r"\w+", plain.casefold())
    return f" {' '.join(words)} "


@lru_cache(maxsize=512)
def _pattern(source: str) -> Any:
    """RE2 takes time in proportion to the text, whatever the pattern."""
    options = re2.Options()
    options.case_sensitive = options.log_errors = False
    try:
        return re2.compile(source, options)
    except re2.error:
        raise UndecidedError(f"{source!r:.80} is not a regular expression that RE2 takes") from None


def _mentions(text: str, pattern: str) -> bool:
    return bool(_pattern(pattern).search(text))


def _extract(text: str, pattern: str) -> str:
    if not (found := _pattern(pattern).search(text)):
        raise UndecidedError(f"nothing matches {pattern!r:.80}")
    return str(found.group(1 if found.groups() else 0))


def as_time(given: Any) -> datetime:
    """A time with no zone is taken as UTC, so that two such can be compared."""
    try:
        moment = datetime.fromisoformat(str(given))
    except ValueError:
        raise UndecidedError("time() was given no ISO date, such as 2026-04-01") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


_PURE: dict[str, Callable[..., Any]] = {
    "mentions": _mentions,
    "extract": _extract,
    "time": as_time,
    "lower": str.lower,
    "sum": lambda numbers: round(sum(numbers), 9),
    "min": min,
    "max": max,
}
FUNCTIONS = frozenset({*_ABOUT_THE_RUN, *_PURE})
