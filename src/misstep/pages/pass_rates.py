"""Pass rates in words and tables. Their cells hold users' text, which is escaped when drawn."""

from msgspec import UNSET

from misstep.metrics.pass_rates import USUAL_FIELDS, Breakdown, FlakyTask, Group, PassRateSummary
from misstep.pages.tables import NOTHING, Table, percent, with_interval
from misstep.pages.wording import count, one_line

ROWS_IN_A_PAGE = 200
"""A page's tables scroll, so they hold more than a terminal's."""

_TITLES = {"dataset": "data set"}


def pass_rate_line(summary: PassRateSummary) -> str:
    """Such as `925 of 1,712 runs passed: 54.0% (95% interval 49.0% to 59.0%)`."""
    unknown = f"; {unknown_outcomes(summary)}" if summary.known and summary.unknown else ""
    figures = f": {rate_with_interval(summary)}" if summary.known else ""
    return f"{runs_passed(summary)}{figures}{unknown}"


def runs_passed(summary: PassRateSummary) -> str:
    if not summary.known:
        return "No run has an outcome"
    which = " with an outcome" if summary.unknown else ""
    return f"{summary.passed:,} of {count(summary.known, 'run')}{which} passed"


def rate_with_interval(summary: PassRateSummary) -> str:
    low, high = map(percent, summary.interval or (None, None))
    return f"{percent(summary.pass_rate)}% (95% interval {low}% to {high}%)"


def unknown_outcomes(summary: PassRateSummary) -> str:
    return f"{count(summary.unknown, 'outcome')} unknown"


def pass_rate_notes(summary: PassRateSummary) -> list[str]:
    return [
        f"--by {one_line(field)}: no run has this field. "
        "Name model, dataset, task or a field of meta."
        for field in summary.missing_fields
    ]


def pass_rate_tables(summary: PassRateSummary, rows: int = 20, longest: int = 200) -> list[Table]:
    """Those that have something to say: each breakdown, pass^k, and the flaky tasks."""
    tables = [_breakdown_table(each, summary, rows) for each in summary.breakdowns]
    if summary.pass_hat_k:
        tables.append(_pass_hat_k_table(summary))
    if summary.flaky_tasks:
        tables.append(_flaky_table(summary.flaky_tasks, rows))
    return [
        table._replace(rows=[[_shortened(cell, longest) for cell in row] for row in table.rows])
        for table in tables
    ]


def _shortened(name: str, longest: int) -> str:
    """In the middle, since long ids tend to start alike."""
    half = (longest - 1) // 2
    return name if len(name) <= longest else f"{name[:half]}…{name[-half:]}"


def _breakdown_table(breakdown: Breakdown, summary: PassRateSummary, rows: int) -> Table:
    name, groups = _TITLES.get(breakdown.field, breakdown.field), breakdown.groups
    # The largest k that every task reached, or else the groups would rest on a few tasks each.
    figures = summary.pass_hat_k
    k = max((each.k for each in figures if each.tasks == figures[0].tasks), default=1)

    def cells(group: Group) -> dict[str, str]:
        row = {"Runs": f"{group.known + group.unknown:,}"}
        if summary.known:
            row["Pass rate, %"] = with_interval(group.pass_rate, group.interval)
        if k > 1:
            row[f"pass^{k}"] = percent(next((e.rate for e in group.pass_hat_k if e.k == k), None))
        if summary.known and summary.unknown:
            row["Unknown"] = f"{group.unknown:,}"
        if group.with_errors is not UNSET:
            row["With errors"] = f"{group.with_errors:,}"
        return row

    order = "lowest pass rates" if summary.known else "most runs with errors"
    return Table(
        f"By {name}",
        (
            name.capitalize() if breakdown.field in (*USUAL_FIELDS, "task") else name,
            *cells(groups[0]),
        ),
        [(group.value or "(none)", *cells(group).values()) for group in groups[:rows]],
        note=f"The {rows:,} of {len(groups):,} with the {order}." if groups[rows:] else "",
    )


def _pass_hat_k_table(summary: PassRateSummary) -> Table:
    figures = summary.pass_hat_k
    return Table(
        "Repeated trials",
        ("k", *(str(each.k) for each in figures)),
        [
            ("pass^k, %", *(percent(each.rate) for each in figures)),
            ("Tasks", *(f"{each.tasks:,}" for each in figures)),
        ],
        note="pass^k is the chance that k trials of a task by one model all pass.",
    )


def _flaky_table(tasks: list[FlakyTask], rows: int) -> Table:
    models = ["Model"] if len({task.model for task in tasks}) > 1 else []
    rest = f" These are the {rows:,} most evenly split." if tasks[rows:] else ""
    return Table(
        count(len(tasks), "flaky task"),
        ("Task", *models, "Passed"),
        [
            (
                task.task_id,
                *(task.model or NOTHING for _ in models),
                f"{task.passed:,} of {task.passed + task.failed:,}",
            )
            for task in tasks[:rows]
        ],
        text_columns=1 + len(models),
        note=f"One model both passed and failed each.{rest}",
    )
