"""`diagnose`, and `load` for what it and `grade` have stored."""

import dataclasses
import os
from collections.abc import Sequence
from copy import copy
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from misstep.api.grading import Runs, Warnings, input_of, job_from, warn
from misstep.api.results import DiagnoseResult, GradeResult
from misstep.core.errors import MisstepError
from misstep.core.skips import SkipTeller
from misstep.core.verdict import Verdict
from misstep.diagnosis import pipeline
from misstep.diagnosis.folder import (
    is_diagnosis,
    own_files,
    read_diagnoses,
    read_patterns,
    stored_patterns,
)
from misstep.grading.job import Job, check_job_outputs, check_readable
from misstep.grading.settings import JobSettings, read_settings
from misstep.grading.tallies import NOT_REACHED
from misstep.labelling.sources import graded_runs
from misstep.masking import Masker, Masking
from misstep.readers.files import StrPath

_ONLY_FOR_GRADE = ("fail_on", "junit", "reference", "rubric", "votes", "critic")


def diagnose(
    runs: StrPath | Sequence[StrPath] | Runs | GradeResult,
    judge: str | None = None,
    *,
    out: StrPath | None = None,
    judge_all: bool = False,
    patterns: StrPath | DiagnoseResult | None = None,
    **options: Any,
) -> DiagnoseResult:
    """Name the decisive step of each failed run, and group the failures into patterns.

    Args:
        runs: Paths of logs or run folders, what `grade` returned, or runs as `grade` takes them.
            Keep the passing runs in, since they explain the failed ones.
        judge: A chat model's SPEC, for the failures that nothing else explains. Without one, no
            model is called.
        out: A folder for the report and the model's answers. Without it nothing is written.
        judge_all: Ask the model about every failure.
        patterns: An earlier diagnosis, or its folder, whose named patterns the model is to use.
        **options: Any other flag of `misstep diagnose`, such as `outcomes`, `rules`, `where` or
            `max_cost`.
    """
    given = options | {"judge_all": judge_all, "patterns": patterns is not None}
    for name in pipeline.NEED_A_MODEL:
        if not judge and given.get(name):
            raise MisstepError(f"`{name}` needs a model: give judge=SPEC")
    if unknown := [name for name in _ONLY_FOR_GRADE if name in options]:
        raise MisstepError(f"`{unknown[0]}` is an option of `grade`, and not of `diagnose`")
    if options.get("markdown") and not out:
        raise MisstepError("`markdown` needs `out`")
    format = options.pop("format", None)
    job, teller = job_from(judge, out=out, **options), SkipTeller(warn)
    if isinstance(runs, GradeResult) and job.options.mask:
        job = _with_patterns(job, runs._mask)
    reuse = None
    if isinstance(patterns, DiagnoseResult):
        reuse = pipeline.named_in(patterns._patterns(), "that diagnosis")
    elif patterns:
        reuse = pipeline.named_in(read_patterns(Path(patterns)), patterns)
    cases = _cases(runs, format, job, teller)
    with pipeline.diagnose(cases, job, Warnings(), judge_all=judge_all, reuse=reuse) as done:
        teller.finish()
        result = DiagnoseResult()
        result.waiting = done.waiting
        result.estimate = done.answers.estimate if done.answers else None
        if not (result.waiting or result.estimate):
            result += (each for _, each in done.found.diagnoses())
            result._stored = stored_patterns(done.found)
            result._runs = {run.record_id: run for run in done.found.failed_runs()}
    return result


def _with_patterns(job: Job, earlier: Masking) -> Job:
    """What grading hid stays hidden."""
    masks = (earlier, job.options.mask)
    patterns = tuple(each for mask in masks if not isinstance(mask, bool) for each in mask)
    return dataclasses.replace(job, options=replace(job.options, mask=patterns or True))


def _cases(runs: Any, format: str | None, job: Job, teller: SkipTeller) -> pipeline.Cases:
    listed = [runs] if isinstance(runs, str | os.PathLike) else runs
    if isinstance(runs, GradeResult):
        # Copies, since `outcomes` and `tools` change a run in place.
        paths, cases = [], pipeline.Cases((copy(run), verdict) for run, verdict in runs._pairs())
    elif isinstance(listed, list | tuple) and listed and isinstance(listed[0], str | os.PathLike):
        paths = [os.fspath(each) for each in listed]
        cases = pipeline.read_cases(paths, format, job, teller, lambda note: None)
    else:
        source = input_of(runs, format)
        paths = list(source.paths)
        cases = pipeline.Cases(((run, None) for run in source.runs), source.reading)
    check_job_outputs(paths, job, own_files(job.out) if job.out else [])
    return cases


def load(folder: StrPath, *, mask: Masking = True) -> GradeResult | DiagnoseResult:
    """What `grade` or `diagnose` returned when it wrote this folder. No judge is called.

    Args:
        folder: The `--out` of either. A run that grading has not reached comes back unscored.
        mask: How secrets are masked in frames and in Jupyter: on, off, or with your own patterns
            too. A folder that was graded with patterns needs them again, as it does not keep them.
    """
    path = Path(folder)
    if path.is_dir() and is_diagnosis(path):
        if mask is not True:
            raise MisstepError("a diagnosis was masked when it was written, and takes no `mask`")
        found = DiagnoseResult(read_diagnoses(path))
        found._stored = read_patterns(path)
        if len(found) != found._stored.failed:
            counts = f"{len(found):,} diagnoses for {found._stored.failed:,} failures"
            raise MisstepError(f"{path} has {counts}: run `diagnose` again")
        return found
    mask = [mask] if isinstance(mask, str) else mask
    check_readable(path, Masker(mask))
    settings = read_settings(path) or JobSettings(judge="")
    if skipped := len(settings.skipped) + settings.unlisted_skips:
        warn(f"records that were skipped as unreadable when {path} was graded: {skipped:,}")
    unreached = Verdict.unscored(NOT_REACHED)
    verdicts = [each or unreached.about(run, settings.judge) for run, each in graded_runs(path)]
    result = GradeResult._made(verdicts, None, path, mask)
    result.outcomes = result._totals.outcomes
    return result
