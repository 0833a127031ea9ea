"""The one function that grades. `misstep grade`, `misstep bench` and `misstep.grade` call it."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

import msgspec

from misstep.core import jsonio
from misstep.core.errors import MisstepError
from misstep.core.trajectory import Trajectory
from misstep.core.verdict import Verdict
from misstep.grading.executors import WAITING, Answer, Executor, InlineExecutor
from misstep.grading.executors.processes import ProcessExecutor, suits_processes
from misstep.grading.executors.ray.cluster import Cluster
from misstep.grading.folder import REPORT, JobFolder
from misstep.grading.gates import GateResult, parse_gate
from misstep.grading.memory import InMemory
from misstep.grading.outputs import check_outputs
from misstep.grading.report.html import ReportDraft, write_report
from misstep.grading.report.summaries import write_junit, write_markdown
from misstep.grading.settings import (
    SETTINGS,
    VERDICTS,
    JobSettings,
    check_masking,
    is_run_folder,
    used_first_rubric,
)
from misstep.judges.base import DEFAULT_CONCURRENCY, Judge, JudgeOptions
from misstep.judges.registry import is_chat_model, load_judge
from misstep.masking import Masker, Masking
from misstep.metrics.summary import Summary
from misstep.models.meter import Meter
from misstep.pages.rules import rule_notes
from misstep.readers import Reading, Skipped
from misstep.readers.files import is_half_loaded, unfinished_run
from misstep.readers.selection import Selection

if TYPE_CHECKING:
    from misstep.judges.rules.rulebook import Rulebook

Graded = JobFolder | InMemory


class Input(NamedTuple):
    runs: Iterable[Trajectory]
    paths: Sequence[str] = ()
    format: str | None = None
    skipped: list[Skipped] = []  # noqa: RUF012 - only a reading's own list grows
    """It fills as the runs are read."""
    is_on_disk: bool = False
    """Then judging may start before all is read."""
    reading: Reading | None = None


@dataclass(frozen=True, kw_only=True)
class Job:
    """Each field is a flag of `misstep grade` and a keyword of `misstep.grade`."""

    judge: object = "builtin"
    options: JudgeOptions = field(default_factory=JudgeOptions)
    selection: Selection = field(default_factory=Selection)
    rulebook: "Rulebook | None" = None
    """From `rules` and `rule`."""
    out: Path | None = None
    reference: bool = False
    concurrency: int = DEFAULT_CONCURRENCY
    max_cost: float | None = None
    fresh: bool = False
    dry_run: bool = False
    fail_on: Sequence[str] = ()
    by: Sequence[str] = ()
    report: bool = True
    junit: Path | None = None
    markdown: Path | None = None
    batch: bool = False
    write_requests: Path | None = None
    read_replies: Sequence[Path] = ()
    ray: str | None = None
    ray_workers: int | None = None
    stale: Sequence[Path] = ()
    """No flag: the caller's own files, which a new set of verdicts outdates."""
    meter: Meter | None = None
    """No flag: for work in several stages under one cost limit."""


class Estimate(NamedTuple):
    """What judging the runs that have no stored verdict would take."""

    runs: int
    calls: int
    cached_calls: int
    input_tokens: int
    output_tokens: int
    cost: float | None
    """US dollars, or None if a price is unknown."""


@dataclass
class Outcome:
    judge: Judge
    summary: Summary = field(default_factory=Summary)
    verdicts: list[Verdict] = field(default_factory=list)
    runs: Mapping[str, Trajectory] = field(default_factory=dict)
    """By id, unless a folder holds them."""
    written: dict[str, Path] = field(default_factory=dict)
    """The reports, by their titles."""
    gates: list[GateResult] = field(default_factory=list)
    estimate: Estimate | None = None
    waiting: int = 0
    not_redone: int = 0
    """With `fresh`, the runs that keep their old verdict, as judging them again failed."""


class Listener(Protocol):
    """Hears how a job goes."""

    def note(self, text: str) -> None: ...

    def warn(self, text: str) -> None:
        """For what costs money or changes a figure, and so must be heard in Python too."""

    def judging(
        self, graded: Graded, meter: Meter
    ) -> AbstractContextManager[Callable[[bool], None]]:
        """Gives a function that is told whether each run failed. It catches `CostLimitError`."""


