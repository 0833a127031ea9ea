"""The Python API. It mirrors the commands."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from misstep.core import jsonio
from misstep.core.concurrency import run_blocking
from misstep.core.errors import CostLimitError, RecordError
from misstep.core.trajectory import Trajectory
from misstep.core.verdict import Verdict
from misstep.grading.folder import NOT_REACHED, REPORT, RunFolder
from misstep.grading.grading import finish_folder, judge_all
from misstep.grading.report.html import ReportDraft, write_report
from misstep.grading.settings import RunSettings
from misstep.judges.base import DEFAULT_CONCURRENCY, Judge, JudgeOptions
from misstep.judges.registry import load_judge
from misstep.models.meter import Meter
from misstep.readers import Reading, as_trajectories
from misstep.readers.files import StrPath

Runs = Iterable[Trajectory | dict[str, Any] | list[Any]]
Verdicts = StrPath | Iterable[Verdict]


def read(*paths: StrPath, format: str | None = None, strict: bool = False) -> Iterator[Trajectory]:
    """Stream the runs in files or folders, detecting their format.

    A bad record is skipped with a warning that gives its file, line and cause. With `strict` it
    raises `MisstepError` instead, as a missing path or an input with no readable run always does.
    """

    def refuse(skipped: object) -> None:
        raise RecordError(str(skipped))

    return iter(Reading(paths, format, refuse if strict else _warn_of))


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
) -> list[Verdict]:
    """Label every step of every run, and return a verdict for each run, in order.

    A run is a `Trajectory`, a record in any format that `read` takes, or a list of messages.
    `judge` is a SPEC, or your own function. With `out`, the work is stored in that run folder as
    it arrives, and resumed from it. The other keywords are the flags of `misstep grade`.
    It can be called inside a running event loop.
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
) -> list[Verdict]:
    """`grade`, to be awaited."""
    judge_options = JudgeOptions.from_keywords(options)
    loaded = load_judge(judge, judge_options, Meter(max_cost))
    runs = as_trajectories(trajectories)
    if out is None:
        return await _grade_in_memory(list(runs), loaded, concurrency, reference)
    with RunFolder.locked(Path(out), judge_options.mask) as folder:
        folder.load(runs, RunSettings.of(loaded, judge_options, reference=reference), fresh=fresh)
        if report:
            folder.expect(ReportDraft)
        try:
            await finish_folder(folder, loaded, concurrency)
        except CostLimitError as error:
            warnings.warn(str(error), stacklevel=2)
        if report:
            write_report(folder, folder.path / REPORT)
        return list(folder.verdicts())


async def _grade_in_memory(
    runs: list[Trajectory], judge: Judge, concurrency: int, reference: bool
) -> list[Verdict]:
    verdicts = [Verdict.unscored(NOT_REACHED).about(run, judge.name) for run in runs]
    try:
        await judge_all(
            enumerate(runs),
            judge,
            verdicts.__setitem__,
            concurrency=concurrency,
            reference=reference,
        )
    except CostLimitError as error:
        warnings.warn(str(error), stacklevel=3)
    return verdicts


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
    inputs = Inputs(verdicts, given, random_only, on_skip=_warn_of)
    try:
        card = scoring.score(inputs, options).card
    finally:
        # Raised here, so that they point at the caller's line.
        for warning in inputs.warnings:
            warnings.warn(warning, stacklevel=2)
    return dict(jsonio.loads(jsonio.dumps(card)))


def _warn_of(skipped: object) -> None:
    warnings.warn(f"skipped {skipped}", stacklevel=2)
