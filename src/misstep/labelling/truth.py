"""What `--labels` means: files of labels and review folders, and what was left out of them."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from msgspec import Struct

from misstep.core.errors import MisstepError
from misstep.core.files import REVIEW_STORE, RUN_VERDICTS
from misstep.core.trajectory import Trajectory
from misstep.core.verdict import Verdict
from misstep.grading.settings import is_run_folder
from misstep.labelling.consensus import first_error_in_dispute, with_final_labels
from misstep.labelling.records import Reviewed, labelled_by, labelled_digest, provenance, run_digest
from misstep.labelling.sources import graded_runs
from misstep.labelling.store import ReviewStore, is_review_folder
from misstep.readers.files import StrPath
from misstep.readers.labels import read_labels
from misstep.readers.predictions import Recorded
from misstep.readers.scan import OnSkip, Skipped

Need = Literal["first_error", "any_error", "outcome"]
"""What must be beyond dispute for a run to be of use."""


class ReviewCounts(Struct, kw_only=True):
    """What became of a review's labels. Each counts runs, unless it names steps or outcomes."""

    disputed_runs: int = 0
    disputed_steps: int = 0
    disputed_outcomes: int = 0
    left_out_disputed: int = 0
    left_out_unfinished: int = 0
    left_out_changed: int = 0
    left_out_not_random: int = 0
    settled: int = 0
    suggested: int = 0
    sampled: dict[str, int] = {}
    """This and the two above count the runs that are used."""


@dataclass
class Truth:
    runs: dict[str, Trajectory] = field(default_factory=dict)
    """By `record_id`."""
    counts: ReviewCounts = field(default_factory=ReviewCounts)
    remarks: list[str] = field(default_factory=list)

    def add(self, key: str, run: Trajectory, work: Reviewed, need: Need = "first_error") -> None:
        """Take a run with its final labels, unless what is needed of them is in dispute."""
        _count_disputes(run, self.counts)
        has_error = -1 in (run.step_labels or {}).values()
        matters = need == "first_error" or (need == "any_error" and not has_error)
        # Dropping only the step would make the run look clean, or wrong later.
        if matters and first_error_in_dispute(work):
            self.counts.left_out_disputed += 1
        else:
            self.runs[key] = run

    def review_counts(self) -> ReviewCounts | None:
        """None if no label came from a review."""
        counts = self.counts
        used = [found for run in self.runs.values() if (found := provenance(run))]
        counts.settled = sum(each.settled for each in used)
        counts.suggested = sum(each.suggested for each in used)
        counts.sampled = dict(Counter(sorted(each.sampled for each in used)))
        return None if counts == ReviewCounts() else counts

    def left_out(self) -> Iterator[str]:
        counts = self.counts
        if counts.disputed_runs:
            yield (
                f"Open disputes are left out (steps: {counts.disputed_steps:,}, outcomes: "
                f"{counts.disputed_outcomes:,}, runs that have one: {counts.disputed_runs:,}). "
                "They are the hard cases, so settle them in `misstep review` before you quote a "
                "figure."
            )
        causes = {
            "their first error is in dispute": counts.left_out_disputed,
            "no person has finished them": counts.left_out_unfinished,
            "their messages are not those that were labelled": counts.left_out_changed,
            "they are not recorded as drawn at random": counts.left_out_not_random,
        }
        yield from (f"Whole runs left out because {why}: {n:,}." for why, n in causes.items() if n)

    def notes(self) -> list[str]:
        """Caveats on these labels."""
        counts = self.review_counts() or self.counts
        cautions = {
            "Runs picked by doubt or disagreement: {:,}. They are harder than most, so these "
            "figures do not stand for all runs: give --random-only.": sum(
                counts.sampled.get(way, 0) for way in ("doubt", "disagreement")
            ),
            "Runs labelled with a judge's suggestions in view, which flatters that judge: "
            "{:,}.": counts.suggested,
            "Runs labelled by a model, not by people: {:,}.": sum(
                labelled_by(run) == "model" for run in self.runs.values()
            ),
        }
        found = (text.format(count) for text, count in cautions.items() if count)
        return [*self.left_out(), *found, *self.remarks]

    def keep_random(self, *, unrecorded: bool = False) -> None:
        """With `unrecorded`, labels that never passed through a review are kept too."""
        before = len(self.runs)
        self.runs = {
            record_id: run
            for record_id, run in self.runs.items()
            if (found.sampled == "random" if (found := provenance(run)) else unrecorded)
        }
        self.counts.left_out_not_random += before - len(self.runs)
        self.require_some("Label some runs from the random queue of `misstep review`.")

    def require_some(self, advice: str) -> None:
        if not self.runs:
            raise MisstepError(" ".join(["no labelled run can be used.", *self.left_out(), advice]))


