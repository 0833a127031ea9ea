"""A scorecard's leaderboard, as tables."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec import UNSET

from misstep.evaluation.scorecard import Entry, JudgeEntry, Scorecard
from misstep.metrics.protocols import METRIC_TITLES, PROTOCOLS, Scores
from misstep.pages.tables import NOTHING, Table, percent, with_interval


class Ranked(NamedTuple):
    kind: str
    """judge, baseline or published."""
    entry: Entry

    @property
    def title(self) -> str:
        return self.entry.name + ("" if self.kind == "judge" else f" ({self.kind})")


def ranking(card: Scorecard) -> list[Ranked]:
    """Judges and baselines, the best first, and then the published figures."""
    chief = PROTOCOLS[card.protocol].headline[0]
    measured = [Ranked("judge", entry) for entry in card.judges]
    measured += (Ranked("baseline", entry) for entry in card.baselines)
    measured.sort(key=lambda row: -(row.entry.overall.rate(chief) or 0))
    return measured + [Ranked("published", entry) for entry in card.published]


def ranked_judges(card: Scorecard) -> list[JudgeEntry]:
    return [row.entry for row in ranking(card) if isinstance(row.entry, JudgeEntry)]


def metric_names(card: Scorecard) -> list[str]:
    return list(card.judges[0].overall.intervals)


def subset_names(card: Scorecard) -> list[str]:
    return list(card.baselines[0].subsets)


def leaderboard_tables(card: Scorecard) -> list[Table]:
    return [_overall(card), *([_by_subset(card)] if len(subset_names(card)) > 1 else [])]


def csv_rows(card: Scorecard) -> Iterator[list[str | float | None]]:
    """A row for each judge and subset. Rates are fractions."""
    metrics, counts = metric_names(card), ("runs", "steps", "missing", "failed")
    columns = (f"{metric}{part}" for metric in metrics for part in ("", "_low", "_high"))
    yield ["name", "kind", "subset", *columns, *counts]
    for kind, entry in ranking(card):
        for subset, scores in [("overall", entry.overall), *entry.subsets.items()]:
            row: list[str | float | None] = [entry.name, kind, subset]
            for metric in metrics:
                row += (scores.rate(metric), *(scores.intervals.get(metric) or (None, None)))
            yield row + [scores.rate(count) for count in counts]


def _digits(metric: str) -> int:
    # As the papers print them.
    return 2 if metric == "step_acc" else 1


def _overall(card: Scorecard) -> Table:
    metrics = metric_names(card)
    tuned = any(judge.threshold is not None for judge in card.judges)
    rows = []
    for row in ranking(card):
        scores = row.entry.overall
        cells = [row.title]
        cells += (
            with_interval(scores.rate(m), scores.intervals.get(m), _digits(m)) for m in metrics
        )
        counts = (scores.runs, scores.missing, scores.failed)
        cells += (NOTHING if count is UNSET else f"{count:,}" for count in counts)
        if tuned:
            threshold = getattr(row.entry, "threshold", None)
            cells.append(NOTHING if threshold is None else f"{threshold:.4g}")
        rows.append(cells)
    header = ["Judge", *(METRIC_TITLES[metric] for metric in metrics), "Runs", "Missing", "Failed"]
    overall = (
        "pooled over all runs" if PROTOCOLS[card.protocol].pooled else "the mean of the subsets"
    )
    note = f"In per cent, {overall}, with 95% intervals by a bootstrap over tasks."
    return Table("Overall", header + ["Threshold"] * tuned, rows, note=note)


def _by_subset(card: Scorecard) -> Table:
    subsets = subset_names(card)
    metrics = [metric for metric in metric_names(card) if metric != "outcome_acc"]

    def cell(scores: Scores | None) -> str:
        if scores is None:
            return NOTHING
        gaps = (scores.missing or 0) + (scores.failed or 0)
        figures = " / ".join(percent(scores.rate(m), _digits(m)) for m in metrics)
        return f"({gaps:,}) {figures}" if gaps else figures

    rows = [
        [row.title, *(cell(row.entry.subsets.get(name)) for name in subsets)]
        for row in ranking(card)
        if row.entry.subsets
    ]
    title = "By subset: " + " / ".join(METRIC_TITLES[metric] for metric in metrics)
    return Table(title, ["Judge", *subsets], rows, note="In brackets: runs missing or failed.")
