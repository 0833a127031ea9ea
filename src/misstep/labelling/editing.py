"""The rules for saving labels and for who may see whose, and each person's progress."""

import threading
from collections import defaultdict
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct
from msgspec.structs import replace

from misstep.core.errors import MisstepError
from misstep.core.labels import Label
from misstep.core.trajectory import Trajectory
from misstep.labelling.consensus import consensus_of, finished_by_people
from misstep.labelling.records import Choice, Labelling, Settlement, StepLabel, name_key, run_digest
from misstep.labelling.store import ReviewStore, Work, now

State = Literal["todo", "started", "finished", "disputed", "settled"]
DONE: tuple[State, ...] = ("finished", "disputed", "settled")


class ForbiddenError(MisstepError):
    """This person may not see or do that."""


class LockedError(MisstepError):
    """These labels can no longer change, since they would no longer be independent."""


class StaleError(MisstepError):
    """The edit was made on an older revision than the one that is stored."""

    def __init__(self, message: str, current: Labelling | Settlement) -> None:
        super().__init__(message)
        self.current = current


class Edit(Struct, kw_only=True):
    """The whole new state, so that sending it twice does no harm."""

    revision: int
    """The one that it was made on: 0 for none."""
    request: Annotated[str, Meta(pattern=r"^[ -~]{1,100}$")]
    """The same when the edit is sent again, so that a lost reply is not taken for a conflict."""
    digest: str | None = None
    """Of the text that the person read."""
    outcome: Label | None = None
    note: str = ""


class LabellingEdit(Edit, kw_only=True):
    steps: dict[int, StepLabel]
    finished: bool = False


class SettlementEdit(Edit, kw_only=True):
    steps: dict[int, Label]


def save_labelling(
    store: ReviewStore, run: Trajectory, person: str, edit: LabellingEdit
) -> Labelling:
    digest = run_digest(run)
    with store.transaction():
        work = store.work(digest)
        held = work.of(person) or Labelling(labeller=person)
        if held.by != "person":
            raise ForbiddenError(f"{person} is the name of a model here: use another name")
        if already := store.saved_by(digest, person, edit.request, Labelling):
            return already
        if is_locked(work, person):
            raise LockedError(
                "someone else has finished this run too, so your own labels stay as they are. "
                "Change the final ones under Compare"
            )
        if edit.revision != held.revision:
            raise StaleError("your labels for this run were changed in another tab", held)
        _check_labelling(run, edit)
        exposure = store.exposure(digest, person)
        saw_suggestions = exposure.saw_suggestions
        steps = {
            step: replace(each, suggested=_suggested(each, held.steps.get(step), saw_suggestions))
            for step, each in sorted(edit.steps.items())
            if each.label is not None or each.note
        }
        outcome_suggested = (
            held.outcome_suggested if edit.outcome == held.outcome else saw_suggestions
        )
        saved = replace(
            held,
            steps=steps,
            outcome=edit.outcome,
            outcome_suggested=edit.outcome is not None and outcome_suggested,
            note=edit.note,
            finished=edit.finished,
            sampled=exposure.sampled or held.sampled,
            revision=held.revision + 1,
            updated_at=now(),
        )
        store.put(run, saved, edit.request)
    return saved


def is_locked(work: Work, person: str) -> bool:
    """Once two have finished, each can tell whether they differ, and could change to agree."""
    finished = Work(finished_by_people(work.labellings), None)
    return len(finished.labellings) > 1 and finished.of(person) is not None


def finished_work(store: ReviewStore, digest: str, person: str) -> Work:
    """Others' labels, which only a person who has finished the run may see."""
    work = store.work(digest)
    finished = Work(finished_by_people(work.labellings), work.settlement)
    if not finished.of(person):
        raise ForbiddenError("finish this run yourself before you look at anyone else's labels")
    return finished


def save_settlement(
    store: ReviewStore, run: Trajectory, person: str, edit: SettlementEdit
) -> Settlement:
    digest = run_digest(run)
    with store.transaction():
        work = finished_work(store, digest, person)
        held = work.settlement or Settlement()
        if len(work.labellings) < 2:
            raise ForbiddenError("there is nothing to settle until a second person has finished")
        if already := store.saved_by(digest, None, edit.request, Settlement):
            return already
        if edit.revision != held.revision:
            raise StaleError("the settlement was changed elsewhere", held)
        _check_steps(run, set(edit.steps))

        def choice(label: Label, earlier: Choice | None) -> Choice:
            if earlier and earlier.label == label:
                return earlier
            return Choice(label=label, settled_by=person)

        saved = Settlement(
            steps={s: choice(label, held.steps.get(s)) for s, label in sorted(edit.steps.items())},
            outcome=None if edit.outcome is None else choice(edit.outcome, held.outcome),
            note=edit.note,
            revision=held.revision + 1,
            updated_at=now(),
        )
        store.put(run, saved, edit.request)
    return saved


def _suggested(new: StepLabel, old: StepLabel | None, saw_suggestions: bool) -> bool:
    """A label that was given blind stays blind for as long as it stands."""
    if new.label is None:
        return False
    return old.suggested if old and old.label == new.label else saw_suggestions


def _check_labelling(run: Trajectory, edit: LabellingEdit) -> None:
    steps = set(run.steps)
    _check_steps(run, set(edit.steps))
    for step, each in edit.steps.items():
        if each.cause is not None and not (each.cause in steps and each.cause < step):
            raise MisstepError(f"the cause of step {step} must be an earlier step")
    if not edit.finished:
        return
    if missing := steps - {step for step, each in edit.steps.items() if each.label is not None}:
        raise MisstepError(f"step {min(missing)} needs a label before the run can be finished")
    if edit.outcome is None:
        raise MisstepError("the run needs an outcome before it can be finished")


def _check_steps(run: Trajectory, given: set[int]) -> None:
    if strays := given.difference(run.steps):
        raise MisstepError(f"message {min(strays)} is not a step of this run")


class Standing(NamedTuple):
    state: State
    labels: dict[int, Label]
    """The person's own."""


class Standings:
    """Where each run stands for a person, with nothing about runs that they have not finished.

    Kept in memory, and brought up to date with what any process has saved since.
    """

    def __init__(self, store: ReviewStore) -> None:
        self._store = store
        self._position = 0
        self._by_person: defaultdict[str, dict[str, Standing]] = defaultdict(dict)
        self._lock = threading.Lock()

    def of(self, person: str) -> dict[str, Standing]:
        """By the run's digest."""
        with self._lock:
            position, changed = self._store.changes(self._position)
            for digest in changed:
                self._read(digest)
            self._position = position
            return dict(self._by_person.get(name_key(person), {}))

    def _read(self, digest: str) -> None:
        work = self._store.work(digest)
        final = consensus_of(*work)
        done: State = "disputed" if final.disputed else "settled" if final.settled else "finished"
        for each in work.labellings:
            if each.by == "person":
                standing = Standing(done if each.finished else "started", each.labels)
                self._by_person[name_key(each.labeller)][digest] = standing