async def grade(source: Input, job: Job, listener: Listener, *, collect: bool = True) -> Outcome:
    """Without `collect` the verdicts are left in the folder, so that memory stays flat."""
    own = [job.out / name for name in (VERDICTS, SETTINGS, REPORT)] if job.out else []
    check_job_outputs(source.paths, job, own)
    rules = job.rulebook.rules if job.rulebook else []
    gates = [parse_gate(text, [rule.id for rule in rules]) for text in job.fail_on]
    if job.rulebook:
        options, unchecked = job.rulebook.put_to([job.judge], job.options)
        job = replace(job, options=options)
        if unchecked:
            listener.warn(unchecked)
    job = _with_the_folders_rubric(job, listener)
    source = _selected(source, job.selection, listener)
    meter = job.meter or Meter(job.max_cost)
    judge = load_judge(job.judge, job.options, meter)
    executor = executor_for(judge, job, meter, listener)
    if idle := job.options.idle_with(job.judge):
        listener.note(idle)
    if job.dry_run:
        return Outcome(judge, estimate=_estimate(source, job, judge, meter, listener))

    with _opened(job) as graded, executor.opened(job.out):
        job = replace(job, fresh=job.fresh or executor.resumes_fresh)
        _load(graded, source, job, judge, listener)
        for path in job.stale:
            path.unlink(missing_ok=True)
        with listener.judging(graded, meter) as advance:

            def keep(answers: Mapping[str, Answer]) -> None:
                if isinstance(graded, JobFolder):
                    replaces = job.fresh and any(not a.verdict.error for a in answers.values())
                    graded.note_refusals(meter.refusals, fresh=replaces)
                graded.put(answers)
                for verdict, _ in answers.values():
                    advance(verdict.error not in (None, WAITING))

            async with graded.judging():
                await executor.run(graded.pending, keep)

        summary = graded.summary()
        counts = [summary.rules[rule.id] for rule in rules if rule.breach and summary.rules]
        for text in rule_notes(counts):
            listener.warn(text)
        return Outcome(
            judge,
            summary,
            verdicts=list(graded.verdicts()) if collect else [],
            runs=graded.runs if isinstance(graded, InMemory) else {},
            written={} if executor.waiting else _write_reports(graded, job),
            gates=[gate.check(summary, len(source.skipped)) for gate in gates],
            waiting=executor.waiting,
            not_redone=graded.counts().not_redone,
        )


def report_again(
    path: Path, mask: Masking, junit: Path | None, markdown: Path | None, by: Sequence[str]
) -> tuple[Summary, str, dict[str, Path]]:
    """The reports from what a folder stores, with no judge."""
    check_readable(path, masker := Masker(mask))
    check_outputs([junit, markdown], [path], own=[path / REPORT])
    with JobFolder.locked(path, masker, by) as folder:
        written = _write_reports(folder, Job(out=path, junit=junit, markdown=markdown))
        return folder.summary(), folder.judge, written


def check_readable(path: Path, masker: Masker) -> None:
    if not is_run_folder(path):
        if is_half_loaded(path):
            raise unfinished_run(path)
        raise MisstepError(f"{path} is not a run folder: make one with `misstep grade`")
    check_masking(path, masker)


def _with_the_folders_rubric(job: Job, listener: Listener) -> Job:
    """A better rubric is no reason to pay again unasked, nor to mix two rubrics in one folder."""
    if job.options.rubric or job.options.critic or not (job.out and is_chat_model(job.judge)):
        return job
    if job.fresh or not is_run_folder(job.out) or not used_first_rubric(job.out, str(job.judge)):
        return job
    from misstep.judges.llm.rubric import FIRST_BUILT_IN

    listener.note(
        f"note: {job.out} was graded with the first built-in rubric, and keeps it. For today's, "
        "which quotes its evidence, give another --out or --fresh."
    )
    return replace(job, options=msgspec.structs.replace(job.options, rubric=FIRST_BUILT_IN))


def _selected(source: Input, selection: Selection, listener: Listener) -> Input:
    def note(text: str) -> None:
        listener.note(f"note: {text}")

    tell = note if selection == Selection() else listener.warn
    return source._replace(runs=selection.apply(source.runs, tell, source.reading))


def check_job_outputs(paths: Sequence[str], job: Job, own: Sequence[Path]) -> None:
    named = (*job.read_replies, job.judge, job.options.rubric, job.rulebook and job.rulebook.path)
    inputs = [each for each in named if isinstance(each, str | os.PathLike)]
    outputs = [job.junit, job.markdown, job.write_requests]
    logs = [*paths, *filter(None, [job.selection.outcomes])]
    check_outputs(outputs, [*inputs, *logs], own=[*own, *job.stale], logs=logs)


