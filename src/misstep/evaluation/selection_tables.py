"""A selection, as tables and a plot."""

from misstep.evaluation.best_of_n import Selection
from misstep.pages.plots import Axis, Plot, Point, Series
from misstep.pages.tables import Table, percent, with_interval
from misstep.pages.wording import count

_PICKS_SHOWN = 10


def selection_tables(result: Selection) -> list[Table]:
    picks = [list(pick) for pick in result.picks.items()]
    rest = len(picks) - _PICKS_SHOWN
    note = f"And {rest:,} more; --json lists all." if rest > 0 else ""
    title = f"Picks for {count(result.tasks, 'task')}, by {result.strategy}"
    tables = [Table(title, ["Task", "Rollout"], picks[:_PICKS_SHOWN], text_columns=2, note=note)]
    if result.labelled_tasks:
        sizes = list(result.strategies["random"].by_n)
        rows = [
            [name, with_interval(each.accuracy, each.interval), *map(percent, each.by_n.values())]
            for name, each in result.strategies.items()
        ]
        header = ["Strategy", "Accuracy", *(f"N={size}" for size in sizes)]
        note = "In per cent, with ties averaged, and 95% intervals by a bootstrap over tasks."
        tables.append(Table("How often the pick is a success", header, rows, note=note))
    return tables


def selection_notes(result: Selection) -> list[str]:
    unlabelled = result.tasks - result.labelled_tasks if "oracle" in result.strategies else 0
    counts = {
        "Tasks with one rollout, and so no choice": result.single_rollout_tasks,
        "Unscored rollouts, which rank last": result.unscored_rollouts,
        "Tasks with no scored rollout, picked at random": result.unscored_tasks,
        "Tasks left out of the accuracy, for a rollout with no labelled outcome": unlabelled,
    }
    return [f"{what}: {number:,}." for what, number in counts.items() if number]


def selection_plots(result: Selection) -> list[Plot]:
    series = [
        Series(name, [Point(size, accuracy) for size, accuracy in each.by_n.items()], line=True)
        for name, each in result.strategies.items()
    ]
    sizes = {float(size): str(size) for size in result.strategies["random"].by_n}
    plot = Plot("Best of N", Axis("Rollouts", ticks=sizes), Axis("Accuracy", percent=True), series)
    return [plot] if result.labelled_tasks else []
