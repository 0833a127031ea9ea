"""A model that vLLM serves for pooling: `/pooling` and `/tokenize`, with retries and cost."""

import asyncio
import logging
import re
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from typing import Any

from misstep.core.errors import FatalServiceError, UnscoredError
from misstep.core.jsonio import count, dig, dumps
from misstep.models.backends.openai import OpenAIChat
from misstep.models.chat import Settings
from misstep.models.failures import Failure
from misstep.models.meter import Meter
from misstep.models.pricing import Allowance, Budget, Prices
from misstep.models.retry import Retrier
from misstep.models.tokens import Usage, estimate_tokens

log = logging.getLogger("misstep")

_SECONDS_TO_LOOK_UP = 10
_NO_CLASSIFIER = re.compile(r"token.classif|unsupported task|task \S* ?is not supported", re.I)


class PoolingClient:
    """Making one needs no key and no network."""

    def __init__(
        self,
        model: str,
        base_url: str,
        meter: Meter,
        *,
        deadline: float = 600,
        price: tuple[float, float] | None = None,
    ) -> None:
        # The same server's chat API has the same address, key and connection.
        service = OpenAIChat(model, Settings(base_url))
        self._endpoint, self._connection = service.endpoint, service.connection
        self._root = self._endpoint.url.removesuffix("/pooling").removesuffix("/v1")
        self.fingerprint = {"model": model, "address": self._endpoint.identity}
        self._model = model
        self._meter = meter
        self._deadline = deadline
        self._prices = Prices(model, self._endpoint.url, service.maker, price)
        self._start_afresh()

    def _start_afresh(self) -> None:
        """Make the parts that are tied to one job and its event loop."""
        self._retrier = Retrier(self._endpoint, self._deadline)
        self._budget = Budget(self._model, self._meter, self._prices)
        self._lookup = asyncio.Lock()
        self._tokenizer_info: dict[str, Any] | None = None

    async def classify(self, request: dict[str, Any]) -> list[Any]:
        """The rows for one input: one for each token, or for each marker, as the server is set."""
        text = request.get("input", request.get("messages"))
        is_ids = isinstance(dig(text, 0), int)
        expected = len(request["input"]) if is_ids else estimate_tokens(dumps(text).decode())

        def admit() -> AbstractAsyncContextManager[Allowance]:
            if self._meter.max_cost is None:
                return nullcontext(Allowance(None))
            return self._budget.admit(expected, cap=1, fixed=True)

        async def attempt(allowance: Allowance) -> Any:
            body = await self._post("/pooling", {**request, "task": "token_classify"})
            if not isinstance(body, Failure):
                usage = Usage(count(body, "usage", "prompt_tokens") or expected)
                self._budget.charge(usage, allowance)
            elif _NO_CLASSIFIER.search(body.message):
                raise FatalServiceError(
                    f"{self._endpoint.url} does not score tokens with {self._model}: {body}. vLLM "
                    "serves a language model, such as Math-Shepherd or RLHFlow's, only as an "
                    "embedder. Leave out --base-url to run it in this process."
                )
            return body

        self._connection.open()
        rows = dig(await self._retrier.run(admit, attempt), "data", 0, "data")
        if not isinstance(rows, list):
            raise UnscoredError("the server's reply has no scores in data[0].data")
        return rows

    async def tokenize(self, request: dict[str, Any]) -> list[int]:
        self._connection.open()
        body = await self._retrier.run(nullcontext, lambda _: self._post("/tokenize", request))
        tokens = dig(body, "tokens")
        if not isinstance(tokens, list) or any(type(token) is not int for token in tokens):
            raise UnscoredError("the server's reply to /tokenize has no tokens")
        return tokens

    async def bos_token(self) -> str | None:
        """The tokenizer's BOS, "" if it has none, or None if the server does not say."""
        async with self._lookup:
            if self._tokenizer_info is None:
                self._tokenizer_info = await self._ask_tokenizer_info()
        if not self._tokenizer_info:
            return None
        token = self._tokenizer_info.get("bos_token")
        return str(dig(token, "content") or token or "")

    def estimate(self, tokens: int) -> None:
        """Meter a call of this size, without making it."""
        self._meter.add(tokens, 0, self._prices.cost(Usage(tokens)))

    async def close(self) -> None:
        """Let go of connections. The client can be used again, on any event loop."""
        self._start_afresh()
        await self._connection.close()

    async def _post(self, path: str, request: dict[str, Any]) -> Any:
        response = await self._connection.post(self._root + path, {"model": self._model, **request})
        return response.failure or response.body

    async def _ask_tokenizer_info(self) -> dict[str, Any]:
        self._connection.open()
        with suppress(TimeoutError):
            async with asyncio.timeout(_SECONDS_TO_LOOK_UP):
                response = await self._connection.get(self._root + "/tokenizer_info")
            if not response.failure:
                return dict(response.body)
        log.warning(
            "The server does not name the BOS token of %s, so the input has one only if its "
            "tokenizer adds it. Start vLLM with --enable-tokenizer-info-endpoint.",
            self._model,
        )
        return {}
