"""Names for tools that every service takes. MCP allows dots and 128 characters; OpenAI does not."""

import re
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from misstep.core.jsonio import digest
from misstep.core.trajectory import ToolCall
from misstep.models.chat import ChatRequest

_LONGEST = 64
_REFUSED_CHARACTER = re.compile(r"[^A-Za-z0-9_-]")


def with_safe_names(request: ChatRequest) -> tuple[ChatRequest, dict[str, str]]:
    """The request to send, and the real name for each that its tools have there."""
    offered = [tool.function.name for tool in request.tools]
    # A model may have called a tool that does not exist, and that name is sent back too.
    called = [call.function.name for turn in request.turns for call in turn.calls]
    safe: dict[str, str] = {}
    for names in (offered, called):
        # A name that is fine as it is comes first, and so stays.
        for name in sorted(set(names) - safe.keys(), key=lambda name: (_plain(name) != name, name)):
            safe[name] = _free_name(name, set(safe.values()))
    tools = tuple(
        replace(tool, function=replace(tool.function, name=safe[tool.function.name]))
        for tool in request.tools
    )
    turns = tuple(replace(turn, calls=renamed(turn.calls, safe)) for turn in request.turns)
    return replace(request, tools=tools, turns=turns), {safe[name]: name for name in offered}


def renamed(calls: Iterable[ToolCall], names: Mapping[str, str]) -> tuple[ToolCall, ...]:
    return tuple(
        replace(call, function=replace(call.function, name=name))
        for call in calls
        for name in [names.get(call.function.name, call.function.name)]
    )


def _plain(name: str) -> str:
    return _REFUSED_CHARACTER.sub("_", name)


def _free_name(name: str, taken: set[str]) -> str:
    safe = _plain(name)
    while not 0 < len(safe) <= _LONGEST or safe in taken:
        # The end of a long name says what the tool does, after the prefixes of its servers.
        safe = f"{_plain(name)[9 - _LONGEST :]}_{digest([name, safe])[:8]}"
    return safe
