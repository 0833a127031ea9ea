"""ProcessBench's cases: worked solutions, each with the index of its first wrong step."""

from misstep.core.errors import RecordError
from misstep.core.labels import Label
from misstep.core.trajectory import FIRST_ERROR_ONLY, Trajectory
from misstep.readers.formats import solution
from misstep.readers.ids import task_of
from misstep.readers.scan import Format
from misstep.readers.shapes import as_id, as_text

_OUTCOMES: dict[str, Label] = {"true": 1, "false": -1}


def wrong_step(value: object, what: str) -> int | None:
    """The benchmark counts steps from 0, with -1 for none. Our message 0 is the problem."""
    text = as_id(value).strip().replace("\N{MINUS SIGN}", "-")
    if text == "-1":
        return None
    if not text.isdecimal() or len(text) > 4:
        raise RecordError(f"{what} should be a step's index, or -1, but is {value!r:.40}")
    return int(text) + 1


def labels_until(error: int | None, steps: int) -> dict[int, Label]:
    """Nothing is known of the steps after the first wrong one."""
    return {step: -1 if step == error else 1 for step in range(1, (error or steps) + 1)}


def labelled(run: Trajectory) -> Trajectory:
    """Move a case's own fields from `meta` to where they belong."""
    error = wrong_step(run.meta.pop("label"), "`label`")
    if run.steps and error and error > len(run.steps):
        raise RecordError(f"`label` is {error - 1}, but there are only {len(run.steps)} steps")
    run.step_labels = labels_until(error, len(run.steps))
    run.final_label = _OUTCOMES.get(as_text(run.meta.get("final_answer_correct")).lower())
    subset, _, number = run.record_id.rpartition("-")
    run.dataset = run.dataset or (subset if number.isdecimal() else None)
    # Several solutions can answer one problem.
    run.task_id = run.task_id or task_of(run) or ""
    run.meta[FIRST_ERROR_ONLY] = True
    return run


FORMAT = Format(
    lambda record: record.keys() >= {"problem", "steps", "label"},
    lambda record: labelled(solution.parse(record)),
)
