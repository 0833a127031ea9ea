"""The messages and tools in a span's input and output, however a framework wrapped them."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from misstep.core.errors import RecordError
from misstep.core.trajectory import Message, Tool
from misstep.readers.dialects import (
    bedrock,
    genai,
    langchain,
    parse_tools,
    parse_unlinked,
    responses,
)
from misstep.readers.dialects.content import content_text
from misstep.readers.shapes import Json, as_id, as_text, role_of, type_of
from misstep.readers.traces.span import Span, decoded, fields, first_of
from misstep.readers.traces.unread import check_prompt, check_reply
from misstep.readers.unknown import holds_call, seems_dialogue

_HISTORY = ("messages", "contents", "input", "prompt", "prompts", "body", "kwargs")
_REPLY = ("choices", "candidates", "generations", "message", "output", "messages", "completion")
_ALTERNATIVES = {"choices", "candidates", "generations"}
_SYSTEM = ("system", "instructions", "system_instruction", "systemInstruction")
# smolagents and LangChain's callbacks have their own words.
_ROLES = {"tool-call": "assistant", "tool-response": "tool", "ai": "assistant", "bot": "assistant"}
_MCP_RESULT = {"content", "isError", "structuredContent", "meta", "_meta"}
# LangGraph hands over, and waits for a person, by raising these.
_CONTROL_FLOW = ("ParentCommand", "GraphInterrupt")
_DEEPEST_WRAPPING = 8


class Call(NamedTuple):
    """One model call."""

    system: str
    history: list[Message]
    reply: list[Message]
    """The step, then the results of any tools that the provider ran. Empty if not logged."""
    tools: list[Tool]


def read_call(span: Span) -> Call:
    request, response = decoded(span.input), decoded(span.output)
    # A Responses object repeats the settings of its request.
    settings = fields(response) | fields(request) | fields(fields(request).get("config"))
    try:
        sent = _messages(request, _HISTORY, "user", check_prompt)
        defined = [each["content"] for each in sent if _is_definition(each)]
        history = parse_unlinked([each for each in sent if not _is_definition(each)])
        reply = _one_step(parse_unlinked(_messages(response, _REPLY, "assistant", check_reply)))
        tools = _tools(span.tools or settings.get("tools") or settings.get("functions") or defined)
    except RecordError as error:
        raise RecordError(f"{span.source:.80}: {error}") from None
    opening = next((at for at, each in enumerate(history) if each.role != "system"), len(history))
    system = "\n\n".join(each.content for each in history[:opening])
    instructions = _instructions(span.system or first_of(settings, *_SYSTEM))
    if instructions.strip() not in system:
        system = f"{instructions}\n\n{system}".strip()
    return Call(system, history[opening:], reply, tools)


def conversation(value: object) -> list[Message]:
    """The messages in what an agent's own span returned."""
    return parse_unlinked(_messages(decoded(value), ("messages", *_REPLY), "assistant"))


def request(value: object) -> list[Message]:
    return parse_unlinked(_messages(decoded(value), _HISTORY, "user"))


def tool_result(span: Span) -> Message:
    logged = span.output
    if fields(logged).keys() == {"output"}:
        logged = fields(logged)["output"]
    output = decoded(logged)
    result = Message("tool", "", source=span.source)
    if isinstance(output, dict) and langchain.is_typed(output):
        result = next(iter(langchain.parse(output)), result)
    elif isinstance(output, dict) and output.keys() <= _MCP_RESULT and "content" in output:
        result.content, result.is_error = content_text(output["content"]), output.get("isError")
    else:
        result.content = content_text(logged if isinstance(output, dict) else output)
    failed = span.error is not None and not span.error.startswith(_CONTROL_FLOW)
    return Message(
        "tool",
        result.content or span.error or "",
        tool_call_id=as_id(span.call_id) or result.tool_call_id,
        is_error=failed or result.is_error is True or None,
        source=span.source,
    )


def _is_message(value: object) -> bool:
    return isinstance(value, dict) and (
        "role" in value or "parts" in value or langchain.is_typed(value) or responses.is_item(value)
    )


