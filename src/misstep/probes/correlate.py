"""How well probe scores, and the table's other columns, predict how models later did as agents."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct

from misstep.core.errors import MisstepError
from misstep.metrics.bootstrap import Estimate
from misstep.metrics.intervals import correlate
from misstep.pages.plots import Axis, Figure, IntervalPlot, Plot, Point, Series, write_page
from misstep.pages.tables import Table, coefficient
from misstep.probes.aptbench import SCENARIOS, TASKS
from misstep.probes.outcomes import Outcomes, match_names
from misstep.probes.results import Results, Saved
from misstep.probes.scoring import averages, by_skill

_CORRELATIONS_FORMAT = 1
_ENOUGH_MODELS = 10
_WITHOUT_LONG = " without long-context tasks"

Source = Literal["average", "skill", "task", "rival"]

_KINDS = {"average": "probes", "rival": "rival", "skill": "skill", "task": "task"}


class Predictor(Struct, kw_only=True):
    name: str
    kind: Source
    n: int
    pearson: Estimate
    spearman: Estimate
    partial: bool = False
    values: list[float | None]
    """For each of `models`."""


class Correlations(Struct, kw_only=True):
    format: int = _CORRELATIONS_FORMAT
    target: str
    models: list[str]
    scores: list[float]
    predictors: list[Predictor]
    tasks: list[str]
    """Those that every model has, which are all that is used."""
    unmatched_results: list[str]
    unmatched_rows: list[str]
    warnings: list[str]


def correlate_results(saved: Sequence[Saved], table: Outcomes) -> Correlations:
    outcomes = table.columns[table.target]
    matched = match_names([each.names for each in saved], table.names)
    scored = {at: score for at, row in matched.items() if (score := outcomes[row]) is not None}
    unmatched = [each.names[0] for at, each in enumerate(saved) if at not in scored]
    spare = [name for row, name in enumerate(table.names) if row not in matched.values()]
    if len(scored) < 3:
        raise MisstepError(
            f"a correlation needs at least 3 models with both results and {table.target!r}, and "
            f"there are {len(scored)}. Results with no score of their own: "
            f"{', '.join(unmatched) or 'none'}. Rows with no results: {', '.join(spare) or 'none'}"
        )
    runs, rows = [saved[at].results for at in scored], [matched[at] for at in scored]
    names, scores = [table.names[row] for row in rows], list(scored.values())
    tasks = [task for task in runs[0].tasks if all(task in run.tasks for run in runs)]
    if not tasks:
        raise MisstepError("the models have no task in common: run them on the same --data")
    if len(set(scores)) == 1:
        raise MisstepError(f"every model has the same {table.target!r}: choose another --target")
    predictors = list(_probes(runs, tasks, scores))
    for name, column in table.columns.items():
        if name != table.target:
            predictors += _rivals(name, [column[row] for row in rows], scores)
    return Correlations(
        target=table.target,
        models=names,
        scores=scores,
        predictors=predictors,
        tasks=tasks,
        unmatched_results=unmatched,
        unmatched_rows=spare,
        warnings=list(_warnings(runs, names, tasks)),
    )


def _probes(runs: list[Results], tasks: list[str], scores: list[float]) -> Iterator[Predictor]:
    def mean(name: str, kind: Source, group: Sequence[str], rouge: bool) -> Iterator[Predictor]:
        common = ({task: run.tasks[task] for task in tasks} for run in runs)
        found = [averages(own, {name: group}, with_rouge=rouge).get(name) for own in common]
        if found[0]:
            values = [each.score if each else None for each in found]
            yield _predictor(name, kind, values, scores, partial=found[0].partial)

    official = set(tasks) <= TASKS.keys()
    skills = {task: (TASKS[task] if official else runs[0].tasks[task]).skill for task in tasks}
    skills |= {name: task.skill for name, task in TASKS.items() if official}
    for name, group in {"all tasks": list(skills), **(SCENARIOS if official else {})}.items():
        yield from mean(name, "average", group, name in SCENARIOS)
        short = [task for task in group if not (official and TASKS[task].long_context)]
        if set(tasks) & (set(group) - set(short)):
            yield from mean(name + _WITHOUT_LONG, "average", short, name in SCENARIOS)
    for name, group in by_skill(skills).items():
        yield from mean(name, "skill", group, False)
    for task in tasks:
        yield _predictor(task, "task", [run.tasks[task].score for run in runs], scores)


def _rivals(name: str, values: list[float | None], scores: list[float]) -> Iterator[Predictor]:
    yield _predictor(name, "rival", values, scores)
    # Skill grows with the logarithm of parameters or tokens, so a straight line would be unfair.
    if min((value for value in values if value is not None), default=0) >= 1e6:
        logs = [value and math.log10(value) for value in values]
        yield _predictor(f"log10 of {name}", "rival", logs, scores)


def _predictor(
    name: str, kind: Source, values: list[float | None], scores: list[float], partial: bool = False
) -> Predictor:
    pairs = [(x, y) for x, y in zip(values, scores, strict=True) if x is not None]
    found = correlate([x for x, _ in pairs], [y for _, y in pairs])
    return Predictor(
        name=name,
        kind=kind,
        n=len(pairs),
        pearson=found.pearson if found else Estimate(None, None),
        spearman=found.spearman if found else Estimate(None, None),
        partial=partial,
        values=values,
    )


def _warnings(runs: list[Results], names: list[str], tasks: list[str]) -> Iterator[str]:
    if len(runs) < _ENOUGH_MODELS:
        yield (
            f"{len(runs)} models are too few to trust a correlation, or to rank predictors: "
            f"use {_ENOUGH_MODELS} or more."
        )
    if uneven := sorted({task for run in runs for task in run.tasks} - set(tasks)):
        yield f"These tasks are left out, since some models lack them: {', '.join(uneven)}."
    if len({(run.mode, *(run.tasks[task].n for task in tasks)) for run in runs}) > 1:
        yield "The models were not all run with the same --mode and number of questions."
    if failed := [name for name, run in zip(names, runs, strict=True) if run.failures]:
        yield f"Failed questions lower the scores of {', '.join(failed)}."


def correlation_tables(found: Correlations) -> list[Table]:
    rows = [
        [_name(each), label, str(each.n), _shown(each.pearson), _shown(each.spearman)]
        for kind, label in _KINDS.items()
        for each in found.predictors
        if each.kind == kind
    ]
    note = "With 95% intervals. The column to predict is chosen with --target."
    if not any(each.name.endswith(_WITHOUT_LONG) for each in found.predictors):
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