def review_folder(path: StrPath) -> Path | None:
    """The review that a path names, by its folder or by its database."""
    folder = Path(path).parent if Path(path).name == REVIEW_STORE else Path(path)
    return folder if is_review_folder(folder) else None


def truth_of(runs: Iterable[Trajectory]) -> Truth:
    truth = Truth({run.record_id: run for run in runs})
    for run in truth.runs.values():
        _count_disputes(run, truth.counts)
    return truth


def read_truth(
    paths: Iterable[StrPath], on_skip: OnSkip | None = None, need: Need = "first_error"
) -> Truth:
    """A review folder stands for its review alone, whatever logs or verdicts it also holds."""
    folders = {path: review_folder(path) for path in paths}
    files = [path for path, folder in folders.items() if folder is None]
    given = read_labels(files, on_skip, lambda run: labelled_by(run) == "model") if files else {}
    truth = truth_of(given.values())
    reviews = list(dict.fromkeys(filter(None, folders.values())))
    _add_reviews(reviews, truth, on_skip, need)
    truth.require_some(
        "A review folder stands for the labels that people have finished in `misstep review`; "
        "to use a file of labels that lies in it, name the file. For a model's labels, "
        "make one with `misstep labels export --labeller NAME`."
    )
    return truth


def _add_reviews(folders: Sequence[Path], truth: Truth, on_skip: OnSkip | None, need: Need) -> None:
    first_in: dict[str, Path] = {}
    for folder in folders:
        with ReviewStore.open(folder) as store:
            works = list(store.reviewed())
            outdated = {each.run.record_id for each in store.reviewed(outdated=True)}
        truth.counts.left_out_changed += len(outdated - {each.run.record_id for each in works})
        for work in works:
            if (run := with_final_labels(work)) is None:
                truth.counts.left_out_unfinished += 1
            elif (other := first_in.setdefault(run.record_id, folder)) != folder:
                if on_skip:
                    cause = f"{run.record_id!r} is labelled in {other} too, which is used"
                    on_skip(Skipped(str(folder), cause))
            else:
                truth.add(run.record_id, run, work, need)


def _count_disputes(run: Trajectory, counts: ReviewCounts) -> None:
    if found := provenance(run):
        counts.disputed_runs += bool(found.disputed_steps or found.outcome_disputed)
        counts.disputed_steps += len(found.disputed_steps)
        counts.disputed_outcomes += found.outcome_disputed


def judged_digests(judge: Recorded, wanted: Container[str]) -> dict[str, str]:
    """Only a run folder keeps the text that its verdicts are about."""
    folder = judge.path and (judge.path.parent if judge.path.name == RUN_VERDICTS else judge.path)
    if not folder or not is_run_folder(folder):
        return {}
    return {run.record_id: run_digest(run) for run, _ in graded_runs(folder, wanted)}


def drop_changed(truth: Truth, judges: Sequence[Recorded]) -> None:
    """Leave out a review's labels where any judge graded other messages under the same id.

    Other labels only get a warning: their copy of a run may differ by just a redaction.
    """
    digests = {id: digest for id, run in truth.runs.items() if (digest := labelled_digest(run))}
    changed: set[str] = set()
    for judge in judges if digests else ():
        judged = judged_digests(judge, digests)
        changed.update(id for id, digest in judged.items() if digest != digests[id])
        changed.update(
            id
            for id in digests.keys() - judged.keys()
            if _seems_changed(judge.verdicts.get(id), truth.runs[id])
        )
    reviewed = {id for id in changed if provenance(truth.runs[id])}
    truth.runs = {id: run for id, run in truth.runs.items() if id not in reviewed}
    truth.counts.left_out_changed += len(reviewed)
    if kept := changed - reviewed:
        truth.remarks.append(
            f"Runs whose graded messages differ from the labelled ones: {len(kept):,}, such as "
            f"{min(kept)!r}. They are scored all the same: check that the labels still apply."
        )
    if reviewed:
        truth.require_some("Grade the very runs that were labelled, or label the new ones.")


def _seems_changed(verdict: Verdict | None, run: Trajectory) -> bool:
    """For a verdict that does not say which text it is about."""
    if not (verdict and (found := provenance(run))):
        return False
    return found.outdated or bool(run.messages and verdict.step_labels.keys() - set(run.steps))
