"""CEL expressions: checked when they are loaded, and run at a bounded cost."""

import logging
import math
import re
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from functools import partial
from typing import Any

import cel

from misstep.core import jsonio

LONGEST = 2000
"""Characters. A longer expression is split into named values."""

# CEL always ends, but loops in loops can take for ever, and each pass can double a text.
_MOST_PASSES = 20_000
_MOST_BYTES = 200_000_000

_LOOPS = "all|exists|exists_one|existsOne|map|filter"
_STRING = r"""[rRbB]{0,2}(?:'''.*?'''|\"\"\".*?\"\"\"|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")"""
_NOT_CODE = re.compile(rf"[rR]'[^']*'|[rR]\"[^\"]*\"|{_STRING}|//[^\n]*", re.DOTALL)
_LOOP = re.compile(rf"\.\s*(?P<kind>{_LOOPS})\s*(?P<opening>\()\s*(?P<name>\w+)\s*,")
_OPERAND = re.compile(r"(?<![\w.])[A-Za-z_]\w*")
_MEMBER = re.compile(r"\.size\(\)|\.\w+\b(?!\()")
_OWN_TO_CEL = frozenset(
    "size contains startsWith endsWith matches int uint double string bytes type dyn timestamp "  # noqa: SIM905
    "duration getFullYear getMonth getDate getDayOfMonth getDayOfWeek getDayOfYear getHours "
    "getMinutes getSeconds bool list map null_type".split()
)


logging.getLogger("cel").addFilter(lambda record: "_PassedOnError" not in record.getMessage())


class UndecidedError(Exception):
    """An expression needs what the run does not hold."""


class NotLookedUpError(UndecidedError):
    """The agent never made the call that would have supplied it."""


class _PassedOnError(Exception):
    """CEL turns an exception into text and logs it, so the real one is kept aside."""


class Expression:
    """Raises `ValueError`, with a cause that a policy's owner can act on."""

    def __init__(self, source: str) -> None:
        if len(source) > LONGEST:
            raise ValueError(f"it is over {LONGEST:,} characters: split it into named values")
        self.source = source
        # The same text with its strings and comments blanked, so that only code is searched.
        self._code = code = _NOT_CODE.sub(lambda found: "~" * len(found[0]), source)
        program, loops = _compiled(source), list(_LOOP.finditer(code))
        self.variables = set(program.variables()) - {loop["name"] for loop in loops} - _OWN_TO_CEL
        self.functions = set(filter(_is_a_name, program.functions())) - _OWN_TO_CEL
        for loop in reversed(loops):
            source = f"{source[: loop.end()]} _tick() ? false :{source[loop.end() :]}"
        self.program = _compiled(source)
        maps = (loop for loop in loops if loop["kind"] == "map")
        bodies = (code[loop.end() : _closing(code, loop.start("opening"))] for loop in maps)
        self.growth = _copies(code) * math.prod(map(_copies, bodies))
        """At most how many times larger it can make a value that it is given."""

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


def is_free_name(name: str) -> bool:
    is_reserved = name in _OWN_TO_CEL or name in ("in", "true", "false", "null")
    return bool(re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII)) and not is_reserved


def _copies(code: str) -> int:
    """Only a sum, or a list or map that is written out, makes more of a value."""
    return 1 + code.count("+") + code.count(",") * bool(re.search(r"(?<![\w)\]])[\[{]", code))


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


class Evaluator:
    """Works expressions out. Each variable is fetched, and copied into CEL, only once.

    `variable` and the `functions` may raise `UndecidedError`.
    """

    def __init__(
        self, variable: Callable[[str], Any], functions: Mapping[str, Callable[..., Any]]
    ) -> None:
        self._variable, self._functions = variable, {**functions, "_tick": self._tick}
        # It refers to no evaluator, since Python cannot collect a cycle that runs through Rust.
        self._context = cel.Context({}, {name: partial(_call, name) for name in self._functions})
        self._fetched: set[str] = set()
        self._errors: dict[str, UndecidedError] = {}
        self._largest, self._passes, self._growth = LONGEST, 0, 1

    def value(self, expression: Expression) -> Any:
        """Raises `UndecidedError`."""
        for name in sorted(expression.variables):
            self._fetch(name)
        self._passes, self._growth = 0, expression.growth
        token = _RUNNING.set(self)
        try:
            self._check_cost()
            return expression.program.execute(self._context)
        except (KeyboardInterrupt, UndecidedError):
            raise
        except BaseException as error:  # noqa: BLE001 - a panic in Rust is no `Exception`
            raise self._explained(error) from None
        finally:
            _RUNNING.reset(token)

    def call(self, name: str, arguments: tuple[Any, ...]) -> Any:
        try:
            value = self._functions[name](*arguments)
            self._measure(value)
            self._check_cost()
        except UndecidedError as error:
            self._errors[name] = error
        except (TypeError, ValueError, AttributeError) as error:
            self._errors[name] = UndecidedError(f"{name}() cannot take what it is given: {error}")
        else:
            return value
        raise _PassedOnError

    def _fetch(self, name: str) -> None:
        """One that fails stays undefined, which matters only if the expression comes to it."""
        if name not in self._fetched:
            self._fetched.add(name)
            try:
                self._context.add_variable(name, value := self._variable(name))
                self._measure(value)
            except UndecidedError as error:
                self._errors[name] = error
            except (TypeError, ValueError, RecursionError):
                self._errors[name] = UndecidedError(f"`{name}` holds what CEL cannot take")

    def _tick(self) -> bool:
        self._passes += 1
        return False

    def _measure(self, value: Any) -> None:
        if isinstance(value, str | list | dict):
            self._largest = max(self._largest, len(jsonio.dumps(value)))

    def _check_cost(self) -> None:
        made = self._largest * (self._growth - 1) * (self._passes + 1)
        if self._passes > _MOST_PASSES or made > _MOST_BYTES:
            raise UndecidedError("it would cost too much to work out")

    def _explained(self, error: BaseException) -> UndecidedError:
        text = str(error)
        named = re.match(r"(?:Function|Undefined variable or function:) '(\w+)'", text)
        if named and named[1] in self._errors:
            return self._errors[named[1]]
        if isinstance(error, KeyError):
            return UndecidedError(f"there is no field {text:.80}")
        if "overload" in text or "Unsupported" in text:
            return UndecidedError("the types do not fit: to mix 2 and 2.5 in a sum, use double()")
        return UndecidedError(f"{text.partition('. Check')[0]:.200}")


_RUNNING: ContextVar[Evaluator] = ContextVar("running")


def _call(name: str, *arguments: Any) -> Any:
    return _RUNNING.get().call(name, arguments)
