"""A finished run, as reports see it."""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

from misstep.core.trajectory import Trajectory
from misstep.core.verdict import Verdict
from misstep.grading.tallies import T
from misstep.metrics.summary import Summary
from misstep.readers import Skipped


class GradedRun(Protocol):
    @property
    def judge(self) -> str: ...

    @property
    def inputs(self) -> Sequence[str]: ...

    @property
    def skipped(self) -> Sequence[Skipped]: ...

    def verdicts(self) -> Iterator[Verdict]:
        """Streamed in input order, as often as asked."""

    def pairs(self) -> Iterator[tuple[Trajectory, Verdict]]:
        """The same verdicts, each with its run."""

    def tally(self, kind: Callable[[], T]) -> T:
        """One that has been given every pair."""

    def summary(self) -> Summary: ...
