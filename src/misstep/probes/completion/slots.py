"""Where each token's keys and values are kept. Prompts that start alike share those slots."""

from collections import deque
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.int64]

_FINISHED_PROMPTS_KEPT = 64


@dataclass(eq=False)
class Lease:
    prompt: Numbers
    slots: Numbers
    """One for each token of the prompt, and then of the reply."""


class Slots:
    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.filled = np.zeros(capacity, dtype=bool)
        """Whether the model has read the slot's token."""
        self._users = np.zeros(capacity, dtype=np.int32)
        self._in_use: list[Lease] = []
        self._finished: deque[Lease] = deque()

    def lease(self, tokens: list[int], sharable: int, length: int) -> Lease | None:
        """`length` slots, up to `sharable` of them another prompt's. None if there is no room."""
        prompt = np.array(tokens, dtype=np.int64)
        shared = self._longest_match(prompt[:sharable])
        self._users[shared] += 1
        while len(free := np.flatnonzero(self._users == 0)) < length - len(shared):
            if not self._finished:
                self._users[shared] -= 1
                return None
            self._users[self._finished.popleft().slots] -= 1
        own = free[: length - len(shared)]
        self._users[own] = 1
        self.filled[own] = False
        self._in_use.append(Lease(prompt, np.concatenate([shared, own])))
        return self._in_use[-1]

    def release(self, lease: Lease, keep: bool) -> None:
        """A prompt that is kept can be shared until its room is needed."""
        self._in_use.remove(lease)
        kept = len(lease.prompt) if keep else 0
        self._users[lease.slots[kept:]] -= 1
        if keep:
            self._finished.append(Lease(lease.prompt, lease.slots[:kept]))
        if len(self._finished) > _FINISHED_PROMPTS_KEPT:
            self._users[self._finished.popleft().slots] -= 1

    def _longest_match(self, prompt: Numbers) -> Numbers:
        best = np.zeros(0, dtype=np.int64)
        for other in (*self._in_use, *self._finished):
            length = min(len(prompt), len(other.prompt))
            differences = np.flatnonzero(prompt[:length] != other.prompt[:length])
            common = differences[0] if len(differences) else length
            if common > len(best):
                best = other.slots[:common]
        return best
