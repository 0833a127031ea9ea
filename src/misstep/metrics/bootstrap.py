"""95% intervals by a seeded bootstrap over tasks.

Steps of a run, and rollouts of a task, rise and fall together, so tasks are what is resampled.
The same tasks and seed always give the same resamples, which makes any difference a paired one.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

_RESAMPLES = 2000

# However many tasks agree, fewer than this cannot pass a two-sided sign test at 5%.
_FEWEST_CHANGED_TASKS = 6
_CELLS_AT_ONCE = 2_000_000

Draws = NDArray[np.float64]
"""A figure as observed, then as it came out in each resample. NaN where it is undefined."""

Interval = tuple[float, float]


class Estimate(Struct):
    value: float | None
    interval: Interval | None


class Difference(Struct):
    """The second of two things minus the first, on the same tasks."""

    first: float | None
    second: float | None
    difference: float | None
    interval: Interval | None
    clear: bool


def task_totals(rows: Iterable[tuple[str, Sequence[float]]]) -> NDArray[np.float64]:
    """A row of sums for each task, in an order that does not depend on the input's."""
    tasks, counts = zip(*rows, strict=True)
    places = {task: place for place, task in enumerate(sorted(set(tasks)))}
    totals = np.zeros((len(places), len(counts[0])))
    np.add.at(totals, [places[task] for task in tasks], np.array(counts, dtype=np.float64))
    return totals


def resample(rows: Iterable[tuple[str, Sequence[float]]], *seed: int) -> list[Draws]:
    """The sum of each column of `(task, counts)` rows, of which there must be at least one."""
    totals = np.ascontiguousarray(task_totals(rows).T)
    tasks = totals.shape[1]
    sums = np.full((len(totals), _RESAMPLES + 1), np.nan)
    sums[:, 0] = totals.sum(axis=1)
    batch = max(1, _CELLS_AT_ONCE // tasks)
    # A single task gets no interval: every resample of it is the same.
    for start in range(1, _RESAMPLES + 1 if tasks > 1 else 0, batch):
        size = min(batch, _RESAMPLES + 1 - start)
        weights = _times_picked(tasks, size, (*seed, start))
        # At this size einsum beats `@`, which spends longer starting threads than multiplying.
        sums[:, start : start + size] = np.einsum("ct,rt->cr", totals, weights)
    return list(sums)


@lru_cache(maxsize=6)
def _times_picked(tasks: int, resamples: int, seed: tuple[int, ...]) -> NDArray[np.float64]:
    picks = np.random.default_rng(seed).integers(tasks, size=(resamples, tasks))
    cells = (picks + tasks * np.arange(resamples)[:, None]).ravel()
    return np.bincount(cells, minlength=len(cells)).reshape(resamples, tasks).astype(np.float64)


def ratio(part: Draws, whole: Draws) -> Draws:
    return np.divide(part, whole, out=np.full_like(part, np.nan), where=whole > 0)


def estimate(draws: Draws) -> Estimate:
    if np.isnan(draws[0]):
        return Estimate(None, None)
    defined = draws[1:][~np.isnan(draws[1:])]
    if not len(defined):
        return Estimate(float(draws[0]), None)
    low, high = np.percentile(defined, [2.5, 97.5])
    return Estimate(float(draws[0]), (float(low), float(high)))


def difference(
    first: Draws, second: Draws, changed_tasks: int, *, trials_differ: bool = False
) -> Difference:
    """It is clear if its interval leaves out zero, and enough tasks changed for that to count.

    Fewer will do if a test on their repeated trials found that the `trials_differ`.
    """
    gap = estimate(second - first)
    apart = gap.interval is not None and (gap.interval[0] > 1e-12 or gap.interval[1] < -1e-12)
    clear = apart and (trials_differ or changed_tasks >= _FEWEST_CHANGED_TASKS)
    return Difference(estimate(first).value, estimate(second).value, gap.value, gap.interval, clear)
