"""Limited services on a clock that jumps ahead, so that minutes of pacing take milliseconds."""

import asyncio
import math
import random
import selectors
from contextlib import nullcontext
from dataclasses import dataclass, field

from misstep.models.endpoint import Endpoint
from misstep.models.failures import Failure, Kind
from misstep.models.retry import Retrier, now


class _Clock(selectors.SelectSelector):
    time = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "every task is waiting for another"
        self.time += timeout + 1e-9
        return []


def _jumping_loop():
    clock = _Clock()
    loop = asyncio.SelectorEventLoop(clock)
    loop.time = lambda: clock.time
    return loop


@dataclass
class Service:
    rate: float = math.inf
    """Units a second. A call takes as many units as its size."""
    period: float = 1
    """Seconds' worth that can be spent at once."""
    refills_in_steps: bool = False
    """Whether the allowance comes back whole once a period, rather than little by little."""
    at_once: float = math.inf
    refuses_at_random: float = 0
    says_when: bool = False
    seconds: float = 0.5
    spread: float = 0.5
    limited: tuple[float, float] = (0, math.inf)
    """When the limits hold."""
    taken: list[float] = field(default_factory=list)
    refused: list[float] = field(default_factory=list)
    _open: int = 0
    _spent: float = 0
    _counted_at: float = 0

    async def call(self, size=1, seconds=None):
        await asyncio.sleep(0.005)
        if (wait := self._wait(size)) and self.limited[0] <= now() < self.limited[1]:
            self.refused.append(now())
            await asyncio.sleep(0.005)
            return Failure(Kind.LIMIT, "Too many", 429, math.ceil(wait) if self.says_when else None)
        self.taken.append(now())
        self._spent += size
        self._open += 1
        await asyncio.sleep(seconds or self.seconds * (1 + self.spread * random.uniform(-1, 1)))
        self._open -= 1
        return now()

    def _wait(self, size):
        before, self._counted_at = self._counted_at, now()
        if not self.refills_in_steps:
            self._spent = max(self._spent - (now() - before) * self.rate, 0)
        elif now() // self.period > before // self.period:
            self._spent = 0
        short = self._spent + size - self.rate * self.period
        if short > 0:
            return -now() % self.period if self.refills_in_steps else short / self.rate
        return 1 if self._open >= self.at_once or random.random() < self.refuses_at_random else 0


def send(service, calls, concurrency=64, deadline=600):
    """For each call, given as `Service.call`'s arguments, when it was answered or its error."""

    async def main():
        retrier = Retrier(Endpoint("http://127.0.0.1", ("KEY",), ""), deadline)
        slots = asyncio.Semaphore(concurrency)

        async def one(call):
            async with slots:
                return await retrier.run(nullcontext, lambda _: service.call(**call))

        return await asyncio.gather(*map(one, calls), return_exceptions=True)

    random.seed(0)
    with asyncio.Runner(loop_factory=_jumping_loop) as runner:
        return runner.run(main())
