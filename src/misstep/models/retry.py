"""The one retry layer: how long to keep trying, how fast to call, and when to stop the job."""

import asyncio
import math
import random
from collections import Counter, deque
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import TypeVar

from misstep.core.errors import FatalServiceError, UnscoredError
from misstep.models.chat import ContextOverflowError
from misstep.models.endpoint import Endpoint
from misstep.models.failures import Failure, Kind

T = TypeVar("T")
Permit = TypeVar("Permit")

FIRST_PAUSE = 0.5
LONGEST_PAUSE = 30.0
TRIES_AFTER_FAULTS = 6
PATIENCE_AT_START = 2.0
"""Seconds for a server that has never been reached, whose address is probably wrong."""
PATIENCE_IN_OUTAGE = 120.0
"""Seconds for a server that has gone away, and may be restarting."""
_STARVING = range(5, 13)
"""Refusals after which others make way for a call, as a large one never fits among small ones.

They wait longer each time, until about a minute's allowance has built up.
"""

_STOPS = {
    Kind.BAD_KEY: "{url} did not accept the key: {failure}. Check {key}.",
    Kind.NO_CREDIT: "the account at {url} cannot pay: {failure}. Add credit or raise its limit.",
    Kind.NO_MODEL: "{url} does not serve this model: {failure}. Check --judge or --model.",
    Kind.DENIED: "{url} turned the call away: {failure}. Check --base-url, {key} and the model.",
    Kind.UNREACHABLE: "cannot connect to {url}: {failure}. Start the server, or check --base-url.",
}

_MEMORY = 2.0
"""Seconds over which the rate of calls is averaged."""
_LONG_MEMORY = 60.0
"""Seconds for which the best rate is still tried for, since some refusals come at any pace."""
_HEADROOM = 1.05
_HEADROOM_PER_CALM_SECOND = 0.5
_SPRINT = 2.5
"""Times the rate that the service has lately taken."""
_SPRINT_SECONDS, _SECONDS_BETWEEN_SPRINTS = 1.0, 40.0
_GAIN = 1.1
"""A sprint goes on if the rate rises by so much."""
_LATENESS = 0.05
"""Seconds by which a busy event loop may wake late, and still make up the places it missed."""


class Retrier:
    """Shared by all requests to one service, so that what stops one stops the rest."""

    def __init__(self, endpoint: Endpoint, deadline: float) -> None:
        self._endpoint = endpoint
        self._deadline = deadline
        self._stop: str | None = None
        self._reached = False
        self._answered_at = -math.inf
        self._down_since: float | None = None
        self._pacer = _Pacer(longest_gap=2 * FIRST_PAUSE)
        self._last_limit: Failure | None = None

    async def run(
        self,
        admit: Callable[[], AbstractAsyncContextManager[Permit]],
        attempt: Callable[[Permit], Awaitable[T | Failure]],
    ) -> T:
        """Try until there is an answer.

        The deadline does not count the wait to be admitted, nor the wait for a turn while the
        service answers others.
        """
        first_asked, left = now(), self._deadline
        tries: Counter[Kind] = Counter()
        failure: Failure | None = None
        while True:
            self._check_running()
            turn = self._pacer.ask(again=failure is not None)
            try:
                left -= await self._wait_for(turn, left)
                async with admit() as permit, asyncio.timeout(left):
                    self._check_running()
                    started = now()
                    outcome = await attempt(permit)
                if not isinstance(outcome, Failure):
                    self._reached, self._answered_at, self._down_since = True, now(), None
                    self._pacer.answered()
                    return outcome
                failure = outcome
                if failure.kind is Kind.LIMIT:
                    self._slow_down(failure)
            except TimeoutError:
                raise self._too_late(failure if turn.done() else self._last_limit) from None
            finally:
                self._pacer.leave(turn)
            tries[failure.kind] += 1
            # A call that is merely one too many does its waiting in the pacer's queue.
            is_crowded_out = (
                failure.kind is Kind.LIMIT
                and self._answered_at > first_asked
                and tries[Kind.LIMIT] < _STARVING.stop
            )
            pause = _pause(failure, 1 if is_crowded_out else tries.total())
            left -= now() - started + pause
            self._check_worth_retrying(failure, tries[failure.kind], started, out_of_time=left <= 0)
            if left <= 0:
                raise self._too_late(failure)
            await self._sleep(pause)
            if is_crowded_out and tries[Kind.LIMIT] in _STARVING:
                self._pacer.hold(_backoff(_STARVING.index(tries[Kind.LIMIT]) + 1))

    async def _wait_for(self, turn: asyncio.Future[None], patience: float) -> float:
        """Returns the seconds of the wait since anyone was answered, or raises `TimeoutError`."""
        queued = now()
        while True:
            lost = now() - max(queued, self._answered_at)
            if lost >= patience:
                raise TimeoutError
            if turn.done():
                return lost
            await asyncio.wait([turn], timeout=patience - lost)

    def _slow_down(self, limit: Failure) -> None:
        self._last_limit = limit
        self._pacer.refused()
        if limit.wait and limit.wait < self._deadline:
            # Retry-After is rounded up to whole seconds, so a call may be taken a second sooner.
            self._pacer.hold(limit.wait - 1)

    def _check_worth_retrying(
        self, failure: Failure, tries: int, started: float, out_of_time: bool
    ) -> None:
        kind = failure.kind
        if kind is Kind.UNREACHABLE:
            self._down_since = self._down_since or started
            patience = PATIENCE_IN_OUTAGE if self._reached else PATIENCE_AT_START
            if now() - self._down_since < patience and (self._reached or not out_of_time):
                return
        else:
            self._reached, self._down_since = True, None
        if kind is Kind.OVERFLOW:
            raise ContextOverflowError(f"the prompt is too long: {failure}", failure.window)
        if kind is Kind.REJECTED or (kind is Kind.DENIED and self._answered_at > -math.inf):
            raise UnscoredError(f"the service refused this request: {failure}")
        if kind is Kind.FAULT and tries >= TRIES_AFTER_FAULTS:
            raise UnscoredError(f"the service failed {tries} times: {failure}")
        if kind in _STOPS and not self._stop:
            where = {"url": self._endpoint.url, "key": self._endpoint.key_variable}
            self._stop = _STOPS[kind].format(failure=failure, **where)
            self._pacer.release_all()
        self._check_running()

    def _check_running(self) -> None:
        if self._stop:
            raise FatalServiceError(self._stop)

    def _too_late(self, last: Failure | None) -> UnscoredError:
        late = f"no reply within the deadline of {self._deadline:g} s (--deadline)."
        return UnscoredError(f"{late} The service last said: {last}" if last else late)

    async def _sleep(self, seconds: float) -> None:
        """Sleep, but wake soon after another request stops the job."""
        end = now() + seconds
        while not self._stop and (left := end - now()) > 0:
            await asyncio.sleep(min(left, 0.25))


