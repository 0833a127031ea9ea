"""Requests to the Gemini API, alone or logged with their responses."""

from functools import partial

from misstep.core.errors import RecordError
from misstep.core.trajectory import Trajectory
from misstep.readers.dialects import gemini
from misstep.readers.formats import chat, request_log
from misstep.readers.records import located
from misstep.readers.scan import Format
from misstep.readers.shapes import Json, as_list, as_object, fields, listed


def _has_parts(contents: object) -> bool:
    first = contents[0] if isinstance(contents, list) and contents else contents
    return isinstance(first, dict) and "parts" in first


def _as_call(record: Json) -> Json | None:
    """The request's contents, beside the rest. HTTP headers are left behind: they can hold keys."""
    request = record.get("request", record)
    if isinstance(request, dict) and "contents" not in request:
        request = request.get("body", request)
    if not isinstance(request, dict):
        return None
    # Gemini CLI saves a chat's contents as `history`.
    field = "contents" if "contents" in request else "history"
    contents = request.get(field)
    response = record.get("response") or (record if "candidates" in record else None)
    if isinstance(contents, str) and response:
        contents = {"parts": contents}
    if not _has_parts(contents):
        return None
    return {
        "messages": listed(contents),
        "response": _reply(response),
        "field": field,
        "request": {name: value for name, value in request.items() if name != field},
        "id": record.get("id") or record.get("key"),
    }


def _reply(response: object) -> Json | None:
    """The first candidate. A streamed response is a list of chunks, each with a few parts."""
    if isinstance(response, dict):
        response = response.get("body", response)
    parts: list[object] = []
    for chunk in listed(response):
        candidates = fields(chunk).get("candidates")
        candidate = candidates[0] if isinstance(candidates, list) and candidates else None
        if isinstance(own := fields(fields(candidate).get("content")).get("parts"), list):
            parts += own
    return {"role": "model", "parts": parts} if parts else None


def _parse(call: Json) -> Trajectory:
    if "field" not in call:
        raise RecordError("it has no `contents`")
    request = gemini.snake_cased(call["request"], "the request")
    # The SDKs keep the system prompt and tools under `config`.
    request |= gemini.snake_cased(request.pop("config", None), "`config`")
    tools = request.pop("tools", None)
    # A step that an earlier call made already names that call.
    contents = [
        found | as_object(given, "a content")
        for found, given in zip(
            located(call["messages"], call["field"]), call["messages"], strict=True
        )
    ]
    system = gemini.text(request.pop("system_instruction", None))
    for name in ("candidates", "headers", "http_options"):
        request.pop(name, None)
    return chat.parse(
        request
        | {
            "id": call["id"],
            "system": system,
            "messages": contents,
            "response": call["response"],
            "tools": [tools] if isinstance(tools, dict) else as_list(tools, "`tools`"),
        }
    )


FORMAT = Format(
    lambda record: _as_call(record) is not None,
    _parse,
    partial(request_log.joined, as_chat=_as_call),
)
