"""Dialects: how a provider spells messages and tools. Any envelope can hold any of them."""

from collections import Counter
from typing import Literal

from misstep.core.errors import RecordError
from misstep.core.trajectory import FunctionDefinition, Message, Tool, exchanges
from misstep.readers.dialects import (
    anthropic,
    bedrock,
    commands,
    gemini,
    genai,
    langchain,
    openai,
    pydantic_ai,
    responses,
    tagged,
    vercel,
)
from misstep.readers.pairing import flag_guesses
from misstep.readers.shapes import Json, as_list, as_object, as_text
from misstep.readers.unknown import check_empty, check_no_calls, check_no_results, check_silent

# Each has `recognises(raw)` and `parse(raw)`. What none recognises is read as OpenAI chat.
_DIALECTS = (pydantic_ai, langchain, vercel, genai, bedrock, anthropic, gemini, commands)

# Any other field of a message is unread, or repeats what these hold.
_READ = ("content", "tool_calls", "thinking_blocks", "artifact", *openai.REASONING_FIELDS)

Tags = Literal["detect", "all", "executed"]
"""Which calls written as text to read: by the run's own signs, all, or those that ran."""


def parse_messages(raw: object, *, system: str = "", tags: Tags = "detect") -> list[Message]:
    """Canonical messages, in which every call has an id and every result names its call.

    A step with no `source` gets one if its index is not its position in the log.
    """
    messages, positions = _parse_each(raw)
    steps = [pair for pair in zip(messages, positions, strict=True) if pair[0].role == "assistant"]
    # Results that share one message of the log, as Gemini's do, follow the order of the calls.
    sizes = Counter(positions)
    flag_guesses(messages, lambda at: sizes[positions[at]] > 1)
    messages = link_results(messages, tags)
    if system:
        messages.insert(0, Message("system", system))
    for message, position in steps:
        if not message.source and (position >= len(messages) or messages[position] is not message):
            message.source = f"messages[{position}]"
    return messages


def parse_unlinked(raw: object) -> list[Message]:
    """A piece of a conversation, with only the ids that the log gave."""
    return _parse_each(raw)[0]


def link_results(messages: list[Message], tags: Tags = "detect") -> list[Message]:
    messages = _lift_text_calls(messages, tags)
    if _has_every_id(messages):
        return messages
    for number, (step, call, result) in enumerate(exchanges(messages)):
        reply = None if result is None else messages[result]
        call.id = call.id or (reply and reply.tool_call_id) or f"call_{step}_{number}"
        if reply:
            reply.tool_call_id = call.id
    return messages


def _has_every_id(messages: list[Message]) -> bool:
    for message in messages:
        if message.role == "tool" and not message.tool_call_id:
            return False
        for call in message.tool_calls:
            if not call.id:
                return False
    return True


def _parse_each(raw: object) -> tuple[list[Message], list[int]]:
    """The messages, and where in the log each came from."""
    items = as_list(raw, "`messages`")
    if usual := openai.plain_messages(items):
        return usual, list(range(len(usual)))
    messages: list[Message] = []
    positions: list[int] = []
    # Responses items are not one to a message, so they are joined first.
    has_items = any(map(responses.is_item, items))
    items = list(responses.as_chat(items)) if has_items else items
    position = 0
    try:
        for position, item in enumerate(items):
            messages += _parse_message(as_object(item, "it"))
            positions += [position] * (len(messages) - len(positions))
        has_results = any(message.role == "tool" for message in messages)
        for index, position in enumerate(positions):
            if messages[index].tool_calls and not has_results:
                check_no_results(items[position])
            elif not messages[index].tool_calls and _is_answered(messages[index : index + 2]):
                raw = langchain.fields_of(items[position])
                check_empty(raw, "a step that a tool answers", _said_in(raw))
    except RecordError as error:
        raise RecordError(f"message {position}: {error}") from None
    return messages, positions


def _is_answered(pair: list[Message]) -> bool:
    """Whether a result follows a step, and no call written as text accounts for it."""
    is_answered = pair[0].role == "assistant" and pair[-1].role == "tool"
    return is_answered and "<tool_call>" not in pair[0].content


def _said_in(raw: Json) -> tuple[str, ...]:
    """The fields that a dialect reads. Those with `parts` have no `content`."""
    return _READ if raw.get("content") else (*_READ, "parts")


def _check_unread(raw: Json, messages: list[Message]) -> None:
    if any(message.tool_calls for message in messages):
        return
    raw = langchain.fields_of(raw) if langchain.is_typed(raw) else raw
    if not any(message.role == "tool" for message in messages):
        check_no_calls(raw, _said_in(raw))
    if messages and not any(message.content for message in messages):
        check_silent(raw, _said_in(raw))


def _lift_text_calls(messages: list[Message], tags: Tags) -> list[Message]:
    if tags == "all" or (tags == "detect" and tagged.is_used(messages)):
        return tagged.lift_all(messages)
    if tags == "detect" and commands.is_used(messages):
        commands.lift_all(messages)
    tagged.lift_executed_calls(messages)
    return messages


def _parse_message(raw: Json) -> list[Message]:
    # Proxies mix dialects within a run, so each message is recognised alone.
    dialect = next((each for each in _DIALECTS if each.recognises(raw)), None)
    messages: list[Message] = dialect.parse(raw) if dialect else [openai.parse(raw)]
    _check_unread(raw, messages)
    if isinstance(source := raw.get("source"), str):
        for message in messages:
            message.source = source
    # The canonical form's own fields.
    for message in messages:
        if message.role == "assistant" and isinstance(state := raw.get("session_state"), str):
            message.session_state = state
        elif message.role == "tool" and raw.get("guessed") is True:
            message.guessed = True
    return messages


def parse_tools(raw: object) -> list[Tool]:
    """Tool definitions as OpenAI, Anthropic, Gemini or MCP write them, or bare."""
    if raw is None:
        return []
    if usual := openai.plain_tools(raw):
        return usual
    if isinstance(raw, dict):
        raw = [{"name": name} | as_object(tool, f"tool {name!r}") for name, tool in raw.items()]
    listed = (tool for item in as_list(raw, "`tools`") for tool in gemini.declarations(item))
    return [_parse_tool(item, position) for position, item in enumerate(listed)]


def _parse_tool(item: object, position: int) -> Tool:
    outer = {"name": item} if isinstance(item, str) else as_object(item, f"tool {position}")
    inner = as_object(outer.get("function") or outer.get("custom"), f"tool {position}") or outer
    # A provider's hosted tool may have only a type.
    name = as_text(inner.get("name") or inner.get("name_for_model") or inner.get("type"))
    if not name:
        raise RecordError(f"tool {position} has no name")
    schema = inner.get("parameters") or inner.get("input_schema") or inner.get("inputSchema")
    annotations = outer.get("annotations") or inner.get("annotations")
    description = as_text(inner.get("description") or inner.get("description_for_model"))
    return Tool(
        FunctionDefinition(name, description, schema if isinstance(schema, dict) else None),
        annotations if isinstance(annotations, dict) else {},
    )