def _messages(
    value: Any, wrappers: tuple[str, ...], role: str, check: Callable[[Any], None] | None = None
) -> list[Json]:
    """What is no message, and passes `check`, is what `role` said: a prompt, or an answer."""
    for _ in range(_DEEPEST_WRAPPING):
        if _is_message(value):
            value = [value]
        if isinstance(value, list) and any(map(_is_message, value)):
            return [_with_role(each, role) for each in map(decoded, value) if each]
        inner = _unwrapped(value, wrappers)
        if inner is value:
            break
        value = inner
    if value in (None, "", [], {}):
        return []
    if isinstance(value, dict) and ("tool_calls" in value or value.keys() == {"content"}):
        return [value | {"role": role}]
    said = {"role": role, "content": value}
    if bedrock.recognises(said):
        return [said]
    if check:
        check(value)
    return [said | {"content": content_text(value)} if _is_data(value) else said]


def _is_data(value: object) -> bool:
    """Whether it is a structured request or answer, which must not be taken for unknown parts."""
    if isinstance(value, list):
        return not any(map(type_of, value)) and not holds_call(value)
    return not seems_dialogue(fields(value))


def _unwrapped(value: Any, wrappers: tuple[str, ...]) -> Any:
    if isinstance(value, list) and len(value) == 1:
        is_part = type_of(value[0]).islower() or "toolName" in fields(value[0])
        return value if is_part else value[0]
    if not isinstance(value, dict):
        return value
    if _is_message(value.get("content")):
        return value["content"]
    for name in wrappers:
        if value.get(name) is not None:
            inner = decoded(value[name])
            if name in ("message", "output") and isinstance(inner, str) and len(value) > 1:
                continue  # One field of a structured answer.
            return inner[:1] if name in _ALTERNATIVES and isinstance(inner, list) else inner
    if holds_call(value):
        return value
    # What a completion model gives in place of a message.
    is_generation = "finish_reason" in value or type_of(value).startswith("Generation")
    return value.get("text", value) if is_generation or "generation_info" in value else value


def _with_role(message: object, default: str) -> Json:
    if not isinstance(message, dict):
        return {"role": default, "content": message}
    if "role" not in message and (langchain.is_typed(message) or responses.is_item(message)):
        return message
    role = as_text(message.get("role")).lower().removeprefix("messagerole.") or default
    if role == "model" and "parts" not in message:
        role = "assistant"
    return message | {"role": _ROLES.get(role.replace("_", "-"), role)}


def _is_definition(message: Json) -> bool:
    """Langfuse's LangChain callback appends the tools to the input, as if they were results."""
    content = message.get("content")
    if role_of(message) != "tool" or "tool_call_id" in message or type(content) is not dict:
        return False
    return bool(content.keys() & {"function", "input_schema", "parameters"})


def _one_step(messages: list[Message]) -> list[Message]:
    """Instrumentation may log each item of a response as a message of its own."""
    said = [each for each in messages if each.role == "assistant"]
    if not said:
        return []
    step = Message(
        "assistant",
        "\n\n".join(each.content for each in said if each.content),
        [call for each in said for call in each.tool_calls],
        reasoning="\n\n".join(each.reasoning for each in said if each.reasoning) or None,
    )
    return [step, *(each for each in messages if each.role == "tool")]


def _instructions(value: Any) -> str:
    parts = decoded(value)
    parts = fields(parts).get("parts") or parts
    if not isinstance(parts, list):
        return as_text(value)
    texts = (fields(genai.plain_part(part)).get("text") for part in parts)
    return "\n".join(map(as_text, texts))


def _tools(value: object) -> list[Tool]:
    """Attributes get cut to a length limit, and a damaged definition is not worth a run."""
    listed = decoded(value)
    tools = []
    for each in map(decoded, listed if isinstance(listed, list) else []):
        tool = fields(each)
        schema = decoded(first_of(tool, "parameters", "parameters_json_schema"))
        with suppress(RecordError):
            tools += parse_tools([tool | {"parameters": schema}])
    return tools
