"""The HTML leaderboard: one offline file with the figures, error analysis and disagreements."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from misstep.core import jsonio
from misstep.core.categories import CATEGORIES
from misstep.core.files import replacing
from misstep.core.trajectory import Trajectory
from misstep.core.verdict import Finding, Verdict
from misstep.evaluation.inputs import Joined
from misstep.evaluation.leaderboard_plots import judge_plots, overview_plots
from misstep.evaluation.score_tables import (
    error_tables,
    leaderboard_tables,
    metric_names,
    ranked_judges,
    ranking,
    subset_names,
)
from misstep.evaluation.scoring import Scorecard, Scored
from misstep.masking import Masker, Masking
from misstep.metrics.error_analysis import ErrorAnalysis, analyse_errors
from misstep.metrics.protocols import METRIC_TITLES, PROTOCOLS, RIGHT_CALLS, Pair, Scores
from misstep.pages.packing import Texts, facts_of, pack, task_of, task_previews
from misstep.pages.page import RUN_MODULES, RUN_STYLES, address, render_page
from misstep.pages.plots import Axis, Figure, Scale, scale_for
from misstep.pages.tables import percent
from misstep.pages.wording import caveat, visible
from misstep.readers.predictions import Recorded

_NO_VERDICT = Verdict.unscored("The judge has no prediction for this run.")

BUDGET = 32_000_000
"""Characters of transcripts that a page may hold before compression, and as many of reasons."""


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


class DisputedRun(Struct, omit_defaults=True, rename="camel"):
    id: str
    subset: str
    task: str
    steps: list[int]
    labels: Mapping[int, int]
    first_error: int | None = None
    outcome: int | None = None
    has_text: bool = False
    """The labels came with the run's messages, even if the page leaves them out."""


class Dissent(Struct, omit_defaults=True, rename="camel"):
    """What a judge said of a run on which it differs from the labels."""

    place: int
    """The run's index among the disputed runs."""
    call: str
    labels: Mapping[int, int]
    findings: dict[int, Finding] | None
    """None once the page's size budget is spent."""
    first_error: int | None = None
    outcome: int | None = None
    final_reason: str | None = None
    error: str | None = None


class Disagreements(NamedTuple):
    """Each part is packed by itself, so that the page unpacks only what is on show."""

    runs: str
    transcripts: str
    by_judge: dict[str, str]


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
        "misstep.evaluation",
        "leaderboard.html",
        styles=(*RUN_STYLES, "plots.css", "leaderboard.css"),
        modules=(*RUN_MODULES, "sorting.js"),
        script="leaderboard.js",
        card=card,
        pooled=protocol.pooled,
        metric_note=protocol.note,
        judges=judges,
        subsets=subsets,
        metrics={metric: METRIC_TITLES[metric] for metric in metrics},
        boards=[_board(card, metric, subset) for metric in metrics for subset in ("", *subsets)],
        analyses={each.judge.name: _analyses(each.pairs, subsets) for each in scored.joined},
        plots=overview_plots(card),
        tables=leaderboard_tables(card) + error_tables(card),
        disagreements=_pack_disagreements(scored.joined, budget, Masker(mask)),
        categories=[[name, category.title] for name, category in CATEGORIES.items()],
        agreeing_calls=RIGHT_CALLS,
        address=address,
        judge_plots=judge_plots,
        percent=percent,
        visible=visible,
        caveats={each.judge.name: _caveat(each.judge) for each in scored.joined},
    )
    with replacing(path) as file:
        file.write(page)


def _caveat(judge: Recorded) -> str | None:
    # Here a judge is named after its folder, and only its verdicts say what kind it is.
    return caveat(next(iter(judge.verdicts.values())).judge)


def _analyses(pairs: Sequence[Pair], subsets: Sequence[str]) -> dict[str, ErrorAnalysis]:
    groups = {subset: [pair for pair in pairs if pair.subset == subset] for subset in subsets}
    return {subset: analyse_errors(group) for subset, group in groups.items() if group}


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


def _pack_disagreements(judges: Sequence[Joined], budget: int, masker: Masker) -> Disagreements:
    """Transcripts may take `budget` characters, and the judges share as many for their reasons."""
    disputed = {
        each.judge.name: [_masked(pair, masker) for pair in each.pairs if _is_disputed(pair)]
        for each in judges
    }
    pairs = list({pair.truth.record_id: pair for own in disputed.values() for pair in own}.values())
    places = {pair.truth.record_id: place for place, pair in enumerate(pairs)}
    previews = task_previews([task_of(pair.truth) for pair in pairs])
    return Disagreements(
        pack([_run(pair, previews[task_of(pair.truth)]) for pair in pairs]),
        _pack_transcripts([pair.truth for pair in pairs], budget),
        {
            name: _pack_dissents(own, places, budget // len(judges))
            for name, own in disputed.items()
        },
    )


def _is_disputed(pair: Pair) -> bool:
    return pair.matches < len(pair.true_labels) or not pair.first_error_is_right


def _masked(pair: Pair, masker: Masker) -> Pair:
    truth, verdict = masker.pair(pair.truth, pair.verdict or _NO_VERDICT)
    return Pair(truth, pair.verdict and verdict)


def _run(pair: Pair, task: str) -> DisputedRun:
    return DisputedRun(
        # These two go into URLs, which cannot hold half a surrogate pair.
        id=visible(pair.truth.record_id),
        subset=visible(pair.subset),
        task=task,
        steps=sorted({*pair.truth.steps, *pair.true_labels}),
        labels=pair.true_labels,
        first_error=pair.true_error,
        outcome=pair.truth.final_label,
        has_text=bool(pair.truth.messages),
    )


def _pack_transcripts(runs: Sequence[Trajectory], budget: int) -> str:
    texts = Texts()
    transcripts = [
        {
            "conversation": texts.add(run) if run.messages and texts.size < budget else None,
            "facts": facts_of(run),
        }
        for run in runs
    ]
    return b"".join(texts.packed_with(transcripts)).decode()


def _pack_dissents(pairs: Sequence[Pair], places: Mapping[str, int], budget: int) -> str:
    dissents = []
    for pair in pairs:
        verdict = pair.verdict or _NO_VERDICT
        dissents.append(
            Dissent(
                places[pair.truth.record_id],
                pair.first_error_call,
                verdict.step_labels,
                findings=verdict.steps if budget > 0 else None,
                first_error=verdict.first_error,
                outcome=verdict.final_label,
                final_reason=verdict.final_reason if budget > 0 else None,
                error=verdict.error,
            )
        )
        budget -= len(jsonio.dumps(verdict.steps)) + len(verdict.final_reason or "")
    return pack(dissents)
