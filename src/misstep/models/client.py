"""A served chat model: a cost limit and retries around a back end."""

import asyncio
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from functools import partial
from typing import Any

from msgspec.structs import replace

from misstep.core.errors import CostLimitError, FatalServiceError, UnscoredError
from misstep.core.jsonio import count, digest, dumps, printable
from misstep.core.trajectory import FunctionCall, ToolCall
from misstep.models.backends import load_backend
from misstep.models.backends.base import CACHE_HINTS
from misstep.models.chat import (
    BadReplyError,
    ChatModel,
    ChatRequest,
    ChatSettings,
    ContextOverflowError,
    Ending,
    Reply,
    Settings,
    Turn,
    cap_within,
)
from misstep.models.failures import Failure
from misstep.models.meter import Meter, Refusal
from misstep.models.pricing import Allowance, Budget, Prices
from misstep.models.prompt_cache import PromptCache
from misstep.models.retry import Retrier
from misstep.models.tokens import Usage, estimate_tokens, was_truncated
from misstep.models.tool_names import renamed, with_safe_names

SECONDS_TO_LOOK_UP_WINDOW = 3.0
_TEMPLATE_TOKENS_PER_MESSAGE = 8
_TINY_REQUEST = ChatRequest("", (Turn("user", "Say OK."),))
_TINY_CAP = 16


