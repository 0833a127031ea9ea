"""Choosing which of the needed requests go out, within the limits on money, size and queue."""

import math
from collections.abc import Iterator

from misstep.grading.executors.batch.ledger import Ledger


class Purse:
    """The cost limit covers every round of a job, or a loop that waits would lift it."""

    def __init__(self, ledger: Ledger, max_cost: float | None) -> None:
        self._max_cost = max_cost
        self._left = math.inf if max_cost is None else max_cost - ledger.committed()
        self.refusal = ""

    def pays(self, ceiling: float) -> bool:
        if ceiling > self._left:
            self.refusal = (
                f"the next request could cost ${ceiling:.4f}, and ${max(self._left, 0):.4f} is "
                f"left of the ${self._max_cost:g} limit. Raise --max-cost, or lower --max-tokens."
            )
            return False
        self._left -= ceiling
        return True


class Outbox:
    """One model's requests, in input order."""

    def __init__(self, ledger: Ledger, model: str, purse: Purse, queue: int | None = None) -> None:
        """`queue` is the most prompt tokens that may be at the service at once."""
        self._purse = purse
        self._queue = math.inf if queue is None else queue
        self._queued = ledger.tokens_at_service(model)
        self._requests = ledger.outgoing(model)
        self._next = next(self._requests, None)
        self.taken: list[str] = []
        """The ids of the lines that the last `take` gave."""

    def take(self, most_requests: float, most_bytes: float) -> Iterator[bytes]:
        """The lines of one batch. A request too large for any goes alone, to be refused."""
        self.taken, size = [], 0
        while (request := self._next) and len(self.taken) < most_requests:
            size += len(request.line) + 1
            is_full = self.taken and size > most_bytes
            must_wait = self._queued and self._queued + request.tokens > self._queue
            if is_full or must_wait or not self._purse.pays(request.ceiling):
                return
            self._queued += request.tokens
            self.taken.append(request.id)
            self._next = next(self._requests, None)
            yield request.line
