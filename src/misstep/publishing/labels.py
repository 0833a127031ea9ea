"""The labels that a folder has to publish: a judge's verdicts, or people's final word."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import Struct

from misstep.core.errors import MisstepError
from misstep.core.trajectory import Trajectory
from misstep.core.verdict import Finding, Verdict
from misstep.grading.folder import read_settings
from misstep.judges.registry import is_chat_model
from misstep.labelling.labelled import first_error_in_dispute, with_final_labels
from misstep.labelling.provenance import provenance
from misstep.labelling.sources import graded_runs, is_run_folder
from misstep.labelling.store import ReviewStore, is_review_folder

Kind = Literal["CODE", "LLM", "HUMAN"]


class LeftOut(Struct):
    unscored_runs: int = 0
    steps_without_span: int = 0
    unfinished_runs: int = 0
    changed_runs: int = 0
    disputed_steps: int = 0
    disputed_outcomes: int = 0

    def notes(self) -> list[str]:
        counts = {
            "Runs with no verdict": self.unscored_runs,
            "Steps with no span that this service could know": self.steps_without_span,
            "Runs that no person has finished": self.unfinished_runs,
            "Runs whose messages are not those that were labelled": self.changed_runs,
            "Steps in dispute": self.disputed_steps,
            "Outcomes in dispute": self.disputed_outcomes,
        }
        return [f"{what}: {count:,}." for what, count in counts.items() if count]


class Labelled(NamedTuple):
    run: Trajectory
    verdict: Verdict
    first_error_is_known: bool = True


class Labels(NamedTuple):
    name: str
    """Whose they are."""
    kind: Kind | None
    """None for a user's own judge, which may or may not ask a model."""
    runs: Iterator[Labelled]
    left_out: LeftOut
    """Counted as `runs` is read."""


def open_labels(folder: Path, *, people: bool) -> Labels:
    """A run folder that has been reviewed gives its verdicts, unless `people` is set."""
    left_out = LeftOut()
    if not people and is_run_folder(folder) and (settings := read_settings(folder)):
        name = settings.judge + ("+critic" if settings.options.get("critic") else "")
        is_panel = settings.judge.startswith("panel:")
        specs = list(settings.fingerprint.get("members", ())) if is_panel else [settings.judge]
        return Labels(name, _kind(specs), _verdicts(folder, left_out), left_out)
    if not people and not is_review_folder(folder):
        raise MisstepError(
            f"{folder} is neither a run folder nor a review: make one with "
            "`misstep grade TRACES --out DIR` or `misstep review`"
        )
    return Labels("people", "HUMAN", _final_labels(folder, left_out), left_out)


def _kind(specs: list[str]) -> Kind | None:
    if any(is_chat_model(spec) or spec.startswith("prm:") for spec in specs):
        return "LLM"
    return "CODE" if set(specs) == {"builtin"} else None


def _verdicts(folder: Path, left_out: LeftOut) -> Iterator[Labelled]:
    for run, verdict in graded_runs(folder):
        if verdict and verdict.status == "done":
            yield Labelled(run, verdict)
        else:
            left_out.unscored_runs += 1


def _final_labels(folder: Path, left_out: LeftOut) -> Iterator[Labelled]:
    """Unlike a figure, a step's label is still of use when the run's first error is in dispute."""
    with ReviewStore.open(folder) as store:
        changed = {work.run.record_id for work in store.reviewed(outdated=True)}
        for work in store.reviewed():
            changed.discard(work.run.record_id)
            if not (run := with_final_labels(work)) or not (about := provenance(run)):
                left_out.unfinished_runs += 1
                continue
            left_out.disputed_steps += len(about.disputed_steps)
            left_out.disputed_outcomes += about.outcome_disputed
            verdict = Verdict(
                step_labels=run.step_labels or {},
                final_label=run.final_label,
                final_reason=about.note,
                steps={
                    step: Finding(reason=each.note, cause=each.cause)
                    for step, each in about.steps.items()
                },
            )
            yield Labelled(run, verdict, not first_error_in_dispute(work))
        left_out.changed_runs = len(changed)
