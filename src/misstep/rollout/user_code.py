"""Calling a user's code, which may block, hang or raise anything."""

import asyncio
import inspect
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from queue import SimpleQueue
from threading import Thread
from typing import Any

from misstep.core.errors import UnscoredError
from misstep.judges.user_code import described


class UserCodeError(UnscoredError):
    def __init__(self, what: str, cause: BaseException) -> None:
        super().__init__(f"{what} raised {described(cause)}")
        self.cause = cause


class Caller:
    """Runs plain functions on one thread, since things like SQLite connections must stay on theirs.

    The thread is a daemon, so that a call that hangs does not keep the command from ending.
    """

    def __init__(self, deadline: float) -> None:
        self._deadline = deadline
        self._calls: SimpleQueue[Callable[[], None] | None] | None = None

    async def call(self, what: str, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            async with asyncio.timeout(self._deadline):
                return await self._call(what, partial(function, *arguments))
        except TimeoutError:
            self.close()
            raise UnscoredError(
                f"{what} did not return within {self._deadline:g} s (--deadline)"
            ) from None

    def close(self) -> None:
        calls, self._calls = self._calls, None
        if calls:
            calls.put(None)

    async def _call(self, what: str, function: Callable[[], Any]) -> Any:
        if self._calls is None:
            self._calls = SimpleQueue()
            Thread(target=_serve, args=(self._calls,), daemon=True).start()
        outcome: Future[Any] = Future()
        self._calls.put(partial(_settle, outcome, what, function))
        answer = await asyncio.wrap_future(outcome)
        try:
            return await answer if inspect.isawaitable(answer) else answer
        except (Exception, SystemExit) as error:
            raise UserCodeError(what, error) from error


def _serve(calls: "SimpleQueue[Callable[[], None] | None]") -> None:
    while call := calls.get():
        call()


def _settle(outcome: Future[Any], what: str, function: Callable[[], Any]) -> None:
    if outcome.set_running_or_notify_cancel():
        try:
            outcome.set_result(function())
        except BaseException as error:  # noqa: BLE001 - whoever waits must hear of it
            outcome.set_exception(UserCodeError(what, error))