class ChatClient(ChatModel):
    """Making one needs no key and no network."""

    def __init__(self, spec: str, meter: Meter, settings: ChatSettings | None = None) -> None:
        settings = settings or ChatSettings()
        super().__init__(meter, settings)
        self._spec = spec
        self._backend = backend = load_backend(spec, settings)
        self._endpoint = backend.endpoint
        self._window = settings.context_window
        self._window_settled = False
        self._window_in_error: int | None = None
        self._window_key = digest(["window", spec, self._endpoint.identity])
        self._prices = Prices(backend.model, self._endpoint.url, backend.maker, settings.price)
        self._start_afresh()

    def _start_afresh(self) -> None:
        """Make the parts that are tied to one job and its event loop."""
        self._retrier = Retrier(self._endpoint, self._settings.deadline)
        self._budget = Budget(self._spec, self._meter, self._prices)
        self._prompt_cache = PromptCache()
        self._window_lookup = asyncio.Lock()
        self._tiny_call = asyncio.Lock()
        self._tiny_prompt_size: int | None = None

    @property
    def reply_cap(self) -> int | None:
        """The cap that is sent: the user's, or ours if the format or a cost limit needs one."""
        given = self._settings.max_tokens
        if given or not (self._backend.needs_cap or self._meter.max_cost is not None):
            return given
        return cap_within(self._window_in_error or self._window)

    @property
    def refusals(self) -> list[Refusal]:
        names = (name for name in self._backend.lessons[0] if name in Settings.__struct_fields__)
        return [Refusal(self._spec, name, getattr(self._settings, name)) for name in names]

    async def context_window(self) -> int | None:
        """The server is asked once."""
        async with self._window_lookup:
            if not self._window_settled:
                reported = None
                with suppress(TimeoutError, FatalServiceError):
                    self._backend.connection.open()
                    async with asyncio.timeout(SECONDS_TO_LOOK_UP_WINDOW):
                        reported = await self._backend.reported_window()
                if reported:
                    self._cache.put(self._window_key, reported)
                self._window = self._window or reported or self.known_window()
                self._window_settled = True
        return self._window

    def known_window(self) -> int | None:
        """The size last reported is kept, so that a repeat splits runs alike and hits the cache."""
        return (
            self._window or count(self._cache.get(self._window_key)) or self._prices.context_window
        )

    async def close(self) -> None:
        await super().close()
        self._start_afresh()
        await self._backend.connection.close()

    async def sample(self, request: ChatRequest) -> Turn:
        """A new turn, which may call the request's tools. It never comes from the cache."""
        request, real_names = with_safe_names(request)
        reply = await self._checked_reply(request)
        scrub = self._endpoint.scrub_reply
        calls = tuple(
            ToolCall(call.id, FunctionCall(call.function.name, scrub(call.function.arguments)))
            for call in renamed(reply.calls, real_names)
        )
        reasoning = scrub(reply.reasoning)
        return Turn("assistant", scrub(reply.text), calls, reasoning=reasoning, native=reply.native)

    def _identity(self) -> dict[str, Any]:
        return {"model": self._spec, "address": self._endpoint.identity}

    def _meter_estimate(self, request: ChatRequest, output_tokens: int) -> None:
        request = self._prompt_cache.marked(request, self._settings.votes)
        tokens = prompt_tokens(request)
        # No service promises a read from its cache, so none is taken off.
        written = self._prompt_cache.estimate_writes(request, tokens)
        usage = Usage(tokens, output_tokens, cache_write=written)
        self._meter.add(usage.input, usage.output, self._prices.cost(usage))

    async def _complete_reply(self, request: ChatRequest) -> str:
        return self._endpoint.scrub_reply((await self._checked_reply(request)).text)

    async def _checked_reply(self, request: ChatRequest) -> Reply:
        try:
            reply, allowance = await self._call(request, self._settings.max_tokens)
        finally:
            self._meter.refusals |= set(self.refusals)
        read = reply.usage.input
        if was_truncated(request.text, read) and not await self._always_reports(read):
            raise ContextOverflowError(
                f"the server cut the prompt: it read {read:,} of about "
                f"{prompt_tokens(request):,} tokens. Raise its window (for Ollama, with "
                "OLLAMA_CONTEXT_LENGTH) and give the size as --context-window."
            )
        self._check_ending(reply, allowance)
        return reply

    async def _always_reports(self, prompt_size: int) -> bool:
        """Whether the size is a placeholder: a server that truncates counts a tiny prompt right."""
        async with self._tiny_call:
            if self._tiny_prompt_size is None:
                self._tiny_prompt_size = 0
                with suppress(UnscoredError):
                    reply, _ = await self._call(_TINY_REQUEST, _TINY_CAP)
                    self._tiny_prompt_size = reply.usage.input
        return self._tiny_prompt_size == prompt_size

    async def _call(self, request: ChatRequest, fixed_cap: int | None) -> tuple[Reply, Allowance]:
        """One reply, retried and paid for. With no `fixed_cap`, a cost limit may lower ours."""
        self._backend.connection.open()

        def admit() -> AbstractAsyncContextManager[Allowance]:
            cap = fixed_cap or self.reply_cap
            if self._meter.max_cost is None or cap is None:
                return nullcontext(Allowance(cap))
            return self._budget.admit(prompt_tokens(request), cap, fixed=bool(fixed_cap))

        request = self._prompt_cache.marked(request, self._settings.votes)
        is_hinted = not CACHE_HINTS.isdisjoint(self._backend.usable(request, None)[1])
        is_written = is_hinted and request.keep != "nothing"
        async with self._prompt_cache.after_first(request) if is_written else nullcontext():
            return await self._retrier.run(admit, partial(self._try, request))

    async def _try(
        self, request: ChatRequest, allowance: Allowance
    ) -> tuple[Reply, Allowance] | Failure:
        reply = await self._backend.send(request, allowance.cap)
        usage = reply.usage
        if not reply.failure or usage.input or usage.output or usage.cost:
            # A server that gives no counts is not free for that.
            prompt = usage.input or prompt_tokens(request)
            output = usage.output or estimate_tokens(reply.text + _as_json(reply.calls))
            self._budget.charge(replace(usage, input=prompt, output=output), allowance)
        if reply.failure and reply.failure.window:
            self._window_in_error = reply.failure.window
        return reply.failure or (reply, allowance)

    def _check_ending(self, reply: Reply, allowance: Allowance) -> None:
        if reply.ending is Ending.COMPLETE:
            return
        # llama.cpp and vLLM give a full window the same finish reason as a reached cap.
        used = reply.usage.input + reply.usage.output
        if reply.ending is Ending.CUT_OFF and self._window and 0 <= self._window - used <= 1:
            raise ContextOverflowError(f"the reply {Ending.WINDOW_FULL.value}", self._window)
        if reply.ending is Ending.CUT_OFF and allowance.lowered:
            raise CostLimitError(
                "what is left of the limit did not pay for a whole reply. "
                "Raise --max-cost, or run again, to go on."
            )
        detail = printable(self._endpoint.scrub_error(reply.detail))[:200]
        message = f"the reply {reply.ending.value}: {detail}"
        if reply.ending is Ending.WINDOW_FULL:
            raise ContextOverflowError(message)
        raise BadReplyError(message, cut_off=reply.ending is Ending.CUT_OFF)


def prompt_tokens(request: ChatRequest) -> int:
    calls = [call for turn in request.turns for call in turn.calls]
    structured = _as_json(request.schema) + _as_json(request.tools) + _as_json(calls)
    reasoning = "".join(turn.reasoning for turn in request.turns)
    template = _TEMPLATE_TOKENS_PER_MESSAGE * (len(request.turns) + 1)
    return estimate_tokens(request.text + structured + reasoning) + template


def _as_json(value: object) -> str:
    return dumps(value).decode() if value else ""
