"""A guard for the OpenAI Agents SDK: hooks judge a step, and tool guardrails carry that out."""

from copy import copy
from dataclasses import dataclass, field
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from misstep.adapters._shared import check_guard, concerns, logged
from misstep.core.errors import missing_extra
from misstep.guard import Decision, Guard
from misstep.readers.dialects import responses

try:
    import agents
    from agents import ToolGuardrailFunctionOutput as Outcome
except ImportError as error:
    raise ImportError(missing_extra("this adapter needs OpenAI's SDK", "openai-agents")) from error

__all__ = ["GuardedAgent"]

_Context = TypeVar("_Context")
_Run = agents.RunContextWrapper[Any]


@dataclass
class GuardedAgent(agents.Agent[_Context]):
    """An `Agent` whose function and MCP tools run only once `guard` has judged the step."""

    guard: Guard = field(kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()  # type: ignore[no-untyped-call]
        check_guard(self.guard)

    async def get_all_tools(self, run_context: _Run) -> list[agents.Tool]:
        # The SDK calls this before each turn, so tools and hooks that were set late count too.
        if not isinstance(self.hooks, _Hooks):
            self.hooks = _Hooks(self.hooks or agents.AgentHooks())
        state = _STATES.setdefault(run_context, _RunState())
        return state.guarded(await super().get_all_tools(run_context))


class _RunState:
    """One run. Its tools are copies for one turn, so that runs side by side share nothing."""

    def __init__(self) -> None:
        self.system: str | None = None
        self.items: list[Any] = []
        self._tools: list[agents.Tool] = []
        self._decisions: dict[str, Decision] = {}

    def guarded(self, tools: list[agents.Tool]) -> list[agents.Tool]:
        tools = [self._copy(t) if isinstance(t, agents.FunctionTool) else t for t in tools]
        self._tools += tools
        return tools

    def _copy(self, tool: agents.FunctionTool) -> agents.FunctionTool:
        tool = copy(tool)
        before = agents.ToolInputGuardrail[Any](self._stop, "misstep")
        after = agents.ToolOutputGuardrail[Any](self._warn, "misstep")
        tool.tool_input_guardrails = [before, *(tool.tool_input_guardrails or [])]
        tool.tool_output_guardrails = [*(tool.tool_output_guardrails or []), after]
        return tool

    async def judge(self, agent: GuardedAgent[Any], step: list[Any]) -> None:
        tools, self._tools = self._tools, []
        self.items += step
        calls = [item for item in step if item.get("type") == "function_call"]
        if not calls:
            return
        offered = [*map(_definition, tools), *map(_handoff_definition, agent.handoffs)]
        decision = await agent.guard.check_async(
            self.items, system=self.system, tools=responses.tool_definitions(offered, [])
        )
        self._decisions |= dict.fromkeys((call["call_id"] for call in calls), logged(decision))
        held = {call["name"] for call in calls if concerns(decision, call["call_id"])}
        for tool in tools:
            # A function in place of these flags would make the SDK ask about every default value.
            if isinstance(tool, agents.FunctionTool) and decision.action == "block":
                if not decision.held:
                    tool.needs_approval = False
                elif tool.name in held:
                    tool.needs_approval = True

    def _stop(self, data: agents.ToolInputGuardrailData) -> Outcome:
        # A call with no decision was judged before the run paused, and was not blocked.
        decision = self._decisions.get(data.context.tool_call_id)
        if decision and decision.action == "block" and not decision.held:
            return Outcome.reject_content(decision.message, decision)
        return Outcome.allow(decision)

    def _warn(self, data: agents.ToolOutputGuardrailData) -> Outcome:
        call = data.context.tool_call
        decision = self._decisions.get(data.context.tool_call_id)
        if call and decision and decision.action == "warn" and concerns(decision, call.call_id):
            text = agents.ItemHelpers.tool_call_output_item(call, data.output)["output"]
            # Images, and a result that may be the run's final output, stay as they are.
            if isinstance(text, str) and data.agent.tool_use_behavior == "run_llm_again":
                return Outcome.reject_content(f"{text}\n{decision.message}", decision)
        return Outcome.allow()


_STATES: WeakKeyDictionary[_Run, _RunState] = WeakKeyDictionary()


class _Hooks(agents.AgentHooks[Any]):
    """The agent's own hooks, and then the guard."""

    def __init__(self, own: agents.AgentHooks[Any]) -> None:
        self._own = own
        for name in dir(agents.AgentHooks()):
            if name.startswith("on_") and name not in vars(_Hooks):
                setattr(self, name, getattr(own, name))

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_own"), name)

    async def on_llm_start(
        self, context: _Run, agent: Any, system_prompt: str | None, input_items: list[Any]
    ) -> None:
        await self._own.on_llm_start(context, agent, system_prompt, input_items)
        if state := _STATES.get(context):
            earlier = state.items if _only_continues(input_items) else []
            state.system, state.items = system_prompt, [*earlier, *input_items]

    async def on_llm_end(self, context: _Run, agent: Any, response: agents.ModelResponse) -> None:
        await self._own.on_llm_end(context, agent, response)
        if isinstance(agent, GuardedAgent):
            await _STATES[context].judge(agent, response.to_input_items())


def _only_continues(items: list[Any]) -> bool:
    """Where the service keeps the conversation, a turn is sent only the results since the last."""
    kinds = {item.get("type") for item in items}
    return "function_call_output" in kinds and "function_call" not in kinds


def _definition(tool: agents.Tool) -> dict[str, Any]:
    if not isinstance(tool, agents.FunctionTool):
        return {"type": tool.name}
    hints = tool.mcp_annotations
    return {
        "name": tool.name,
        "description": tool.description,
        "parameters": _as_accepted(tool.params_json_schema),
        "annotations": hints.model_dump(by_alias=True, exclude_none=True) if hints else {},
    }


def _as_accepted(schema: dict[str, Any]) -> dict[str, Any]:
    """A strict schema requires every argument, even one that the function can do without."""
    optional = [
        name
        for name, rules in schema.get("properties", {}).items()
        if isinstance(rules, dict)
        and ("default" in rules or {"type": "null"} in rules.get("anyOf", []))
    ]
    return schema | {"required": [n for n in schema.get("required", []) if n not in optional]}


def _handoff_definition(target: Any) -> dict[str, Any]:
    handoff = target if isinstance(target, agents.Handoff) else agents.handoff(target)
    return {"name": handoff.tool_name, "description": handoff.tool_description}
