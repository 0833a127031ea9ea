"""CEL expressions: checked when they are loaded, and run at a bounded cost."""

import logging
import re
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from functools import cache, partial
from typing import Any, Protocol

import cel

from misstep.core import jsonio

LONGEST = 2000
"""Characters. A longer expression is split into named values."""

# CEL always ends, but loops in loops can take for ever, and each pass can double a text.
_MOST_PASSES = 20_000
_MOST_GROWTH = 200_000_000

_LOOPS = "all|exists|exists_one|existsOne|map|filter"
_STRING = r"""[rRbB]{0,2}(?:'''.*?'''|\"\"\".*?\"\"\"|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")"""
_NOT_CODE = re.compile(rf"[rR]'[^']*'|[rR]\"[^\"]*\"|{_STRING}|//[^\n]*", re.DOTALL)
_LOOP = re.compile(rf"\.\s*(?:{_LOOPS})\s*\(\s*(\w+)")
_OPERAND = re.compile(r"(?<![\w.])[A-Za-z_]\w*")
_MEMBER = re.compile(r"\.size\(\)|\.\w+\b(?!\()")
_OWN_TO_CEL = frozenset(
    "size contains startsWith endsWith matches int uint double string bytes type dyn timestamp "  # noqa: SIM905
    "duration getFullYear getMonth getDate getDayOfMonth getDayOfWeek getDayOfYear getHours "
    "getMinutes getSeconds bool list map null_type".split()
)


class UndecidedError(Exception):
    """An expression needs what the run does not hold."""


class NotLookedUpError(UndecidedError):
    """The agent never made the call that would have supplied it."""


class Scope(Protocol):
    def variable(self, name: str) -> Any: ...

    def function(self, name: str) -> Callable[..., Any]: ...


class Expression:
    """Raises `ValueError`, with a cause that a policy's owner can act on."""

    def __init__(self, source: str) -> None:
        if len(source) > LONGEST:
            raise ValueError(f"it is over {LONGEST:,} characters: split it into named values")
        self.source = source
        # The same text with its strings and comments blanked, so that only code is searched.
        self._code = _NOT_CODE.sub(lambda found: "~" * len(found[0]), source)
        program = _compiled(source)
        loops = list(_LOOP.finditer(self._code))
        self.variables = set(program.variables()) - {loop[1] for loop in loops} - _OWN_TO_CEL
        self.functions = set(filter(_is_a_name, program.functions())) - _OWN_TO_CEL
        for loop in reversed(loops):
            source = f"{source[: loop.start()]}.metered(){source[loop.start() :]}"
        self._program = _compiled(source)
        self._growth = 1 + self._code.count("+") + self._code.count(",")

    def value(self, scope: Scope, functions: frozenset[str]) -> Any:
        """Raises `UndecidedError`."""
        outer = _RUNNING.get(None)
        run = _Run(scope, self._growth, outer.budget if outer else _Budget())
        token = _RUNNING.set(run)
        try:
            return self._program.execute(_context(functions))
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # noqa: BLE001 - a panic in Rust is no `Exception`
            raise run.explain(error) from None
        finally:
            _RUNNING.reset(token)

    def operands(self) -> Iterator[str]:
        """Its parts that stand for data, such as `args.amount` and `latest("get_order").paid`."""
        code, end = self._code, 0
        for found in _OPERAND.finditer(code):
            if found.start() >= end and found[0] in self.variables | self.functions:
                end = found.end()
                while True:
                    if code.startswith(("(", "["), end):
                        end = _closing(code, end)
                    elif member := _MEMBER.match(code, end):
                        end = member.end()
                    else:
                        break
                yield " ".join(self.source[found.start() : end].split())


def _is_a_name(function: str) -> bool:
    return function[0].isalpha()


def _closing(code: str, start: int) -> int:
    depth = 0
    for at in range(start, len(code)):
        depth += (code[at] in "([") - (code[at] in ")]")
        if not depth:
            return at + 1
    return len(code)


def _compiled(source: str) -> cel.Program:
    try:
        return cel.compile(source)
    except ValueError as error:
        cause = str(error).partition("ERROR: <input>:")[2] or str(error)
        place, _, rest = re.split(r" expecting |\n", cause)[0].partition(" ")
        raise ValueError(f"it is not valid CEL at {place} {rest:.200}") from None


class _Budget:
    """One for a rule and all the named values that it reads."""

    def __init__(self) -> None:
        self.passes = 0
        self.largest = 0


class _Run:
    """One evaluation. CEL turns a Python exception into text, so the real ones are kept here."""

    def __init__(self, scope: Scope, growth: int, budget: _Budget) -> None:
        self.scope, self.budget = scope, budget
        self._growth = growth
        self._errors: dict[str, UndecidedError] = {}

    def supply(self, name: str, make: Callable[[], Any], passes: int = 0) -> Any:
        budget = self.budget
        try:
            value = make()
            budget.passes += passes
            budget.largest = max(budget.largest, len(jsonio.dumps(value)) // max(passes, 1))
            growth = (budget.passes + 1) * self._growth * budget.largest
            if budget.passes > _MOST_PASSES or growth > _MOST_GROWTH:
                raise UndecidedError("it would cost too much to work out")
        except UndecidedError as error:
            self._errors[name] = error
            raise _PassedOnError from None
        except (TypeError, ValueError, AttributeError) as error:
            self._errors[name] = UndecidedError(f"{name}() cannot take what it is given: {error}")
            raise _PassedOnError from None
        return value

    def explain(self, error: BaseException) -> UndecidedError:
        text = str(error)
        named = re.match(r"(?:Function|Undefined variable or function:) '(\w+)'", text)
        if named and named[1] in self._errors:
            return self._errors[named[1]]
        if isinstance(error, KeyError):
            return UndecidedError(f"there is no field {text:.80}")
        if named and text.startswith("Undefined"):
            return UndecidedError(f"`{named[1]}` has no value here")
        if "overload" in text or "Unsupported" in text:
            return UndecidedError("the types do not fit: to mix 2 and 2.5 in a sum, use double()")
        return UndecidedError(f"{text.partition('. Check')[0]:.200}")


class _PassedOnError(Exception):
    pass


_RUNNING: ContextVar[_Run] = ContextVar("running")


def _call(name: str, *arguments: Any) -> Any:
    run = _RUNNING.get()
    return run.supply(name, lambda: run.scope.function(name)(*arguments))


def _variable(name: str) -> Any:
    run = _RUNNING.get()
    return run.supply(name, lambda: run.scope.variable(name))


def _metered(items: Any) -> Any:
    # A loop over a map takes its keys, which CEL would give in a new order each time.
    items = sorted(items, key=str) if isinstance(items, Mapping) else items
    passes = len(items) if isinstance(items, list) else 0
    return _RUNNING.get().supply("metered", lambda: items, passes)


@cache
def _context(functions: frozenset[str]) -> cel.Context:
    """One serves every run, since one that held a run would never be collected."""
    logging.getLogger("cel").addFilter(lambda log: "_PassedOnError" not in log.getMessage())
    context = cel.Context({}, {name: partial(_call, name) for name in functions})
    context.add_function("metered", _metered)
    context.set_variable_resolver(_variable)
    return context
