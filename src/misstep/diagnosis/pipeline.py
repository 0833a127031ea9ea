"""The one function that diagnoses. `misstep diagnose` and `misstep.diagnose` call it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple

from misstep.core.concurrency import run_blocking
from misstep.core.errors import DeferredError, MisstepError
from misstep.core.trajectory import Trajectory
from misstep.core.verdict import Verdict
from misstep.diagnosis.folder import write_folder
from misstep.diagnosis.job import Diagnosed, Graded, Options, diagnosed
from misstep.diagnosis.model import as_diagnosing, explain, name_patterns
from misstep.diagnosis.records import Naming, StoredPatterns
from misstep.grading.job import Job, Listener, Outcome
from misstep.grading.settings import check_masking, is_run_folder
from misstep.labelling.sources import graded_runs
from misstep.masking import Masker
from misstep.models.meter import Meter
from misstep.pages.pass_rates import pass_rate_notes
from misstep.readers import Reading
from misstep.readers.scan import OnSkip
from misstep.readers.selection import SINCE_NEEDS_FILES

NEED_A_MODEL = ("judge_all", "patterns", "dry_run", "batch", "write_requests", "read_replies")
"""The flags that mean nothing without `--judge`."""


class Cases(NamedTuple):
    graded: Iterable[Graded]
    reading: Reading | None = None
    """Of those that come from logs."""


@dataclass
class Done:
    found: Diagnosed
    answers: Outcome | None = None
    """Of asking the model about the failures."""
    naming: Literal["done", "partial", "waiting"] = "done"
    naming_calls: int = 0
    written: dict[str, Path] = field(default_factory=dict)

    @property
    def waiting(self) -> int:
        """How many replies are still to come, counting those for the patterns as one."""
        return (self.answers.waiting if self.answers else 0) + (self.naming == "waiting")

    @property
    def is_whole(self) -> bool:
        return self.naming == "done" and not (self.answers and self.answers.summary.unscored)


def read_cases(
    inputs: Sequence[str],
    format: str | None,
    job: Job,
    on_skip: OnSkip,
    note: Callable[[str], None],
) -> Cases:
    """The runs in run folders, with their verdicts, and then those in logs."""
    folders = [Path(given) for given in inputs if is_run_folder(Path(given))]
    logs = [given for given in inputs if Path(given) not in folders]
    reading = Reading(logs, format, on_skip) if logs else None
    if folders and job.selection.since is not None:
        raise MisstepError(SINCE_NEEDS_FILES)
    for folder in folders:
        check_masking(folder, Masker(job.options.mask))

    def graded() -> Iterator[Graded]:
        for folder in folders:
            yield from graded_runs(folder)
        if reading:
            yield from ((run, None) for run in reading)
            for text in reading.notes():
                note(text)

    return Cases(graded(), reading)


def named_in(stored: StoredPatterns, where: object) -> Naming:
    if not (stored.naming and stored.naming.named):
        raise MisstepError(f"no model named patterns in {where}: diagnose it with --judge first")
    return stored.naming


@contextmanager
def diagnose(
    cases: Cases, job: Job, listener: Listener, *, judge_all: bool, reuse: Naming | None
) -> Iterator[Done]:
    """`job.judge` may be None. Nothing is written for a dry run, or while replies are to come."""
    job = replace(job, meter=job.meter or Meter(job.max_cost))
    asking = as_diagnosing(job) if job.judge else None
    options = Options(job.options, job.by, listener.warn, job.rulebook)
    with diagnosed(_chosen(cases, job, listener), options) as found:
        done = Done(found)
        if asking:
            run_blocking(_ask_model(done, asking, listener, judge_all, reuse))
        if not (done.waiting or job.dry_run):
            if job.out:
                done.written = write_folder(
                    found, job.out, report=job.report, markdown=job.markdown
                )
            for text in pass_rate_notes(found.summary.pass_rates):
                listener.warn(text)
        yield done


def _chosen(cases: Cases, job: Job, listener: Listener) -> Iterator[Graded]:
    verdicts: dict[str, Verdict] = {}

    def runs() -> Iterator[Trajectory]:
        for run, verdict in cases.graded:
            # The built-in judge is asked again, which is free and keeps memory flat.
            if verdict and (
                verdict.judge != "builtin" or any(each.rule for each in verdict.steps.values())
            ):
                verdicts[run.record_id] = verdict
            yield run

    chosen = job.selection.apply(runs(), listener.warn, cases.reading)
    return ((run, verdicts.pop(run.record_id, None)) for run in chosen)


async def _ask_model(
    done: Done, job: Job, listener: Listener, judge_all: bool, reuse: Naming | None
) -> None:
    done.answers = await explain(done.found, job, listener, every_failure=judge_all)
    if done.waiting or job.dry_run or not job.meter:
        return
    calls = job.meter.calls
    try:
        is_named = await name_patterns(done.found, job, listener, reuse)
        done.naming = "done" if is_named else "partial"
    except DeferredError:
        done.naming = "waiting"
    done.naming_calls = job.meter.calls - calls
