"""Anthropic's messages."""

import os
import re
from itertools import groupby
from typing import Any, ClassVar
from urllib.parse import quote

from misstep.core.jsonio import count, dig, printable
from misstep.models.backends.base import (
    Backend,
    declared,
    joined_text,
    objects,
    read_call,
    sendable_arguments,
)
from misstep.models.chat import ChatRequest, Ending, Reply, Settings, Turn
from misstep.models.endpoint import Endpoint
from misstep.models.tokens import Usage

_KEYS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
_API_VERSION = "2026-10-21"
_ENDINGS = {
    "end_turn": Ending.COMPLETE,
    "max_tokens": Ending.CUT_OFF,
    "model_context_window_exceeded": Ending.WINDOW_FULL,
    "refusal": Ending.REFUSED,
}


class AnthropicMessages(Backend):
    maker = "anthropic"
    needs_cap = True
    path = "/v1/messages"
    optional: ClassVar = {
        "json_schema": r"output_config(?!\.effort)|output.format|structured.output|schema|grammar",
        "cache_control": "cache_control",
        "temperature": "temperature",
        "reasoning_effort": r"effort|output_config(?!\.format)",
    }

    def __init__(self, model: str, settings: Settings) -> None:
        url = settings.base_url or os.environ.get("ANTHROPIC_BASE_URL")
        # Habit adds /v1 to an address, but here the paths have it already.
        url = re.sub(r"/v1/?(?=\?|$)", "", url or "https://api.anthropic.com")
        endpoint = Endpoint(url, _KEYS, "ANTHROPIC_CUSTOM_HEADERS")
        super().__init__(model, settings, endpoint, {"anthropic-version": _API_VERSION})

    def features(self, request: ChatRequest, cap: int | None) -> list[list[str]]:
        is_kept = request.keep == "all" or (request.keep == "system" and request.system)
        return [
            ["json_schema"] if request.schema else [],
            ["cache_control"] if is_kept else [],
            ["temperature"] if self.settings.temperature is not None else [],
            ["reasoning_effort"] if self.settings.reasoning_effort else [],
        ]

    def write(self, request: ChatRequest, cap: int | None, features: list[str]) -> dict[str, Any]:
        body: dict[str, Any] = {"model": self.model, "max_tokens": cap}
        if request.system:
            body["system"] = [{"type": "text", "text": printable(request.system)}]
        if request.tools:
            body["tools"] = [declared(tool, "input_schema") for tool in request.tools]
        # An agent's next request starts with the whole of this one, as does the next vote.
        keeps_all = request.tools or request.keep == "all"
        if keeps_all:
            body["messages"] = _in_blocks(request.turns)
        else:
            turns = request.turns
            body["messages"] = [{"role": t.role, "content": printable(t.text)} for t in turns]
        if "cache_control" in features:
            last = body["messages"][-1]["content"][-1:] if keeps_all else []
            for block in (*body.get("system", ()), *last):
                block["cache_control"] = {"type": "ephemeral"}
        if "temperature" in features:
            body["temperature"] = self.settings.temperature
        if "json_schema" in features:
            body["output_config"] = {"format": {"type": "json_schema", "schema": request.schema}}
        if "reasoning_effort" in features:
            body.setdefault("output_config", {})["effort"] = self.settings.reasoning_effort
        return body

    def read(self, body: Any) -> Reply:
        read = count(body, "usage", "cache_read_input_tokens")
        written = count(body, "usage", "cache_creation_input_tokens")
        prompt = count(body, "usage", "input_tokens") + read + written
        usage = Usage(prompt, count(body, "usage", "output_tokens"), read, written)
        reason = str(dig(body, "stop_reason") or "no stop reason")
        ending = _ENDINGS.get(reason, Ending.INTERRUPTED)
        blocks = objects(dig(body, "content"))
        uses = (block for block in blocks if block.get("type") == "tool_use")
        calls = tuple(read_call(use.get("id"), use.get("name"), use.get("input")) for use in uses)
        return Reply(
            joined_text(dig(body, "content")),
            Ending.COMPLETE if calls and reason == "tool_use" else ending,
            reason,
            usage,
            calls=calls,
            reasoning="\n\n".join(str(b["thinking"]) for b in blocks if b.get("thinking")),
            # Thinking is signed, and must come back unchanged and in its place.
            native=blocks if any("thinking" in str(b.get("type")) for b in blocks) else None,
        )

    async def reported_window(self) -> int | None:
        response = await self.connection.get(f"/v1/models/{quote(self.model, safe='')}")
        return count(response.body, "max_input_tokens") or None


def _in_blocks(turns: tuple[Turn, ...]) -> list[dict[str, Any]]:
    """All the results of one step go in one user message. An empty turn or text is refused."""
    blocks = [
        ("assistant" if turn.role == "assistant" else "user", block)
        for turn in turns
        for block in _blocks(turn)
        if block.get("type") != "text" or str(block.get("text")).strip()
    ]
    return [
        {"role": role, "content": [block for _, block in group]}
        for role, group in groupby(blocks, lambda pair: pair[0])
    ]


def _blocks(turn: Turn) -> list[dict[str, Any]]:
    text = printable(turn.text)
    if turn.role == "tool":
        result = {"type": "tool_result", "tool_use_id": turn.call_id, "is_error": turn.failed}
        return [result | ({"content": text} if text.strip() else {})]
    uses = (
        {"type": "tool_use", "id": c.id, "name": c.function.name, "input": sendable_arguments(c)}
        for c in turn.calls
    )
    return turn.native or [{"type": "text", "text": text}, *uses]
