"""The command's end of the line to one worker."""

import asyncio
from collections.abc import Callable, Mapping
from importlib.metadata import version
from itertools import count
from typing import Any

from misstep.core import jsonio
from misstep.core.errors import FatalServiceError
from misstep.grading.executors.ray.connection import library
from misstep.grading.executors.ray.lender import Lender
from misstep.grading.executors.ray.messages import Done, Event, Job, Order, Recipe, Release, Reserve
from misstep.grading.executors.ray.worker import Worker
from misstep.models.meter import Totals

_SECONDS_TO_CLOSE = 3


class WorkerLostError(Exception):
    """The worker died with this job in hand."""


class Link:
    def __init__(
        self, resources: Mapping[str, int], lender: Lender, warn: Callable[[str], None]
    ) -> None:
        self._ray = library()
        # A dead worker is replaced by the pool, as Ray's restart would not bring the recipe.
        actor = self._ray.remote(Worker).options(scheduling_strategy="SPREAD", **resources)
        self._actor = actor.remote()
        self._lender = lender
        self._warn = warn
        self._ids = count()
        self._orders: list[Order] = []
        self._jobs: dict[int, asyncio.Future[Done]] = {}
        self._loans: dict[int, asyncio.Future[bool]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._lost: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self.place = "a node"

    async def start(self, recipe: Recipe, fingerprint: Mapping[str, Any]) -> None:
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
            raise WorkerLostError(_cause(error)) from None
        if loaded.error:
            raise self._unfit(f"cannot start: {loaded.error}", "Provide the same files and extras")
        if differing := ", ".join(_differences(fingerprint, loaded.result)):
            advice = "Give --dtype" if differing == "dtype" else "Use the same files and settings"
            raise self._unfit(f"differs from this machine in: {differing}", advice)

    async def do(self, call: bytes) -> Any:
        if self._lost.done():
            raise WorkerLostError(self._lost.result())
        id = next(self._ids)
        self._jobs[id] = asyncio.get_running_loop().create_future()
        self._send(Job(id, call))
        try:
            done = await self._jobs[id]
        finally:
            del self._jobs[id]
        if done.error:
            raise done.error
        return done.result

    async def listen(self) -> str:
        """Act on the worker's news until it dies, and return the cause."""
        seen = Totals()
        try:
            while True:
                news = await self._actor.news.remote()
                self._lender.meter.absorb(news.totals, since=seen)
                seen = news.totals
                if self._lost.done():  # Its loans are settled, and a new one never would be.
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
        for loan in self._loans.values():
            if not loan.done():
                loan.set_result(True)
        for job in self._jobs.values():
            if not job.done():
                job.set_exception(WorkerLostError(cause))

    def _handle(self, event: Event) -> None:
        if isinstance(event, Done):
            if (job := self._jobs.get(event.id)) and not job.done():
                job.set_result(event)
        elif isinstance(event, Reserve):
            loan = self._loans[event.id] = asyncio.get_running_loop().create_future()
            task = asyncio.create_task(self._lender.lend(event, self._send, loan))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        elif isinstance(event, Release):
            self._loans.pop(event.id).set_result(event.abandoned)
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
