"""Judging on several cores, in workers that each load the judge for themselves.

A worker is a plain child process that answers on a pipe, and ends when that closes.
`multiprocessing` would run a caller's script again, and its workers outlive a killed parent.
"""

import asyncio
import gc
import logging
import os
import pickle
import signal
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path
from threading import Thread
from typing import Any

from misstep.core import jsonio
from misstep.core.concurrency import work_through
from misstep.core.errors import MisstepError
from misstep.grading.executors import (
    Answer,
    InlineExecutor,
    Keep,
    Pending,
    Run,
    WarningRelay,
    each_warning_once,
)
from misstep.judges.base import Judge, JudgeOptions
from misstep.judges.registry import load_judge
from misstep.models.meter import Meter

log = logging.getLogger("misstep")

# One process reads and stores for them all, and can feed no more than this.
_MOST_WORKERS = 3
# With fewer calls in flight, one process keeps up with any service.
_LEAST_CALLS_IN_FLIGHT = 128
# A worker takes about as long to start, so a shorter job is better off with none.
_SECONDS_ALONE = 0.3
# A judge that only computes is too quick to be sent one run at a time.
_CHUNK_RUNS, _CHUNK_BYTES = 128, 2**19
_CHUNKS_PER_WORKER = 2
_PIPE_BYTES = 2**20


def suits_processes(judge: Judge, options: JudgeOptions, meter: Meter, concurrency: int) -> bool:
    if not judge.traits.calls_service:
        return judge.traits.can_use_processes
    # Under a cost limit, one meter must see every call.
    is_busy = concurrency >= _LEAST_CALLS_IN_FLIGHT and meter.max_cost is None
    can_be_read_again = not options.rubric or Path(options.rubric).is_file()
    return judge.traits.can_use_processes and is_busy and can_be_read_again


class ProcessExecutor(InlineExecutor):
    """What no worker can take, or one dies with, is judged in this process."""

    def __init__(
        self, judge: Judge, concurrency: int, reference: bool, options: JudgeOptions, meter: Meter
    ) -> None:
        super().__init__(judge, concurrency, reference)
        self._options, self._meter = options, meter
        self._workers: list[_Worker] = []
        self._tasks: dict[asyncio.Task[None], asyncio.Future[None]] = {}
        """Each keeps one worker, and says when that is ready."""
        self._turn = asyncio.Lock()

    async def run(self, pending: Pending, keep: Keep) -> None:
        async def judge_chunk(chunk: dict[str, Run]) -> None:
            await self._start(workers)
            keep(dict(zip(chunk, await self._answers(list(chunk.values())), strict=True)))

        workers = _worker_count(self.concurrency)
        if self.judge.traits.calls_service:
            most_runs, at_once = 1, self.concurrency
        else:
            most_runs, at_once = (
                _CHUNK_RUNS,
                min(workers * _CHUNKS_PER_WORKER or 1, self.concurrency),
            )
        try:
            with each_warning_once():
                await work_through(_chunks(pending(), most_runs), judge_chunk, at_once)
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
            await self.judge.close()

    async def _start(self, workers: int) -> None:
        """Calls to a service wait for the workers. A judge that only computes goes on meanwhile."""
        is_served = self.judge.traits.calls_service
        for number in range(len(self._tasks), workers):
            ready = asyncio.get_running_loop().create_future()
            delay = 0 if is_served else _SECONDS_ALONE * (number + 1)
            self._tasks[asyncio.create_task(self._keep_worker(delay, ready))] = ready
        if is_served:
            for task, ready in self._tasks.items():
                if not ready.done():
                    await asyncio.wait([task, ready], return_when=asyncio.FIRST_COMPLETED)
        elif not self._workers:
            # One chunk to a turn of the event loop, so that a worker is soon seen to be ready.
            async with self._turn:
                await asyncio.sleep(0)

    async def _answers(self, runs: list[Run]) -> list[Answer]:
        if self._workers:
            answer = await min(self._workers, key=lambda each: len(each.asked)).ask(runs)
            if isinstance(answer, MisstepError):
                raise answer
            if answer:
                return jsonio.decode(answer, list[Answer])
        return [await self.answer(run) for run in runs]

    async def _keep_worker(self, delay: float, ready: asyncio.Future[None]) -> None:
        await asyncio.sleep(delay)
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", __name__),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            # Whatever goes wrong there goes wrong again here, where it can be told properly.
            stderr=asyncio.subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            pipesize=_PIPE_BYTES,
        )
        worker = _Worker(process)
        try:
            worker.send((self.judge.name, self._options, self.reference))
            if await worker.receive() == self.judge.fingerprint:
                self._workers.append(worker)
                ready.set_result(None)
                await worker.listen(self._meter)
        finally:
            self._workers = [each for each in self._workers if each is not worker]
            await worker.end()


