"""95% intervals that come from a formula: for means of proportions, and correlations."""

import math
from collections.abc import Sequence
from statistics import fmean

import numpy as np
from msgspec import Struct

from misstep.metrics.bootstrap import Draws, Estimate, Interval
from misstep.metrics.proportions import Z_95


class Correlation(Struct):
    n: int
    pearson: Estimate
    spearman: Estimate


def mean_of_groups(groups: Sequence[Sequence[tuple[float, Interval]]]) -> tuple[float, Interval]:
    """The mean of all figures. Errors add up inside a group, and are independent between groups."""
    count = sum(map(len, groups))
    mean = fmean(value for group in groups for value, _ in group)
    below, above = (
        math.hypot(*(sum(value - ends[side] for value, ends in group) for group in groups)) / count
        for side in (0, 1)
    )
    return mean, (max(0.0, mean - below), min(1.0, mean + above))


def correlate(xs: Sequence[float], ys: Sequence[float]) -> Correlation | None:
    """With intervals by Fisher's transformation. None for under three points, or no variance."""
    x, y = np.array(xs, dtype=float), np.array(ys, dtype=float)
    if len(x) < 3 or not np.ptp(x) or not np.ptp(y):
        return None
    pearson = float(np.corrcoef(x, y)[0, 1])
    spearman = float(np.corrcoef(_ranks(x), _ranks(y))[0, 1])
    # Ranks vary a little more than values do: 1.06 is the usual allowance.
    return Correlation(len(x), _fisher(pearson, len(x), 1.0), _fisher(spearman, len(x), 1.06))


def _ranks(values: Draws) -> Draws:
    """Ties share their mean rank. Importing SciPy for this would take longer than the scoring."""
    ordered = np.sort(values)
    return (np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")) / 2


def _fisher(r: float, n: int, variance: float) -> Estimate:
    if n < 4 or abs(r) > 1 - 1e-12:
        return Estimate(r, None)
    middle, margin = math.atanh(r), Z_95 * math.sqrt(variance / (n - 3))
    return Estimate(r, (math.tanh(middle - margin), math.tanh(middle + margin)))
