"""When a harness's score is a pass."""

from collections.abc import Iterable

from misstep.core.labels import Label
from misstep.core.trajectory import Trajectory
from misstep.readers.shapes import as_number

DEFAULT_THRESHOLD = 1.0

# A sum of weights can fall just short of 1.
_ROUNDING = 1e-6


def score_of(run: Trajectory) -> float | None:
    reward = run.meta.get("reward")
    return None if isinstance(reward, bool) else as_number(reward)


def agreed_score(values: Iterable[object]) -> float | None:
    """The score, if all scorers agree on one."""
    distinct = set(map(as_number, values))
    return distinct.pop() if len(distinct) == 1 else None


def score_outcome(score: float | None, threshold: float | None = None) -> Label | None:
    """The default threshold suits only scores from 0 to 1."""
    if score is None or (threshold is None and not 0 <= score <= 1 + _ROUNDING):
        return None
    return 1 if score + _ROUNDING >= (DEFAULT_THRESHOLD if threshold is None else threshold) else -1
