"""A panel's evaluation, as tables and plots."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from misstep.metrics.protocols import METRIC_TITLES, PROTOCOLS, Scores
from misstep.pages.plots import Axis, Plot, Point, Series
from misstep.pages.tables import Table, coefficient, percent, with_interval

if TYPE_CHECKING:
    from misstep.panels.evaluation import Evaluation


def evaluation_tables(result: "Evaluation") -> list[Table]:
    metrics = PROTOCOLS[result.protocol].headline
    titles = [METRIC_TITLES[metric] for metric in metrics]

    def figures(scores: Scores) -> Iterator[str]:
        return (with_interval(scores.rate(each), scores.intervals[each]) for each in metrics)

    def brief(scores: Scores) -> str:
        return " / ".join(percent(scores.rate(metric)) for metric in metrics)

    rows = [result, *result.beside]
    errors = (result.calibration.steps, result.calibration.first_error, result.calibration.outcome)
    tables = [
        Table(
            f"Out of fold, in {result.folds} folds by task",
            ["", *titles, "Macro-F1", "Neutral F1", "Failed"],
            [
                [
                    row.name,
                    *figures(row.overall),
                    percent(row.macro_f1),
                    percent(row.neutral_f1),
                    str(row.overall.failed),
                ]
                for row in rows
            ],
            note=f"In per cent on {result.overall.runs:,} runs, with 95% intervals over tasks.",
        ),
        Table(
            f"By subset: {' / '.join(titles)}",
            ["", *result.subsets],
            [[row.name, *map(brief, row.subsets.values())] for row in rows]
            * (len(result.subsets) > 1),
        ),
        Table(
            "Expected calibration error",
            ["Steps", "First error", "Outcome"],
            [[coefficient(each, None, 3) for each in errors]] * bool(result.coverage),
            text_columns=0,
        ),
        Table(
            "Accuracy on the most confident steps",
            ["Share kept", *(f"{point.share:.0%}" for point in result.coverage)],
            [["Accuracy", *(percent(point.accuracy) for point in result.coverage)]]
            * bool(result.coverage),
        ),
        Table(
            "Cascade: how often the dear members are asked",
            ["Aimed at", "Share of runs", "Share of steps", *titles],
            [
                [
                    *map(percent, (each.aimed_share, each.dear_share, each.dear_step_share)),
                    *figures(each.overall),
                ]
                for each in result.cascade
            ],
            text_columns=0,
        ),
        Table(
            "Learning curve",
            ["Labelled runs", *titles, "Fits that learned"],
            [
                [
                    f"{each.labelled_runs:,}",
                    *figures(each.overall),
                    f"{each.learned:.0%}",
                ]
                for each in result.learning_curve
            ],
            text_columns=0,
        ),
    ]
    return [table for table in tables if table.rows]


def evaluation_plots(result: "Evaluation") -> list[Plot]:
    metric = PROTOCOLS[result.protocol].headline[0]
    accuracy = Axis(METRIC_TITLES[metric], percent=True)
    best = next(row.overall.rate(metric) for row in result.beside if row.name == "best member")

    def curve(title: str, x: Axis, name: str, points: list[tuple[float, Scores]]) -> Plot:
        own = [
            Point(at, each.rate(metric), y_interval=each.intervals[metric]) for at, each in points
        ]
        level = [Point(at, best) for at, _ in points[:1] + points[-1:]]
        return Plot(
            title, x, accuracy, [Series(name, own, True), Series("best member", level, True)]
        )

    kept = [Point(point.share, point.accuracy) for point in result.coverage]
    plots = [
        Plot(
            "Accuracy against coverage",
            Axis("Share of steps kept, the most confident first", percent=True),
            Axis("Accuracy", percent=True),
            [Series("panel", kept, line=True)],
        ),
        curve(
            "Accuracy against dear calls",
            Axis("Share of runs put to the dear members", percent=True),
            "cascade",
            [(each.dear_share, each.overall) for each in result.cascade],
        ),
        curve(
            "How many runs must be labelled?",
            Axis("Labelled runs", log=True),
            "panel",
            [(each.labelled_runs, each.overall) for each in result.learning_curve],
        ),
    ]
    return [plot for plot in plots if plot.series[0].points]
