"""OpenAI Responses items, in which one model response is spread over several flat items."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from misstep.readers.dialects.content import said_text
from misstep.readers.shapes import Json, as_id, as_list, as_object, as_text, fields, type_of
from misstep.readers.unknown import check_empty, check_no_calls

_NOT_DIALOGUE = {
    "mcp_list_tools",
    "mcp_approval_request",
    "mcp_approval_response",
    "item_reference",
    "compaction",
}
# The provider runs these within a response, and no output item follows.
_HOSTED = {"web_search", "file_search", "code_interpreter", "image_generation", "mcp"}
_ARGUMENTS = ("action", "actions", "operation", "queries", "code", "revised_prompt")


def _is_call(item: object) -> bool:
    return type_of(item).endswith("_call")


def _is_output(item: object) -> bool:
    # The Agents SDK for JavaScript says `_call_result`.
    return type_of(item).endswith(("_call_output", "_call_result", "tool_search_output"))


def is_item(item: object) -> bool:
    """Whether this can only be a Responses item. A plain chat message is a valid item too."""
    if not isinstance(item, dict) or not isinstance(kind := item.get("type"), str):
        return False
    if kind == "message":
        parts = item.get("content")
        return isinstance(parts, list) and "output_text" in map(type_of, parts)
    if "role" in item:
        return False
    return kind == "reasoning" or kind in _NOT_DIALOGUE or _is_call(item) or _is_output(item)


def as_chat(items: Iterable[Any]) -> Iterator[Any]:
    """Chat messages. Nothing marks where a response ends, so unbroken model items are one step."""
    spoken = (item for item in items if type_of(item) not in _NOT_DIALOGUE)
    for by_model, group in groupby(spoken, key=_is_by_model):
        if by_model:
            yield from _step(list(group))
        else:
            yield from (_result(item) if _is_output(item) else item for item in group)


def _is_by_model(item: object) -> bool:
    if not isinstance(item, dict):
        return False
    if "role" not in item:
        return type_of(item) == "reasoning" or _is_call(item)
    return as_text(item["role"]).lower() == "assistant" and not item.get("tool_calls")


def _step(items: list[Json]) -> Iterator[Json]:
    texts = (_said(item) for item in items if "role" in item)
    thoughts = (_thought(item) for item in items if type_of(item) == "reasoning")
    calls = [item for item in items if _is_call(item)]
    step = {
        "role": "assistant",
        "content": "\n\n".join(filter(None, texts)),
        "reasoning": "\n\n".join(filter(None, thoughts)),
        "tool_calls": [_call(item) for item in calls],
        "source": items[0].get("source"),
    }
    # Encrypted reasoning alone is what an interrupted response leaves.
    if calls or step["reasoning"] or any("role" in item for item in items):
        yield step
    yield from (_hosted_result(item) for item in calls if _tool_kind(item) in _HOSTED)


def _said(item: Json) -> str:
    check_no_calls(item, read=("content",))
    if not (text := said_text(item.get("content"))):
        check_empty(item, "a message", read=("content",))
    return text


def _thought(item: Json) -> str:
    given = item.get("content") or item.get("summary")
    parts = given if isinstance(given, list) else [given]
    return "\n\n".join(as_text(p.get("text") if isinstance(p, dict) else p) for p in parts).strip()


def _tool_kind(item: Json) -> str:
    return type_of(item).removesuffix("_call")


def _call_id(item: Json) -> str:
    return as_id(item.get("call_id") or item.get("callId") or item.get("id"))


def _call(item: Json) -> Json:
    given = {key: item[key] for key in _ARGUMENTS if item.get(key) is not None}
    if "arguments" in item:
        arguments = item["arguments"]
    elif "input" in item:
        # Free text must not look like JSON that failed to parse.
        arguments = {"input": item["input"]}
    elif isinstance(action := given.get("action") or given.get("operation"), dict):
        arguments = {key: value for key, value in action.items() if key != "sources"}
    else:
        arguments = given
        if not given and _tool_kind(item) not in _HOSTED:
            check_empty(item, "a tool call")
    name = item.get("name") or _tool_kind(item)
    return {"id": _call_id(item), "function": {"name": name, "arguments": arguments}}


def _result(item: Json) -> Json:
    output = item.get("output", item.get("tools"))
    if output is None:
        check_empty(item, "a result")
    elif type_of(output) == "computer_screenshot":
        output = "[image: screenshot]"
    elif type_of(output).endswith("image"):
        output = [output]
    failed = item.get("is_error") is True or item.get("status") == "failed"
    return {
        "role": "tool",
        "tool_call_id": _call_id(item),
        "content": output,
        "is_error": failed or None,
        "source": item.get("source"),
    }


def _hosted_result(item: Json) -> Json:
    sources = fields(item.get("action")).get("sources")
    found = next(filter(None, map(item.get, ("error", "output", "outputs", "results"))), sources)
    if item.get("result") and _tool_kind(item) == "image_generation":
        found = "[image: generated]"
    output = found or "[the provider ran this tool, and the log does not hold its result]"
    return _result(item | {"output": output, "is_error": bool(item.get("error"))})


def tool_definitions(tools: object, items: list[Any]) -> list[Json]:
    """The tools under the names that their calls get, with those that were loaded on the way."""
    listed = list(as_list(tools, "`tools`"))
    if not listed:
        return []
    for item in items:
        if type_of(item) in ("mcp_list_tools", "tool_search_output"):
            listed += as_list(item.get("tools"), "an item's `tools`")
        elif type_of(item) == "mcp_call":
            listed.append({"name": item.get("name") or "mcp"})
    named: dict[str, Json] = {}
    for outer in (as_object(tool, "a tool") for tool in listed):
        for member in as_list(outer.get("tools"), "a namespace's `tools`") or [outer]:
            tool = as_object(member, "a tool")
            tool = as_object(tool.get("function"), "a tool's `function`") or tool
            kind = type_of(tool)
            hosted = next((each for each in (*_HOSTED, "computer") if kind.startswith(each)), kind)
            name = as_text(tool.get("name")) or hosted
            named.setdefault(name, tool | {"name": name})
    return list(named.values())
