"""A probe run's `report.html`."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from misstep.pages.plots import Axis, Figure, IntervalPlot, Plot, Point, Series, evenly, write_page
from misstep.pages.tables import percent
from misstep.probes.results import Average, Results, Score
from misstep.probes.tables import (
    band_name,
    named_averages,
    probe_notes,
    probe_tables,
    short_names,
    shown,
)

_SCORE = Axis("Score, %", percent=True, span=(0,))
_MOST_LINES = 8


def write_probe_page(path: Path, checkpoints: Sequence[Results]) -> None:
    last, several = checkpoints[-1], len(checkpoints) > 1
    plots = [*(_over_training(checkpoints) if several else ()), _tasks(last), *_by_length(last)]
    title = f"Probes of {len(checkpoints)} checkpoints" if several else f"Probes of {last.model}"
    tables, notes = probe_tables(checkpoints), probe_notes(checkpoints)
    write_page(path, title, tables=tables, plots=plots, notes=notes)


def _over_training(checkpoints: Sequence[Results]) -> Iterator[Plot]:
    names, steps = short_names(checkpoints), [each.step for each in checkpoints]
    stepped = None not in steps and len(set(steps)) > 1
    across = Axis("Training step") if stepped else Axis("Checkpoint", ticks=evenly(names))
    places = steps if stepped else range(len(names))
    failed = [name for name, each in zip(names, checkpoints, strict=True) if each.failures]
    warning = f"Failed questions lower the scores of {', '.join(failed)}." if failed else ""

    def lines(columns: Sequence[Mapping[str, Score | Average]]) -> list[Series]:
        return [
            Series(
                line,
                [
                    Point(x, own[line].score, y_interval=own[line].interval, name=f"{name}: {line}")
                    for x, name, own in zip(places, names, columns, strict=True)
                ],
                line=True,
            )
            for line in columns[0]
        ]

    few = len(checkpoints[0].tasks) <= _MOST_LINES
    scores = lines([each.tasks if few else named_averages(each) for each in checkpoints])
    yield Plot("Over training", across, _SCORE, scores, warning=warning)
    smooth = [
        {
            name: task.right_probability
            for name, task in each.tasks.items()
            if task.right_probability
        }
        for each in checkpoints
    ]
    if smooth[0]:
        up = Axis("Right option's probability, %", percent=True)
        yield Plot("Likelihood over training", across, up, lines(smooth), warning=warning)


def _tasks(results: Results) -> IntervalPlot:
    rows = []
    for name, task in results.tasks.items():
        guesses = [Figure(x, None, percent(x)) for x in (task.chance, task.best_shortcut) if x]
        rows.append((name, [Figure(task.score, task.interval, shown(task)), *guesses]))
    guessable = any(len(figures) > 1 for _, figures in rows)
    legend = [*short_names([results]), "Chance", "Best shortcut"] if guessable else []
    return IntervalPlot("Score by task", _SCORE, rows, legend)


def _by_length(results: Results) -> Iterator[Plot]:
    """A plot for each scenario, so that the lines stay few enough to tell apart."""
    for scenario in dict.fromkeys(task.scenario for task in results.tasks.values()):
        tasks = {name: t.by_length for name, t in results.tasks.items() if t.scenario == scenario}
        bands = sorted({band.under_tokens for own in tasks.values() for band in own})
        series = [
            Series(
                name,
                [Point(bands.index(b.under_tokens), b.score, y_interval=b.interval) for b in own],
                line=True,
            )
            for name, own in tasks.items()
        ]
        if len(bands) > 1:
            across = Axis("Prompt tokens", ticks=evenly(map(band_name, bands)))
            subject = series[0].name if len(series) == 1 else scenario
            title = "Score by prompt length" + (f": {subject}" if subject else "")
            yield Plot(title, across, _SCORE, series)
