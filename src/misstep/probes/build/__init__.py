"""Question sets from successful runs: draft, draw distractors, then write the prompts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

from misstep.core.errors import MisstepError
from misstep.judges.base import JudgeOptions
from misstep.models.meter import Meter
from misstep.pages.tables import Table
from misstep.probes.build import actions, coding, evidence, planning
from misstep.probes.build.distractors import Degrader, with_distractors
from misstep.probes.build.rollouts import Draft, Item, Maker, Rollout, SortedRuns
from misstep.probes.build.writing import Writer
from misstep.probes.reviews import Reviews
from misstep.probes.stored import StoredQuestion, write_questions

_MAKERS: dict[str, Maker] = {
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
class BuiltTask:
    """The questions of one task."""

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
    """The most questions of each task."""
    degrader: Degrader | None = None

    def build(self, rollouts: Sequence[Rollout]) -> list[BuiltTask]:
        if not rollouts:
            raise MisstepError("no run is known to be successful, so there is nothing to ask about")
        return [self._task(task, list(make(rollouts))) for task, make in _MAKERS.items()]

    def _task(self, task: str, drafts: list[Draft]) -> BuiltTask:
        random = Random(f"{self.seed} {task}")
        writer = Writer(task, self.window, random)
        examples = writer.choose_examples(self._items(drafts, random, None))
        # Distractors are drawn again without the examples' tasks, to keep their balance.
        held_out = {item.draft.task_id for item in examples}
        items = self._items([d for d in drafts if d.task_id not in held_out], random, self.limit)
        if not items:
            examples, items = [], self._items(drafts, random, self.limit)
        if self.degrader:
            finished = self.degrader.finish([*examples, *items], lambda item: writer.text(item, ""))
            shown = {item.draft for item in examples}
            examples = [item for item in finished if item.draft in shown]
            items = [item for item in finished if item.draft not in shown]
        shots = [each.worked() for item in examples if (each := writer.question(item, None))]
        prefix = "".join(shots)
        written = [writer.question(item, prefix) for item in items]
        # Rollouts of one source task can give identical questions.
        distinct = {
            (each.question, each.cue, *sorted(each.options or ())): each for each in written if each
        }
        return BuiltTask(task, list(distinct.values()), len(shots), written.count(None))

    def _items(self, drafts: list[Draft], random: Random, limit: int | None) -> list[Item]:
        if self.degrader and any(draft.to_degrade for draft in drafts):
            by_step = {(each.moment.rollout, each.moment.step): each for each in drafts}
            chosen = random.sample(list(by_step.values()), len(by_step))[:limit]
            return [Item(each, each.to_degrade or each.right, ()) for each in chosen]
        return with_distractors(drafts, random, limit)


def load_degrader(spec: str, options: JudgeOptions, meter: Meter, concurrency: int) -> Degrader:
    from misstep.judges.chat import chat_client
    from misstep.judges.registry import judge_class

    if judge_class(spec).role != "chat":
        raise MisstepError(
            f"--writer {spec}: writing distractors takes a chat model, as in openai:MODEL, "
            "anthropic:MODEL or hf:NAME_OR_PATH; leave it out to use none"
        )
    return Degrader(chat_client(spec, options, meter), concurrency)


def save_questions(path: Path, tasks: Sequence[BuiltTask]) -> None:
    if not any(each.questions for each in tasks):
        raise MisstepError(
            "these runs give no question with one clear answer; add runs of more tasks, "
            "with tool calls or short final answers"
        )
    write_questions(path, (question for each in tasks for question in each.questions))


def build_table(tasks: Sequence[BuiltTask]) -> Table:
    missing = ", ".join(each.task for each in tasks if not each.questions)
    return Table(
        "Questions built",
        ("Task", "Kind", "Questions", "Examples"),
        [
            (each.task, str(each.questions[0].kind), f"{len(each.questions):,}", str(each.shots))
            for each in tasks
            if each.questions
        ],
        text_columns=2,
        note=missing and f"These runs give no fair question of: {missing}.",
    )


def run_notes(runs: SortedRuns, *, accepted_unknown: bool) -> list[str]:
    notes = [f"Runs: {len(runs.successes):,} to ask about, {runs.failed:,} failed."]
    if runs.stand_ins:
        notes.append(
            "note: runs of unknown success, used because the judge found no error in them and "
            f"their task has no known success: {runs.stand_ins:,}. Their answers may be wrong: "
            "check them with `misstep review`, or join outcomes with `misstep convert --outcomes`."
        )
    if runs.unknown and accepted_unknown:
        notes.append(f"note: runs of unknown success, taken as successful: {runs.unknown:,}")
    elif runs.unknown:
        notes.append(
            f"note: runs left out because their success is unknown: {runs.unknown:,}. Give "
            "--assume-success to use them anyway, or --verdicts from `misstep grade` to choose."
        )
    if runs.unjudged:
        notes.append(f"note: successful runs that the verdicts do not label: {runs.unjudged:,}")
    return notes


def dropped_notes(tasks: Sequence[BuiltTask], degrader: Degrader | None) -> Iterator[str]:
    if degrader:
        for reason, count in degrader.dropped.items():
            yield f"questions dropped because {reason}: {count:,}"
        if degrader.first_failure:
            yield f"The first failure: {degrader.first_failure}"
    if too_long := sum(each.too_long for each in tasks):
        yield f"note: questions whose evidence did not fit --prompt-tokens: {too_long:,}"


def review_notes(reviews: Reviews, tasks: Sequence[BuiltTask]) -> Iterator[str]:
    decided = reviews.decided()
    lacking = decided - {question.id for each in tasks for question in each.questions}
    if carried := len(decided) - len(lacking):
        yield f"Decisions from review that still apply: {carried:,}"
    if lacking:
        yield (
            f"warning: decisions about questions that this set lacks: {len(lacking):,}. They stay "
            f"in {reviews.path}, and apply again if their questions return."
        )
