"""What `probe correlate` shows."""

from pathlib import Path

from misstep.metrics.bootstrap import Estimate
from misstep.pages.plots import Axis, Figure, IntervalPlot, Plot, Point, Series, write_page
from misstep.pages.tables import Table, coefficient
from misstep.probes.correlate import WITHOUT_LONG, Correlations, Predictor

_KINDS = {"average": "probes", "rival": "rival", "skill": "skill", "task": "task"}


def correlation_tables(found: Correlations) -> list[Table]:
    rows = [
        [_name(each), label, str(each.n), _shown(each.pearson), _shown(each.spearman)]
        for kind, label in _KINDS.items()
        for each in found.predictors
        if each.kind == kind
    ]
    note = "With 95% intervals. The column to predict is chosen with --target."
    if not any(each.name.endswith(WITHOUT_LONG) for each in found.predictors):
        note += " No average here mixes long-context tasks with others."
    header = ["Predictor", "Kind", "Models", "Pearson", "Spearman"]
    return [Table(f"Correlation with {found.target}", header, rows, text_columns=2, note=note)]


def correlation_notes(found: Correlations) -> list[str]:
    unmatched = {
        "Results with no score of their own in the table": found.unmatched_results,
        "Rows of the table with no results": found.unmatched_rows,
    }
    listed = (f"{what}: {', '.join(names)}." for what, names in unmatched.items() if names)
    return [*found.warnings, *listed]


def write_correlation_page(path: Path, found: Correlations) -> None:
    main = [each for each in found.predictors if each.kind in ("average", "rival")]
    ranking = IntervalPlot(
        "Probes and their rivals",
        Axis(f"Correlation with {found.target}", span=(-1, 1), rule=0),
        [(_name(each), [_figure(each.pearson), _figure(each.spearman)]) for each in main],
        legend=("Pearson", "Spearman"),
    )
    write_page(
        path,
        f"What predicts {found.target}",
        plots=[ranking, *(_scatter(each, found) for each in main)],
        tables=correlation_tables(found),
        notes=correlation_notes(found),
    )


def _scatter(predictor: Predictor, found: Correlations) -> Plot:
    rival = predictor.kind == "rival"
    points = [
        Point(x, y, label=name)
        for x, y, name in zip(predictor.values, found.scores, found.models, strict=True)
    ]
    return Plot(
        _name(predictor),
        Axis(predictor.name if rival else "Probe score, %", percent=not rival),
        Axis(found.target),
        [Series(predictor.name, points)],
        note=f"Pearson {_shown(predictor.pearson)}, Spearman {_shown(predictor.spearman)}",
    )


def _name(predictor: Predictor) -> str:
    return predictor.name + " (partial)" * predictor.partial


def _figure(estimate: Estimate) -> Figure:
    return Figure(estimate.value, estimate.interval, _shown(estimate))


def _shown(estimate: Estimate) -> str:
    return coefficient(estimate.value, estimate.interval)
