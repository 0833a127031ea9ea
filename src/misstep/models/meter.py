"""What a job has used and spent, and the limit on spending."""

import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, NamedTuple

from misstep.core.errors import CostLimitError

if TYPE_CHECKING:
    from asyncio import Future


class Refusal(NamedTuple):
    """A sampling setting that a service would not take, and that calls then went without."""

    model: str
    setting: str
    value: float | str


class Totals(NamedTuple):
    calls: int = 0
    cached_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = 0.0
    dearest_surprise: float = 0.0
    refusals: frozenset[Refusal] = frozenset()


class Meter:
    """One for a job, shared by all its clients."""

    def __init__(self, max_cost: float | None = None) -> None:
        self.max_cost = max_cost
        self.calls = 0
        """Replies that a service gave, usable or not."""
        self.cached_calls = 0
        self.input_tokens = 0
        self.output_tokens = 0
        self.cost: float | None = 0.0
        """US dollars, or None once any call's price is unknown."""
        self.dearest_surprise = 0.0
        """The dearest call, to any model, that cost more than was thought possible."""
        self.refusals: frozenset[Refusal] = frozenset()
        self._reserved: list[float] = []
        self._abandoned = 0.0
        self._waiting: list[Future[None]] = []

    def add(self, input_tokens: int, output_tokens: int, cost: float | None) -> None:
        self.calls += 1
        self.input_tokens += input_tokens
        self.output_tokens += output_tokens
        self.cost = None if cost is None or self.cost is None else self.cost + cost

    def totals(self) -> Totals:
        return Totals(*(getattr(self, name) for name in Totals._fields))

    def absorb(self, totals: Totals, since: Totals) -> None:
        """Add what another process's meter has counted between two readings."""
        self.calls += totals.calls - since.calls
        self.cached_calls += totals.cached_calls - since.cached_calls
        self.input_tokens += totals.input_tokens - since.input_tokens
        self.output_tokens += totals.output_tokens - since.output_tokens
        if self.cost is None or totals.cost is None:
            self.cost = None
        else:
            self.cost += totals.cost - (since.cost or 0)
        self.dearest_surprise = max(self.dearest_surprise, totals.dearest_surprise)
        self.refusals |= totals.refusals

    @asynccontextmanager
    async def reserve(self, wanted: float, needed: float) -> AsyncIterator[float]:
        """Set money aside while one call runs, and yield the amount.

        A call waits for `wanted` while others are in flight, since they mostly cost less than
        they reserved. The last calls of a budget take what is left, down to `needed`.
        """
        while self._reserved and self._left() < wanted:
            await self._next_release()
        if self._left() < needed:
            raise CostLimitError(
                f"the next call could cost ${needed:.4f}, and ${max(self._left(), 0):.4f} is left "
                f"of the ${self.max_cost:g} limit. Raise --max-cost, or run again, to go on."
            )
        amount = min(wanted, self._left())
        self._reserved.append(amount)
        try:
            yield amount
        except TimeoutError:
            self._abandoned += amount  # The service may finish, and bill, a call that we left.
            raise
        finally:
            self._reserved.remove(amount)
            waiting, self._waiting = self._waiting, []
            for waiter in waiting:
                if not waiter.done():
                    waiter.set_result(None)

    def _left(self) -> float:
        if self.max_cost is None:
            return math.inf
        return self.max_cost - (self.cost or 0) - self._abandoned - sum(self._reserved)

    async def _next_release(self) -> None:
        import asyncio  # Slow to import, and `--help` loads this module.

        self._waiting.append(asyncio.get_running_loop().create_future())
        await self._waiting[-1]
