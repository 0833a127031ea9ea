"""What a service is asked to keep of a prompt. A write costs more than plain input does."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from msgspec.structs import replace

from misstep.core.jsonio import dumps
from misstep.models.chat import ChatRequest
from misstep.models.tokens import estimate_tokens

_SHORTEST_KEPT = 1024
"""Tokens. A service ignores the mark on a shorter prefix, and charges nothing for it."""
_SECONDS_TO_WRITE = 5.0


class PromptCache:
    """One job's view of one service's cache."""

    def __init__(self) -> None:
        self._seen: set[int] = set()
        self._estimated: set[int] = set()
        self._first_calls: dict[int, asyncio.Event] = {}

    def marked(self, request: ChatRequest, votes: int = 1) -> ChatRequest:
        """The request, with `keep` set to what a later one will probably read."""
        if request.tools:
            return request
        # A user's rubric may put each run into the system prompt, so another must show it recurs.
        recurs = not self._seen or hash(request.system) in self._seen
        self._seen.add(hash(request.system))
        if votes > 1 and not request.attempt:
            return replace(request, keep="all")
        return request if recurs else replace(request, keep="nothing")

    def estimate_writes(self, request: ChatRequest, prompt_tokens: int) -> int:
        """The tokens that a marked request would write, after those estimated before it."""
        if request.keep == "nothing" or request.sample:
            return 0
        prefix = _prefix_tokens(request)
        is_there = hash(request.system) in self._estimated
        self._estimated.add(hash(request.system))
        kept = prompt_tokens if request.keep == "all" else prefix
        return kept - prefix * is_there if kept >= _SHORTEST_KEPT else 0

    @asynccontextmanager
    async def after_first(self, request: ChatRequest) -> AsyncIterator[None]:
        """Give a prefix's first call a head start: calls that set out together all write it."""
        if first := self._first_calls.get(hash(request.system)):
            with suppress(TimeoutError):
                await asyncio.wait_for(first.wait(), _SECONDS_TO_WRITE)
            first.set()
        else:
            first = self._first_calls[hash(request.system)] = asyncio.Event()
            if not _prefix_tokens(request):
                first.set()
        try:
            yield
        finally:
            first.set()


def _prefix_tokens(request: ChatRequest) -> int:
    """Of the system prompt and the schema that stands before it, if they are long enough."""
    schema = dumps(request.schema).decode() if request.schema else ""
    tokens = estimate_tokens(request.system + schema) if request.system else 0
    return tokens if tokens >= _SHORTEST_KEPT else 0
