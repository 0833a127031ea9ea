"""A served judge on several cores, since one cannot keep hundreds of quick calls in flight.

Forks start at once, with the judge already loaded. Each lives until its socket closes, which
happens however the command ends.
"""

import asyncio
import gc
import logging
import os
import pickle
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count, cycle
from typing import Any, NoReturn

from misstep.core.errors import FatalServiceError, MisstepError
from misstep.core.relay import WarningRelay, warning_once
from misstep.core.trajectory import Trajectory
from misstep.core.verdict import Verdict
from misstep.grading.executors.processes import worker_count
from misstep.judges.base import Judge
from misstep.judges.checked import checked_verdict
from misstep.models.meter import Meter

log = logging.getLogger("misstep")

_LEAST_CONCURRENCY = 128
_GONE = (asyncio.IncompleteReadError, OSError)


@contextmanager
def forked(judge: Judge, meter: Meter, concurrency: int) -> Iterator[Judge]:
    """The judge itself where forks would not pay, or would not be safe."""
    is_safe = sys.platform == "linux" and threading.active_count() == 1
    forks = worker_count(concurrency) if is_safe and concurrency >= _LEAST_CONCURRENCY else 0
    if meter.max_cost is not None:
        forks = min(forks, 1)  # One meter must see every call.
    lines: list[_Line] = []
    try:
        with suppress(OSError):  # The machine is out of processes, so fewer must do.
            lines.extend(_Line(judge, meter) for _ in range(forks))
        yield _Forwarding(judge, lines) if lines else judge
    finally:
        for line in lines:
            line.end()


class _Forwarding:
    def __init__(self, judge: Judge, lines: "list[_Line]") -> None:
        self.name, self.fingerprint = judge.name, judge.fingerprint
        self._lines, self._turns = lines, cycle(lines)
        self._listening: list[asyncio.Task[None]] = []
        self._connecting = asyncio.Lock()
        self._warn_once = warning_once()

    async def judge(self, trajectory: Trajectory) -> Verdict:
        async with self._connecting:
            for line in self._lines[len(self._listening) :]:
                await line.connect()
                self._listening.append(asyncio.create_task(line.listen(self._warn_once)))
        return await next(self._turns).ask(trajectory)

    async def close(self) -> None:
        for task in self._listening:
            task.cancel()
        await asyncio.gather(*self._listening, return_exceptions=True)


class _Line:
    """The command's end of the socket to one fork."""

    def __init__(self, judge: Judge, meter: Meter) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs:
            self._pid = os.fork()
            if not self._pid:
                _live(theirs, judge, meter)
        self._meter, self._seen = meter, meter.totals()
        self._ids = count()
        self._answers: dict[int, asyncio.Future[Verdict | MisstepError]] = {}

    async def connect(self) -> None:
        self._reader, self._writer = await asyncio.open_connection(sock=self._socket)

    async def ask(self, run: Trajectory) -> Verdict:
        if self._writer.is_closing():
            raise _died()
        id = next(self._ids)
        self._answers[id] = asyncio.get_running_loop().create_future()
        _send(self._writer, (id, run))
        answer = await self._answers[id]
        if isinstance(answer, MisstepError):
            raise answer
        return answer

    async def listen(self, warn: Callable[[str], None]) -> None:
        try:
            while True:
                id, answer, totals = await _receive(self._reader)
                self._meter.absorb(totals, since=self._seen)
                self._seen = totals
                if id is None:
                    warn(answer)
                elif not (waiting := self._answers.pop(id)).done():
                    waiting.set_result(answer)
        except _GONE:
            for waiting in self._answers.values():
                if not waiting.done():
                    waiting.set_result(_died())
        finally:
            self._writer.transport.abort()

    def end(self) -> None:
        self._socket.close()
        os.waitpid(self._pid, 0)


def _died() -> FatalServiceError:
    return FatalServiceError("a process that was judging has died: check the machine's memory.")


def _live(line: socket.socket, judge: Judge, meter: Meter) -> NoReturn:
    """The fork's whole life. It must never return into the command's own code."""
    try:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # The command answers it.
        # It lets go of the folder's lock and store. Frozen, their objects are never closed again.
        gc.freeze()
        os.closerange(3, line.fileno())
        os.closerange(line.fileno() + 1, os.sysconf("SC_OPEN_MAX"))
        asyncio.run(_serve(line, judge, meter))
    finally:
        os._exit(0)


async def _serve(line: socket.socket, judge: Judge, meter: Meter) -> None:
    reader, writer = await asyncio.open_connection(sock=line)

    def say(id: int | None, answer: object) -> None:
        if not writer.is_closing():
            _send(writer, (id, answer, meter.totals()))

    async def answer(id: int, run: Trajectory) -> None:
        try:
            say(id, await checked_verdict(judge, run))
        except MisstepError as error:
            say(id, error)

    log.handlers = [WarningRelay(lambda text: say(None, text))]
    try:
        async with asyncio.TaskGroup() as group:
            while True:
                group.create_task(answer(*await _receive(reader)))
    finally:
        await judge.close()


def _send(writer: asyncio.StreamWriter, message: object) -> None:
    data = pickle.dumps(message)
    writer.write(len(data).to_bytes(8) + data)


async def _receive(reader: asyncio.StreamReader) -> Any:
    return pickle.loads(await reader.readexactly(int.from_bytes(await reader.readexactly(8))))
