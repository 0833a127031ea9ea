"""Gemini contents, in the API's camelCase or the Python SDK's snake_case."""

import re

from misstep.core.errors import RecordError
from misstep.core.trajectory import Message, ToolCall
from misstep.readers.dialects import openai
from misstep.readers.dialects.content import content_text
from misstep.readers.shapes import Json, as_id, as_object, as_text, fields, listed, role_of
from misstep.readers.unknown import check_empty, check_part

_CAPITAL = re.compile("[A-Z]")
# Other dialects have `parts` too, but each of theirs names its kind.
_KIND_FIELDS = ("type", "kind", "part_kind")
_PART_FIELDS = {"text", "inline_data", "file_data", "function_call", "function_response"}
_PART_FIELDS |= {"executable_code", "code_execution_result"}
_CODE_TOOL = "code_execution"
_HOSTED_TOOLS = frozenset(
    {_CODE_TOOL, "computer_use", "enterprise_web_search", "file_search", "google_maps"}
    | {"google_search", "google_search_retrieval", "retrieval", "url_context"}
)


def snake_cased(value: object, what: str) -> Json:
    """An object with its keys in snake_case, less the nulls that Python dumps are full of."""
    return {
        _CAPITAL.sub(r"_\g<0>", key).lower(): item
        for key, item in as_object(value, what).items()
        if item is not None
    }


def recognises(raw: Json) -> bool:
    if "parts" not in raw:
        return role_of(raw) == "model"
    return not raw.get("content") and not any(
        isinstance(part, dict) and any(part.get(key) for key in _KIND_FIELDS)
        for part in listed(raw["parts"])
    )


def parse(raw: Json) -> list[Message]:
    """Each result becomes a tool message: before a user's own words, after a hosted call."""
    parts = _parts(raw.get("parts") or raw.get("content"))
    name = as_text(raw.get("role") or "user").strip().lower()
    role = "assistant" if name == "model" else openai.parse_role({"role": name})
    results = [result for part in parts if (result := _result(part))]
    message = Message(role, _text(parts))
    if role != "assistant":
        return [*results, message] if message.content or not results else results
    message.name = as_text(raw.get("name")) or None
    message.tool_calls = [call for part in parts if (call := _call(part))]
    thoughts = (as_text(part.get("text")) for part in parts if part.get("thought"))
    message.reasoning = "\n".join(filter(None, thoughts)) or None
    if results and not (message.content or message.tool_calls):
        return results
    return [message, *results]


def text(content: object) -> str:
    """The words of a content, of its parts, or of plain text."""
    whole = isinstance(content, dict) and "parts" in content
    return _text(_parts(as_object(content, "it")["parts"] if whole else content))


def declarations(tool: object) -> list[object]:
    """The functions in one of Gemini's tools. Any other provider's tool is left as it is."""
    if not isinstance(tool, dict) or tool.keys() & {"name", "type", "function"}:
        return [tool]
    given = snake_cased(tool, "a tool")
    functions = [_declaration(each) for each in listed(given.get("function_declarations"))]
    hosted = [{"name": name} for name in given if name in _HOSTED_TOOLS]
    return [*functions, *hosted] if hosted or "function_declarations" in given else [tool]


def _parts(value: object) -> list[Json]:
    return [{"text": part} if isinstance(part, str) else _part(part) for part in listed(value)]


def _part(value: object) -> Json:
    part = snake_cased(value, "a part")
    if part.keys().isdisjoint(_PART_FIELDS):
        check_part(fields(value))
    return part


def _text(parts: list[Json]) -> str:
    return "\n".join(filter(None, (_part_text(part) for part in parts if not part.get("thought"))))


def _part_text(part: Json) -> str:
    media = snake_cased(part.get("inline_data") or part.get("file_data"), "a part's data")
    if not media:
        return as_text(part.get("text"))
    mime_type = as_text(media.get("mime_type"))
    medium = mime_type.partition("/")[0]
    kind = medium if medium in ("image", "audio") else "file"
    return content_text([{"type": kind, "title": media.get("file_uri"), "media_type": mime_type}])


def _call(part: Json) -> ToolCall | None:
    if code := part.get("executable_code"):
        return openai.parse_call({"name": _CODE_TOOL, "arguments": code})
    if call := dict(as_object(part.get("function_call"), "`functionCall`")):
        return openai.parse_call({"arguments": call.pop("args", None)} | call)
    return None


def _result(part: Json) -> Message | None:
    if ran := as_object(part.get("code_execution_result"), "`codeExecutionResult`"):
        failed = as_text(ran.get("outcome")).endswith(("FAILED", "EXCEEDED"))
        return Message("tool", as_text(ran.get("output")), name=_CODE_TOOL, is_error=failed or None)
    result = as_object(part.get("function_response"), "`functionResponse`")
    if not result:
        return None
    response, failed = result.get("response"), False
    if response is None:
        check_empty(result, "a result", read=("parts",))
    if isinstance(response, dict):
        failed = bool(response.get("error")) or response.get("isError") is True
        # A response must be an object, so a tool's plain output is wrapped in one.
        if len(response) == 1 and response.keys() & {"output", "result"}:
            (response,) = response.values()
    return Message(
        "tool",
        "\n".join(filter(None, (as_text(response), text(result.get("parts"))))),
        tool_call_id=as_id(result.get("id")) or None,
        name=as_text(result.get("name")) or None,
        is_error=failed or None,
    )


def _declaration(value: object) -> Json:
    function = snake_cased(value, "a function declaration")
    try:
        schema = function.get("parameters_json_schema") or _json_schema(function.get("parameters"))
    except RecursionError:
        raise RecordError("a tool's schema is nested too deeply") from None
    return function | {"parameters": schema}


def _json_schema(schema: object) -> object:
    """Gemini's schemas spell types in capitals, and have `nullable` for a union with null."""
    if isinstance(schema, list):
        return [_json_schema(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    plain = {key: value for key, value in schema.items() if value is not None}
    if "any_of" in plain:
        plain["anyOf"] = plain.pop("any_of")
    plain |= {key: _json_schema(plain[key]) for key in ("items", "anyOf") if key in plain}
    if isinstance(properties := plain.get("properties"), dict):
        plain["properties"] = {name: _json_schema(each) for name, each in properties.items()}
    if isinstance(kind := plain.get("type"), str):
        plain["type"] = [kind.lower(), "null"] if plain.pop("nullable", False) else kind.lower()
    return plain
