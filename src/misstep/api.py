"""The Python API. It mirrors the commands."""

import dataclasses
import os
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from misstep.core import jsonio
from misstep.core.concurrency import run_blocking
from misstep.core.errors import CostLimitError, RecordError
from misstep.core.skips import SkipTeller
from misstep.core.trajectory import Trajectory
from misstep.core.verdict import Verdict
from misstep.grading import job as grading
from misstep.grading.gates import GateResult
from misstep.judges.base import DEFAULT_CONCURRENCY, JudgeOptions
from misstep.judges.rules import rulebook_from
from misstep.metrics.pass_rates import PassRateSummary
from misstep.models.meter import Meter
from misstep.pages.pass_rates import pass_rate_notes
from misstep.readers import Reading, as_trajectories
from misstep.readers.files import StrPath
from misstep.readers.selection import Selection

Runs = Iterable[Trajectory | dict[str, Any] | list[Any]]
Verdicts = StrPath | Iterable[Verdict]

_PATHS = ("junit", "markdown", "write_requests")
_SWITCHES = ("dry_run", "batch", "ray", "ray_workers")


class GradeResult(list[Verdict]):
    """What `grade` returns: a verdict for each run, in order. A dry run has none."""

    estimate: grading.Estimate | None = None
    """With `dry_run`: `runs`, `calls`, `cached_calls`, `input_tokens`, `output_tokens`, `cost`."""
    gates: Sequence[GateResult] = ()
    """For each gate in `fail_on`, its `name`, whether it `passed`, and the `reason`."""
    waiting: int = 0
    """How many runs are unscored only until a batch's replies are in."""
    outcomes: PassRateSummary | None = None
    """The runs' own `pass_rate`, with its `interval`, `pass_hat_k`, `flaky_tasks`, `breakdowns`."""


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
        teller = SkipTeller(_warn)
        reading = Reading(paths, format, _refuse if strict else teller)

        def runs() -> Generator[Trajectory]:
            try:
                yield from reading
            finally:
                teller.finish()
            for line in reading.trials.troubles.lines():
                _warn(line)

        self._runs = runs()
        self.close = self._runs.close
        names = [os.fspath(path) for path in paths]
        self.input = grading.Input(self, names, format, reading.skipped, reading=reading)

    def __next__(self) -> Trajectory:
        return next(self._runs)


def grade(
    trajectories: Runs,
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

    A run is a `Trajectory`, a record in any format that `read` takes, or a list of messages.
    `judge` is a SPEC, or your own function. With `out`, the work is stored in that run folder as
    it arrives, and resumed from it. Every other flag of `misstep grade` is a keyword too, such as
    `outcomes`, `rules`, `where`, `dry_run`, `fail_on` or `batch`. A failed gate does not raise: see
    the result's `gates`. It can be called inside a running event loop.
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
    trajectories: Runs,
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
    source = trajectories.input if isinstance(trajectories, _Stream) else grading.Input(())
    source = source._replace(runs=as_trajectories(trajectories, format))
    flags = {name: options.pop(name) for name in _SWITCHES if name in options}
    paths = {name: options.pop(name, None) for name in _PATHS} | {"out": out}
    flags |= {name: Path(path) for name, path in paths.items() if path is not None}
    chosen = {each.name: options.pop(each.name, None) for each in dataclasses.fields(Selection)}
    job = grading.Job(
        selection=Selection(**{name: value for name, value in chosen.items() if value is not None}),
        rulebook=rulebook_from(options.pop("rules", None), options.pop("rule", None)),
        judge=judge,
        report=report,
        fresh=fresh,
        reference=reference,
        concurrency=concurrency,
        max_cost=max_cost,
        fail_on=_listed(options.pop("fail_on", None)),
        by=_listed(options.pop("by", None)),
        read_replies=list(map(Path, _listed(options.pop("read_replies", None)))),
        options=JudgeOptions.from_keywords(options),
        **flags,
    )
    outcome = await grading.grade(source, job, _Warnings())
    if outcome.not_redone and not outcome.waiting:
        old = f"{outcome.not_redone:,} earlier verdicts stay, as nothing has replaced them."
        warnings.warn(old, stacklevel=2)
    for note in pass_rate_notes(outcome.summary.outcomes):
        warnings.warn(note, stacklevel=2)
    result = GradeResult(outcome.verdicts)
    result.estimate, result.gates, result.waiting = outcome.estimate, outcome.gates, outcome.waiting
    result.outcomes = None if outcome.estimate else outcome.summary.outcomes
    return result


def _listed(given: Any) -> list[Any]:
    return [given] if isinstance(given, str | os.PathLike) else list(given or ())


class _Warnings:
    """A job's `Listener`. Python hears only of what costs money or changes a figure."""

    def note(self, text: str) -> None:
        pass

    def warn(self, text: str) -> None:
        warnings.warn(text, stacklevel=2)

    @contextmanager
    def judging(self, graded: object, meter: Meter) -> Iterator[Callable[[bool], None]]:
        try:
            yield lambda failed: None
        except CostLimitError as error:
            self.warn(str(error))


def score(
    verdicts: Verdicts | Sequence[StrPath] | Mapping[str, Verdicts],
    labels: StrPath | Iterable[Trajectory],
    *,
    only_predicted: bool = False,
    random_only: bool = False,
    threshold: float | None = None,
    tune_on: str | None = None,
    seed: int = 0,
) -> dict[str, Any]:
    """Measure judges against labels, and return what `misstep score --json` prints.

    `verdicts` is a path, a list of paths, what `grade` returned, or a dict of those by the judge's
    name. `labels` is a path, such as a review folder, or labelled runs.
    """
    from misstep.evaluation import scoring
    from misstep.evaluation.inputs import Inputs, ScoreOptions
    from misstep.labelling.truth import truth_of

    options = ScoreOptions(
        only_predicted=only_predicted, threshold=threshold, tune_on=tune_on, seed=seed
    )
    given = [labels] if isinstance(labels, str | os.PathLike) else truth_of(as_trajectories(labels))
    teller = SkipTeller(_warn)
    inputs = Inputs(verdicts, given, random_only, on_skip=teller)
    try:
        card = scoring.score(inputs, options).card
    finally:
        teller.finish()
        # Raised here, so that they point at the caller's line.
        for warning in inputs.warnings:
            warnings.warn(warning, stacklevel=2)
    return dict(jsonio.loads(jsonio.dumps(card)))


def _warn(text: str) -> None:
    warnings.warn(text, stacklevel=2)


def _refuse(skipped: object) -> None:
    raise RecordError(str(skipped))