def executor_for(judge: Judge, job: Job, meter: Meter, listener: Listener) -> Executor:
    how = (judge, job.concurrency, job.reference)
    cluster = Cluster.named(job.ray, job.ray_workers)
    if job.batch or job.write_requests or job.read_replies:
        from misstep.grading.executors.batch.executor import BatchExecutor, Route

        if cluster:
            raise MisstepError(
                "a batch does the model's work, so --ray has none to spread: leave it out"
            )
        route = Route(job.batch, job.write_requests, job.read_replies)
        return BatchExecutor(*how, route, job.max_cost, job.fresh, listener.note)
    if cluster:
        from misstep.grading.executors.ray.executor import RayExecutor

        return RayExecutor(*how, cluster, job.judge, job.options, meter)
    if job.out and suits_processes(judge, job.options, meter, job.concurrency):
        return ProcessExecutor(*how, job.options, meter)
    return InlineExecutor(*how)


def _opened(job: Job) -> AbstractContextManager[Graded]:
    masker = Masker(job.options.mask)
    if job.out:
        return JobFolder.locked(job.out, masker, job.by)
    return nullcontext(InMemory(masker, job.by))


def _load(graded: Graded, source: Input, job: Job, judge: Judge, listener: Listener) -> None:
    settings = JobSettings.of(
        judge,
        job.options,
        reference=job.reference,
        inputs=list(source.paths),
        inputs_from=_way_back(job.out),
        input_format=source.format,
        skipped=source.skipped,
        rules=str(job.rulebook.path) if job.rulebook and job.rulebook.path else msgspec.UNSET,
    )
    ruled = partial(job.rulebook.applied, masker=Masker(job.options.mask)) if job.rulebook else None
    if isinstance(graded, InMemory):
        graded.load(source.runs, settings, ruled)
        return
    last_judge = graded.judge
    if job.report:
        graded.expect(ReportDraft)
    overlap = source.is_on_disk
    outdated = graded.load(
        source.runs, judge, settings, fresh=job.fresh, overlap=overlap, ruled=ruled
    )
    if outdated and last_judge != judge.name:
        listener.note(
            f"note: {job.out} was last graded by {last_judge}. Those verdicts are set aside, and "
            "come back if that judge is used again."
        )
    elif outdated and not job.fresh:
        text = (
            f"{outdated:,} stored {'verdict is' if outdated == 1 else 'verdicts are'} outdated, "
            "as the judge, its settings, its rubric or the run has changed. Outdated verdicts are "
            f"set aside in {job.out}, and those runs are judged again."
        )
        if judge.traits.costs_money:
            listener.warn(text)
        else:
            listener.note(f"note: {text}")
    total, done, _ = graded.counts()
    if done:
        listener.note(f"{done:,} of {total:,} runs already have a verdict in {job.out}.")


def _way_back(folder: Path | None) -> str:
    """To the working folder. It is relative, so that it still holds if the project is moved."""
    try:
        return os.path.relpath(Path.cwd(), (folder or Path()).resolve())
    except ValueError:  # They are on different drives.
        return str(Path.cwd())


def _estimate(source: Input, job: Job, judge: Judge, meter: Meter, listener: Listener) -> Estimate:
    def estimate(runs: Iterable[Trajectory]) -> Estimate:
        count = 0
        for run in runs:
            count += 1
            judge.estimate(judge.shown(run.for_judge(reference=job.reference)))
        cost = None if judge.traits.costs_money is None and not meter.calls else meter.cost
        tokens = (meter.input_tokens, meter.output_tokens)
        return Estimate(count, meter.calls, meter.cached_calls, *tokens, cost)

    if not (job.out and is_run_folder(job.out)):
        return estimate(source.runs)
    with JobFolder.copied(job.out, Masker(job.options.mask)) as folder:
        _load(folder, source, job, judge, listener)
        return estimate(jsonio.decode(run, Trajectory) for _, run in folder.pending())


def _write_reports(graded: Graded, job: Job) -> dict[str, Path]:
    reports = [
        ("Report", job.out / REPORT if job.out and job.report else None, write_report),
        ("JUnit", job.junit, write_junit),
        ("Markdown", job.markdown, write_markdown),
    ]
    for _, path, write in reports:
        if path:
            write(graded, path)
    return {title: path for title, path, _ in reports if path}
