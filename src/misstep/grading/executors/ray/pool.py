"""Hands calls to workers, and replaces a worker that dies."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from importlib.metadata import version
from itertools import count
from typing import Any, TypeVar

from misstep.core import jsonio
from misstep.core.errors import CostLimitError, FatalServiceError, UnscoredError
from misstep.grading.executors.ray.cluster import Allocation, Needs, free_allocation, import_ray
from misstep.grading.executors.ray.worker import (
    Call,
    Done,
    Event,
    Grant,
    Order,
    Recipe,
    Release,
    Reserve,
    Worker,
)
from misstep.models.meter import Meter, Totals

log = logging.getLogger("misstep")

T = TypeVar("T")

TRIES = 3
"""The last is made alone on a worker, so that no call is blamed for its neighbour."""
MOST_KILLERS_IN_A_ROW = 5
SECONDS_TO_START = 300
_SECONDS_FOR_STRAGGLERS = 30
_SECONDS_TO_CLOSE = 3


class Pool:
    """It serves one event loop. Workers start with the first call."""

    def __init__(
        self, recipe: Recipe, fingerprint: Mapping[str, Any] | None, needs: Needs, meter: Meter
    ) -> None:
        self._recipe = recipe
        self._fingerprint = fingerprint
        self._needs = needs
        self._budget = _SharedBudget(meter)
        self._dumps = import_ray().cloudpickle.dumps
        self._loads: dict[_Link, int] = {}
        """The workers that are ready, with the number of calls that each has."""
        self._set_aside: set[_Link] = set()
        self._changed = asyncio.Event()
        self._keepers: list[asyncio.Task[None]] = []
        self._starting = asyncio.Lock()
        self._failure: FatalServiceError | None = None
        self._killers = 0
        self._warned: set[str] = set()

    async def do(self, call: Callable[[Any], Awaitable[T]]) -> T:
        """`call` of some worker's judge or model."""
        pickled = self._dumps(call)
        await self._start()
        for tries in range(1, TRIES + 1):
            try:
                result: T = await self._try(pickled, alone=tries == TRIES)
            except _WorkerLostError as error:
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
            allocation = await free_allocation(self._needs)
            self._keepers = [
                asyncio.create_task(self._keep(allocation)) for _ in range(allocation.workers)
            ]
            await self._until_any_ready()
            # The first worker would otherwise get all the first calls.
            with suppress(TimeoutError):
                async with asyncio.timeout(_SECONDS_FOR_STRAGGLERS):
                    await self._until(lambda: len(self._loads) == allocation.workers)
            if len(self._loads) < allocation.workers:
                log.warning(
                    "only %d of %d Ray workers have started.", len(self._loads), allocation[0]
                )

    async def _keep(self, allocation: Allocation) -> None:
        """Keep one worker alive."""
        resources = {"num_cpus": allocation.cpus, "num_gpus": allocation.gpus}
        false_starts = 0
        while not self._failure:
            link = _Link(resources, self._budget, self._warn_once)
            try:
                await link.start(self._recipe, self._fingerprint)
                self._loads[link] = false_starts = 0
                self._notify()
                cause = await link.listen()
                log.warning("the Ray worker on %s died (%s). Starting another.", link.place, cause)
            except _WorkerLostError as error:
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

    async def _on(self, link: "_Link", call: bytes) -> Any:
        self._loads[link] += 1
        try:
            return await link.do(call)
        except _WorkerLostError:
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

    def _warn_once(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            log.warning("%s", text)

    def _notify(self) -> None:
        self._changed.set()
        self._changed.clear()


class _SharedBudget:
    """One cost limit for all workers: each call reserves its worst case on this meter."""

    def __init__(self, meter: Meter) -> None:
        self.meter = meter
        self._first_bill = asyncio.Lock()

    async def reserve(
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


class _WorkerLostError(Exception):
    """The worker died with this call in hand."""


class _Link:
    def __init__(
        self, resources: Mapping[str, int], budget: _SharedBudget, warn: Callable[[str], None]
    ) -> None:
        self._ray = import_ray()
        # A dead worker is replaced by the pool, as Ray's restart would not bring the recipe.
        actor = self._ray.remote(Worker).options(scheduling_strategy="SPREAD", **resources)
        self._actor = actor.remote()
        self._budget = budget
        self._warn = warn
        self._ids = count()
        self._orders: list[Order] = []
        self._calls: dict[int, asyncio.Future[Done]] = {}
        self._reservations: dict[int, asyncio.Future[bool]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._lost: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self.place = "a node"

    async def start(self, recipe: Recipe, fingerprint: Mapping[str, Any] | None) -> None:
        """Returns once the worker is known to do just what this process would."""
        try:
            theirs, self.place = await self._actor.introduce.remote()
            if theirs != (ours := version("misstep")):
                raise self._unfit(f"has Misstep {theirs}, not {ours}", "Install one version")
            loaded = await self._actor.load.remote(recipe)
        except self._ray.exceptions.RayError as error:
            if isinstance(error, self._ray.exceptions.RayTaskError) or "ModuleNotFound" in str(
                error
            ):
                raise self._unfit(f"cannot start: {_cause(error)}", "Install Misstep") from None
            raise _WorkerLostError(_cause(error)) from None
        if loaded.error:
            raise self._unfit(f"cannot start: {loaded.error}", "Provide the same files and extras")
        if fingerprint and (differing := ", ".join(_differences(fingerprint, loaded.result))):
            advice = "Give --dtype" if differing == "dtype" else "Use the same files and settings"
            raise self._unfit(f"differs from this machine in: {differing}", advice)

    async def do(self, call: bytes) -> Any:
        if self._lost.done():
            raise _WorkerLostError(self._lost.result())
        id = next(self._ids)
        self._calls[id] = asyncio.get_running_loop().create_future()
        self._send(Call(id, call))
        try:
            done = await self._calls[id]
        finally:
            del self._calls[id]
        if done.error:
            raise done.error
        return done.result

    async def listen(self) -> str:
        """Act on the worker's news until it dies, and return the cause."""
        seen = Totals()
        try:
            while True:
                news = await self._actor.news.remote()
                self._budget.meter.absorb(news.totals, since=seen)
                seen = news.totals
                if self._lost.done():  # Its reservations are settled, and a new one never would be.
                    break
                for event in news.events:
                    self._handle(event)
        except self._ray.exceptions.RayError as error:
            self.drop(_cause(error))
        return self._lost.result()

    async def close(self) -> None:
        closing = asyncio.gather(self._actor.close.remote(), return_exceptions=True)
        await asyncio.wait([closing], timeout=_SECONDS_TO_CLOSE)

    def drop(self, cause: str) -> None:
        """End the worker. Its calls in flight may yet be billed, so they count as spent."""
        if self._lost.done():
            return
        self._lost.set_result(cause)
        self._ray.kill(self._actor)
        for reservation in self._reservations.values():
            if not reservation.done():
                reservation.set_result(True)
        for call in self._calls.values():
            if not call.done():
                call.set_exception(_WorkerLostError(cause))

    def _handle(self, event: Event) -> None:
        if isinstance(event, Done):
            if (call := self._calls.get(event.id)) and not call.done():
                call.set_result(event)
        elif isinstance(event, Reserve):
            reservation = self._reservations[event.id] = asyncio.get_running_loop().create_future()
            task = asyncio.create_task(self._budget.reserve(event, self._send, reservation))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        elif isinstance(event, Release):
            self._reservations.pop(event.id).set_result(event.abandoned)
        else:
            self._warn(event.text)

    def _send(self, order: Order) -> None:
        """A call to an actor costs about as much as the built-in judge, so orders share one."""
        if not self._orders:
            asyncio.get_running_loop().call_soon(self._flush)
        self._orders.append(order)

    def _flush(self) -> None:
        orders, self._orders = self._orders, []
        if not self._lost.done():
            self._actor.take.remote(orders).future().add_done_callback(self._on_taken)

    def _on_taken(self, taken: Any) -> None:
        """Orders lost on the way would otherwise be waited for without end."""
        if (error := taken.exception()) and not self._lost.done():
            self._lost.get_loop().call_soon_threadsafe(self.drop, _cause(error))

    def _unfit(self, fault: str, advice: str) -> FatalServiceError:
        return FatalServiceError(
            f"the Ray worker on {self.place} {fault.rstrip('.')}. {advice} on every node."
        )


def _differences(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> list[str]:
    names = sorted(ours.keys() | theirs.keys())
    return [n for n in names if jsonio.digest(ours.get(n)) != jsonio.digest(theirs.get(n))]


def _cause(error: BaseException) -> str:
    """Ray's messages run to pages."""
    text = str(error).strip()
    if "low on memory" in text or "OutOfMemory" in type(error).__name__:
        return "its node ran out of memory"
    if "Traceback" in text or "Error: " in text.splitlines()[-1][:40]:
        return text.splitlines()[-1][:200]
    return "its node was lost" if "node has died" in text else "its process ended"
