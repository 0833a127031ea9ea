"""What a model's tokens cost, and the charging of its calls within a cost limit."""

import asyncio
import math
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from decimal import Decimal
from functools import cached_property
from operator import mul
from typing import TYPE_CHECKING

from msgspec import Struct

from misstep.core.errors import MisstepError
from misstep.models.meter import Meter
from misstep.models.tokens import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice, Provider

SMALLEST_USEFUL_CAP = 1024
_ESTIMATE_MARGIN = 1.5


class Prices:
    """From the user, or from the table that ships in genai-prices."""

    def __init__(
        self, model: str, url: str, maker: str, given: tuple[float, float] | None = None
    ) -> None:
        """An address that the table does not know is taken for a proxy to `maker`."""
        self._model, self._url, self._maker, self._given = model, url, maker, given
        self._tariff: _Tariff | None = None

    @property
    def known(self) -> bool:
        return self._given is not None or self._listing is not None

    @property
    def context_window(self) -> int | None:
        return self._listing[1].context_window if self._listing else None

    def cost(self, usage: Usage) -> float | None:
        """US dollars, or None for an unknown price."""
        if usage.cost is not None:
            return usage.cost
        if self._given is not None:
            return (usage.input * self._given[0] + usage.output * self._given[1]) / 1e6
        if self._listing is None:
            return None
        price = self._listing[1].get_prices(datetime.now(UTC))  # Some change with the hour.
        if self._tariff is None or self._tariff.price is not price:
            self._tariff = _Tariff(price)
        read = min(usage.cache_read, usage.input)
        written = min(usage.cache_write, usage.input - read)
        return float(self._tariff.cost(usage.input - read - written, read, written, usage.output))

    @cached_property
    def _listing(self) -> "tuple[Provider, ModelInfo] | None":
        from genai_prices.data_snapshot import get_snapshot  # Takes a third of a second.

        table = get_snapshot()
        at_address = (p.id for p in table.providers if re.match(p.api_pattern, self._url))
        provider = next(at_address, None)
        if provider is None and "gpt-oss" in self._model.lower():
            return None  # Listed under OpenAI, but the weights are open and anyone may serve them.
        with suppress(LookupError):
            return table.find_provider_model(self._model, None, provider or self._maker, None)
        return None


class _Tariff:
    """The library's sum takes longer than sending a call, so it is asked once for each rate."""

    def __init__(self, price: "ModelPrice") -> None:
        self.price = price
        tiers = (tier for rate in vars(price).values() for tier in getattr(rate, "tiers", ()))
        self._first_tier = min((tier.start for tier in tiers), default=math.inf)
        self._fee = self._by_library(0, 0, 0, 0)
        one_of_each = [(1, 0, 0, 0), (0, 1, 0, 0), (0, 0, 1, 0), (0, 0, 0, 1)]
        self._rates = [self._by_library(*tokens) - self._fee for tokens in one_of_each]

    def cost(self, plain: int, read: int, written: int, output: int) -> Decimal:
        tokens = plain, read, written, output
        if plain + read + written >= self._first_tier:
            return self._by_library(*tokens)
        return self._fee + sum(map(mul, self._rates, tokens))

    def _by_library(self, plain: int, read: int, written: int, output: int) -> Decimal:
        import genai_prices

        tokens = genai_prices.Usage(
            input_tokens=plain + read + written,
            output_tokens=output,
            cache_read_tokens=read,
            cache_write_tokens=written,
        )
        return self.price.calc_price(tokens)["total_price"]


class Allowance(Struct, frozen=True):
    """What one call may use."""

    cap: int | None
    prompt_tokens: int | None = None
    """The most that the prompt was expected to take, under a cost limit."""
    lowered: bool = False
    """Whether the cap was lowered to fit the money that is left."""


class Budget:
    def __init__(self, spec: str, meter: Meter, prices: Prices) -> None:
        if meter.max_cost is not None and not prices.known:
            raise MisstepError(
                f"--max-cost needs a price, and none is on record for {spec} at this address. "
                "Give --price IN,OUT in US dollars for a million tokens."
            )
        self._meter = meter
        self._prices = prices
        self._first_bill = asyncio.Lock()
        self._billed = False
        self._longest_reply = SMALLEST_USEFUL_CAP
        self._dearest_surprise = 0.0
        """The dearest call that cost more than was thought possible."""

    def charge(self, usage: Usage, allowance: Allowance) -> None:
        cost = self._prices.cost(usage)
        self._meter.add(usage.input, usage.output, cost)
        self._billed = True
        self._longest_reply = max(self._longest_reply, usage.output)
        if cost and allowance.prompt_tokens and allowance.cap:
            expected = self._worst_cost(allowance.prompt_tokens, min(usage.output, allowance.cap))
            if cost > expected:
                self._dearest_surprise = max(self._dearest_surprise, cost)
                self._meter.dearest_surprise = max(self._meter.dearest_surprise, cost)

    def ceiling(self, prompt_tokens: int, cap: int) -> float:
        """The most that a call should cost."""
        return self._worst_cost(int(prompt_tokens * _ESTIMATE_MARGIN), cap)

    @asynccontextmanager
    async def admit(self, prompt_tokens: int, cap: int, fixed: bool) -> AsyncIterator[Allowance]:
        """Reserve a call's worst case. A cap that is not `fixed` shrinks as the money runs out."""
        # Calls go one at a time until a bill shows whether the service counts as we do.
        async with self._first_bill:
            if not self._billed:
                async with self._reserve(prompt_tokens, cap, fixed) as allowance:
                    yield allowance
                return
        async with self._reserve(prompt_tokens, cap, fixed) as allowance:
            yield allowance

    @asynccontextmanager
    async def _reserve(self, prompt_tokens: int, cap: int, fixed: bool) -> AsyncIterator[Allowance]:
        tokens = int(prompt_tokens * _ESTIMATE_MARGIN)
        lowest = cap if fixed else min(cap, self._longest_reply)
        most, least = self._worst_cost(tokens, cap), self._worst_cost(tokens, lowest)
        floor = self._dearest_surprise
        async with self._meter.reserve(max(most, floor), max(least, floor)) as granted:
            if granted >= most:
                yield Allowance(cap, tokens)
            else:
                share = (granted - least) / (most - least)
                yield Allowance(lowest + int(share * (cap - lowest)), tokens, lowered=True)

    def _worst_cost(self, prompt_tokens: int, reply_tokens: int) -> float:
        """Writing to a prompt cache costs more than plain input at some services."""
        usages = (Usage(prompt_tokens, reply_tokens, 0, written) for written in (0, prompt_tokens))
        return max(self._prices.cost(usage) or 0 for usage in usages)
