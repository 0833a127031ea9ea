"""From several people's labels for a run to the ones that count, and to a labelled run."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from misstep.core.labels import Label, first_error
from misstep.core.trajectory import Trajectory
from misstep.labelling.records import (
    LABELLED_BY,
    PROVENANCE,
    PROVENANCE_FORMAT,
    Choice,
    Labelling,
    Provenance,
    Reviewed,
    Sampling,
    Settlement,
    StepProvenance,
    run_digest,
)


class Consensus(NamedTuple):
    labellers: list[str]
    """The people who have finished the run. With none, it has no labels."""
    steps: dict[int, Label]
    """Without the steps that are in dispute."""
    outcome: Label | None
    disputed_steps: list[int]
    outcome_disputed: bool
    settled: bool
    """Somebody has chosen a label, and no difference is left open."""
    sampled: Sampling | None
    """Random if the random draw reached the run for anyone; else as its first labeller got it."""
    suggested: bool
    """One of the labellers gave a label after seeing a judge's."""

    @property
    def disputed(self) -> bool:
        return bool(self.disputed_steps) or self.outcome_disputed


def finished_by_people(labellings: Iterable[Labelling]) -> list[Labelling]:
    return [each for each in labellings if each.finished and each.by == "person"]


def final_labels(reviewed: Reviewed) -> Consensus:
    return consensus_of(reviewed.labellings, reviewed.settlement)


def consensus_of(labellings: Iterable[Labelling], settlement: Settlement | None) -> Consensus:
    """A settled label wins; else the label that all gave. A majority settles nothing.

    So a labeller who finishes after a settlement undoes no choice, but can open new disputes.
    """
    counted = finished_by_people(labellings)
    chosen = settlement if settlement and counted else Settlement()
    given: dict[int, set[Label]] = {step: set() for step in chosen.steps}
    for labelling in counted:
        for step, label in labelling.labels.items():
            given.setdefault(step, set()).add(label)
    final = {step: _final(given[step], chosen.steps.get(step)) for step in sorted(given)}
    disputed = [step for step, label in final.items() if label is None]
    outcomes = {each.outcome for each in counted if each.outcome is not None}
    outcome = _final(outcomes, chosen.outcome)
    outcome_disputed = bool(outcomes) and outcome is None
    sampled = [each.sampled for each in counted]
    return Consensus(
        labellers=[each.labeller for each in counted],
        steps={step: label for step, label in final.items() if label is not None},
        outcome=outcome,
        disputed_steps=disputed,
        outcome_disputed=outcome_disputed,
        settled=bool(chosen.steps or chosen.outcome) and not (disputed or outcome_disputed),
        sampled="random" if "random" in sampled else next(iter(sampled), None),
        suggested=any(map(_saw_suggestions, counted)),
    )


def _final(given: set[Label], choice: Choice | None) -> Label | None:
    if choice:
        return choice.label
    return next(iter(given)) if len(given) == 1 else None


def _saw_suggestions(labelling: Labelling) -> bool:
    return labelling.outcome_suggested or any(each.suggested for each in labelling.steps.values())


def with_final_labels(reviewed: Reviewed) -> Trajectory | None:
    """People's labels, without those in dispute. None until somebody has finished the run."""
    people = finished_by_people(reviewed.labellings)
    if not people:
        return None
    return _labelled(reviewed.run, final_labels(reviewed), people, reviewed.settlement)


def with_first_labels(run: Trajectory, labelling: Labelling) -> Trajectory:
    """One labeller's own finished labels, whatever was settled later."""
    alone = consensus_of([replace(labelling, by="person")], None)
    return _labelled(run, alone, [labelling], None)


def first_error_in_dispute(reviewed: Reviewed) -> bool:
    """Whether it matters to the first error whose labels are right. `+1` against `0` does not."""
    final = final_labels(reviewed)
    agreed = first_error(final.steps)
    return any(
        labelling.steps[step].label == -1
        for labelling in finished_by_people(reviewed.labellings)
        for step in final.disputed_steps
        if step in labelling.steps and (agreed is None or step < agreed)
    )


def _labelled(
    run: Trajectory, final: Consensus, counted: Sequence[Labelling], settlement: Settlement | None
) -> Trajectory:
    settlement = settlement or Settlement()
    steps = {step: _about(step, final, counted, settlement) for step in final.steps}
    notes = [(each.labeller, each.note) for each in counted]
    record = Provenance(
        format=PROVENANCE_FORMAT,
        digest=run_digest(run),
        labellers=final.labellers,
        sampled=final.sampled or "chosen",
        suggested=final.suggested,
        settled=final.settled,
        disputed_steps=final.disputed_steps,
        outcome_disputed=final.outcome_disputed,
        outcome_suggested=any(each.outcome_suggested for each in counted),
        note=_joined([*notes, ("Settlement", settlement.note)] if settlement.note else notes),
        steps={step: each for step, each in steps.items() if each != StepProvenance()},
    )
    meta = {
        LABELLED_BY: counted[0].by,
        "updated_at": max(settlement.updated_at, *(each.updated_at for each in counted)),
        PROVENANCE: msgspec.to_builtins(record, str_keys=True),
    }
    return replace(run, step_labels=final.steps, final_label=final.outcome, meta=run.meta | meta)


def _about(
    step: int, final: Consensus, counted: Sequence[Labelling], settlement: Settlement
) -> StepProvenance:
    given = {each.labeller: each.steps[step] for each in counted if step in each.steps}
    causes = {each.cause for each in given.values() if each.label == final.steps[step]}
    cause = causes.pop() if len(causes) == 1 else None
    return StepProvenance(
        # A settlement may have cleared the step that was blamed.
        cause=cause if cause is not None and final.steps.get(cause) == -1 else None,
        note=_joined((name, each.note) for name, each in given.items()),
        suggested=any(each.suggested for each in given.values()),
        settled_by=settlement.steps[step].settled_by if step in settlement.steps else None,
    )


def _joined(notes: Iterable[tuple[str, str]]) -> str:
    """Notes get their author's name only where there are several authors."""
    notes = list(notes)
    if len(notes) == 1:
        return notes[0][1]
    return "\n".join(f"{name}: {note}" for name, note in notes if note)
