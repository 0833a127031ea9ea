"""`read` and `grade`, and how keywords become a job."""

import dataclasses
import os
import sys
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from traceback import walk_stack
from typing import Any

from misstep.api.notebook import progress
from misstep.api.results import GradeResult
from misstep.core.concurrency import run_blocking
from misstep.core.errors import CostLimitError, RecordError
from misstep.core.skips import SkipTeller
from misstep.core.trajectory import Trajectory
from misstep.grading import job as grading
from misstep.judges.base import DEFAULT_CONCURRENCY, JudgeOptions
from misstep.judges.rules import rulebook_from
from misstep.models.meter import Meter
from misstep.pages.pass_rates import pass_rate_notes
from misstep.readers import Reading, as_trajectories
from misstep.readers.files import StrPath
from misstep.readers.selection import Selection

Runs = Iterable[Trajectory | dict[str, Any] | list[Any]]

_OURS = ("misstep", "asyncio", "contextlib")
_PATHS = ("out", "junit", "markdown", "write_requests")
_AS_GIVEN = (
    *("report", "fresh", "reference", "concurrency", "max_cost"),
    *("dry_run", "batch", "ray", "ray_workers"),
)


def read(*paths: StrPath, format: str | None = None, strict: bool = False) -> Iterator[Trajectory]:
    """Stream the runs in files or folders, detecting their format.

    A bad record is skipped with a warning that gives its file, line and cause; after ten, one
    warning counts the rest. With `strict` it raises `MisstepError` instead, as a missing path or
    an input with no readable run always does.
    """
    return _Stream(paths, format, strict)


class _Stream(Iterator[Trajectory]):
    """It remembers its files and the skipped records, which a report and a gate must count."""

    def __init__(self, paths: Sequence[StrPath], format: str | None, strict: bool) -> None:
        teller = SkipTeller(warn)
        reading = Reading(paths, format, _refuse if strict else teller)

        def runs() -> Generator[Trajectory]:
            try:
                yield from reading
            finally:
                teller.finish()
            for line in reading.trials.troubles.lines():
                warn(line)

        self._runs = runs()
        self.close = self._runs.close
        names = [os.fspath(path) for path in paths]
        self.input = grading.Input(self, names, format, reading.skipped, reading=reading)

    def __next__(self) -> Trajectory:
        return next(self._runs)


def grade(
    trajectories: Runs | StrPath,
    judge: object = "builtin",
    *,
    out: StrPath | None = None,
    report: bool = True,
    fresh: bool = False,
    reference: bool = False,
    concurrency: int = DEFAULT_CONCURRENCY,
    max_cost: float | None = None,
    **options: Any,
) -> GradeResult:
    """Label every step of every run, and return a verdict for each run, in order.

    It can be called inside a running event loop, as in a notebook.

    Args:
        trajectories: The path of logs, or runs. A run is a `Trajectory`, a record in any format
            that `read` takes, or a list of messages.
        judge: A SPEC such as "openai:MODEL", or your own function.
        out: A run folder. The work is stored there as it arrives, and resumed from there.
        report: Whether to write `report.html` in `out`.
        fresh: Judge again what `out` already holds.
        reference: Let the judge see reference answers and hidden scripts.
        concurrency: How many runs are judged at once.
        max_cost: US dollars. The runs that it does not cover come back unscored.
        **options: Any other flag of `misstep grade`, such as `outcomes`, `rules`, `where`,
            `dry_run`, `fail_on` or `batch`. A failed gate does not raise: see the result's `gates`.
    """
    return run_blocking(
        grade_async(
            trajectories,
            judge,
            out=out,
            report=report,
            fresh=fresh,
            reference=reference,
            concurrency=concurrency,
            max_cost=max_cost,
            **options,
        )
    )


async def grade_async(
    trajectories: Runs | StrPath,
    judge: object = "builtin",
    *,
    out: StrPath | None = None,
    report: bool = True,
    fresh: bool = False,
    reference: bool = False,
    concurrency: int = DEFAULT_CONCURRENCY,
    max_cost: float | None = None,
    **options: Any,
) -> GradeResult:
    """`grade`, to be awaited."""
    format = options.pop("format", None)
    if isinstance(trajectories, str | os.PathLike):
        trajectories = read(trajectories, format=format)
    named = {"report": report, "fresh": fresh, "reference": reference, "concurrency": concurrency}
    job = job_from(judge, out=out, max_cost=max_cost, **named, **options)
    outcome = await grading.grade(input_of(trajectories, format), job, Warnings())
    if outcome.not_redone and not outcome.waiting:
        warn(f"{outcome.not_redone:,} earlier verdicts stay, as nothing has replaced them.")
    for note in pass_rate_notes(outcome.summary.outcomes):
        warn(note)
    runs = job.out if job.out and not outcome.estimate else outcome.runs
    result = GradeResult._made(outcome.verdicts, outcome.summary, runs, job.options.mask)
    result.estimate, result.gates, result.waiting = outcome.estimate, outcome.gates, outcome.waiting
    result.outcomes = None if outcome.estimate else outcome.summary.outcomes
    return result


def input_of(runs: Runs, format: str | None) -> grading.Input:
    source = runs.input if isinstance(runs, _Stream) else grading.Input(())
    return source._replace(runs=as_trajectories(runs, format))


def job_from(judge: object, **options: Any) -> grading.Job:
    flags = {name: options.pop(name) for name in _AS_GIVEN if name in options}
    paths = {name: options.pop(name, None) for name in _PATHS}
    flags |= {name: Path(path) for name, path in paths.items() if path is not None}
    chosen = {each.name: options.pop(each.name, None) for each in dataclasses.fields(Selection)}
    return grading.Job(
        selection=Selection(**{name: value for name, value in chosen.items() if value is not None}),
        rulebook=rulebook_from(options.pop("rules", None), options.pop("rule", None)),
        judge=judge,
        fail_on=_listed(options.pop("fail_on", None)),
        by=_listed(options.pop("by", None)),
        read_replies=list(map(Path, _listed(options.pop("read_replies", None)))),
        options=JudgeOptions.from_keywords(options),
        **flags,
    )


def _listed(given: Any) -> list[Any]:
    return [given] if isinstance(given, str | os.PathLike) else list(given or ())


class Warnings:
    """A job's `Listener`. Python hears only of what costs money or changes a figure."""

    def note(self, text: str) -> None:
        pass

    def warn(self, text: str) -> None:
        warn(text)

    @contextmanager
    def judging(self, graded: grading.Graded, meter: Meter) -> Iterator[Callable[[bool], None]]:
        try:
            with progress(graded, meter) as advance:
                yield advance
        except CostLimitError as error:
            self.warn(str(error))


def warn(text: str) -> None:
    """At the caller's own line."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(sys._getframe()))
    inner = takewhile(lambda name: name.partition(".")[0] in _OURS, modules)
    warnings.warn(text, stacklevel=len(list(inner)) + 1)


def _refuse(skipped: object) -> None:
    raise RecordError(str(skipped))
