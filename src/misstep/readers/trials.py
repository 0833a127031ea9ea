"""The result files that Harbor and Terminal-Bench leave in the folder of each trial."""

import os
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from misstep.core.errors import RecordError
from misstep.core.skips import Tally
from misstep.core.trajectory import FROM_HARNESS, NO_REQUEST, Message, Trajectory
from misstep.readers.containers import file_records
from misstep.readers.files import InputFile
from misstep.readers.scores import agreed_score, score_outcome
from misstep.readers.shapes import Json, as_date, as_id, as_text, fields, objects

MOST_FAILED_TESTS = 20
"""Of the harness's own, which a diagnosis is shown."""

_RESULTS = ("result.json", "results.json", "result.json.gz", "results.json.gz")
_REWARDS = ("verifier/reward.json", "verifier/reward.txt")
_MARKS = {"is_resolved", "verifier_result", "trial_name"}
_LOG_FOLDERS = ("agent", "agent-logs", "sessions", "steps")
_TEST_FOLDERS = ("verifier", "panes")
_BOOKKEEPING = (*_RESULTS, "config.json", "run_metadata.json", "exception.txt")
# Elsewhere than in a trial, a large `results.json` is a log, such as tau2's.
_LARGEST_STRAY_RESULT = 2**20


class _Trial(NamedTuple):
    folder: Path
    result: Json
    fault: str | None = None
    """Why its result cannot be read."""

    def at(self, step: str | None) -> Path:
        return self.folder / "steps" / step if step else self.folder


class Trials:
    """Gives each run what the harness knows of it, wherever in a trial's folder its log is."""

    def __init__(self) -> None:
        self.troubles = Tally()
        self._trial_in = lru_cache(maxsize=64)(_trial_in)
        self._latest: tuple[Path | None, _Trial | None] = (None, None)
        self._counted: set[int] = set()

    def owns(self, file: InputFile) -> bool:
        """Whether a file is the harness's own, and so no log."""
        if not file.path:
            return False
        path = _whole(file.path)
        if path.name in _BOOKKEEPING:
            return bool(self._trial_in(path.parent)) or _is_job(path.parent)
        tests = (folder for folder in path.parents[:2] if folder.name in _TEST_FOLDERS)
        return any(self._around(folder) for folder in tests)

    def attach(self, run: Trajectory, file: Path | None) -> None:
        if file is not self._latest[0]:
            self._latest = (file, self._around(_whole(file)) if file else None)
        if not (file and (trial := self._latest[1])):
            return
        result, inner = trial.result, _whole(file).relative_to(trial.folder).parts
        name = as_id(result.get("trial_name")) or trial.folder.name
        if run.parent_id:
            run.meta["trial"] = name
            return
        step = inner[1] if inner[0] == "steps" and len(inner) > 2 else None
        run.task_id = _task(trial) or run.task_id
        run.dataset = run.dataset or as_id(result.get("source")) or None
        run.meta |= {"trial": name} | _facts(result, step)
        if model := fields(fields(result.get("config")).get("agent")).get("model_name"):
            run.meta.setdefault("model", model)
        _put_request(run, trial, step)
        # A trial can hold one session in two formats, or in several parts.
        if (key := hash((trial.folder, step))) in self._counted:
            self.troubles.add("further logs of a trial, whose outcome counts only once", name)
            return
        self._counted.add(key)
        try:
            _put_outcome(run, trial, step)
        except RecordError as error:
            self.troubles.add("trials whose outcome is unknown", f"{name}: {error}")

    def _around(self, path: Path) -> _Trial | None:
        below = path
        for depth, folder in enumerate(path.parents):
            may_hold_it = depth < 2 or below.name in _LOG_FOLDERS
            is_step = folder.parent.name == "steps"
            if may_hold_it and not is_step and (trial := self._trial_in(folder)):
                return trial
            below = folder
        return None


def _whole(path: Path) -> Path:
    # Not `resolve`: a data set's cache keeps each file as a link to a nameless blob.
    return Path(os.path.abspath(path))  # noqa: PTH100


def _trial_in(folder: Path) -> _Trial | None:
    has = {name for name in (*_LOG_FOLDERS, *_TEST_FOLDERS) if os.path.isdir(folder / name)}  # noqa: PTH112 - it never raises
    try:
        result = _result_in(folder, is_trial=bool(has))
    except RecordError as error:
        return _Trial(folder, {}, str(error))
    if result.keys() & _MARKS and "messages" not in result:
        return _Trial(folder, result)
    # A trial that was cut short has only its folders.
    is_cut_short = has >= {"agent", "verifier"} or has & {"agent-logs", "panes"}
    return _Trial(folder, {}) if is_cut_short else None


