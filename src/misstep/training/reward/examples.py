"""From labelled runs to the examples that a model reads, on each side of a split by task."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from misstep.core import jsonio
from misstep.core.errors import MisstepError
from misstep.core.labels import Label, Neutral
from misstep.core.trajectory import Trajectory
from misstep.judges.prm.trained import Encoded, Encoder
from misstep.labelling.records import LABELLED_BY, Maker, labelled_by
from misstep.masking import Masker
from misstep.readers.scan import OnSkip, Skipped
from misstep.training.reward.record import Part, Settings
from misstep.training.sources import Sources, ids_alone
from misstep.training.splits import is_held_out, split_tasks


class Labelled(NamedTuple):
    run: Trajectory
    task: str
    labels: dict[int, Label]


class Example(NamedTuple):
    encoded: Encoded
    label: Label
    task: str
    step: int


def labelled_runs(sources: Sources, by: Maker | None, on_skip: OnSkip) -> list[Trajectory]:
    """The runs to train on. An unlabelled one keeps its ids, since it may be another's parent."""
    runs: dict[str, Trajectory] = {}
    unlabelled: list[Trajectory] = []
    for run, labels in sources:
        faults = {
            "its judge left it unscored": labels.unscored,
            "its labels are about other messages": not labels.fit(run),
            "an earlier run has the same id": bool(labels.steps) and run.record_id in runs,
        }
        if cause := next((cause for cause, applies in faults.items() if applies), None):
            on_skip(Skipped(run.record_id, cause))
        elif labels.steps:
            meta = {LABELLED_BY: labels.by or by, "split_task": run.meta.get("split_task")}
            runs[run.record_id] = replace(run, step_labels=labels.steps, meta=meta)
        else:
            unlabelled.append(ids_alone(run))
    if not runs:
        raise MisstepError(
            f"no run in {', '.join(sources.inputs)} has step labels to use. Give --labels or "
            "--verdicts with the same ids, or label the runs in `misstep review`."
        )
    if unlabelled:
        sources.notes.append(f"runs left out because they have no step labels: {len(unlabelled):,}")
    return [*sources.relatives, *unlabelled, *runs.values()]


def usual_neutral(runs: Sequence[Trajectory]) -> Neutral:
    """Three-way for agents. Two-way for maths, where a step that is not wrong is right."""
    only_steps = all(len(run.steps) == len(run.messages) - 1 for run in runs if run.messages)
    calls_tools = any(message.tool_calls for run in runs for message in run.messages)
    return Neutral.GOOD if only_steps and not calls_tools else Neutral.KEEP


def split(runs: Sequence[Trajectory], settings: Settings) -> tuple[list[Labelled], list[Labelled]]:
    """The runs to train on and those to test on. Each has a label to learn."""
    tasks = split_tasks(runs)
    train: list[Labelled] = []
    test: list[Labelled] = []
    for run in runs:
        task = str(run.meta.get("split_task") or tasks[run.record_id])
        given = run.step_labels or {}
        applied = {step: settings.neutral.applied(given.get(step)) for step in run.steps}
        if labels := {step: label for step, label in applied.items() if label is not None}:
            side = test if is_held_out(task, settings.test_share, settings.seed) else train
            side.append(Labelled(run, task, labels))
    _check_classes(train, test)
    return train, test


def summary(side: Sequence[Labelled]) -> Part:
    steps = Counter(label for each in side for label in each.labels.values())
    makers = Counter(labelled_by(each.run) or "unstated" for each in side)
    return Part(
        tasks=sorted({each.task for each in side}),
        runs=len(side),
        steps=dict(sorted(steps.items())),
        labelled_by=dict(sorted(makers.items())),
    )


def encoded(side: Sequence[Labelled], encoder: Encoder, masker: Masker) -> list[Example]:
    """Blinded and masked, as a judge gets them."""
    return [
        Example(encoder.encode(window), labels[step], task, step)
        for run, task, labels in side
        for step, window in encoder.windows(masker.run(run.for_judge()), labels)
    ]


def digest(*sides: Sequence[Example]) -> str:
    found = hashlib.sha256()
    for number, side in enumerate(sides):
        for each in side:
            found.update(
                jsonio.dumps([number, each.task, each.step, each.label, list(each.encoded.tokens)])
            )
    return found.hexdigest()


def _check_classes(train: Sequence[Labelled], test: Sequence[Labelled]) -> None:
    found = {label for each in train for label in each.labels.values()}
    if -1 not in found or len(found) < 2:
        lacking = "no step" if not found else "only errors" if -1 in found else "no error (-1)"
        advice = "Label more runs" + (", or lower --test-share." if test else ".")
        raise MisstepError(f"the training tasks have {lacking} to learn from. {advice}")
