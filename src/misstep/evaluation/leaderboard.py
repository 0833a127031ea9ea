"""The HTML leaderboard: one offline file with the figures, the diagnoses and the disagreements."""

from pathlib import Path
from typing import NamedTuple

from misstep.core.categories import CATEGORIES
from misstep.core.files import replacing
from misstep.evaluation.disagreements import AGREEING_CALLS, pack_disagreements
from misstep.evaluation.error_tables import diagnosis_tables
from misstep.evaluation.leaderboard_plots import address, judge_plots, overview_plots
from misstep.evaluation.score_tables import (
    leaderboard_tables,
    metric_names,
    ranked_judges,
    ranking,
    subset_names,
)
from misstep.evaluation.scorecard import Scorecard
from misstep.evaluation.scoring import Scored
from misstep.masking import Masker, Masking
from misstep.metrics.protocols import METRIC_TITLES, PROTOCOLS, Scores
from misstep.pages import wording
from misstep.pages.page import render_page
from misstep.pages.plots import Axis, Figure, Scale, scale_for
from misstep.pages.tables import percent
from misstep.readers.predictions import Recorded

BUDGET = 32_000_000
"""Characters of transcripts that a page may hold before compression, and as many of reasons."""

_STYLES = ("theme.css", "strip.css", "transcript.css", "runs.css", "plots.css", "leaderboard.css")


class Standing(NamedTuple):
    rank: int | None
    """Among the judges that have this figure. Ties share a rank."""
    kind: str
    name: str
    scores: Scores
    figure: Figure


class Board(NamedTuple):
    """The ranking by one metric, on one subset or, where that is "", on all."""

    subset: str
    metric: str
    rows: list[Standing]
    scale: Scale
    baseline: float | None


def write_leaderboard(
    scored: Scored, path: Path, *, budget: int = BUDGET, mask: Masking = True
) -> None:
    card = scored.card
    judges = ranked_judges(card)
    # A lone subset needs no switch, unless it has published figures of its own.
    has_switch = len(subset_names(card)) > 1 or any(entry.subsets for entry in card.published)
    subsets = subset_names(card) if has_switch else []
    protocol = PROTOCOLS[card.protocol]
    others = [metric for metric in metric_names(card) if metric not in protocol.headline]
    metrics = [
        *protocol.headline,
        *(m for m in others if any(judge.overall.rate(m) is not None for judge in judges)),
    ]
    page = render_page(
        "leaderboard.html",
        styles=_STYLES,
        script="leaderboard.js",
        card=card,
        pooled=protocol.pooled,
        judges=judges,
        subsets=subsets,
        metrics={metric: METRIC_TITLES[metric] for metric in metrics},
        boards=[_board(card, metric, subset) for metric in metrics for subset in ("", *subsets)],
        plots=overview_plots(card),
        tables=leaderboard_tables(card) + diagnosis_tables(card),
        disagreements=pack_disagreements(scored.joined, budget, Masker(mask)),
        categories=[[name, category.title] for name, category in CATEGORIES.items()],
        agreeing_calls=AGREEING_CALLS,
        address=address,
        judge_plots=judge_plots,
        percent=percent,
        visible=wording.visible,
        caveats={each.judge.name: _caveat(each.judge) for each in scored.joined},
    )
    with replacing(path) as file:
        file.write(page)


def _caveat(judge: Recorded) -> str | None:
    # Here a judge is named after its folder, and only its verdicts say what kind it is.
    return wording.caveat(next(iter(judge.verdicts.values())).judge)


def _board(card: Scorecard, metric: str, subset: str) -> Board:
    rows = _standings(card, metric, subset)
    scale = scale_for(Axis(METRIC_TITLES[metric], percent=True), [row.figure for row in rows])
    baseline = next(row.figure.value for row in rows if row.kind == "baseline")
    return Board(subset, metric, rows, scale, baseline)


def _standings(card: Scorecard, metric: str, subset: str) -> list[Standing]:
    rows = []
    for kind, entry in ranking(card):
        scores = entry.subsets.get(subset) if subset else entry.overall
        if scores is None or (kind == "published" and scores.rate(metric) is None):
            continue
        value, interval = scores.rate(metric), scores.intervals.get(metric)
        rows.append(
            Standing(None, kind, entry.name, scores, Figure(value, interval, percent(value)))
        )
    rows.sort(
        key=lambda row: (
            row.kind == "published",
            row.figure.value is None,
            -(row.figure.value or 0),
        )
    )
    rivals = [row.figure.value for row in rows if row.kind == "judge"]
    return [
        row._replace(rank=rivals.index(row.figure.value) + 1)
        if row.kind == "judge" and row.figure.value is not None
        else row
        for row in rows
    ]
