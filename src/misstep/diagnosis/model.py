"""`diagnose --judge`: a model explains failures and names their patterns, by grading's own path."""

import dataclasses
from collections.abc import Iterator
from functools import partial

from msgspec.structs import asdict, replace

from misstep.core import jsonio
from misstep.core.errors import CostLimitError, DeferredError, MisstepError, UnscoredError
from misstep.core.trajectory import Trajectory
from misstep.core.verdict import Verdict
from misstep.diagnosis.folder import PATTERNS, read_patterns
from misstep.diagnosis.job import Diagnosed
from misstep.diagnosis.naming import assign, draw_list, key_of, summary_of
from misstep.diagnosis.records import Diagnosis, Naming
from misstep.grading.errands import run_errand
from misstep.grading.job import Input, Job, Listener, Outcome, grade
from misstep.judges.registry import is_chat_model
from misstep.models.chat import ChatModel
from misstep.readers.selection import Selection

ANSWERS = "model"
"""In a diagnosis's folder, the run folder that holds the model's answers."""

_FEWEST_TO_NAME = 3


def as_diagnosing(job: Job) -> Job:
    if not is_chat_model(job.judge):
        raise MisstepError(f"only a chat model can diagnose, not {job.judge}: try openai:MODEL")
    options = replace(job.options, diagnoses=True, critic=None)
    # The runs are chosen and the rules applied before the model is asked.
    return dataclasses.replace(
        job, options=options, selection=Selection(), rulebook=None, report=False, markdown=None
    )


async def explain(
    found: Diagnosed, job: Job, listener: Listener, *, every_failure: bool
) -> Outcome:
    """Revise the diagnoses by the model's answers. `job.out` is the diagnosis's folder."""
    if not found.has_outcomes:
        raise MisstepError(
            "--judge explains runs that failed, and none has an outcome: give --outcomes"
        )
    asked: list[int] = []

    def runs() -> Iterator[Trajectory]:
        for position, run, diagnosis in found.failures():
            if every_failure or diagnosis.basis in (None, "model"):
                asked.append(position)
                yield _with_findings(run, diagnosis)

    outcome = await grade(Input(runs()), _for_answers(job), listener)
    for position, verdict in zip(asked, outcome.verdicts, strict=not outcome.estimate):
        found.revise(position, partial(_revised, verdict=verdict))
    return outcome


async def name_patterns(
    found: Diagnosed, job: Job, listener: Listener, reuse: Naming | None
) -> bool:
    """Returns whether every failure was assigned. Raises `DeferredError` while replies wait."""
    summaries = sorted({summary_of(each) for each in found.explained_by_model()})
    naming = _starting_point(summaries, job, reuse)
    if not reuse and len(summaries) < _FEWEST_TO_NAME:
        return True

    async def work(model: ChatModel) -> None:
        if naming.named is None:
            naming.named = await draw_list(model, summaries)
        if naming.named:
            await assign(model, naming.named, summaries, naming.assigned, job.concurrency)

    try:
        if naming.named is None or not naming.assigned.keys() >= set(map(key_of, summaries)):
            # `explain` has taken in the replies, those for patterns too.
            await run_errand(
                work, dataclasses.replace(_for_answers(job), read_replies=()), listener
            )
    except DeferredError:
        raise
    except (CostLimitError, UnscoredError) as error:
        listener.warn(f"the model's diagnoses are kept, but are not all in patterns: {error}")
        return False
    finally:
        found.name(naming, lambda diagnosis: naming.assigned.get(key_of(summary_of(diagnosis))))
    return True


def _starting_point(summaries: list[str], job: Job, reuse: Naming | None) -> Naming:
    """What the folder holds is kept if it is of the same list, or was drawn from the same."""
    source = jsonio.digest([job.judge, reuse.named if reuse else summaries])[:16]
    path = job.out and job.out / PATTERNS
    stored = read_patterns(path).naming if path and path.exists() and not job.fresh else None
    if stored and stored.source == source:
        return stored
    return Naming(source, reuse.named if reuse else None)


def _for_answers(job: Job) -> Job:
    return dataclasses.replace(job, out=job.out and job.out / ANSWERS, reference=True)


def _with_findings(run: Trajectory, diagnosis: Diagnosis) -> Trajectory:
    if diagnosis.status == "explained":
        found = f"Message {diagnosis.step}: {diagnosis.reason}"
        run.reference = (run.reference or {}) | {"found_by_simple_checks": found}
    return run


def _revised(so_far: Diagnosis, verdict: Verdict) -> Diagnosis:
    """What a free basis found stands, where the model has nothing better."""
    cause = verdict.diagnosis
    if cause and cause.step is not None:
        kept = {name: getattr(so_far, name) for name in _OF_THE_RUN}
        return Diagnosis(**kept, **asdict(cause), basis="model", judge=verdict.judge)
    if so_far.status == "explained":
        return so_far
    if cause:
        return replace(so_far, reason=cause.reason, judge=verdict.judge)
    return replace(so_far, status="unscored", reason=verdict.error or "", judge=verdict.judge)


_OF_THE_RUN = ("record_id", "task_id", "passing_runs", "passing_run")
