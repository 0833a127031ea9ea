"""Hands jobs to workers, and replaces a worker that dies."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

from misstep.core.errors import FatalServiceError, UnscoredError
from misstep.core.relay import warning_once
from misstep.grading.executors.ray.connection import library
from misstep.grading.executors.ray.lender import Lender
from misstep.grading.executors.ray.link import Link, WorkerLostError
from misstep.grading.executors.ray.messages import Recipe
from misstep.grading.executors.ray.room import Needs, Share, find_room
from misstep.models.meter import Meter

log = logging.getLogger("misstep")

T = TypeVar("T")

TRIES = 3
"""The last is made alone on a worker, so that no job is blamed for its neighbour."""
MOST_KILLERS_IN_A_ROW = 5
SECONDS_TO_START = 300
_SECONDS_FOR_STRAGGLERS = 30


class Pool:
    """It serves one event loop. Workers start with the first job."""

    def __init__(
        self, recipe: Recipe, fingerprint: Mapping[str, Any], needs: Needs, meter: Meter
    ) -> None:
        self._recipe = recipe
        self._fingerprint = fingerprint
        self._needs = needs
        self._lender = Lender(meter)
        self._dumps = library().cloudpickle.dumps
        self._loads: dict[Link, int] = {}
        """The workers that are ready, with the number of jobs that each has."""
        self._set_aside: set[Link] = set()
        self._changed = asyncio.Event()
        self._keepers: list[asyncio.Task[None]] = []
        self._starting = asyncio.Lock()
        self._failure: FatalServiceError | None = None
        self._killers = 0
        self._warn_once = warning_once()

    async def do(self, call: Callable[[Any], Awaitable[T]]) -> T:
        """`call` of some worker's judge or model."""
        pickled = self._dumps(call)
        await self._start()
        for tries in range(1, TRIES + 1):
            try:
                result: T = await self._try(pickled, alone=tries == TRIES)
            except WorkerLostError as error:
                cause = error
            else:
                self._killers = 0
                return result
        self._killers += 1
        if self._killers >= MOST_KILLERS_IN_A_ROW:
            raise FatalServiceError(
                f"the Ray workers die on every job ({cause}). Check that the model fits in a "
                "worker's memory, and try a few runs without --ray."
            )
        raise UnscoredError(f"{TRIES} Ray workers died on it, the last with no other job ({cause})")

    async def close(self) -> None:
        try:
            await asyncio.gather(*(link.close() for link in self._loads))
        finally:
            for keeper in self._keepers:
                keeper.cancel()
            await asyncio.gather(*self._keepers, return_exceptions=True)

    async def _start(self) -> None:
        async with self._starting:
            if self._keepers:
                return
            share = await find_room(self._needs)
            self._keepers = [asyncio.create_task(self._keep(share)) for _ in range(share.workers)]
            await self._until_any_ready()
            # The first worker would otherwise get all the first jobs.
            with suppress(TimeoutError):
                async with asyncio.timeout(_SECONDS_FOR_STRAGGLERS):
                    await self._until(lambda: len(self._loads) == share.workers)
            if len(self._loads) < share.workers:
                log.warning("only %d of %d Ray workers have started.", len(self._loads), share[0])

    async def _keep(self, share: Share) -> None:
        """Keep one worker alive."""
        resources = {"num_cpus": share.cpus, "num_gpus": share.gpus}
        false_starts = 0
        while not self._failure:
            link = Link(resources, self._lender, self._warn_once)
            try:
                await link.start(self._recipe, self._fingerprint)
                self._loads[link] = false_starts = 0
                self._notify()
                cause = await link.listen()
                log.warning("the Ray worker on %s died (%s). Starting another.", link.place, cause)
            except WorkerLostError as error:
                false_starts += 1
                if false_starts == TRIES:
                    self._failure = FatalServiceError(f"Ray workers die as they start ({error}).")
            except FatalServiceError as error:
                self._failure = error
            finally:
                self._loads.pop(link, None)
                link.drop("it was stopped")
                self._notify()

    async def _try(self, call: bytes, *, alone: bool) -> Any:
        while True:
            await self._until_any_ready()
            if free := [link for link in self._loads if link not in self._set_aside]:
                link = min(free, key=self._loads.__getitem__)
            else:
                await self._changed.wait()
                continue
            if not alone:
                return await self._on(link, call)
            self._set_aside.add(link)
            try:
                await self._until(lambda link=link: not self._loads.get(link))  # type: ignore[misc]
                if link in self._loads:
                    return await self._on(link, call)
            finally:
                self._set_aside.remove(link)
                self._notify()

    async def _on(self, link: Link, call: bytes) -> Any:
        self._loads[link] += 1
        try:
            return await link.do(call)
        except WorkerLostError:
            self._loads.pop(link, None)
            raise
        finally:
            if link in self._loads:
                self._loads[link] -= 1
            self._notify()

    async def _until_any_ready(self) -> None:
        try:
            async with asyncio.timeout(SECONDS_TO_START):
                await self._until(lambda: bool(self._loads))
        except TimeoutError:
            raise FatalServiceError(
                f"the Ray cluster has started no worker in {SECONDS_TO_START} s. See `ray status`."
            ) from None

    async def _until(self, holds: Callable[[], bool]) -> None:
        while not self._failure and not holds():
            await self._changed.wait()
        if self._failure:
            raise self._failure

    def _notify(self) -> None:
        self._changed.set()
        self._changed.clear()
