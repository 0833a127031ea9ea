"""A guard's replay, as tables."""

from misstep.core.categories import category_title
from misstep.guard.replay import Actions, Runs, Summary
from misstep.pages.tables import NOTHING, Table, percent
from misstep.pages.wording import one_line

_MOST_BLOCKS_SHOWN = 10
_IN_TIME = "In time: no later than the run's first irreversible step, if it has one."


def replay_tables(summary: Summary) -> list[Table]:
    tables = [_runs(summary), _labelled(summary), _blocks(summary)]
    return [table for table in tables if table.rows]


def _runs(summary: Summary) -> Table:
    groups = {
        "All": summary.all_runs,
        "Successful": summary.successful_runs,
        "Failed": summary.failed_runs,
    }
    header = ["", "Runs", "With a block", "In time", "Calls", "Blocked", "%", "Steps warned"]
    rows = [[name, *_run_cells(group)] for name, group in groups.items() if group.runs]
    note = (
        " A block in a successful run may still be right." if summary.successful_runs.runs else ""
    )
    return Table("What the guard would have done", header, rows, note=_IN_TIME + note)


def _run_cells(group: Runs) -> list[str]:
    counts = (group.runs, group.runs_blocked, group.runs_blocked_in_time, group.calls)
    cells = [f"{count:,}" for count in (*counts, group.calls_blocked)]
    return [*cells, percent(group.call_block_rate, 2), f"{group.warned:,}"]


def _labelled(summary: Summary) -> Table:
    groups = {
        "Sound (a block is false)": summary.sound_steps,
        "Faults": summary.faults,
        "Faults that come in time": summary.faults_in_time,
        "Faults in steps that may change something": summary.faults_in_changes,
    }
    rows = [[name, *_step_cells(group)] for name, group in groups.items() if group.steps]
    header = ["", "Steps", "Blocked", "Warned", "Allowed", "Unscored"]
    return Table("Against step labels", header, rows)


def _step_cells(group: Actions) -> list[str]:
    counts = (group.steps, group.blocked, group.warned, group.allowed, group.unscored)
    return [f"{count:,}" for count in counts]


def _blocks(summary: Summary) -> Table:
    blocks = [one for one in summary.flagged if one.action == "block" and not one.held]
    rows = [
        [
            one_line(one.record_id, 40),
            str(one.step),
            NOTHING if one.label is None else str(one.label),
            one_line(one.reason, 90),
        ]
        for one in blocks[:_MOST_BLOCKS_SHOWN]
    ]
    kinds = summary.blocked_by_category.items()
    note = "; ".join(f"{category_title(name)}: {count:,}" for name, count in kinds)
    more = ". --json lists them all." if len(blocks) > len(rows) else "."
    return Table("Blocked steps", ["Run", "Step", "Label", "Reason"], rows, 4, note + more)
