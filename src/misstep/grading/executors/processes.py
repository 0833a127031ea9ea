"""Judging on several cores, for a judge that only computes.

A worker is a plain child process that answers on a pipe. `multiprocessing` would run a caller's
script again where it spawns, and its workers outlive a parent that is killed.
"""

import asyncio
import gc
import os
import pickle
import subprocess
import sys
from collections.abc import Awaitable, Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, Any, cast

from misstep.core import jsonio
from misstep.core.concurrency import work_through
from misstep.core.trajectory import Trajectory
from misstep.core.verdict import Verdict
from misstep.judges.base import Judge
from misstep.judges.checked import checked_verdict

# One process reads and stores for them all, and can feed no more than this.
_MOST_WORKERS = 3
# A worker takes about as long to start, so a shorter job is better off with none.
_SECONDS_ALONE = 0.3
# A worker has its next batch waiting, since this process may be busy when it finishes one.
_BATCHES_EACH = 2
_BATCH_BYTES = 2**19
_BATCH_RUNS = 128
_GONE = (OSError, EOFError, pickle.UnpicklingError)

Ask = Callable[[object], Awaitable[Any]]


async def judge_on_cores(
    runs: Iterable[tuple[str, bytes]],
    judge: Judge,
    keep: Callable[[dict[str, Verdict]], None],
    *,
    concurrency: int,
    reference: bool,
) -> None:
    """Whatever no worker is ready for, or one dies with, is judged in this process."""
    count = worker_count(concurrency)
    idle: list[Ask] = []
    here = asyncio.Lock()

    async def start_workers() -> None:
        await asyncio.sleep(_SECONDS_ALONE)
        with suppress(*_GONE):
            # One at a time, so that starting them takes no core from the work.
            for _ in range(count):
                ask = workers.enter_context(_worker())
                await ask((judge, reference))
                idle.extend([ask] * _BATCHES_EACH)

    async def verdicts_on(bodies: list[bytes]) -> list[Verdict]:
        # One batch to a turn of the event loop, so that a worker is soon seen to be ready.
        async with here:
            if not idle:
                await asyncio.sleep(0)
                return await _verdicts(bodies, judge, reference)
        ask = idle.pop()
        try:
            answer = await ask(bodies)
        except _GONE:
            return await _verdicts(bodies, judge, reference)
        idle.append(ask)
        return jsonio.decode(answer, list[Verdict])

    async def judge_batch(batch: dict[str, bytes]) -> None:
        keep(dict(zip(batch, await verdicts_on(list(batch.values())), strict=True)))

    with ExitStack() as workers:
        starting = asyncio.create_task(start_workers())
        try:
            at_once = count * _BATCHES_EACH or min(concurrency, 1)
            await work_through(_batches(runs), judge_batch, at_once)
        finally:
            starting.cancel()


def worker_count(concurrency: int) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    count = min(cores or 1, concurrency, _MOST_WORKERS)
    # In a frozen application, `sys.executable` is the application.
    return count if count > 1 and sys.executable and not hasattr(sys, "frozen") else 0


def _batches(runs: Iterable[tuple[str, bytes]]) -> Iterator[dict[str, bytes]]:
    batch, size = {}, 0
    for key, run in runs:
        batch[key] = run
        size += len(run)
        if size >= _BATCH_BYTES or len(batch) == _BATCH_RUNS:
            yield batch
            batch, size = {}, 0
    if batch:
        yield batch


@contextmanager
def _worker() -> Iterator[Ask]:
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        # Whatever goes wrong there goes wrong again here, where it can be told properly.
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
    )
    # Two threads, so that the next question is in the pipe before the last answer is taken.
    sender, receiver = ThreadPoolExecutor(max_workers=1), ThreadPoolExecutor(max_workers=1)

    def ask(question: object) -> Awaitable[Any]:
        # If this fails the worker is gone, which the receiver finds too.
        sender.submit(_send, question, cast(IO[bytes], process.stdin))
        return asyncio.wrap_future(receiver.submit(pickle.load, cast(IO[bytes], process.stdout)))

    try:
        yield ask
    finally:
        process.kill()
        sender.shutdown(cancel_futures=True)
        receiver.shutdown(cancel_futures=True)
        # Closing a dead worker's pipe fails if some of a question is still in the buffer.
        with suppress(OSError), process:
            pass


def _send(value: object, pipe: IO[bytes]) -> None:
    pipe.write(pickle.dumps(value))
    pipe.flush()


async def _verdicts(runs: list[bytes], judge: Judge, reference: bool) -> list[Verdict]:
    return [
        (await checked_verdict(judge, run.for_judge(reference=reference))).about(run, judge.name)
        for run in (jsonio.decode(body, Trajectory) for body in runs)
    ]


async def _serve(questions: IO[bytes], answers: IO[bytes]) -> None:
    """Until the pipe closes, as it does however the parent ends."""
    job = pickle.load(questions)
    if hasattr(os, "nice"):
        # All the workers wait on the parent, so it should not have to wait for a core.
        os.nice(5)
    gc.set_threshold(200_000, 20, 20)
    _send("ready", answers)
    while True:
        _send(jsonio.dumps(await _verdicts(pickle.load(questions), *job)), answers)


if __name__ == "__main__":
    with suppress(*_GONE):
        asyncio.run(_serve(sys.stdin.buffer, sys.stdout.buffer))
