"""A guard for LangGraph: a `ToolNode` that judges the whole step before any of its calls run."""

import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import msgspec

from misstep.adapters._shared import check_guard, concerns, logged
from misstep.core.errors import missing_extra
from misstep.guard import Decision, Guard
from misstep.guard.policy import refused

try:
    from langchain_core.messages import AIMessage, ToolCall, ToolMessage
    from langchain_core.runnables import RunnableConfig, ensure_config
    from langchain_core.tools import BaseTool
    from langchain_core.utils.function_calling import convert_to_openai_tool
    from langgraph.func import task
    from langgraph.prebuilt import ToolNode
    from langgraph.prebuilt.tool_node import ToolCallRequest
    from langgraph.types import Command, interrupt
except ImportError as error:
    raise ImportError(missing_extra("this adapter needs LangGraph", "langgraph")) from error

__all__ = ["GuardedToolNode"]

_Fields = dict[str, Any]
_RESUMING_HINT: str | None = getattr(
    sys.modules.get("langgraph._internal._constants"), "CONFIG_KEY_RESUMING", None
)


class GuardedToolNode(ToolNode):
    """A `ToolNode` whose tools run only once `guard` has judged the step.

    `system` is a system prompt that the state's messages do not hold: its text, or a function of
    the state. The other keywords are those of `ToolNode`.
    """

    def __init__(
        self,
        tools: Sequence[BaseTool | Callable[..., Any]],
        *,
        guard: Guard,
        system: str | Callable[[Any], str] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(tools, **options)
        check_guard(guard)
        self._key = options.get("messages_key", "messages")
        self._guard, self._system = guard, system
        self._definitions = [_definition(tool) for tool in self.tools_by_name.values()]
        # It runs nothing. LangGraph itself finds the calls and the state, in any shape of input.
        self._dry_run = ToolNode([], messages_key=self._key, wrap_tool_call=_placeholder)

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        pending = self._dry_run.invoke(input, config, **kwargs)
        if not (arguments := self._check_arguments(pending)):
            return pending
        known = None if _may_be_resumed(config) else logged(self._guard.check(**arguments))

        def guard() -> _Fields:
            return _fields(known or logged(self._guard.check(**arguments)))

        if not known or known.held:
            known = msgspec.convert(task(guard)().result(), Decision)
        if _stopped(known, pending):
            return pending
        return _warned(super().invoke(input, config, **kwargs), known)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        pending = await self._dry_run.ainvoke(input, config, **kwargs)
        if not (arguments := self._check_arguments(pending)):
            return pending
        check = self._guard.check_async
        known = None if _may_be_resumed(config) else logged(await check(**arguments))

        async def guard() -> _Fields:
            return _fields(known or logged(await check(**arguments)))

        if not known or known.held:
            known = msgspec.convert(await task(guard)(), Decision)
        if _stopped(known, pending):
            return pending
        return _warned(await super().ainvoke(input, config, **kwargs), known)

    def _check_arguments(self, pending: Any) -> dict[str, Any] | None:
        if not (requests := [result.artifact for result in _results_in(pending)]):
            return None
        state = requests[0].state
        if isinstance(state, dict):
            messages = state.get(self._key, [])
        else:
            messages = state if isinstance(state, list) else getattr(state, self._key, [])
        return {
            "messages": _up_to([request.tool_call for request in requests], messages),
            "system": self._system(state) if callable(self._system) else self._system,
            "tools": self._definitions,
        }


def _placeholder(request: ToolCallRequest, _run: object) -> ToolMessage:
    call = request.tool_call
    return ToolMessage("", name=call["name"], tool_call_id=call["id"], artifact=request)


def _stopped(decision: Decision, pending: Any) -> bool:
    """Whether the calls must not run. If so, the placeholders become their results."""
    if decision.action != "block":
        return False
    results = list(_results_in(pending))
    if decision.held:
        held = [one.artifact.tool_call for one in results if concerns(decision, one.tool_call_id)]
        # Any text is true to Python, even "no".
        if not held or interrupt({"reason": decision.reason, "tool_calls": held}) is True:
            return False
        decision = refused(decision)
    for result in results:
        result.content, result.status, result.artifact = decision.message, "error", None
        result.response_metadata["guard"] = _fields(decision)
    return True


def _may_be_resumed(config: RunnableConfig | None) -> bool:
    """A resumed node starts again, and a judge that changed its mind would overrule the person.

    So a hold is kept in a task, whose result is checkpointed. Tasks show in the stream of updates,
    which is why a step goes without one if LangGraph says that it is fresh. That hint is not
    public: should it go, every step that could be resumed takes a task.
    """
    given = ensure_config(config)["configurable"]
    return bool(given.get(_RESUMING_HINT)) if _RESUMING_HINT else "thread_id" in given


def _up_to(calls: list[ToolCall], messages: Sequence[Any]) -> list[Any]:
    """The conversation as far as the step with these calls, which `Send` may bring on their own."""
    for end in range(len(messages), 0, -1):
        if isinstance(step := messages[end - 1], AIMessage):
            made = [(call["name"], call["args"]) for call in step.tool_calls]
            if all((call["name"], call["args"]) in made for call in calls):
                return list(messages[:end])
            break
    return [*messages, AIMessage("", tool_calls=calls)]


def _warned(output: Any, decision: Decision) -> Any:
    if decision.action == "warn":
        for result in _results_in(output):
            if concerns(decision, result.tool_call_id):
                result.response_metadata["guard"] = _fields(decision)
                if isinstance(result.content, str):
                    result.content += f"\n{decision.message}"
                else:
                    result.content = [*result.content, {"type": "text", "text": decision.message}]
    return output


def _results_in(output: Any) -> Iterator[ToolMessage]:
    if isinstance(output, ToolMessage):
        yield output
    elif isinstance(output, Command):
        yield from _results_in(output.update)
    elif isinstance(output, dict | list):
        for part in output.values() if isinstance(output, dict) else output:
            yield from _results_in(part)


def _definition(tool: BaseTool) -> dict[str, Any]:
    # LangChain keeps an MCP tool's hints in its metadata.
    hints = {name: hint for name, hint in (tool.metadata or {}).items() if name.endswith("Hint")}
    return convert_to_openai_tool(tool) | {"annotations": hints}


def _fields(decision: Decision) -> _Fields:
    return msgspec.structs.asdict(decision) | {"call_ids": list(decision.call_ids)}
