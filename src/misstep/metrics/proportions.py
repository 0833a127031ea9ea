"""95% intervals for a proportion. They need no numpy, which `grade` must not wait for."""

import math
from collections.abc import Collection

Z_95 = 1.959964


def wilson(rate: float, n: float) -> tuple[float, float]:
    """It keeps a width where every answer is right, or every one wrong."""
    weight = Z_95**2 / n
    margin = math.sqrt(weight * rate * (1 - rate) + weight**2 / 4)
    low, high = ((rate + weight / 2 + side) / (1 + weight) for side in (-margin, margin))
    # Rounding can leave an end just past a rate of 0 or 1.
    return max(0.0, min(low, rate)), min(1.0, max(high, rate))


def clustered_wilson(clusters: Collection[tuple[int, int]]) -> tuple[float, float]:
    """From each cluster's successes and trials, which are worth less the more alike they are.

    This is Wilson's interval at the effective sample size, after Korn and Graubard (1998).
    """
    total = sum(trials for _, trials in clusters)
    rate = sum(successes for successes, _ in clusters) / total
    if not (freedom := len(clusters) - 1):
        return wilson(rate, total)  # It is about that one cluster, whose trials are independent.
    # The design effect if each cluster's trials always agree. It stands where none can be measured.
    effect = sum(trials**2 for _, trials in clusters) / total
    if 0 < rate < 1:
        spread = sum((successes - rate * trials) ** 2 for successes, trials in clusters)
        measured = spread / (total * rate * (1 - rate)) * len(clusters) / freedom
        # Few clusters measure it badly. This is Student's t over z, by the first terms of a series.
        doubt = 1 + 1.21 / freedom + 1.44 / freedom**2
        effect = min(effect, max(1, measured) * doubt**2)
    return wilson(rate, total / effect)