def _pause(failure: Failure, failures: int) -> float:
    asked = failure.wait or 0
    return max(asked, _backoff(failures)) + random.uniform(0, min(asked / 10, 1))


def _backoff(failures: int) -> float:
    """Jitter keeps requests that failed together from coming back together."""
    longest = min(FIRST_PAUSE * 2.0 ** min(failures - 1, 20), LONGEST_PAUSE)
    return random.uniform(longest / 2, longest)


class _Pacer:
    """Finds how many calls a service will take, from its refusals alone.

    Two rules let a call start, so that limits on calls, on tokens and on calls at once are all met
    without knowing which it is:

    - A call that ends hands its place on, unless it was refused. That fills a concurrency limit.
    - New places are made so that calls start a little faster than the service has lately taken
      them, and faster still the longer it refuses none. That fills a rate limit, notices when a
      limit is lifted, and keeps slow replies from holding every place.

    An overloaded service refuses some calls at any pace, and going slower only loses time. So now
    and then the pacer sprints, and keeps that up for as long as more calls get through.

    It serves one service and one event loop, and holds nothing back until a call is refused.
    """

    def __init__(self, longest_gap: float) -> None:
        """Calls that wait are let in at least every `longest_gap` seconds."""
        self._longest_gap = longest_gap
        self._open = 0
        self._places = math.inf
        self._rate = 0.0
        """Calls a second that were started and not refused, as of `_counted_at`."""
        self._best_rate = self._sprint_from = 0.0
        self._sprint_at = -math.inf
        self._counted_at = self._refused_at = self._held_until = self._next_place_at = -math.inf
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._timer: asyncio.TimerHandle | None = None

    def ask(self, *, again: bool) -> asyncio.Future[None]:
        """A turn, which is done once the call may start. End it with `leave`, done or not."""
        turn = asyncio.get_running_loop().create_future()
        if self._open or self._waiting:
            self._waiting.insert(0 if again else len(self._waiting), turn)
            self._let_in()
        else:
            self._start(turn)
        return turn

    def leave(self, turn: asyncio.Future[None]) -> None:
        if turn.done():
            self._open -= 1
        else:
            self._waiting.remove(turn)
        self._let_in()

    def answered(self) -> None:
        self._count(0)
        self._best_rate = max(self._best_rate, self._rate)
        rested = now() - self._sprint_at
        gains = rested < _SPRINT_SECONDS and self._rate > self._sprint_from * _GAIN
        if gains or rested > _SECONDS_BETWEEN_SPRINTS:
            self._sprint_at, self._sprint_from = now(), self._rate

    def refused(self) -> None:
        """Called before the refused call leaves."""
        self._places = min(self._places, self._open) - 1
        self._refused_at = now()
        self._count(-1)

    def hold(self, seconds: float) -> None:
        """Let no waiting call start for so long."""
        self._held_until = max(self._held_until, now() + seconds)

    def release_all(self) -> None:
        self._places, self._held_until = math.inf, -math.inf
        self._let_in()

    def _let_in(self) -> None:
        if self._timer:
            self._timer.cancel()
        while self._waiting:
            has_place = self._open < self._places
            when = self._held_until if has_place else max(self._held_until, self._next_place_at)
            if when > now():
                self._timer = asyncio.get_running_loop().call_later(when - now(), self._let_in)
                return
            # A new place may be refused, and that should not keep befalling the same call.
            self._start(self._waiting.popleft() if has_place else self._waiting.pop())

    def _start(self, turn: asyncio.Future[None]) -> None:
        self._open += 1
        self._places = max(self._places, self._open)
        self._count(+1)
        calm = now() - max(self._refused_at, self._held_until)
        aim = self._rate * (_HEADROOM + _HEADROOM_PER_CALM_SECOND * max(calm, 0))
        aim = max(aim, min(self._best_rate, 2 * self._rate))
        if now() - self._sprint_at < _SPRINT_SECONDS:
            aim = max(aim, _SPRINT * self._rate)
        gap = min(1 / aim, self._longest_gap)
        # Every start puts off the next new place, but a burst does so for no more than a moment.
        due = max(self._next_place_at, now() - _LATENESS) + gap
        self._next_place_at = min(due, now() + self._longest_gap)
        turn.set_result(None)

    def _count(self, calls: int) -> None:
        passed, self._counted_at = now() - self._counted_at, now()
        self._rate = max(self._rate * math.exp(-passed / _MEMORY) + calls / _MEMORY, 0)
        self._best_rate *= math.exp(-passed / _LONG_MEMORY)


def now() -> float:
    """The event loop's clock."""
    return asyncio.get_running_loop().time()
