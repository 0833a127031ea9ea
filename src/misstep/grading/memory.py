"""A job with no folder. Its runs stay the caller's own objects, whatever they hold."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext

from misstep.core.trajectory import Trajectory, with_plain_data
from misstep.core.verdict import Verdict
from misstep.grading.executors import Answer
from misstep.grading.reuse import Ruled
from misstep.grading.settings import JobSettings
from misstep.grading.store import Counts
from misstep.grading.tallies import NOT_REACHED, T
from misstep.masking import Masker
from misstep.metrics.summary import Summary


class InMemory:
    """It has the methods of a `JobFolder` that judging and reports use."""

    is_loaded = True

    def __init__(self, masker: Masker, by: Sequence[str]) -> None:
        self._masker = masker
        self._by = by

    def load(self, runs: Iterable[Trajectory], settings: JobSettings, ruled: Ruled | None) -> None:
        self._ruled = ruled
        self.runs = {run.record_id: run for run in runs}
        self.judge, self.inputs, self.skipped = settings.judge, settings.inputs, settings.skipped
        unscored = Verdict.unscored(NOT_REACHED)
        self._verdicts = {id: unscored.about(run, self.judge) for id, run in self.runs.items()}

    def counts(self) -> Counts:
        done = sum(each.status == "done" for each in self._verdicts.values())
        return Counts(len(self.runs), done, 0)

    def judging(self) -> AbstractAsyncContextManager[None]:
        return nullcontext()

    def pending(self) -> Iterator[tuple[str, Trajectory]]:
        return (item for item in self.runs.items() if self._verdicts[item[0]].status != "done")

    def put(self, answers: Mapping[str, Answer]) -> None:
        for id, (verdict, _) in answers.items():
            self._verdicts[id] = self._ruled(self.runs[id], verdict) if self._ruled else verdict

    def verdicts(self) -> Iterator[Verdict]:
        return iter(self._verdicts.values())

    def pairs(self) -> Iterator[tuple[Trajectory, Verdict]]:
        for id, run in self.runs.items():
            yield self._masker.pair(with_plain_data(run), self._verdicts[id])

    def tally(self, kind: Callable[[], T]) -> T:
        tally = kind()
        for run, verdict in self.pairs():
            tally.add(verdict, run)
        return tally

    def summary(self) -> Summary:
        return self.tally(lambda: Summary(self._by))
