"""Outcomes that a user keeps apart from the logs, and scores as outcomes."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from misstep.core.errors import MisstepError, RecordError
from misstep.core.labels import Label
from misstep.core.skips import Tally
from misstep.core.trajectory import Trajectory, is_stand_in
from misstep.readers import Reading
from misstep.readers.containers import file_records
from misstep.readers.files import InputFile, StrPath, find_files, unpacked_name
from misstep.readers.records import Record
from misstep.readers.scores import DEFAULT_THRESHOLD, score_of, score_outcome
from misstep.readers.shapes import Json, as_id, as_number, as_text, fields
from misstep.readers.trials import MOST_FAILED_TESTS

# Columns, by the names that they go by. Of several, the first counts.
_RUN = ("record_id", "run_id", "run", "session_id")
_FILE = ("file", "log", "log_file", "path")
_TASK = ("task_id", "instance_id", "task_name", "task")
_TRIAL = ("trial", "trial_name", "epoch")
_VERDICT = ("final_label", "outcome", "resolved", "is_resolved", "passed", "pass", "success")
_SCORE = ("reward", "score")
_OUTCOME = (*_VERDICT, *_SCORE, "result", "status")

_PASSED = {"pass", "passed", "true", "yes", "y", "resolved", "success", "correct", "c"}
_FAILED = {"fail", "failed", "false", "no", "n", "unresolved", "failure", "incorrect", "i"}
# A spreadsheet saves its booleans in its user's language.
_PASSED |= {"wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar"}
_FAILED |= {"falsch", "faux", "falso", "onwaar"}
_UNKNOWN = {"", "unknown", "none", "null", "n/a", "na", "-"}

# SWE-bench's lists overlap, and the later one counts.
_SUMMARY = {
    "error_ids": None,
    "empty_patch_ids": False,
    "unresolved_ids": False,
    "infra_failure_ids": None,
    "resolved_ids": True,
}
_EXPECTED = (
    "a row needs `record_id`, `file` or `task_id`, and one of `outcome`, `passed`, `resolved`, "
    "`reward` or `score`"
)


@dataclass(slots=True)
class _Row:
    where: str
    result: bool | float | None
    task: str
    trial: str
    model: str
    failed_tests: Json
    joins: int = 0

    def fits(self, run: Trajectory) -> bool:
        trial = as_id(run.meta.get("trial", run.sample_index))
        model = as_id(run.meta.get("model"))
        # A provider's name may stand before the model's.
        is_model = self.model.rpartition("/")[2] in ("", model.rpartition("/")[2]) or not model
        return is_model and (self.trial in ("", trial) or not trial)


class OutcomeTable:
    """The rows of a file or a folder, by the run, log file or task that each names."""

    def __init__(self, path: StrPath, note: Callable[[str], None]) -> None:
        self._path, self._note, self._tally = os.fspath(path), note, Tally()
        self._rows: dict[tuple[str, str], list[_Row]] = {}
        self._has_outcomes = False
        for file in find_files([path]):
            self._read(file)
        if not self._has_outcomes:
            cause, *_ = *self._tally.lines(), _EXPECTED
            raise MisstepError(f"no outcome in {self._path}: {cause}")
        self._kinds = {kind for kind, _ in self._rows}

    def joined(self, runs: Iterable[Trajectory], reading: Reading | None) -> Iterator[Trajectory]:
        if reading:
            reading.expect_no_runs_in(Path(self._path))
        with self._tally.told(self._note):
            for run in runs:
                if rows := self._rows_of(run, reading.file if reading else None):
                    self._join(run, rows)
                elif run.final_label is None and not run.parent_id:
                    self._tally.add("runs with no outcome row, left unknown", run.record_id)
                yield run
            self._count_joins()

    def _count_joins(self) -> None:
        for (_, name), rows in self._rows.items():
            for row in rows:
                if row.joins != 1:
                    how = "several runs, and count for each" if row.joins else "no run"
                    self._tally.add(f"outcome rows that join {how}", f"{row.where}: {name:.200}")

    def _read(self, file: InputFile) -> None:
        for record in file_records(file) if file.may_hold_records else ():
            try:
                self._add(record, file)
            except RecordError as error:
                self._tally.add(
                    "outcome rows that cannot be read", f"{record.where(file.name)}: {error}"
                )

    def _add(self, record: Record, file: InputFile) -> None:
        if record.fault:
            raise RecordError(record.fault)
        for given in _rows_in(fields(record.value), file):
            row = {re.sub(r"[\s-]+", "_", name.strip().lower()): v for name, v in given.items()}
            run, log, task, trial, model, id = (
                next(filter(None, (as_id(row.get(name)) for name in names)), "")
                for names in (_RUN, _FILE, _TASK, _TRIAL, ["model"], ["id"])
            )
            keys = {"run": run, "file": log and _log_key(log, file), "task": task, "id": id}
            key = next(((kind, name) for kind, name in keys.items() if name), None)
            column = next((name for name in _OUTCOME if name in row), None)
            # A table's reader leaves an empty cell out.
            is_blank = file.named and file.looks_like_a_table
            if key and (column or is_blank) and "messages" not in row:
                result = _result(row[column], column) if column else None
                self._has_outcomes = self._has_outcomes or bool(column)
                failed = _failed_tests(given.get("tests_status"))
                found = _Row(record.where(file.name), result, task, trial, model, failed)
                self._rows.setdefault(key, []).append(found)
            elif file.named:
                raise RecordError(f"it has {', '.join(given) or 'no fields':.160}; {_EXPECTED}")

    def _rows_of(self, run: Trajectory, file: Path | None) -> list[_Row]:
        """Those that name it most exactly. A sub-agent's run shares its parent's file and task."""
        if rows := self._rows.get(("run", run.record_id)) or self._rows.get(("id", run.record_id)):
            return rows
        if run.parent_id:
            return []
        keys = [("run", as_id(run.meta.get(name))) for name in _RUN]
        keys += [("file", name) for name in _log_names(run, file)] if "file" in self._kinds else []
        # Readers put the data set's name before the harness's own name for the task.
        tasks = (run.task_id, run.task_id.removeprefix(f"{run.dataset}:"))
        keys += [(kind, task) for task in tasks for kind in ("task", "id")]
        if file and is_stand_in(run.task_id, run.record_id):
            # An older SWE-agent names the instance only in the file's name.
            keys.append(("task", file.name.partition(".")[0]))
        for key in keys:
            rows = self._rows.get(key, [])
            if key[0] == "file" and len(rows) == 1:
                return rows
            if key[0] == "file" and not is_stand_in(run.task_id, run.record_id):
                # One file can hold many tasks.
                rows = [row for row in rows if row.task in ("", *tasks)]
            if rows := [row for row in rows if row.fits(run)]:
                return rows
        return []

    def _join(self, run: Trajectory, rows: list[_Row]) -> None:
        for row in rows:
            row.joins += 1
        results = {row.result for row in rows} - {None}
        if len(rows) > 1:
            how = "disagree, left unknown" if len(results) > 1 else "agree"
            places = f"{run.record_id}: {rows[0].where} and {rows[1].where}"
            self._tally.add(f"runs joined twice, by outcome rows that {how}", places)
        if rows[0].task and is_stand_in(run.task_id, run.record_id):
            run.task_id = rows[0].task
        if rows[0].trial:
            run.meta = {"trial": rows[0].trial} | run.meta
        if rows[0].failed_tests:
            run.reference = (run.reference or {}) | {"failed_tests": rows[0].failed_tests}
        if not results:
            return
        result = results.pop() if len(results) == 1 else None
        outcome: Label | None
        run.meta = {name: value for name, value in run.meta.items() if name != "reward"}
        if isinstance(result, bool):
            outcome = 1 if result else -1
        else:
            outcome = score_outcome(result)
            run.meta |= {} if result is None else {"reward": result}
        if outcome and run.final_label not in (None, outcome):
            self._tally.add("runs whose own outcome an outcome row replaced", run.record_id)
        run.final_label = outcome


def _rows_in(record: Json, file: InputFile) -> list[Json]:
    """SWE-bench's summary and its reports as rows. Any other record is a row already."""
    if isinstance(record.get("resolved_ids"), list):
        lists = ((record.get(name), result) for name, result in _SUMMARY.items())
        results = {
            as_id(id): result for ids, result in lists if isinstance(ids, list) for id in ids
        }
        return [{"task_id": task, "resolved": result} for task, result in results.items()]
    if record and all("resolved" in fields(report) for report in record.values()):
        return [_report(report, task) for task, report in record.items()]
    is_report = file.path and unpacked_name(file.path.name) == "report.json"
    if file.path and is_report and "resolved" in record:
        task = as_id(record.get("instance_id")) or file.path.absolute().parent.name
        return [_report(record, task)]
    return [record]


