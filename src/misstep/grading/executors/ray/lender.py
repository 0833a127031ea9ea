"""One cost limit for all workers: each call borrows its worst case from the command's meter."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from misstep.core.errors import CostLimitError
from misstep.grading.executors.ray.messages import Grant, Reserve
from misstep.models.meter import Meter


class Lender:
    def __init__(self, meter: Meter) -> None:
        self.meter = meter
        self._first_bill = asyncio.Lock()

    async def lend(
        self, request: Reserve, answer: Callable[[Grant], None], abandoned: asyncio.Future[bool]
    ) -> None:
        """Hold the money until `abandoned` says how the call ended."""
        # As in `Budget`, calls go one at a time until a bill shows how the service counts.
        async with self._first_bill:
            if not self.meter.calls:
                return await self._hold(request, answer, abandoned)
        return await self._hold(request, answer, abandoned)

    async def _hold(
        self, request: Reserve, answer: Callable[[Grant], None], abandoned: asyncio.Future[bool]
    ) -> None:
        floor = self.meter.dearest_surprise
        wanted, needed = max(request.wanted, floor), max(request.needed, floor)
        try:
            with suppress(TimeoutError):
                async with self.meter.reserve(wanted, needed) as amount:
                    if abandoned.done():  # The worker left before the call could start.
                        return
                    answer(Grant(request.id, amount))
                    if await abandoned:
                        raise TimeoutError  # So the meter counts it as spent.
        except CostLimitError as error:
            answer(Grant(request.id, refusal=str(error)))
