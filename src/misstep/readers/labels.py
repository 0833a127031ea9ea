"""Labels to score against: whole labelled runs, labels alone, or a table's rows of them."""

import os
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from misstep.core.errors import MisstepError, RecordError
from misstep.core.labels import parse_label
from misstep.core.trajectory import FIRST_ERROR_ONLY, Trajectory
from misstep.readers.files import StrPath, find_files
from misstep.readers.formats import agentprocessbench, chat, processbench
from misstep.readers.ids import UniqueIds
from misstep.readers.numbers import is_blank, is_number
from misstep.readers.records import Record
from misstep.readers.registry import run_formats
from misstep.readers.scan import Format, Formats, OnSkip, Scan, Skipped
from misstep.readers.shapes import Json, as_id, as_index, as_time
from misstep.readers.tables import STEP_COLUMN, step_name_rank

T = TypeVar("T")

_IDS = ("record_id", "id", "data_source", "query_index", "sample_index")
_LABEL = ("label", "step_label")


class _Labelled(NamedTuple):
    run: Trajectory
    blank_steps: list[str]


def _parse_row(record: Json) -> Trajectory:
    """Labels alone make a run with no messages."""
    run = agentprocessbench.identified(chat.parse_fields(record, messages=[]))
    if not run.record_id:
        raise chat.no_id()
    return processbench.labelled(run) if "label" in record and run.step_labels is None else run


_ROW = Format(
    lambda record: bool(record.keys() & {"step_labels", "final_label", "label"}), _parse_row
)


def _noting_blanks(format: Format[Any]) -> Format[_Labelled]:
    """A run forgets its null labels, and scores would shrink unseen."""

    def parse(record: Json) -> _Labelled:
        given = record.get("step_labels")
        labels = given if isinstance(given, dict) else {}
        return _Labelled(format.parse(record), [step for step in labels if labels[step] is None])

    return replace(format, parse=parse)


def read_labels(
    paths: Iterable[StrPath],
    on_skip: OnSkip | None = None,
    is_predicted: Callable[[Trajectory], bool] = lambda run: False,
) -> dict[str, Trajectory]:
    """By `record_id`. A run's labels are its `step_labels` and `final_label`; it may have none."""
    paths = [os.fspath(path) for path in paths]
    expected = "expected `record_id` with `step_labels` or with `step` and `label`, or a whole run"
    formats = (*run_formats().choices, *row_formats(_parse_row), _ROW)
    scan = Scan(Formats(tuple(map(_noting_blanks, formats)), expected), on_skip)
    # Whole runs get the ids that grading gives them.
    ids = UniqueIds()
    labels: dict[str, Trajectory] = {}
    spellings: dict[str, str] = {}
    for where, (run, blank_steps) in scan.read(find_files(paths)):
        if blank_steps:
            steps = ", ".join(blank_steps)
            scan.skip(Skipped(where, f"a null or NaN label is not scored (step {steps:.80})"))
        if run.dataset:
            plain = unicodedata.normalize("NFKC", run.dataset).casefold()
            run.dataset = spellings.setdefault(plain, run.dataset)
        run.source = run.source or where
        run.task_id = run.task_id or ("" if run.messages else run.record_id)
        run = ids.assign(run) if run.messages else run
        earlier = labels.get(run.record_id)
        if earlier is None:
            labels[run.record_id] = run
        elif _are_rows_of_steps(earlier, run):
            raise MisstepError(
                f"{where}: {run.record_id!r} has a `label` at {earlier.source} too, but no column "
                "says which step each is for: name that column `step`"
            )
        elif earlier.step_labels and run.step_labels and is_predicted(earlier) != is_predicted(run):
            raise MisstepError(
                f"{run.record_id!r} has both a model's labels and others, at {earlier.source} and "
                f"{where}: name only the folder or file of the true labels"
            )
        elif (kept := _reconciled(earlier, run)) is not None:
            labels[run.record_id] = kept
        else:
            cause = f"{run.record_id!r} has other labels at {earlier.source}, which are used"
            scan.skip(Skipped(where, cause))
    if not labels:
        raise MisstepError(f"no readable labels in {', '.join(paths)}{scan.first_cause()}")
    return labels


def _are_rows_of_steps(earlier: Trajectory, later: Trajectory) -> bool:
    """A `label` with no step is a first error, of which a run has one."""
    bare = all(run.meta.get(FIRST_ERROR_ONLY) and not run.messages for run in (earlier, later))
    return bare and earlier.meta != later.meta and "updated_at" not in later.meta