def _report(report: Json, task: str) -> Json:
    is_void = report.get("infra_failure") and not report["resolved"]
    resolved = None if is_void else report["resolved"]
    return {"task_id": task, "resolved": resolved, "tests_status": report.get("tests_status")}


def _failed_tests(status: object) -> Json:
    """SWE-bench's FAIL_TO_PASS are those that the fix should mend. It broke any PASS_TO_PASS."""
    failed = {name: fields(tests).get("failure") for name, tests in fields(status).items()}
    return {
        name: tests[:MOST_FAILED_TESTS]
        for name, tests in failed.items()
        if tests and isinstance(tests, list) and name.endswith("_TO_PASS")
    }


def _result(value: object, column: str) -> bool | float | None:
    """A pass or a fail, a score, or nothing."""
    word = as_text(value).strip().lower()
    if word in _UNKNOWN:
        return None
    if word in _PASSED or word in _FAILED:
        return word in _PASSED
    if (number := as_number(word.removesuffix("%"))) is None:
        raise RecordError(f"`{column}` should be passed, failed or a number, but is {value!r:.40}")
    if column == "final_label":
        return number > 0 if number else None
    if column in _VERDICT and number in (-1, 0, 1):
        return number == 1
    return number / 100 if word.endswith("%") else number


def _log_key(name: str, table: InputFile) -> str:
    """A relative path may start anywhere above the log, so it is matched against the path's end."""
    path = PurePosixPath(name.replace("\\", "/"))
    if path.is_absolute() or ".." in path.parts or Path(name).is_absolute():
        folder = table.path.parent if table.path else Path()
        path = PurePosixPath((folder / path).resolve().as_posix())
    return unpacked_name(as_id(str(path)))


