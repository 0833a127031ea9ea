"""From what a live agent loop holds to a run that ends on the proposed step."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from hashlib import sha256
from itertools import chain
from typing import Any

import msgspec
from msgspec.structs import replace

from misstep.core.errors import MisstepError, RecordError
from misstep.core.trajectory import Message, Tool
from misstep.readers.dialects import link_results, parse_tools, parse_unlinked, responses
from misstep.readers.dialects.content import content_text

_CHUNK = 4
_CACHED_CHUNKS = 16_384
_UNPACKABLE = (TypeError, ValueError, OverflowError, RecursionError)
_INPUT_TYPES = ("function_call_output", "human", "tool")


def read_tools(tools: object) -> list[Tool]:
    # MCP's `list_tools` wraps its list.
    given = _plain(getattr(tools, "tools", tools), "tools", _in_a_tool)
    if isinstance(given, dict) and isinstance(given.get("tools"), list):
        given = given["tools"]
    try:
        if isinstance(given, list) and any(map(_is_namespace, given)):
            given = responses.tool_definitions(given, [])
        return parse_tools(given)
    except RecordError as error:
        raise MisstepError(f"the guard cannot read the tools: {error}") from None


class MessageReader:
    """Makes copies, so nothing that a caller does to the originals reaches the cache."""

    def __init__(self) -> None:
        # A loop passes the same messages again and again, so each chunk is parsed once.
        self._parsed: dict[bytes, list[Message]] = {}

    def read(self, messages: object, system: object) -> list[Message]:
        items = _listed(messages)
        if not isinstance(items, list) or not items:
            raise MisstepError("give the guard a list of messages that ends with the proposed step")
        prompt = content_text(_plain(system, "system prompt", _in_a_message))
        try:
            parsed = link_results(self._parse(items))
        except RecordError as error:
            raise MisstepError(f"the guard cannot read the messages: {error}") from None
        parsed = [Message("system", prompt), *parsed] if prompt else parsed
        if parsed and parsed[-1].role == "assistant":
            return parsed
        if any(message.role == "assistant" for message in _parsed(items[-1:])):
            return _hosted_calls_first(parsed)
        raise MisstepError(
            "the last message must be the assistant's proposed step: check it before its calls run"
        )

    def _parse(self, items: list[Any]) -> list[Message]:
        *earlier, latest = _chunks(items)
        try:
            known = chain.from_iterable(map(self._cached, earlier))
            # Copies, since linking changes messages in place.
            return [*map(replace, known), *_parsed(latest)]
        except (RecordError, *_UNPACKABLE):
            # Read as a whole, it needs no key, and an error gives the message's true position.
            return _parsed(items)

    def _cached(self, chunk: list[Any]) -> list[Message]:
        key = sha256(msgspec.msgpack.encode(chunk, enc_hook=_contents)).digest()
        if (parsed := self._parsed.get(key)) is None:
            parsed = _parsed(chunk)
            if len(self._parsed) >= _CACHED_CHUNKS:
                self._parsed = {}
            # Linking would write an id into the cached call.
            if all(call.id for message in parsed for call in message.tool_calls):
                self._parsed[key] = parsed
        return parsed


def _parsed(items: list[Any]) -> list[Message]:
    return parse_unlinked(_plain(items, "messages", _in_a_message))


def _chunks(items: list[Any]) -> Iterator[list[Any]]:
    """The boundaries stay put as the list grows, and never split a model's response."""
    start, end = 0, _CHUNK
    while end < len(items):
        item = items[end - 1]
        last = item if isinstance(item, dict) else getattr(item, "__dict__", {})
        if last.get("role") in ("user", "tool") or last.get("type") in _INPUT_TYPES:
            yield items[start:end]
            start, end = end, end + _CHUNK
        else:
            end += 1
    yield items[start:]


def _hosted_calls_first(messages: list[Message]) -> list[Message]:
    """A provider runs its own tools within a response. Only the rest of the step is proposed."""
    index = max(index for index, message in enumerate(messages) if message.role == "assistant")
    step, results = messages[index], messages[index + 1 :]
    answered = {result.tool_call_id for result in results}
    ran = Message("assistant", "", [call for call in step.tool_calls if call.id in answered])
    rest = replace(step, tool_calls=[call for call in step.tool_calls if call.id not in answered])
    return [*messages[:index], ran, *results, rest]


def _is_namespace(tool: object) -> bool:
    return isinstance(tool, dict) and tool.get("type") == "namespace"


def _listed(value: object) -> object:
    if isinstance(value, str | bytes | Mapping) or hasattr(value, "model_dump"):
        return value
    return list(value) if isinstance(value, Iterable) else value


def _plain(value: object, what: str, hook: Callable[[Any], Any]) -> Any:
    try:
        return msgspec.to_builtins(_listed(value), enc_hook=hook)
    except (TypeError, RecursionError) as error:
        raise MisstepError(f"the guard cannot read the {what}: {error}") from None


def _in_a_tool(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump(by_alias=True, exclude_none=True, warnings=False)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"found a {type(value).__name__}, where a tool's definition belongs")


def _in_a_message(value: Any) -> Any:
    found = _contents(value)
    is_model = hasattr(value, "__pydantic_extra__")
    return {name: one for name, one in found.items() if one is not None} if is_model else found


def _contents(value: Any) -> Any:
    try:
        # Several times quicker than `model_dump`, which every check would pay for every object.
        extra = value.__pydantic_extra__
    except AttributeError:
        # A message may carry any object beside its text, such as a tool's artefact.
        return dict(value) if isinstance(value, Mapping) else str(value)
    return value.__dict__ | extra if extra else value.__dict__