class _Worker:
    """This process's end of the pipes to one worker."""

    def __init__(self, process: Any) -> None:
        self._process = process
        self._ids = count()
        self.asked: dict[int, asyncio.Future[bytes | MisstepError | None]] = {}

    def ask(self, runs: list[Run]) -> asyncio.Future[bytes | MisstepError | None]:
        """For the answers as JSON, the error that stops the job, or None if the worker dies."""
        id = next(self._ids)
        self.asked[id] = asyncio.get_running_loop().create_future()
        self.send((id, runs))
        return self.asked[id]

    async def listen(self, meter: Meter) -> None:
        seen = Meter().totals()
        while True:
            id, answer, totals = await self.receive()
            meter.absorb(totals, since=seen)
            seen = totals
            if id is None:
                log.warning("%s", answer)
            elif not (waiting := self.asked.pop(id)).done():
                waiting.set_result(answer)

    def send(self, message: object) -> None:
        if not self._process.stdin.is_closing():
            self._process.stdin.write(pickle.dumps(message))

    async def receive(self) -> Any:
        read = self._process.stdout.readexactly
        return pickle.loads(await read(int.from_bytes(await read(8))))

    async def end(self) -> None:
        for waiting in self.asked.values():
            if not waiting.done():
                waiting.set_result(None)
        with suppress(ProcessLookupError):
            self._process.kill()
        await self._process.communicate()


def _worker_count(concurrency: int) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    workers = min(cores or 1, concurrency, _MOST_WORKERS)
    # In a frozen application, `sys.executable` is the application.
    return workers if workers > 1 and sys.executable and not hasattr(sys, "frozen") else 0


def _chunks(runs: Iterable[tuple[str, Run]], most_runs: int) -> Iterator[dict[str, Run]]:
    chunk, size = {}, 0
    for key, run in runs:
        chunk[key] = run
        size += len(run) if isinstance(run, bytes) else 0
        if size >= _CHUNK_BYTES or len(chunk) == most_runs:
            yield chunk
            chunk, size = {}, 0
    if chunk:
        yield chunk


async def _serve() -> None:
    """A worker's whole life."""
    spec, options, reference = pickle.load(sys.stdin.buffer)
    meter, loop = Meter(), asyncio.get_running_loop()
    executor = InlineExecutor(load_judge(spec, options, meter), 1, reference)

    def send(message: object) -> None:
        data = pickle.dumps(message)
        sys.stdout.buffer.write(len(data).to_bytes(8) + data)
        sys.stdout.buffer.flush()

    async def answer(id: int, runs: list[Run]) -> None:
        try:
            send((id, jsonio.dumps([await executor.answer(run) for run in runs]), meter.totals()))
        except MisstepError as error:
            send((id, error, meter.totals()))

    def read() -> None:
        """On a thread, since not every system's event loop can wait on standard input."""
        try:
            while True:
                work = answer(*pickle.load(sys.stdin.buffer))
                loop.call_soon_threadsafe(group.create_task, work)
        finally:
            os._exit(0)

    send(executor.judge.fingerprint)
    log.handlers = [WarningRelay(lambda text: send((None, text, meter.totals())))]
    async with asyncio.TaskGroup() as group:
        Thread(target=read, daemon=True).start()
        await asyncio.Event().wait()


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers it.
    if hasattr(os, "nice"):
        os.nice(5)  # All the workers wait on the parent, so it should not have to wait for a core.
    gc.set_threshold(200_000, 20, 20)
    asyncio.run(_serve())
