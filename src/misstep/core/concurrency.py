"""Work through a stream of items concurrently. It knows nothing of what an item is."""

import asyncio
import signal
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from threading import current_thread, main_thread
from typing import Any, TypeVar

from misstep.core.errors import CostLimitError, MisstepError

T = TypeVar("T")


async def work_through(
    items: Iterable[T], work: Callable[[T], Awaitable[None]], concurrency: int
) -> None:
    """Do `work` on every item, taking a new one as soon as any finishes.

    An error cancels all at once, except the cost limit, which lets paid calls in flight finish.
    """
    if concurrency < 1:
        raise MisstepError(f"--concurrency must be at least 1, not {concurrency}")
    queue = iter(items)
    limit_reached: list[CostLimitError] = []

    async def worker() -> None:
        for item in queue:
            try:
                await work(item)
            except CostLimitError as error:
                limit_reached.append(error)
            if limit_reached:
                return
            # Work that never waits would otherwise be deaf to Ctrl-C.
            await asyncio.sleep(0)

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(concurrency):
                group.create_task(worker())
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    if limit_reached:
        raise limit_reached[0]


def run_blocking(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine to its end, also where an event loop is running, as in a notebook."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        return _run_in_thread(coroutine)
    return asyncio.run(_interruptible(coroutine))


async def _interruptible(coroutine: Coroutine[Any, Any, T]) -> T:
    """asyncio answers Ctrl-C at the next `await`, and reading a large input has none."""
    task, cancel = asyncio.current_task(), signal.getsignal(signal.SIGINT)
    if current_thread() is not main_thread() or not callable(cancel):
        return await coroutine

    def interrupt(*arguments: Any) -> None:
        if asyncio.current_task() is task:
            raise KeyboardInterrupt
        cancel(*arguments)

    signal.signal(signal.SIGINT, interrupt)
    try:
        return await coroutine
    finally:
        signal.signal(signal.SIGINT, cancel)


def _run_in_thread(coroutine: Coroutine[Any, Any, T]) -> T:
    started: Future[asyncio.Task[T]] = Future()

    async def main() -> T:
        task = asyncio.create_task(coroutine)
        started.set_result(task)
        return await task

    with ThreadPoolExecutor(max_workers=1) as thread:
        outcome = thread.submit(asyncio.run, main())
        try:
            return outcome.result()
        except KeyboardInterrupt:
            # An interrupted cell must stop spending.
            task = started.result()
            task.get_loop().call_soon_threadsafe(task.cancel)
            raise
