"""Who&When and AgentRx, which ask for the message and the agent that decided a failure."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import msgspec
from msgspec import Struct

from misstep.core import jsonio
from misstep.core.errors import MisstepError, RecordError
from misstep.core.trajectory import Trajectory, speakers
from misstep.core.verdict import Blame
from misstep.diagnosis.folder import write_folder
from misstep.diagnosis.job import Options, diagnosed
from misstep.diagnosis.model import as_diagnosing, explain
from misstep.evaluation.cases import check_subsets
from misstep.grading.job import Input, Job, Listener, Outcome, grade
from misstep.judges.registry import is_chat_model
from misstep.metrics.proportions import wilson
from misstep.pages.tables import Table, with_interval
from misstep.readers import Reading
from misstep.readers.files import find_files
from misstep.readers.scan import Format, Formats, OnSkip, Scan, Skipped
from misstep.readers.shapes import Json

ATTRIBUTION_FORMAT = 1
TOLERANCE = 2
"""Messages. Labellers often differ by a call and its result."""


class Attribution(NamedTuple):
    step: int
    agent: str


class Failure(NamedTuple):
    run: Trajectory
    truth: Attribution


class Accuracy(Struct):
    right: int
    interval: tuple[float, float]
    constant: int
    """How many the best single answer gets right, chosen with the labels in view."""


class SubsetScore(Struct):
    subset: str
    runs: int
    unanswered: int
    """They count as misses."""
    step: Accuracy
    near_step: Accuracy
    agent: Accuracy


class AttributionCard(Struct, kw_only=True):
    """What `misstep bench --json` prints for these benchmarks."""

    format: int = ATTRIBUTION_FORMAT
    benchmark: str
    judge: str
    first_error: bool
    tolerance: int = TOLERANCE
    subsets: list[SubsetScore]


def load_failures(
    name: str,
    data: Path | None,
    on_skip: OnSkip,
    *,
    subsets: Collection[str] = (),
    limit: int | None = None,
    seed: int = 0,
) -> list[Failure]:
    read, repository = BENCHMARKS[name]
    if data is None:
        raise MisstepError(f"{name} is not downloaded: clone {repository}, and give it as --data")
    found = list(read(data, on_skip))
    if not found:
        raise MisstepError(f"{data} holds no labelled run of {name}, as {repository} does")
    check_subsets(subsets, dict.fromkeys(str(each.run.dataset) for each in found), str(data))
    found = [each for each in found if not subsets or each.run.dataset in subsets]
    # A prefix of one seeded order, so that a larger limit extends a smaller one.
    ids = sorted((each.run.record_id for each in found), key=lambda id: jsonio.digest([seed, id]))
    chosen = set(ids[:limit])
    return [each for each in found if each.run.record_id in chosen]


async def measure(
    name: str, failures: Sequence[Failure], job: Job, listener: Listener, first_error: bool
) -> tuple[AttributionCard, Outcome | None]:
    """As `misstep diagnose` would answer. A judge that cannot diagnose gives its first error."""
    runs = {each.run.record_id: each.run for each in failures}
    first_error = first_error or not (is_chat_model(job.judge) or job.judge == "builtin")
    outcome = None
    named: list[tuple[str, int | None, Blame | None]]
    if first_error or (job.dry_run and job.judge == "builtin"):
        outcome = await grade(Input(runs.values()), job, listener)
        named = [(each.record_id, each.first_error, None) for each in outcome.verdicts]
    else:
        cases = ((run, None) for run in runs.values())
        with diagnosed(cases, Options(job.options, warn=listener.warn)) as found:
            if job.judge != "builtin":
                outcome = await explain(found, as_diagnosing(job), listener, every_failure=True)
            if job.out and not (outcome and (outcome.estimate or outcome.waiting)):
                write_folder(found, job.out, report=job.report, markdown=None)
            named = [(each.record_id, each.step, each.blame) for _, each in found.diagnoses()]
    answers = {id: attributed(runs[id], step, blame) for id, step, blame in named}
    card = AttributionCard(
        benchmark=name,
        judge=outcome.judge.name if outcome else "builtin",
        first_error=first_error,
        subsets=score_subsets(failures, answers),
    )
    return card, outcome


def attributed(run: Trajectory, step: int | None, blame: Blame | None) -> Attribution | None:
    """Neither benchmark blames the environment, so the message's own writer answers for it."""
    if step is None:
        return None
    message = run.messages[step]
    if blame == "user" or message.role == "user":
        return Attribution(step, "user")
    is_named = message.role == "assistant" and speakers(run)
    return Attribution(step, (is_named and message.name) or "assistant")


