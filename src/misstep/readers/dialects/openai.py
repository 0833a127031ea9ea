"""OpenAI chat messages, with the legacy function calls and tau2's flat calls."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from misstep.core.errors import RecordError
from misstep.core.trajectory import FunctionCall, FunctionDefinition, Message, Role, Tool, ToolCall
from misstep.readers.dialects.content import content_text, said_text, thinking_text
from misstep.readers.shapes import Json, as_id, as_list, as_object, as_text, role_of
from misstep.readers.unknown import check_empty, shape_of

_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "tool": "tool",
    "function": "tool",
}


REASONING_FIELDS = ("reasoning", "reasoning_content", "thinking", "tool_plan")


class _Call(Struct, forbid_unknown_fields=True, gc=False):
    id: str
    function: FunctionCall
    type: Literal["function"] = "function"
    index: int | None = None


class _Message(Struct, forbid_unknown_fields=True, gc=False):
    """A message with nothing unusual in it, as most are. These are read several times faster."""

    role: Role
    content: str | None = None
    tool_calls: list[_Call] | None = None
    tool_call_id: str | None = None
    name: str | None = None
    is_error: bool | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    source: str | None = None
    refusal: None = None
    function_call: None = None


class _Function(Struct, forbid_unknown_fields=True, gc=False):
    name: Annotated[str, Meta(min_length=1)]
    description: str = ""
    parameters: dict[str, Any] | None = None
    strict: bool | None = None


class _Tool(Struct, forbid_unknown_fields=True, gc=False):
    function: _Function
    type: str = ""


def parse_role(raw: Json) -> Role:
    name = role_of(raw)
    if name not in _ROLES:
        seen = f"the role {name!r:.40}" if name else f"no role{shape_of(raw)}"
        raise RecordError(f"it has {seen}; expected system, user, assistant or tool")
    return _ROLES[name]


def parse(raw: Json) -> Message:
    role = parse_role(raw)
    content = raw.get("content")
    text = (
        content_text(content)
        if role in ("system", "tool")
        else said_text(content, by_agent=role != "user")
    )
    message = Message(role, text, name=as_text(raw.get("name")) or None)
    if role == "assistant":
        calls = as_list(raw.get("tool_calls"), "`tool_calls`")
        if not calls and raw.get("function_call"):
            calls = [raw["function_call"]]
        message.tool_calls = [parse_call(as_object(call, "a tool call")) for call in calls]
        message.content = message.content or as_text(raw.get("refusal"))
        reasoning = next(filter(None, map(raw.get, REASONING_FIELDS)), None) or thinking_text(
            content
        )
        message.reasoning = as_text(reasoning) or None
    elif role == "tool":
        message.tool_call_id = as_id(raw.get("tool_call_id")) or None
        if isinstance(flag := raw.get("is_error"), bool):
            message.is_error = flag
    return message


def parse_call(raw: Json) -> ToolCall:
    function = as_object(raw.get("function") or raw.get("custom"), "a call's `function`") or raw
    if "name" not in function:
        raise RecordError(f"a tool call has no name{shape_of(raw)}")
    given = next((key for key in ("arguments", "input", "parameters") if key in function), "")
    arguments = function.get(given)
    if arguments is None:
        check_empty(function, "a tool call")
    if "custom" in raw:
        # A custom tool takes free text, which must not look like JSON that failed to parse.
        arguments = {"input": arguments}
    text = "{}" if arguments is None else as_text(arguments)
    return ToolCall(as_id(raw.get("id")), FunctionCall(as_text(function["name"]), text))


_MESSAGES, _TOOLS = list[_Message], list[_Tool]


def plain_messages(items: list[Any]) -> list[Message] | None:
    """The fast path: what the dialects would give, or None if any message is unusual."""
    try:
        return [_plain_message(given) for given in msgspec.convert(items, _MESSAGES)]
    except (msgspec.ValidationError, UnicodeError):
        return None


def _plain_message(given: _Message) -> Message:
    role = given.role
    message = Message(role, given.content or "", name=given.name or None, source=given.source)
    if role == "assistant":
        message.reasoning = given.reasoning or given.reasoning_content or None
        for call in given.tool_calls or ():
            message.tool_calls.append(ToolCall(as_id(call.id), call.function))
    elif role == "tool":
        message.tool_call_id = as_id(given.tool_call_id) or None
        message.is_error = given.is_error
    return message


def plain_tools(raw: object) -> list[Tool] | None:
    """The same for tool definitions."""
    try:
        functions = [tool.function for tool in msgspec.convert(raw, _TOOLS)]
    except (msgspec.ValidationError, UnicodeError):
        return None
    return [
        Tool(FunctionDefinition(f.name, f.description, f.parameters or None)) for f in functions
    ]