def _is_job(folder: Path) -> bool:
    result = _result_in(folder, is_trial=False)
    return "n_total_trials" in result or "n_resolved" in result


def _result_in(folder: Path, *, is_trial: bool) -> Json:
    """In what looks like a trial's folder, a damaged file is an error."""
    for path in filter(os.path.isfile, (folder / name for name in _RESULTS)):
        if is_trial:
            return fields(_document(path))
        with suppress(RecordError):
            if path.stat().st_size < _LARGEST_STRAY_RESULT:
                return fields(_document(path))
    return {}


def _document(path: Path) -> object:
    records = list(islice(file_records(InputFile(path, path.name)), 2))
    if not records or records[0].fault:
        raise RecordError(f"{path.name}: {records[0].fault if records else 'it is empty'}")
    # A list of results is no one trial's.
    return records[0].value if len(records) == 1 and records[0].item is None else None


def _task(trial: _Trial) -> str:
    # Harbor's `task_id` is an object.
    for name in (trial.result.get("task_name"), trial.result.get("task_id")):
        if name and isinstance(name, str):
            return as_id(name)
    # The folder is Terminal-Bench's TASK/TASK.1-of-1.DATE, or Harbor's TASK__SUFFIX.
    own, above = trial.folder.name, trial.folder.parent.name
    return above if own.startswith(f"{above}.") else own.rpartition("__")[0]


def _facts(result: Json, step: str | None) -> Json:
    ending = fields(result.get("exception_info")).get("exception_type") or result.get(
        "failure_mode"
    )
    facts = {
        "step": step,
        "date": as_date(result.get("started_at") or result.get("trial_started_at")),
        "ending": None if ending in ("unset", "none") else as_text(ending),
    }
    return {name: value for name, value in facts.items() if value}


def _put_request(run: Trajectory, trial: _Trial, step: str | None) -> None:
    for index, message in enumerate(run.messages):
        if message.content == NO_REQUEST:
            if request := trial.result.get("instruction") or _harbors_request(trial.at(step)):
                run.messages[index] = Message("user", as_text(request), source=FROM_HARNESS)
            return


def _harbors_request(folder: Path) -> object:
    """It is not in the result, but in the trajectory that Harbor writes beside the log."""
    with suppress(RecordError):
        steps = objects(fields(_document(folder / "agent/trajectory.json")).get("steps"))
        return next((each.get("message") for each in steps if each.get("source") == "user"), None)
    return None


def _put_outcome(run: Trajectory, trial: _Trial, step: str | None) -> None:
    if trial.fault:
        raise RecordError(trial.fault)
    if isinstance(is_resolved := trial.result.get("is_resolved"), bool):
        run.final_label = 1 if is_resolved else -1
        tests = fields(trial.result.get("parser_results"))
        if failed := [name for name in tests if tests[name] == "failed"][:MOST_FAILED_TESTS]:
            run.reference = (run.reference or {}) | {"failed_tests": failed}
        return
    rewards = fields(_rewards(trial, step))
    score = agreed_score([rewards["reward"]] if "reward" in rewards else rewards.values())
    if score is None:
        if rewards:
            raise RecordError(f"its rewards give no one score: {as_text(rewards):.100}")
        raise RecordError(
            ", after ".join(filter(None, ["it has no result", run.meta.get("ending")]))
        )
    run.meta["reward"], run.final_label = score, score_outcome(score)


def _rewards(trial: _Trial, step: str | None) -> object:
    """A reward file counts only where there is no result: Harbor rejects one that came too late."""
    if not trial.result:
        return _reward_file(trial.at(step))
    steps = objects(trial.result.get("step_results")) if step else []
    results = [each for each in steps if each.get("step_name") == step] or [trial.result]
    return fields(results[0].get("verifier_result")).get("rewards")


def _reward_file(folder: Path) -> object:
    for path in filter(os.path.isfile, (folder / name for name in _REWARDS)):
        if path.suffix == ".json":
            return _document(path)
        try:
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                return {"reward": file.read(100)}
        except OSError as error:
            raise RecordError(f"{path.name}: {error.strerror}") from None
    return None
