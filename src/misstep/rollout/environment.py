"""An environment: a class or function that is given a task, and so makes one rollout's world.

All that is read from what it makes is optional: the lists of tools in `_TOOL_LISTS`, `mcp`,
`instructions`, `check(messages)` and `close()`.
"""

import logging
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, closing
from copy import deepcopy
from types import SimpleNamespace
from typing import Any, NamedTuple

import msgspec

from misstep.core import jsonio
from misstep.core.errors import MisstepError, UnscoredError
from misstep.core.labels import Label
from misstep.core.trajectory import Message
from misstep.judges.user_code import import_object
from misstep.rollout.mcp_server import connected
from misstep.rollout.tasks import Task, given_tasks
from misstep.rollout.tools import RunnableTool, Toolbox, function_tool
from misstep.rollout.user_code import Caller

log = logging.getLogger("misstep")

_SHIPPED = {"library": "misstep.rollout.library.desk:Desk"}

_TOOL_LISTS = {
    "tools": {},
    "read_tools": {"readOnlyHint": True},
    "write_tools": {"readOnlyHint": False, "destructiveHint": False},
    "irreversible_tools": {"readOnlyHint": False, "destructiveHint": True},
}


class World(NamedTuple):
    """The environment of one rollout."""

    instructions: str
    tools: Toolbox
    check: Callable[..., Any] | None
    caller: Caller

    async def outcome(self, messages: list[Message]) -> Label | None:
        """None if there is no check, or it skips this task."""
        if self.check is None:
            return None
        passed = await self.caller.call("the check", self.check, msgspec.to_builtins(messages))
        if passed is None:
            return None
        # By name, since numpy's is no `bool`. A reason or a score must not pass for a success.
        if type(passed).__name__ not in ("bool", "bool_"):
            raise UnscoredError(f"the check returned {passed!r:.60}, not True, False or None")
        return 1 if passed else -1


class Environment:
    def __init__(
        self, spec: str | None, mcp: str | None, instructions: str | None, deadline: float
    ) -> None:
        if not spec and not mcp:
            raise MisstepError("name an environment, such as `library` or FILE.py:CLASS, or --mcp")
        if spec and spec not in _SHIPPED and not all(spec.rpartition(":")):
            forms = ", ".join([*_SHIPPED, "FILE.py:CLASS"])
            raise MisstepError(f"unknown environment {spec!r}: use {forms} or package.module:CLASS")
        self._make: Any = lambda task: []
        code = None
        if spec:
            self._make, code = import_object(_SHIPPED.get(spec, spec), "environment")
        if not callable(self._make):
            raise MisstepError(
                f"{spec} is not an environment: give a class or a function that takes a task, "
                "so that each rollout has a fresh one"
            )
        self.name = spec or "mcp"
        self._mcp, self._instructions, self._deadline = mcp, instructions, deadline
        named = (getattr(self._make, name, None) for name in ("__name__", "instructions"))
        texts = [text for text in named if isinstance(text, str)]
        self.fingerprint = jsonio.digest([code, mcp, instructions, texts])

    def tasks(self) -> list[Task]:
        if (tasks := getattr(self._make, "tasks", None)) is None:
            raise MisstepError(f"{self.name} has no `tasks` of its own: give --tasks FILE")
        return given_tasks(tasks, f"{self.name}.tasks")

    @asynccontextmanager
    async def fresh(self, task: Task) -> AsyncIterator[World]:
        async with AsyncExitStack() as stack:
            caller = stack.enter_context(closing(Caller(self._deadline)))
            made = await caller.call("making the environment", self._make, deepcopy(task.fields))
            if isinstance(made, list | tuple):
                made = SimpleNamespace(tools=made)
            stack.push_async_callback(_close, made, caller)
            parts = await caller.call("reading the environment", _parts, made)
            tools = _function_tools(parts, caller)
            instructions = self._instructions or parts["instructions"]
            if server := self._mcp or parts["mcp"]:
                served = await stack.enter_async_context(connected(server, self._deadline))
                tools += served.tools
                instructions = instructions or served.instructions
            if not tools:
                raise MisstepError(f"{self.name} has no tools: give it `tools`, or an `mcp` server")
            if not isinstance(instructions or "", str):
                raise MisstepError(f"the `instructions` of {self.name} must be text")
            yield World(instructions or "", Toolbox(tools), parts["check"], caller)


def _parts(made: object) -> dict[str, Any]:
    names = (*_TOOL_LISTS, "mcp", "instructions", "check")
    return {name: getattr(made, name, None) for name in names}


def _function_tools(parts: dict[str, Any], caller: Caller) -> list[RunnableTool]:
    marked: dict[Any, dict[str, bool]] = {}
    for name, annotations in _TOOL_LISTS.items():
        functions = parts[name] or ()
        if not isinstance(functions, list | tuple) or not all(map(callable, functions)):
            raise MisstepError(f"an environment's `{name}` must be a list of functions or methods")
        marked |= dict.fromkeys(functions, annotations)
    return [function_tool(function, hints, caller) for function, hints in marked.items()]


async def _close(made: object, caller: Caller) -> None:
    try:
        if close := getattr(made, "close", None):
            await caller.call("closing the environment", close)
    except UnscoredError as error:
        log.warning("%s", error)  # The rollout itself is sound.
