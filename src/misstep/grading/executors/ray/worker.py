"""The Ray actor: one judge or model, whose money comes from the command's meter."""

import asyncio
import logging
import os
import pickle
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any

from msgspec import Struct

from misstep.core.errors import CostLimitError, FatalServiceError, MisstepError, UnscoredError
from misstep.grading.executors import WarningRelay
from misstep.grading.executors.ray.cluster import import_ray
from misstep.models.chat import ContextOverflowError
from misstep.models.meter import Meter, Totals


class Recipe(Struct, frozen=True):
    """How a worker makes its own copy of a judge or model."""

    make: Callable[[Meter], Any]
    max_cost: float | None
    folder: str
    """The command's working folder, which relative paths start from."""
    keys: dict[str, str]

    @classmethod
    def of(cls, make: Callable[[Meter], Any], meter: Meter, variables: tuple[str, ...]) -> "Recipe":
        keys = {name: value for name, value in os.environ.items() if name.startswith(variables)}
        return cls(make, meter.max_cost, str(Path.cwd()), keys)

    def __repr__(self) -> str:
        return "Recipe(...)"  # It holds keys.


class Call(Struct):
    id: int
    function: bytes
    """A pickled async function of the judge or model."""


class Done(Struct):
    id: int
    result: Any = None
    error: MisstepError | None = None


class Reserve(Struct):
    """A worker asks for the money for one call."""

    id: int
    wanted: float
    needed: float


class Grant(Struct):
    id: int
    amount: float = 0
    refusal: str | None = None


class Release(Struct):
    id: int
    abandoned: bool


class Warned(Struct):
    """A warning for the user."""

    text: str


Order = Call | Grant
Event = Done | Reserve | Release | Warned


class News(Struct):
    totals: Totals
    """All that the worker has used, which includes the cost of each call that is released here."""
    events: list[Event]


class Worker:
    async def introduce(self) -> tuple[str, str]:
        """Its version and place. Every version must answer this alike."""
        node = import_ray().util.get_node_ip_address()
        return version("misstep"), f"{node} (process {os.getpid()})"

    async def load(self, recipe: Recipe) -> Done:
        """Gives the fingerprint. Keys come in a call, since Ray stores an actor's set-up."""
        self._events: list[Event] = []
        self._has_news = asyncio.Event()
        self._calls: set[asyncio.Task[None]] = set()
        self._meter = _ReservingMeter(recipe.max_cost, self._report)
        loop = asyncio.get_running_loop()
        relay = WarningRelay(lambda text: loop.call_soon_threadsafe(self._report, Warned(text)))
        logging.getLogger("misstep").addHandler(relay)
        os.environ.update(recipe.keys)
        with suppress(OSError):
            os.chdir(recipe.folder)
        try:
            self._model = recipe.make(self._meter)
            return Done(0, dict(self._model.fingerprint))
        except Exception as error:  # noqa: BLE001 - the command reports it
            return Done(0, error=_portable(error))

    async def take(self, orders: list[Order]) -> None:
        for order in orders:
            if isinstance(order, Grant):
                self._meter.receive(order)
            else:
                task = asyncio.create_task(self._do(order))
                self._calls.add(task)
                task.add_done_callback(self._calls.discard)

    async def news(self) -> News:
        """Waits until there is some."""
        await self._has_news.wait()
        self._has_news.clear()
        events, self._events = self._events, []
        return News(self._meter.totals(), events)

    async def close(self) -> None:
        for task in self._calls:
            task.cancel()
        await self._model.close()

    async def _do(self, call: Call) -> None:
        try:
            self._report(Done(call.id, await pickle.loads(call.function)(self._model)))
        except (Exception, SystemExit) as error:  # noqa: BLE001 - it is raised in the command
            self._report(Done(call.id, error=_portable(error)))

    def _report(self, event: Event) -> None:
        self._events.append(event)
        self._has_news.set()


def _portable(error: BaseException) -> MisstepError:
    """The same size of failure, with nothing attached that might not pickle."""
    kinds = (ContextOverflowError, UnscoredError, CostLimitError)
    kind = next((k for k in kinds if isinstance(error, k)), None)
    text = str(error) if isinstance(error, MisstepError) else f"{type(error).__name__}: {error}"
    return (kind or FatalServiceError)(text)


class _ReservingMeter(Meter):
    def __init__(self, max_cost: float | None, report: Callable[[Event], None]) -> None:
        super().__init__(max_cost)
        self._report = report
        self._ids = count()
        self._grants: dict[int, asyncio.Future[Grant]] = {}

    def receive(self, grant: Grant) -> None:
        if (waiting := self._grants.get(grant.id)) and not waiting.done():
            waiting.set_result(grant)

    @asynccontextmanager
    async def reserve(self, wanted: float, needed: float) -> AsyncIterator[float]:
        id, abandoned = next(self._ids), False
        self._grants[id] = asyncio.get_running_loop().create_future()
        self._report(Reserve(id, wanted, needed))
        try:
            grant = await self._grants[id]
            if grant.refusal:
                raise CostLimitError(grant.refusal)
            yield grant.amount
        except TimeoutError:
            abandoned = True
            raise
        finally:
            del self._grants[id]
            self._report(Release(id, abandoned))
