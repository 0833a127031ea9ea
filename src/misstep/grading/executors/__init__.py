"""Where the judging is done: here, or in `processes`, on `ray` or in a `batch`.

An executor turns pending runs into verdicts. It stores nothing, and writes no report.
"""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple, Protocol

from misstep.core import jsonio
from misstep.core.concurrency import work_through
from misstep.core.trajectory import Trajectory
from misstep.core.verdict import Verdict
from misstep.grading.executors.batch.ledger import check_all_is_collected
from misstep.judges.base import Judge


class Answer(NamedTuple):
    verdict: Verdict
    request: str | None = None
    """The digest of what the judge was asked, where a store will keep it."""


Run = Trajectory | bytes
"""A stored run stays JSON until it reaches the process that judges it."""
Pending = Callable[[], Iterable[tuple[str, Run]]]
"""Gives the runs that have no verdict yet, each after its key."""
Keep = Callable[[Mapping[str, Answer]], None]

WAITING = "waiting for a reply from a batch"
"""The error of a verdict that is unscored for now, though nothing has failed."""


class Executor(Protocol):
    waiting: int
    """After `run`, how many runs lack a reply that is on its way."""
    resumes_fresh: bool
    """Once opened, whether it goes on with a job that began with `fresh`."""

    def opened(self, folder: Path | None) -> AbstractContextManager[object]:
        """Take what the work needs, or refuse, before the folder is changed."""

    async def run(self, pending: Pending, keep: Keep) -> None:
        """Hand answers to `keep` as they arrive, under their runs' keys."""


class InlineExecutor:
    """In this process. The other executors build on it."""

    waiting = 0
    resumes_fresh = False

    def __init__(self, judge: Judge, concurrency: int, reference: bool = False) -> None:
        self.judge, self.concurrency, self.reference = judge, concurrency, reference

    def opened(self, folder: Path | None) -> AbstractContextManager[object]:
        if folder:
            check_all_is_collected(folder, ())
        return nullcontext()

    async def run(self, pending: Pending, keep: Keep) -> None:
        async def judge_one(item: tuple[str, Run]) -> None:
            key, run = item
            keep({key: await self.answer(run)})

        try:
            await work_through(pending(), judge_one, self.concurrency)
        finally:
            await self.judge.close()

    async def answer(self, run: Run) -> Answer:
        """The judge is shown only what it may see, so no judge has to be trusted to be blind."""
        judge = self.judge
        has_pointer = isinstance(run, bytes) and judge.traits.keyed_on_request
        whole = jsonio.decode(run, Trajectory) if isinstance(run, bytes) else run
        seen = whole.for_judge(reference=self.reference)
        request = judge.request_digest(seen) if has_pointer else None
        return Answer((await self.ask(seen)).about(whole, judge.name), request)

    async def ask(self, seen: Trajectory) -> Verdict:
        return await self.judge.checked_verdict(seen)


class WarningRelay(logging.Handler):
    """Passes a worker's warnings on to the process that it works for."""

    def __init__(self, say: Callable[[str], object]) -> None:
        super().__init__(logging.WARNING)
        self._say = say

    def emit(self, record: logging.LogRecord) -> None:
        self._say(record.getMessage())


@contextmanager
def each_warning_once() -> Iterator[None]:
    """Every worker may have the same one to give."""
    log, said = logging.getLogger("misstep"), set[str]()

    def is_new(record: logging.LogRecord) -> bool:
        before = len(said)
        said.add(record.getMessage())
        return len(said) > before

    log.addFilter(is_new)
    try:
        yield
    finally:
        log.removeFilter(is_new)
