"""Calls, results and reasoning written as `<tool_call>`, `<tool_response>` and `<think>` text."""

import json
import re
from contextlib import suppress
from itertools import pairwise
from typing import Any

from misstep.core import jsonio
from misstep.core.trajectory import FunctionCall, Message, ToolCall
from misstep.readers.dialects import openai
from misstep.readers.shapes import as_id, as_text, python_literal

_CALL_TAG = re.compile(r"</?tool_call>")
_RESULT_TAG = re.compile(r"</?tool_response>")
_OPENS_WITH_RESULT = re.compile(r"\s*<tool_response>")
_NAME = re.compile(r"""\{\s*["']name["']\s*:\s*["']([^"'\n]+)["']""")
_XML_NAME = re.compile(r"<function=([^>\n]+)>")
_GAP = re.compile(r"[\s,]*")
_DECODER = json.JSONDecoder(strict=False, parse_constant=lambda _: None)
_LONGEST_LITERAL = 200_000


def is_result(text: object) -> bool:
    return isinstance(text, str) and _OPENS_WITH_RESULT.match(text) is not None


def is_used(messages: list[Message]) -> bool:
    """Whether a user's turn answers a tagged call, as only this dialect has it."""
    return any(
        following.role == "user" and is_result(following.content) and message.role == "assistant"
        for message, following in pairwise(messages)
    )


def lift_executed_calls(messages: list[Message]) -> None:
    """Turn tagged text into calls where a result follows. A call that never ran stays text."""
    for message, following in pairwise(messages):
        ran = message.role == "assistant" and following.role == "tool"
        if not ran or message.tool_calls or "tool_call>" not in message.content:
            continue
        # Chat templates can supply the first opening tag, so pieces are tried, not pairs of tags.
        pieces = [(piece.strip(), _json_call(piece)) for piece in _CALL_TAG.split(message.content)]
        if calls := [call for _, call in pieces if call]:
            message.tool_calls = calls
            message.content = "\n".join(text for text, call in pieces if text and not call)


def lift_all(messages: list[Message]) -> list[Message]:
    """Read every tag. Prompts hold examples of calls, so only an assistant's count."""
    lifted: list[Message] = []
    for message in messages:
        if message.role == "assistant":
            _lift_reasoning(message)
            _lift_calls(message)
        answers = message.role in ("user", "tool") and is_result(message.content)
        lifted += _results(message) if answers else [message]
    return lifted


def listed_tools(prompt: list[Message]) -> list[object]:
    """The definitions between a prompt's `<tools>` tags, which it may also mention in passing."""
    pieces = (piece for message in prompt for piece in message.content.split("<tools>")[1:])
    listed = (value for piece in pieces for value in values(piece.partition("</tools>")[0]))
    return [tool for tool in listed if _is_definition(tool)]


def _is_definition(value: object) -> bool:
    function = value.get("function", value) if isinstance(value, dict) else None
    return isinstance(function, dict) and bool(function.get("name"))


def _lift_reasoning(message: Message) -> None:
    before, closed, after = message.content.partition("</think>")
    # A chat template can supply the opening tag.
    lead, _, thought = before.rpartition("<think>")
    if closed and not lead.strip():
        message.reasoning = message.reasoning or thought.strip() or None
        message.content = after.strip()


def _lift_calls(message: Message) -> None:
    if message.tool_calls or "tool_call>" not in message.content:
        return
    first, *rest = message.content.split("<tool_call>")
    if "</tool_call>" in first:
        first, rest = "", [first, *rest]
    texts, calls = [first], []
    for piece in rest:
        payload, _, after = piece.partition("</tool_call>")
        found = _calls(payload.strip())
        calls += found
        texts.append(after if found else f"<tool_call>{piece}")
    if calls:
        message.tool_calls = calls
        message.content = "\n".join(filter(None, map(str.strip, texts)))


def _json_call(text: str) -> ToolCall | None:
    with suppress(ValueError):
        return _call(jsonio.loads(text))
    return None


def _call(value: object) -> ToolCall | None:
    if isinstance(value, dict) and "name" in value and not value.keys() & {"function", "custom"}:
        return openai.parse_call(value)
    return None


def _calls(payload: str) -> list[ToolCall]:
    if named := _XML_NAME.match(payload):
        pairs = (piece.partition(">") for piece in payload.split("<parameter=")[1:])
        arguments = {name: _xml_value(rest) for name, _, rest in pairs}
        return [ToolCall("", FunctionCall(named[1], as_text(arguments)))]
    calls = [call for value in values(payload) if (call := _call(value))]
    if not calls and (named := _NAME.match(payload)):
        # A call that does not parse is the very mistake that a judge should see.
        return [ToolCall("", FunctionCall(named[1], payload))]
    return calls


def _xml_value(text: str) -> object:
    value = text.partition("</parameter>")[0].removeprefix("\n").removesuffix("\n")
    with suppress(ValueError):
        return jsonio.loads(value)
    return value


def values(text: str) -> list[Any]:
    """JSON values in a row or in a list, or Python's literals. Nothing, if the text is neither."""
    text = text.strip()
    found: list[Any] = []
    position = 0
    try:
        while position < len(text):
            value, end = _DECODER.raw_decode(text, position)
            found.append(value)
            position = _GAP.match(text, end).end()  # type: ignore[union-attr]
    except (ValueError, RecursionError):
        found = _literals(text)
    return [item for value in found for item in (value if isinstance(value, list) else [value])]


def _literals(text: str) -> list[Any]:
    if len(text) > _LONGEST_LITERAL or not text.startswith(("{", "[")):
        return []
    in_a_row = text.replace("}\n{", "},{")
    with suppress(ValueError, TypeError, RecursionError):
        # The round trip refuses what JSON cannot hold, such as sets and bytes.
        return list(jsonio.loads(json.dumps(python_literal(f"[{in_a_row}]"))))
    return []


def _results(message: Message) -> list[Message]:
    """One turn may hold the results of several calls, and then words of the user's own."""
    results = []
    *closed, last = message.content.split("</tool_response>")
    for piece in [*closed, last] if is_result(last) else closed:
        result = _unwrapped(_RESULT_TAG.sub("", piece).strip())
        result.source = message.source
        results.append(result)
    if len(results) == 1:
        (only,) = results
        only.tool_call_id = message.tool_call_id or only.tool_call_id
        only.is_error = message.is_error
    if last.strip() and not is_result(last):
        results.append(Message("user", last.strip(), source=message.source))
    return results


def _unwrapped(text: str) -> Message:
    """Hermes wraps a result with its tool's name, and an id that its call does not have."""
    wrapper, *others = (values(text) if text.startswith("{") else None) or [None]
    fields = wrapper if isinstance(wrapper, dict) and not others else {}
    if fields.keys() - {"tool_call_id"} != {"name", "content"}:
        return Message("tool", text)
    call_id, name = as_id(fields.get("tool_call_id")), as_text(fields["name"])
    content = as_text(fields["content"])
    return Message("tool", content, tool_call_id=call_id or None, name=name or None)
