"""The bodies of OpenAI's Responses API, the only way in which its current models call tools."""

from typing import Any

from misstep.core.jsonio import count, dig, dumps, printable
from misstep.models.backends.base import declared, objects, read_call, sendable_arguments
from misstep.models.chat import ChatRequest, Ending, Reply, Settings, Turn
from misstep.models.tokens import Usage

_ENDINGS = {
    "completed": Ending.COMPLETE,
    "max_output_tokens": Ending.CUT_OFF,
    "content_filter": Ending.REFUSED,
}


def write(
    request: ChatRequest, cap: int | None, features: list[str], settings: Settings
) -> dict[str, Any]:
    """The whole conversation is sent each time, and the service is asked to store none of it."""
    body: dict[str, Any] = {
        "input": [item for turn in request.turns for item in _items(turn)],
        # Strict mode, the default here, would make the model fill in every optional argument.
        "tools": [
            {"type": "function", **declared(tool, "parameters"), "strict": False}
            for tool in request.tools
        ],
        "store": False,
    }
    if request.system:
        body["instructions"] = printable(request.system)
    if cap:
        body["max_output_tokens"] = cap
    if "encrypted_reasoning" in features:
        body["include"] = ["reasoning.encrypted_content"]
    if "temperature" in features:
        body["temperature"] = settings.temperature
    if "reasoning_effort" in features:
        body["reasoning"] = {"effort": settings.reasoning_effort}
    return body


def read(body: Any) -> Reply:
    usage = Usage(
        input=count(body, "usage", "input_tokens"),
        output=count(body, "usage", "output_tokens"),
        cache_read=count(body, "usage", "input_tokens_details", "cached_tokens"),
        cache_write=count(body, "usage", "input_tokens_details", "cache_write_tokens"),
    )
    items = objects(dig(body, "output"))
    if refusal := "".join(_texts(items, "message", "content", "refusal")):
        return Reply("", Ending.REFUSED, refusal, usage)
    reason = str(dig(body, "incomplete_details", "reason") or dig(body, "status") or "no status")
    text = "\n\n".join(_texts(items, "message", "content"))
    calls = tuple(
        read_call(item.get("call_id"), item.get("name"), item.get("arguments"))
        for item in items
        if item.get("type") == "function_call"
    )
    thoughts = _texts(items, "reasoning", "content") or _texts(items, "reasoning", "summary")
    return Reply(
        text,
        _ENDINGS.get(reason, Ending.INTERRUPTED),
        reason,
        usage,
        calls=calls,
        reasoning="\n\n".join(thoughts),
        native=items if text or calls else None,  # Reasoning that leads to nothing is refused.
    )


def _texts(items: list[dict[str, Any]], kind: str, parts: str, field: str = "text") -> list[str]:
    found = (objects(item.get(parts)) for item in items if item.get("type") == kind)
    return [part[field] for each in found for part in each if isinstance(part.get(field), str)]


def _items(turn: Turn) -> list[dict[str, Any]]:
    text = printable(turn.text)
    if turn.role == "tool":
        return [{"type": "function_call_output", "call_id": turn.call_id, "output": text}]
    calls = (
        {
            "type": "function_call",
            "call_id": call.id,
            "name": call.function.name,
            "arguments": dumps(sendable_arguments(call)).decode(),
        }
        for call in turn.calls
    )
    if not isinstance(turn.native, list):
        said = [{"role": turn.role, "content": text}] if text or not turn.calls else []
        return [*said, *calls]
    # Each item goes back in its place: encrypted reasoning, and a message with its phase.
    given = ({k: v for k, v in item.items() if v is not None} for item in turn.native)
    return [item | next(calls) if item.get("type") == "function_call" else item for item in given]
