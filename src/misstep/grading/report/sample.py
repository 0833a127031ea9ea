"""Which runs a page holds when it has no room for all."""

from collections import Counter
from collections.abc import Hashable

from misstep.core.trajectory import Trajectory
from misstep.core.verdict import Verdict
from misstep.metrics.origins import find_origins
from misstep.metrics.summary import position_bin, state_of

EXAMPLES = 20
"""The first runs of each sort come before all others, so that no filter is left empty."""

# How full the page may be for a run to get in. The worse the run, the more room is kept for it.
_FOR_ANY = 0.5
_FOR_UNCLEAR = 0.6
_FOR_ERRORS = 0.8
_FOR_IRREVERSIBLE = 0.95


class Sample:
    """Decides on each run as it comes, so that a page can be made while the judging goes on."""

    def __init__(self) -> None:
        self.opening = 0
        """How many runs were taken before any was left out."""
        self._has_gaps = False
        self._taken: Counter[Hashable] = Counter()

    def wants(self, verdict: Verdict, run: Trajectory, fullness: float) -> bool:
        if not _FOR_ANY <= fullness < 1:
            return fullness < 1
        if any(self._taken[sort] < EXAMPLES for sort in _sorts(verdict, run)):
            return True
        if origins := find_origins(verdict, run):
            irreversible = any(origin.irreversible for origin in origins)
            return fullness < (_FOR_IRREVERSIBLE if irreversible else _FOR_ERRORS)
        return state_of(run, verdict) != "clean" and fullness < _FOR_UNCLEAR

    def takes(self, verdict: Verdict, run: Trajectory, fullness: float) -> bool:
        if not self.wants(verdict, run, fullness):
            self._has_gaps = True
            return False
        self.opening += not self._has_gaps
        self._taken.update(_sorts(verdict, run))
        return True


def _sorts(verdict: Verdict, run: Trajectory) -> set[Hashable]:
    """One for each of the page's filters that would list the run."""
    origins = find_origins(verdict, run)
    irreversible = any(origin.irreversible for origin in origins)
    return {
        (state_of(run, verdict), irreversible, run.final_label),
        *(origin.kind for origin in origins),
        *(position_bin(first.step, run.steps) for first in origins[:1]),
    }