def _reconciled(earlier: Trajectory, later: Trajectory) -> Trajectory | None:
    """One run from two records of it, or None if their labels clash and neither is newer."""
    both = [earlier, later]
    stated = [run for run in both if run.step_labels is not None] or both
    chosen = max(stated, key=lambda run: as_time(run.meta.get("updated_at")))
    times = {as_time(run.meta.get("updated_at")) for run in stated}
    if len(times) == 1 and stated[0].step_labels != stated[-1].step_labels:
        return None
    whole = next((run for run in both if run.messages), chosen)
    whole.step_labels = chosen.step_labels
    if chosen.final_label is not None:
        whole.final_label = chosen.final_label
    return whole


def row_formats(parse: Callable[[Json], T]) -> tuple[Format[T], ...]:
    """`parse` is given each run's record, with its labels gathered under `step_labels`."""
    return (
        Format(_is_step_row, parse, _gathered, _is_step_row_or_lacks_its_step),
        Format(_has_step_columns, lambda row: parse(_from_step_columns(row))),
    )


def _is_step_row(row: Json) -> bool:
    return _is_step_row_or_lacks_its_step(row) and bool(_step_names(row))


def _step_names(row: Json) -> list[str]:
    """The columns that give the step. Beside `step`, a `turn` or a `message` is something else."""
    ranks = {name: rank for name in row if (rank := step_name_rank(name))}
    numeric = [name for name in ranks if not isinstance(_number(row[name]), str | list | dict)]
    names = numeric or [name for name in ranks if ranks[name] == 1]
    return [name for name in names if ranks[name] == min(map(ranks.__getitem__, names))]


def _is_step_row_or_lacks_its_step(row: Json) -> bool:
    return any(name in row for name in _LABEL) and not row.keys() & {"step_labels", "steps"}


def _gathered(rows: Iterable[Record]) -> Iterator[Record]:
    """A run's rows need not be neighbours: a sheet may be sorted by any column."""
    runs: dict[tuple[str, ...], Record] = {}
    for row in rows:
        key = tuple(as_id(row.value.get(name)) for name in _IDS)
        run = runs.get(key) or Record({"step_labels": {}}, row.line, row.item)
        try:
            if not any(key):
                raise chat.no_id()
            _add(row.value, run.value)
        except (RecordError, ValueError) as error:
            yield row.failed(error)
        else:
            runs[key] = run
    yield from runs.values()


def _add(row: Json, run: Json) -> None:
    names = _step_names(row)
    column = f"`{names[0] if names else 'step'}`"
    step = as_index(_number(_one_of(row, names)), column)
    label, outcome = _number(_one_of(row, _LABEL)), _number(row.get("final_label"))
    if step is None:
        raise RecordError(f"it has no {column}")
    if label is None:
        raise RecordError(f"step {step} has no label")
    outcome = None if outcome is None else parse_label(outcome)
    if outcome is not None and run.get("final_label", outcome) != outcome:
        raise RecordError("an earlier row gives this run another `final_label`, and is used")
    if run["step_labels"].setdefault(str(step), parse_label(label)) != parse_label(label):
        raise RecordError(f"an earlier row gives step {step} another label, and is used")
    for name, value in (row | {"final_label": outcome}).items():
        if value is not None and name not in (*names, *_LABEL):
            run.setdefault(name, value)


def _one_of(row: Json, names: Sequence[str]) -> object:
    first, *others = [name for name in names if row.get(name) is not None] or [""]
    for other in others:
        if row[other] != row[first]:
            raise RecordError(f"`{first}` and `{other}` differ: keep one of these columns")
    return row.get(first)


def _has_step_columns(row: Json) -> bool:
    plain = not row.keys() & {"step_labels", "step_scores", "prediction", "label"}
    return plain and any(name in row for name in _IDS) and any(map(STEP_COLUMN.fullmatch, row))


def _from_step_columns(row: Json) -> Json:
    """Runs differ in length, so an empty cell here is no fault."""
    steps = {name: found[1] for name in row if (found := STEP_COLUMN.fullmatch(name))}
    labels = {step: _number(row[name]) for name, step in steps.items()}
    return {name: value for name, value in row.items() if name not in steps} | {
        "step_labels": {step: label for step, label in labels.items() if label is not None},
        "final_label": _number(row.get("final_label")),
    }


def _number(cell: object) -> object:
    """Labels and steps are small and whole, so a comma in one can only be a decimal mark."""
    if not isinstance(cell, str) or len(cell) > 20:
        return cell
    text = cell.strip().removeprefix("'").replace("\N{MINUS SIGN}", "-").replace("\N{EN DASH}", "-")
    if is_blank(text):
        return None
    try:
        return float(text.replace(",", ".")) if is_number(text) else cell
    except ValueError:
        return cell
