"""A comparison, as a sentence and tables."""

from collections.abc import Callable, Sequence

from misstep.core.categories import category_title
from misstep.evaluation.comparison import Change, Comparison
from misstep.evaluation.error_tables import difference_text
from misstep.metrics.bootstrap import Difference
from misstep.metrics.protocols import METRIC_TITLES
from misstep.pages.tables import Table, percent
from misstep.pages.wording import count

_TITLES = METRIC_TITLES | {
    "error_rate": "Runs with an error",
    "irreversible_rate": "Runs with an irreversible error",
    "success_rate": "Success, as judged",
    "mean_steps": "Mean steps",
}
_CHANGES_AT_EACH_END = 6


def conclusion_text(result: Comparison) -> str:
    first, second = result.first, result.second
    finding = {
        "better": f"{second} is better than {first}",
        "worse": f"{second} is worse than {first}",
        "mixed": f"{second} is better than {first} on some figures and worse on others",
    }.get(result.conclusion, f"There is no clear difference between {first} and {second}")
    return f"{finding}, on {count(result.tasks, 'task')}."


def comparison_tables(result: Comparison) -> list[Table]:
    names = [result.first, result.second]
    judges = result.compares == "judges"
    overall = Table(
        conclusion_text(result).removesuffix("."),
        ["", *names, "Difference", "Clear"],
        [
            _figure_row(name, change)
            for name, change in result.differences.items()
            if change.difference is not None
        ]
        + [["Runs unscored or missing", *(f"{runs:,}" for runs in result.unscored), "", ""]],
        note="Rates in per cent, with 95% intervals by a paired bootstrap over tasks.",
    )
    what = "share labelled rightly" if judges else "share of runs with an error"
    tasks = f"{count(len(result.changed_tasks), 'task')} changed, the worst first: {what}"
    kinds = "Mistakes in 100 runs" if judges else "Origins: share of runs"
    tables = [
        overall,
        _changes(tasks, ["Task", *names], result.changed_tasks, str),
        _changes(kinds, ["Kind", *names], result.error_kinds, category_title),
    ]
    return [table for table in tables if table.rows]


def _figure_row(name: str, change: Difference) -> list[str]:
    if name == "mean_steps":
        ends = change.interval and f" [{change.interval[0]:+.1f}, {change.interval[1]:+.1f}]"
        cells = [
            f"{change.first:.1f}",
            f"{change.second:.1f}",
            f"{change.difference:+.1f}{ends or ''}",
        ]
    else:
        cells = [percent(change.first), percent(change.second), difference_text(change)]
    return [_TITLES[name], *cells, "yes" if change.clear else "no"]


def _changes(
    title: str, header: list[str], changes: Sequence[Change], name: Callable[[str], str]
) -> Table:
    end = _CHANGES_AT_EACH_END
    hidden = len(changes) - 2 * end
    rows = [
        [
            name(each.name),
            percent(each.first),
            percent(each.second),
            percent(each.second - each.first, sign="+"),
        ]
        for each in ([*changes[:end], *changes[-end:]] if hidden > 0 else changes)
    ]
    note = f"{hidden:,} more lie between these; --json lists all." if hidden > 0 else ""
    return Table(title, [*header, "Change"], rows, note=note)