def _log_names(run: Trajectory, file: Path | None) -> Iterator[str]:
    """Each way in which a row could name the run's log, the longest first."""
    paths = [file.absolute().as_posix(), file.resolve().as_posix()] if file else []
    for path in (*paths, (run.source or "").rpartition(":")[0]):
        parts = unpacked_name(as_id(path)).split("/")
        yield from ("/".join(parts[start:]) for start in range(len(parts)))


def scored(
    runs: Iterable[Trajectory], threshold: float | None, note: Callable[[str], None]
) -> Iterator[Trajectory]:
    """With a threshold, each run's score decides its outcome. With none, doubtful ones are told."""
    tally, advice = Tally(), "--pass-threshold sets the score that passes"
    with tally.told(note):
        for run in runs:
            score = score_of(run)
            if score is not None and threshold is not None:
                run.final_label = score_outcome(score, threshold)
            elif score is not None and run.final_label is None:
                kind = f"runs left unknown, as the scale of their score is not known; {advice}"
                tally.add(kind, f"{run.record_id}: {score:g}")
            elif score is not None and run.final_label == -1 and 0 < score < DEFAULT_THRESHOLD:
                kind = f"runs that fail with a partial score, under {DEFAULT_THRESHOLD:g}; {advice}"
                tally.add(kind, f"{run.record_id}: {score:g}")
            yield run
