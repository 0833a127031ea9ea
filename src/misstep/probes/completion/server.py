"""Calls to a completions server, with retries and cost, and what the server says of itself."""

import asyncio
import re
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from functools import partial
from typing import Any

from msgspec.structs import replace

from misstep.core.errors import FatalServiceError, MisstepError, UnscoredError
from misstep.core.jsonio import dig
from misstep.models.backends.openai import OpenAIChat, read_usage
from misstep.models.chat import ContextOverflowError, Settings
from misstep.models.failures import Failure, Kind
from misstep.models.meter import Meter
from misstep.models.pricing import Allowance, Budget, Prices
from misstep.models.retry import Retrier
from misstep.models.tokens import was_truncated
from misstep.probes.completion.base import length_in_tokens

_SECONDS_TO_LOOK_UP = 10
_BROKEN_OFF = ("abort", "error", "insufficient_system_resource")


class RefusedError(UnscoredError):
    """The server will not take a request in this form."""


class Server:
    """Making one needs no key and no network."""

    def __init__(
        self,
        model: str,
        base_url: str | None,
        meter: Meter,
        deadline: float,
        price: tuple[float, float] | None,
    ) -> None:
        # The same server's chat API has the same address, key, connection and list of models.
        self._service = OpenAIChat(model, Settings(base_url))
        self._endpoint, self._connection = self._service.endpoint, self._service.connection
        if self._endpoint.is_at("api.openai.com"):
            raise MisstepError(
                "OpenAI serves no base models. Give --base-url for a vLLM, SGLang or llama.cpp "
                "server, such as http://localhost:8000/v1"
            )
        self.url = self._endpoint.url
        self.fingerprint = {"model": f"openai:{model}", "address": self._endpoint.identity}
        self._model = model
        self._meter = meter
        self._deadline = deadline
        self._prices = Prices(model, self.url, self._service.maker, price)
        self._reset()

    def _reset(self) -> None:
        """Make the parts that are tied to one run and its event loop."""
        self._retrier = Retrier(self._endpoint, self._deadline)
        # Kept apart, as an answer from `/tokenize` does not show that `/completions` exists.
        self._lookups = Retrier(self._endpoint, self._deadline)
        self._budget = Budget(self._model, self._meter, self._prices)
        # vLLM would otherwise take a penalty from the checkpoint's own settings.
        self._extras = {"repetition_penalty": 1.0}
        self._has_tokenized = False

    async def complete(self, prompt: str | list[int], max_tokens: int, **fields: Any) -> Any:
        """The body of a greedy completion. A prompt that the server cuts is an overflow."""
        expected = length_in_tokens(prompt)
        request = {"prompt": prompt, "max_tokens": max_tokens, "temperature": 0, **fields}

        def admit() -> AbstractAsyncContextManager[Allowance]:
            if self._meter.max_cost is None:
                return nullcontext(Allowance(None))
            return self._budget.admit(expected, max_tokens, fixed=True)

        self._connection.open()
        body = await self._retrier.run(admit, partial(self._try, request, expected))
        if dig(body, "system_fingerprint") == "fp_ollama":
            raise FatalServiceError(
                f"{self.url} is Ollama, which puts every prompt in a chat template. "
                "Serve the model with llama.cpp, vLLM or SGLang."
            )
        read = read_usage(dig(body, "usage")).input
        if was_truncated(prompt, read) if isinstance(prompt, str) else 0 < read < len(prompt):
            raise ContextOverflowError(f"the server cut the prompt to {read:,} tokens", read)
        return body

    async def tokenize(self, text: str) -> list[int] | None:
        """The text's tokens, as a prompt. None if the server has no tokenizer to offer."""
        # llama.cpp reads the second pair of fields, and the others the first.
        request = {"prompt": text, "add_special_tokens": True, "content": text, "add_special": True}

        async def attempt(_: None) -> Any:
            body = await self._post(self.url.removesuffix("/v1") + "/tokenize", request)
            if not isinstance(body, Failure):
                return body
            may_pass = body.kind in (Kind.LIMIT, Kind.UNREACHABLE) or body.status is None
            return body if may_pass or self._has_tokenized else None

        self._connection.open()
        tokens = dig(await self._lookups.run(nullcontext, attempt), "tokens")
        if not (isinstance(tokens, list) and all(type(token) is int for token in tokens)):
            return None
        self._has_tokenized = True
        return tokens

    async def stated_window(self) -> int | None:
        self._connection.open()
        with suppress(TimeoutError):
            async with asyncio.timeout(_SECONDS_TO_LOOK_UP):
                return await self._service.reported_window()
        return None

    def scrub(self, text: str) -> str:
        return self._endpoint.scrub_reply(text)

    async def close(self) -> None:
        self._reset()
        await self._connection.close()

    async def _try(self, request: dict[str, Any], expected: int, allowance: Allowance) -> Any:
        extras = self._extras
        body = await self._post("/completions", request | extras)
        if isinstance(body, Failure):
            if any(name in body.message + body.parameter for name in extras):
                self._extras = {}
                return await self._try(request, expected, allowance)
            # Some servers answer a field that they cannot handle with a 500.
            blames_a_field = re.search("echo|log.?prob", body.message, re.IGNORECASE)
            if body.kind is Kind.REJECTED or (body.kind is Kind.FAULT and blames_a_field):
                raise RefusedError(f"the service refused this request: {body}")
            return body
        usage, choice = read_usage(dig(body, "usage")), dig(body, "choices", 0)
        # A server that gives no counts is not free for that.
        output = usage.output if usage.input else request["max_tokens"]
        self._budget.charge(replace(usage, input=usage.input or expected, output=output), allowance)
        if (reason := dig(choice, "finish_reason")) in _BROKEN_OFF:
            return Failure(Kind.FAULT, f"the reply broke off: {reason}")
        if not isinstance(dig(choice, "text"), str):
            return Failure(Kind.FAULT, "the reply has no choices[0].text")
        return body

    async def _post(self, path: str, request: dict[str, Any]) -> Any:
        response = await self._connection.post(path, {"model": self._model, **request})
        return response.failure or response.body
