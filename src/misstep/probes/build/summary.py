"""What a build of questions made, and what it left out."""

from collections.abc import Iterator, Sequence

from misstep.pages.tables import Table
from misstep.probes.build import Built
from misstep.probes.build.rollouts import Sorting
from misstep.probes.reviews import Reviews
from misstep.probes.stored import StoredQuestion


def build_table(kinds: Sequence[Built]) -> Table:
    missing = ", ".join(each.task for each in kinds if not each.questions)
    return Table(
        "Questions built",
        ("Task", "Kind", "Questions", "Examples"),
        [
            (each.task, str(each.questions[0].kind), f"{len(each.questions):,}", str(each.shots))
            for each in kinds
            if each.questions
        ],
        text_columns=2,
        note=missing and f"These runs give no fair question of: {missing}.",
    )


def run_notes(sorting: Sorting, *, accepted_unknown: bool) -> list[str]:
    notes = [f"Runs: {len(sorting.successes):,} to ask about, {sorting.failed:,} failed."]
    if sorting.unknown and accepted_unknown:
        notes.append(f"note: runs of unknown success, taken as successful: {sorting.unknown:,}")
    elif sorting.unknown:
        notes.append(
            f"note: runs left out because their success is unknown: {sorting.unknown:,}. Give "
            "--verdicts with outcomes, or --assume-success to use them anyway."
        )
    if sorting.unjudged:
        notes.append(f"note: successful runs that the verdicts do not label: {sorting.unjudged:,}")
    return notes


def review_notes(reviews: Reviews, questions: Sequence[StoredQuestion]) -> Iterator[str]:
    decided = reviews.decided()
    lacking = decided - {question.id for question in questions}
    if carried := len(decided) - len(lacking):
        yield f"Decisions from review that still apply: {carried:,}"
    if lacking:
        yield (
            f"warning: decisions about questions that this set lacks: {len(lacking):,}. They stay "
            f"in {reviews.path}, and apply again if their questions return."
        )
