"""Runs with their labels, from logs, run folders, review folders or recorded verdicts."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from msgspec import Struct

from misstep.core.errors import MisstepError
from misstep.core.labels import Label
from misstep.core.trajectory import Trajectory
from misstep.core.verdict import Verdict
from misstep.grading.settings import is_run_folder
from misstep.labelling.records import Maker, labelled_by, labelled_digest, provenance, run_digest
from misstep.labelling.sources import graded_runs
from misstep.labelling.store import ReviewStore
from misstep.labelling.truth import Truth, judged_digests, read_truth, review_folder
from misstep.readers import Reading
from misstep.readers.predictions import Recorded
from misstep.readers.scan import OnSkip


class Labels(Struct, kw_only=True):
    steps: dict[int, Label] = {}
    outcome: Label | None = None
    by: Maker | None = None
    judge: str = ""
    unscored: bool = False
    disputed: list[int] = []
    digest: str | None = None
    """Of the text that was labelled, where that is known."""

    @classmethod
    def in_run(cls, run: Trajectory) -> Self:
        review, judge = provenance(run), run.meta.get("judge")
        by = labelled_by(run)
        return cls(
            steps=run.step_labels or {},
            outcome=run.final_label,
            by=by,
            judge=judge if by == "model" and isinstance(judge, str) else "",
            unscored=by == "model" and run.meta.get("status") == "unscored",
            disputed=review.disputed_steps if review else [],
        )

    @classmethod
    def in_verdict(cls, verdict: Verdict | None, judge: str = "") -> Self:
        if verdict is None or verdict.status == "unscored":
            return cls(unscored=True)
        judge = verdict.judge or judge
        return cls(steps=verdict.step_labels, outcome=verdict.final_label, by="model", judge=judge)

    def fit(self, run: Trajectory) -> bool:
        same_text = self.digest is None or self.digest == run_digest(run)
        return same_text and self.steps.keys() <= set(run.steps)


@dataclass
class Sources:
    """`judge` or `truth`, if given, replaces the labels that come with the inputs."""

    inputs: Sequence[str]
    format: str | None = None
    judge: Recorded | None = None
    truth: Truth | None = None
    on_skip: OnSkip | None = None
    notes: list[str] = field(default_factory=list)
    relatives: list[Trajectory] = field(default_factory=list)
    """Runs that are not exported, but may be the parent of one that is."""

    def __iter__(self) -> Iterator[tuple[Trajectory, Labels]]:
        digests = judged_digests(self.judge, self.judge.verdicts) if self.judge else {}
        for run, labels in self._with_own_labels():
            if self.judge:
                labels = Labels.in_verdict(self.judge.verdicts.get(run.record_id), self.judge.name)
                labels.digest = digests.get(run.record_id)
            elif self.truth and (labelled := self.truth.runs.get(run.record_id)):
                labels = Labels.in_run(labelled)
                labels.digest = labelled_digest(labelled)
            elif self.truth:
                labels = Labels()
            yield run, labels

    def _with_own_labels(self) -> Iterator[tuple[Trajectory, Labels]]:
        logs = []
        for given in self.inputs:
            path, review = Path(given), review_folder(given)
            if review and not ((self.judge or self.truth) and is_run_folder(path)):
                yield from self._reviewed(review)
            elif is_run_folder(path):
                yield from ((run, Labels.in_verdict(said)) for run, said in graded_runs(path))
            else:
                logs.append(given)
        if logs:
            reading = Reading(logs, self.format, self.on_skip)
            yield from ((run, Labels.in_run(run)) for run in reading)
            self.notes += reading.notes()

    def _reviewed(self, folder: Path) -> Iterator[tuple[Trajectory, Labels]]:
        hint = f"To use its judge's labels, add --verdicts {folder}"
        try:
            # A dispute costs its own step alone, so no run is dropped for one.
            truth = read_truth([folder], self.on_skip, need="outcome")
        except MisstepError as error:
            raise MisstepError(f"{error} {hint}") if is_run_folder(folder) else error from None
        self.notes += truth.left_out()
        if is_run_folder(folder):
            self.notes.append(f"{folder} holds a review, whose labels are used. {hint}")
        if any(run.parent_id for run in truth.runs.values()):
            self._find_relatives(folder)
        for run in truth.runs.values():
            if run.messages:
                yield run, Labels.in_run(run)

    def _find_relatives(self, folder: Path) -> None:
        with ReviewStore.open(folder) as store:
            source = store.source()
        # The logs may have moved since.
        with suppress(MisstepError):
            self.relatives += (ids_alone(run) for run, _ in source.runs()) if source else ()


def ids_alone(run: Trajectory) -> Trajectory:
    names = ("record_id", "task_id", "parent_id", "dataset", "query_index")
    return Trajectory(messages=[], **{name: getattr(run, name) for name in names})
