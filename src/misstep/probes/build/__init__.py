"""Question sets from successful runs: draft, draw distractors, then write the prompts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from random import Random

from misstep.pages.tables import Table
from misstep.probes.build import actions, coding, evidence, planning
from misstep.probes.build.distractors import Degrader, with_distractors
from misstep.probes.build.rollouts import Draft, Item, Maker, Rollout, Sorting
from misstep.probes.build.writing import Writer
from misstep.probes.reviews import Reviews
from misstep.probes.stored import StoredQuestion

KINDS: dict[str, Maker] = {
    "planning/next_step": planning.next_steps,
    "planning/overall_plan": planning.plans,
    "action/arguments": actions.argument_choices,
    "action/complete_call": actions.next_calls,
    "action/final_answer": actions.final_answers,
    "atomic/recover": planning.recoveries,
    "atomic/locate_evidence": evidence.evidence_choices,
    "atomic/locate_file": coding.file_choices,
    "atomic/cite": evidence.citations,
    "atomic/fix_patch": coding.fixes,
    "atomic/test_patch": coding.test_patches,
}
"""By task name, which opens with the skill."""


@dataclass
class Built:
    """The questions of one kind."""

    task: str
    questions: list[StoredQuestion] = field(default_factory=list)
    shots: int = 0
    too_long: int = 0
    """Questions left out because their evidence did not fit the window."""


@dataclass(frozen=True)
class Builder:
    seed: int
    window: int
    limit: int
    """The most questions of each kind."""
    degrader: Degrader | None = None

    def build(self, rollouts: Sequence[Rollout]) -> list[Built]:
        return [self._kind(task, list(make(rollouts))) for task, make in KINDS.items()]

    def _kind(self, task: str, drafts: list[Draft]) -> Built:
        random = Random(f"{self.seed} {task}")
        writer = Writer(task, self.window, random)
        examples = writer.choose_examples(self._items(drafts, random, None))
        # Distractors are drawn again without the examples' tasks, to keep their balance.
        held_out = {item.draft.task_id for item in examples}
        items = self._items([d for d in drafts if d.task_id not in held_out], random, self.limit)
        if not items:
            examples, items = [], self._items(drafts, random, self.limit)
        if self.degrader:
            finished = self.degrader.finish([*examples, *items], writer.text_for_model)
            shown = {item.draft for item in examples}
            examples = [item for item in finished if item.draft in shown]
            items = [item for item in finished if item.draft not in shown]
        shots = [each.worked() for each in writer.examples(examples) if each]
        written = list(writer.questions(items, "".join(shots)))
        # Rollouts of one task can agree to the letter.
        distinct = {
            (each.question, each.cue, *sorted(each.options or ())): each for each in written if each
        }
        return Built(task, list(distinct.values()), len(shots), written.count(None))

    def _items(self, drafts: list[Draft], random: Random, limit: int | None) -> list[Item]:
        if self.degrader and any(draft.in_full for draft in drafts):
            by_step = {(each.moment.rollout, each.moment.step): each for each in drafts}
            chosen = random.sample(list(by_step.values()), len(by_step))[:limit]
            return [Item(each, each.in_full or each.right, ()) for each in chosen]
        return with_distractors(drafts, random, limit)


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
