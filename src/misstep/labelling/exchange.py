"""Labels out of a review, in AgentProcessBench's form, and into one from any file of labels."""

from collections.abc import Container, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from misstep.core.errors import MisstepError
from misstep.core.trajectory import Trajectory
from misstep.labelling.consensus import with_final_labels, with_first_labels
from misstep.labelling.numbering import check_numbering
from misstep.labelling.records import (
    LABELLED_BY,
    PROVENANCE,
    Labelling,
    Maker,
    Reviewed,
    StepLabel,
    StepProvenance,
    clean_name,
    labelled_by,
    labelled_digest,
    name_key,
    provenance,
    run_digest,
)
from misstep.labelling.sources import Source
from misstep.labelling.store import ReviewStore, Work, is_review_folder
from misstep.labelling.truth import Truth, review_folder
from misstep.readers.labels import read_labels
from misstep.readers.scan import OnSkip, Skipped

# The benchmark has these at the top level; a run has them in `meta` and `reference`.
_FROM_META = ("total_index", "data_source", LABELLED_BY, "updated_at", PROVENANCE)
_FROM_REFERENCE = ("question", "task_description", "ground_truth")
_RUN_FIELDS = ("source", "messages", "tools", "reference", "meta")
_NONE_OUTDATED = "--outdated takes only runs whose messages have changed since they were labelled."


def labels_of(path: Path, labeller: str | None, *, outdated: bool = False) -> Truth:
    """The final labels, or else one labeller's own, each with the text that it was given on.

    An id comes once, with the latest of its texts that has labels. With `outdated`, every text
    comes that the input no longer has, under its digest.
    """
    folder = review_folder(path)
    if folder is None:
        raise MisstepError(f"{path} holds no review: make one with `misstep review`")
    with ReviewStore.open(folder) as store:
        works = [] if outdated else [(work, False) for work in store.reviewed()]
        works += [(work, True) for work in store.reviewed(outdated=True)][::-1]
    truth, taken, superseded = Truth(), set[str](), 0
    for work, is_old in works:
        if labeller is None:
            run = with_final_labels(work)
        elif own := Work(work.labellings, None).of(clean_name(labeller)):
            # Work on an old text can never be finished, so this is its only way out.
            own = replace(own, finished=own.finished or outdated)
            work = Reviewed(work.run, [own], None)
            run = with_first_labels(work.run, own) if own.finished else None
        else:
            continue
        key = run_digest(work.run) if outdated else work.run.record_id
        if run is None:
            truth.counts.left_out_unfinished += 1
        elif key in taken:
            superseded += 1
        else:
            taken.add(key)
            run.meta[PROVENANCE]["outdated"] = is_old
            truth.add(key, run, work)
    if labeller is not None and not truth.runs:
        names = {each.labeller for work, _ in works for each in work.labellings}
        known = ", ".join(sorted(names)) or "nobody"
        raise MisstepError(f"{labeller} has finished no run in {folder}; its labellers: {known}")
    truth.require_some(_NONE_OUTDATED if outdated else "Finish some in `misstep review`.")
    remarks = {
        "Runs whose input now has other messages, written as they were labelled": sum(
            run.meta[PROVENANCE]["outdated"] for run in truth.runs.values()
        ),
        "Labels on a run's earlier messages that only --outdated writes": superseded,
    }
    truth.remarks += (f"{what}: {count:,}." for what, count in remarks.items() if count)
    return truth


def exported(run: Trajectory, *, labels_only: bool) -> dict[str, Any]:
    record = run.to_dict()
    record["final_label"] = run.final_label
    record |= _take(record["meta"], _FROM_META)
    if labels_only:
        return {name: value for name, value in record.items() if name not in _RUN_FIELDS}
    if record.keys() >= {"data_source", "query_index", "sample_index"}:
        record |= _take(record.get("reference", {}), _FROM_REFERENCE)
    return {name: value for name, value in record.items() if value != {}}


