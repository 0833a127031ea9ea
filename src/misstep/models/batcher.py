"""Gathers concurrent calls into batches of like length, and runs them off the event loop."""

import asyncio
from collections.abc import Callable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, TypeVar

Item = TypeVar("Item", bound=Sized)
Result = TypeVar("Result")

MOST_TOKENS = 16_384
"""In a batch, padding included. A longer item goes alone."""
_LEAST_FILLED = 0.75


class Batcher(Generic[Item, Result]):
    """One thread does all the work, so neither a model nor its tokenizer needs a lock."""

    def __init__(self, work: Callable[[list[Item]], list[Result]], size: int) -> None:
        self._work = work
        self._size = size
        self._thread = ThreadPoolExecutor(max_workers=1, thread_name_prefix="misstep-model")
        self._waiting: list[tuple[Item, Future[Result]]] = []

    async def run(self, prepare: Callable[[], Item]) -> Result:
        """The result for the item that `prepare` makes. Its failure is its own."""
        result: Future[Result] = Future()
        try:
            await asyncio.wrap_future(
                self._thread.submit(lambda: self._waiting.append((prepare(), result)))
            )
            # This queues behind the other callers' `prepare`, and so finds their items too.
            self._thread.submit(self._drain)
            return await asyncio.wrap_future(result)
        finally:
            result.cancel()

    def _drain(self) -> None:
        waiting, self._waiting = self._waiting, []
        for batch in self._batches(waiting):
            if wanted := [job for job in batch if job[1].set_running_or_notify_cancel()]:
                self._settle(wanted)

    def _batches(
        self, jobs: list[tuple[Item, Future[Result]]]
    ) -> Iterator[list[tuple[Item, Future[Result]]]]:
        jobs.sort(key=lambda job: len(job[0]), reverse=True)
        while jobs:
            width = len(jobs[0][0])
            size = min(self._size, max(MOST_TOKENS // max(width, 1), 1))
            batch = [job for job in jobs[:size] if len(job[0]) >= _LEAST_FILLED * width]
            jobs = jobs[len(batch) :]
            yield batch

    def _settle(self, batch: list[tuple[Item, Future[Result]]]) -> None:
        try:
            outcomes = list(zip(batch, self._work([item for item, _ in batch]), strict=True))
        except Exception as error:  # noqa: BLE001 - it is raised to the item's caller
            if len(batch) == 1:
                # The traceback would keep the failed attempt's memory.
                batch[0][1].set_exception(error.with_traceback(None))
                return
        else:
            for (_, future), result in outcomes:
                future.set_result(result)
            return
        # Memory ran out, or one item is at fault: either way the halves may do better.
        middle = len(batch) // 2
        self._settle(batch[:middle])
        self._settle(batch[middle:])
