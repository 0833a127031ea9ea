"""Many jobs in each forward pass: replies' next tokens, and then as much new prompt as fits.

No token is read twice, whether prompts share a few-shot prefix or all but their last line, and a
finished job's place goes to the next at once.
"""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from misstep.probes.completion import attention
from misstep.probes.completion.attention import KVCache, Numbers, Packing, Span
from misstep.probes.completion.jobs import Job, Scoring

_HEADROOM = 1.25
_MOST_PAIRS = 2**25
"""Of a query and a key, in one pass. It bounds the masks of very long prompts."""

_FINISHED_PROMPTS_KEPT = 64


@dataclass(frozen=True)
class Limits:
    rows: int
    """Jobs running at once."""
    tokens: int
    """In one forward pass."""
    slots: int
    """Tokens whose keys and values are kept. One prompt that needs more is given more."""


@dataclass(eq=False)
class _Allocation:
    prompt: Numbers
    slots: Numbers
    """One for each token of the prompt, and then of the reply."""


@dataclass(eq=False)
class _Row:
    job: Job
    allocation: _Allocation
    tokens: list[int]
    logits: list[torch.Tensor] = field(default_factory=list)


class Packer:
    def __init__(self, model: Any, limits: Limits) -> None:
        self._model = model
        self._limits = limits
        self._rows: list[_Row] = []
        self._allocate_cache(limits.slots)

    @property
    def jobs(self) -> list[Job]:
        """Those that are running."""
        return [row.job for row in self._rows]

    @property
    def bytes_per_slot(self) -> int:
        return self._cache.bytes_per_slot

    def step(self, waiting: deque[Job]) -> list[Job]:
        """One forward pass. It settles the jobs that finish, and returns those that met a NaN.

        A NaN spreads through masked attention, so such a job may be sound when run alone.
        """
        for row in [row for row in self._rows if row.job.result.done()]:
            self._drop(row, keep=False)
        spans = self._plan(waiting)
        if not spans:
            return []
        logits, counts = self._forward(spans)
        peaks, best = (values.cpu() for values in logits.max(-1))
        parts = (torch.split(values, counts) for values in (logits, peaks, best))
        failed = []
        for row, own, peak, token in zip(spans, *parts, strict=True):
            if not peak.isfinite().all():
                failed.append(row)
            elif len(own) and _advance(row, own, int(token[-1])):
                self._drop(row, keep=True)
        for row in failed:
            self._drop(row, keep=False)
        return [row.job for row in failed]

    def _plan(self, waiting: deque[Job]) -> dict[_Row, Span]:
        """Oldest first, so a slot is filled no later than any row that shares it needs it."""
        spans, used = {}, 0.0
        for row in self._old_then_new(waiting):
            slots = row.allocation.slots[: len(row.tokens)]
            start = int(np.count_nonzero(self._slots.filled[slots]))
            whole_pass = min(self._limits.tokens, _MOST_PAIRS // len(slots))
            end = min(len(slots), start + math.ceil((1 - used) * whole_pass))
            self._slots.filled[slots[start:end]] = True
            spans[row] = Span(slots[:end], end - start)
            used += (end - start) / whole_pass
            if end < len(slots) or used >= 1:
                break
        return spans

    def _old_then_new(self, waiting: deque[Job]) -> Iterator[_Row]:
        yield from list(self._rows)
        while waiting and len(self._rows) < self._limits.rows:
            job = waiting[0]
            if job.result.done():
                waiting.popleft()
            elif allocation := self._slots.allocate(job.tokens, job.first_read, job.longest):
                self._rows.append(_Row(waiting.popleft(), allocation, list(job.tokens)))
                yield self._rows[-1]
            elif self._rows:
                return
            else:
                self._allocate_cache(int(job.longest * _HEADROOM))

    def _forward(self, spans: dict[_Row, Span]) -> tuple[torch.Tensor, list[int]]:
        """The logits that the rows need, and how many of them are each row's."""
        tokens: list[int] = []
        positions: list[int] = []
        wanted: list[int] = []
        counts = []
        for row, span in spans.items():
            end = len(span.slots)
            tokens += row.tokens[span.start : end]
            positions += range(span.start, end)
            counts.append(max(end - max(span.start, row.job.first_read), 0))
            wanted += range(len(tokens) - counts[-1], len(tokens))
        model, usual = self._model, self._model.config._attn_implementation
        model.set_attn_implementation(attention.NAME)
        try:
            output = model(
                input_ids=torch.tensor([tokens], device=model.device),
                position_ids=torch.tensor([positions], device=model.device),
                logits_to_keep=torch.tensor(wanted, dtype=torch.long, device=model.device),
                use_cache=False,
                packing=Packing(list(spans.values()), self._cache, model.device),
            )
        finally:
            model.set_attn_implementation(usual)
        return output.logits[0], counts

    def _drop(self, row: _Row, keep: bool) -> None:
        self._rows.remove(row)
        self._slots.release(row.allocation, keep)

    def _allocate_cache(self, capacity: int) -> None:
        self._slots, self._cache = _Slots(capacity), KVCache(capacity)


def _advance(row: _Row, logits: torch.Tensor, best: int) -> bool:
    """Give a row its logits. Whether its job is then settled."""
    job = row.job
    if isinstance(job, Scoring):
        row.logits.append(logits)
        if finished := sum(map(len, row.logits)) == job.positions:
            job.settle(job.score(torch.cat(row.logits)))
    else:
        row.tokens.append(best)
        if finished := job.is_finished(written := row.tokens[len(job.tokens) :]):
            job.settle(written)
    return finished


class _Slots:
    """Allocates the KV cache, a slot for each token. Prompts that start alike share slots."""

    def __init__(self, capacity: int) -> None:
        self.filled = np.zeros(capacity, dtype=bool)
        """Whether the model has read the slot's token."""
        self._users = np.zeros(capacity, dtype=np.int32)
        self._in_use: list[_Allocation] = []
        self._finished: deque[_Allocation] = deque()

    def allocate(self, tokens: list[int], sharable: int, length: int) -> _Allocation | None:
        """`length` slots, up to `sharable` of them another prompt's. None if too few are free."""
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
        self._in_use.append(_Allocation(prompt, np.concatenate([shared, own])))
        return self._in_use[-1]

    def release(self, allocation: _Allocation, keep: bool) -> None:
        """A prompt that is kept can be shared until its slots are needed."""
        self._in_use.remove(allocation)
        kept = len(allocation.prompt) if keep else 0
        self._users[allocation.slots[kept:]] -= 1
        if keep:
            self._finished.append(_Allocation(allocation.prompt, allocation.slots[:kept]))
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