def _take(fields: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    return {name: fields.pop(name) for name in names if name in fields}


class Imported(NamedTuple):
    by: Maker
    added: int
    unfinished: int
    """Of those added, the ones that lack a step's label, and so count only once finished."""
    unchanged: int
    without_labels: int


def import_labels(
    paths: Sequence[Path], folder: Path, labeller: str, by: Maker | None, on_skip: OnSkip
) -> Imported:
    labeller = clean_name(labeller)
    if folder.exists() and not folder.is_dir():
        raise MisstepError(f"{folder} is a file; --into takes a folder")
    for path in paths:
        if review_folder(path):
            raise MisstepError(
                f"{path} holds a review: name a file, as `misstep labels export` writes"
            )
    read = read_labels(paths, on_skip)
    given = {id: run for id, run in read.items() if run.step_labels or run.final_label is not None}
    if not given:
        raise MisstepError(f"none of the {len(read):,} runs that were read has a label")
    by = _maker(list(given.values()), by)
    known = _runs_in(folder, given)
    _check_name(folder, labeller, by)
    if not known and not any(run.messages for run in given.values()):
        raise MisstepError(
            f"these are labels alone, and {folder} has none of their runs (such as "
            f"{next(iter(given))!r}): add the logs as a PATH, or import into their run folder"
        )
    check_numbering(given.values(), {id: run.steps for id, run in known.items()})
    ready = []
    for id, labelled in given.items():
        run = known.get(id, labelled)
        if fault := _mismatch(labelled, run, folder):
            on_skip(Skipped(_where(labelled), f"{id!r} {fault}"))
        else:
            ready.append((run, _labelling(labelled, run, labeller, by)))
    if not ready:
        raise MisstepError(f"none of the labels fits a run in {folder}, so nothing was imported")
    added: list[Labelling] = []
    unchanged = 0
    with ReviewStore.open(folder, create=True) as store, store.transaction():
        for run, labelling in ready:
            held = store.work(run_digest(run)).of(labeller)
            if held and not held.says_the_same(labelling):
                cause = f"{held.labeller} has other labels for {run.record_id!r}, which are kept"
                on_skip(Skipped(_where(given[run.record_id]), cause))
            elif held:
                unchanged += 1
            else:
                store.add(run, labelling)
                added.append(labelling)
    unfinished = sum(not each.finished for each in added)
    return Imported(by, len(added), unfinished, unchanged, len(read) - len(given))


def _where(run: Trajectory) -> str:
    """An exported run's `source` is its log, not the file that is being read."""
    return "an exported run" if run.messages and provenance(run) else run.source or run.record_id


def _maker(runs: Sequence[Trajectory], claimed: Maker | None) -> Maker:
    """Labels count as a person's only if --by or the records say so, and no record denies it."""
    said = {labelled_by(run): run for run in runs}
    if claimed == "person" and "model" in said:
        raise MisstepError(
            f"{_where(said['model'])}: these are a model's labels, and cannot be imported as a "
            "person's: give --by model"
        )
    if claimed:
        return claimed
    if len(said) > 1 or None in said:
        raise MisstepError(
            f"the labels do not all say who made them, or do not say the same (`{LABELLED_BY}`): "
            "give --by person or --by model"
        )
    return "model" if "model" in said else "person"


def _check_name(folder: Path, labeller: str, by: Maker) -> None:
    if not is_review_folder(folder):
        return
    with ReviewStore.open(folder) as store:
        for digest in store.current_digests():
            for each in store.work(digest).labellings:
                if name_key(each.labeller) == name_key(labeller) and each.by != by:
                    raise MisstepError(
                        f"in {folder}, {each.labeller} is a {each.by}: give another --labeller"
                    )


def _runs_in(folder: Path, wanted: Container[str]) -> dict[str, Trajectory]:
    """The text that each id now stands for there: the input's, or else the review's own copy."""
    source, copies = Source(folder), []
    if is_review_folder(folder):
        with ReviewStore.open(folder) as store:
            source = store.source() or source
            copies = [store.run(digest) for digest in store.current_digests()]
    found = {run.record_id: run for run in copies if run.record_id in wanted}
    # A new folder has no logs, and a review's may have moved.
    with suppress(MisstepError):
        found.update((run.record_id, run) for run, _ in source.runs() if run.record_id in wanted)
    return found


def _mismatch(labelled: Trajectory, run: Trajectory, folder: Path) -> str | None:
    if not run.messages:
        return f"has labels alone, and {folder} does not have the run"
    if labelled_digest(labelled) not in (None, run_digest(run)):
        return f"has other messages in {folder} than those that were labelled"
    if strays := (labelled.step_labels or {}).keys() - set(run.steps):
        return f"has a label for message {min(strays)}, which is not a step"
    return None


def _labelling(labelled: Trajectory, run: Trajectory, labeller: str, by: Maker) -> Labelling:
    found = provenance(labelled)
    steps = {}
    for step, label in (labelled.step_labels or {}).items():
        more = (found and found.steps.get(step)) or StepProvenance()
        steps[step] = StepLabel(
            label=label, cause=more.cause, note=more.note, suggested=more.suggested
        )
    whole = steps.keys() >= set(run.steps) - set(found.disputed_steps if found else ())
    labelling = Labelling(
        labeller=labeller,
        by=by,
        steps=steps,
        outcome=labelled.final_label,
        # A person can finish a run in the app, and a model cannot.
        finished=whole or by == "model",
        sampled="imported",
    )
    if found:
        labelling.sampled, labelling.note = found.sampled, found.note
        labelling.outcome_suggested = found.outcome_suggested
        labelling.updated_at = str(labelled.meta.get("updated_at") or "")
    return labelling