def score_subsets(
    failures: Sequence[Failure], answers: Mapping[str, Attribution | None]
) -> list[SubsetScore]:
    groups = defaultdict(list)
    for each in failures:
        groups[str(each.run.dataset)].append(each)
    if len(groups) > 1:
        groups["all"] = list(failures)
    return [_score(name, own, answers) for name, own in groups.items()]


def attribution_table(card: AttributionCard) -> Table:
    rows = []
    for each in card.subsets:
        measures = (each.step, each.near_step, each.agent)
        ours = (with_interval(one.right / each.runs, one.interval) for one in measures)
        constant = (with_interval(one.constant / each.runs, None) for one in measures)
        rows.append([each.subset, card.judge, f"{each.runs:,}", f"{each.unanswered:,}", *ours])
        rows.append(["", "best constant guess", "", "", *constant])
    asked = "first error" if card.first_error else "decisive step"
    return Table(
        f"{card.benchmark}: the {asked}, % right",
        ["Subset", "Judge", "Runs", "No answer", "Step", f"Within {card.tolerance}", "Agent"],
        rows,
        text_columns=2,
        note="With 95% intervals. A run with no answer is a miss.",
    )


def _score(
    name: str, failures: Sequence[Failure], answers: Mapping[str, Attribution | None]
) -> SubsetScore:
    pairs = [(answers.get(run.record_id), truth) for run, truth in failures]
    steps = range(max(truth.step for _, truth in pairs) + 1)
    guesses = {Attribution(step, "") for step in steps} | {truth for _, truth in pairs}

    def accuracy(agree: Callable[[Attribution, Attribution], bool]) -> Accuracy:
        right = sum(agree(given, truth) for given, truth in pairs if given)
        constant = max(sum(agree(guess, truth) for _, truth in pairs) for guess in guesses)
        return Accuracy(right, wilson(right / len(pairs), len(pairs)), constant)

    return SubsetScore(
        subset=name,
        runs=len(pairs),
        unanswered=sum(given is None for given, _ in pairs),
        step=accuracy(lambda a, b: a.step == b.step),
        near_step=accuracy(lambda a, b: abs(a.step - b.step) <= TOLERANCE),
        agent=accuracy(lambda a, b: a.agent.casefold() == b.agent.casefold()),
    )


def _who_and_when(data: Path, on_skip: OnSkip) -> Iterator[Failure]:
    for run in Reading([data], on_skip=on_skip):
        step, agent = run.meta.get("decisive_step"), run.meta.get("decisive_agent")
        if step is not None and agent:
            run.dataset, run.reference, run.meta = run.meta["half"], None, {}
            yield Failure(run, Attribution(step, agent))


class _Fault(Struct):
    failure_id: int | str
    step_number: int
    """From 1."""
    failed_agent: str


def _root_cause(record: Json) -> tuple[str, Attribution]:
    try:
        faults = msgspec.convert(record["failures"], list[_Fault], strict=False)
    except msgspec.ValidationError as error:
        raise RecordError(f"`failures`: {error}") from None
    root = str(jsonio.dig(record, "root_cause", "failure_id"))
    if not (fault := next((each for each in faults if str(each.failure_id) == root), None)):
        raise RecordError("its `root_cause` names none of its `failures`")
    return str(record["trajectory_id"]), Attribution(fault.step_number - 1, fault.failed_agent)


_LABELS = Format(lambda each: each.keys() >= {"trajectory_id", "failures"}, _root_cause)


def _agentrx(data: Path, on_skip: OnSkip) -> Iterator[Failure]:
    """A label names a tau-bench run by its task, and a Magentic-One run by its file."""
    scan = Scan(Formats((_LABELS,), "a label has `trajectory_id` and `failures`"), on_skip)
    labels = list(scan.read(find_files([data])))
    runs = defaultdict(list)
    for run in Reading([data], on_skip=on_skip) if labels else ():
        is_team = bool(speakers(run))
        run.dataset, run.final_label = "magentic-one" if is_team else "tau-bench", -1
        runs[PurePosixPath(str(run.source)).stem if is_team else run.task_id].append(run)
    for where, (name, truth) in labels:
        if len(own := runs[name]) != 1:
            on_skip(Skipped(where, f"{len(own)} runs are named {name}, and a label needs one"))
        elif not 0 <= truth.step < len(own[0].messages):
            on_skip(Skipped(where, f"its run has no message {truth.step + 1}"))
        else:
            yield Failure(own[0], truth)


BENCHMARKS = {
    "who-and-when": (_who_and_when, "GitHub's ag2ai/Agents_Failure_Attribution"),
    "agentrx": (_agentrx, "GitHub's microsoft/AgentRx"),
}
