"""A scorecard as tables: the leaderboard, then the error analysis."""

from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

from msgspec import UNSET

from misstep.core.labels import LABELS, SIGNS
from misstep.evaluation.scoring import Entry, JudgeEntry, Scorecard
from misstep.metrics.bootstrap import Difference
from misstep.metrics.error_analysis import NO_LABEL, Slice
from misstep.metrics.policies import Policy
from misstep.metrics.protocols import (
    EVERY_STEP,
    F1_NOTE,
    FIRST_ERROR_CALLS,
    METRIC_TITLES,
    PROTOCOLS,
    STRICT,
    Scores,
)
from misstep.pages.tables import NOTHING, Table, coefficient, percent, with_interval

_MOST_MATRICES = 3


class Ranked(NamedTuple):
    kind: str
    """judge, baseline or published."""
    entry: Entry

    @property
    def title(self) -> str:
        return self.entry.name + ("" if self.kind == "judge" else f" ({self.kind})")


def ranking(card: Scorecard) -> list[Ranked]:
    """Judges and baselines, the best first, and then the published figures."""
    main = PROTOCOLS[card.protocol].headline[0]
    measured = [Ranked("judge", entry) for entry in card.judges]
    measured += (Ranked("baseline", entry) for entry in card.baselines)
    measured.sort(key=lambda row: -(row.entry.overall.rate(main) or 0))
    return measured + [Ranked("published", entry) for entry in card.published]


def ranked_judges(card: Scorecard) -> list[JudgeEntry]:
    return [row.entry for row in ranking(card) if isinstance(row.entry, JudgeEntry)]


def metric_names(card: Scorecard) -> list[str]:
    has_gaps = any(judge.overall.missing or judge.overall.failed for judge in card.judges)
    return [name for name in card.judges[0].overall.intervals if has_gaps or name != STRICT]


def subset_names(card: Scorecard) -> list[str]:
    return list(card.baselines[0].subsets)


def leaderboard_tables(card: Scorecard) -> list[Table]:
    return [_overall(card), *([_by_subset(card)] if len(subset_names(card)) > 1 else [])]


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
    return Table("Overall", header + ["Threshold"] * tuned, rows, note=_explained(card, note))


def _explained(card: Scorecard, note: str) -> str:
    return f"{note} {PROTOCOLS[card.protocol].note}".rstrip()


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
    return Table(
        title,
        ["Judge", *subsets],
        rows,
        note=_explained(card, "In brackets: runs missing or failed."),
    )


def _digits(metric: str) -> int:
    # As the papers print them.
    return 2 if metric == "step_acc" else 1


def csv_rows(card: Scorecard) -> Iterator[list[str | float | None]]:
    """A row for each judge and subset. Rates are fractions."""
    every, counts = card.judges[0].overall.intervals, ("runs", "steps", "missing", "failed")
    # `STRICT` comes last, since the order of the other columns is promised.
    names = [*(m for m in every if m != STRICT), *counts, *[STRICT] * (STRICT in every)]
    parts = {name: ("",) if name in counts else ("", "_low", "_high") for name in names}
    yield ["name", "kind", "subset", *(name + part for name in names for part in parts[name])]
    for kind, entry in ranking(card):
        for subset, scores in [("overall", entry.overall), *entry.subsets.items()]:
            row: list[str | float | None] = [entry.name, kind, subset]
            for name in names:
                ends = () if name in counts else scores.intervals.get(name) or (None, None)
                row += (scores.rate(name), *ends)
            yield row


def error_tables(card: Scorecard) -> list[Table]:
    judges = ranked_judges(card)
    every_step = card.protocol == EVERY_STEP.name
    tables = [
        *(map(_confusion, judges) if every_step and len(judges) <= _MOST_MATRICES else ()),
        *([_labels(judges), _leanings(judges)] if every_step else ()),
        _first_errors(judges),
        _slices("By the run's length in steps", judges, "by_length", every_step),
        _slices("By position in the run", judges, "by_position", every_step),
        _fall_off(judges),
        _correlation(card),
        _thinking(card),
        _policies(card.policies),
        _right_answers(card),
    ]
    return [table for table in tables if table.rows]


def difference_text(change: Difference) -> str:
    return with_interval(change.difference, change.interval, sign="+")


def starred(change: Difference) -> str:
    return ("* " if change.clear else "") + difference_text(change)


def _confusion(judge: JudgeEntry) -> Table:
    rows = []
    for label in LABELS:
        scores, given = judge.diagnosis.labels[label], judge.diagnosis.confusion[label]
        counts = (f"{given[column]:,}" for column in (*map(str, LABELS), NO_LABEL))
        rates = map(percent, (scores.precision, scores.recall, scores.f1))
        rows.append([f"Truly {SIGNS[label]}", *counts, *rates])
    given_as = [f"Called {sign}" for sign in SIGNS.values()]
    header = ["Steps", *given_as, "No label", "Precision", "Recall", "F1"]
    return Table(f"Confusion matrix of {judge.name}", header, rows)


def _labels(judges: Sequence[JudgeEntry]) -> Table:
    def cells(judge: JudgeEntry) -> Iterator[str]:
        for scores in judge.diagnosis.labels.values():
            yield " / ".join(map(percent, (scores.precision, scores.recall, scores.f1)))
        yield percent(judge.diagnosis.macro_f1)

    rows = [[judge.name, *cells(judge)] for judge in judges]
    return Table(
        "Each label: precision / recall / F1", ["Judge", *SIGNS.values(), "Macro-F1"], rows
    )


def _leanings(judges: Sequence[JudgeEntry]) -> Table:
    mistakes = attrgetter("error_called_good", "error_called_neutral", "neutral_called_error")
    return Table(
        "Leanings",
        ["Judge", "Lean to +1", "-1 called +1", "-1 called 0", "0 called -1"],
        [
            [
                judge.name,
                percent(judge.diagnosis.lean, sign="+"),
                *map(percent, mistakes(judge.diagnosis)),
            ]
            for judge in judges
        ],
        note="The lean is the judge's share of +1 minus the true share, in points.",
    )


def _first_errors(judges: Sequence[JudgeEntry]) -> Table:
    header = ["Judge", *(call.replace("_", " ").capitalize() for call in FIRST_ERROR_CALLS)]
    rows = [
        [judge.name, *(f"{runs:,}" for runs in judge.diagnosis.first_errors.values())]
        for judge in judges
    ]
    return Table("How the first error was called, in runs", header, rows)


def _slices(title: str, judges: Sequence[JudgeEntry], field: str, every_step: bool) -> Table:
    slices: dict[str, dict[str, Slice]] = {j.name: getattr(j.diagnosis, field) for j in judges}
    names = list(
        dict.fromkeys(name for own in sorted(slices.values(), key=len)[::-1] for name in own)
    )

    def cell(part: Slice | None) -> str:
        if part is None:
            return NOTHING
        steps = f"{percent(part.step_acc)} / " if every_step else ""
        return steps + percent(part.first_error_acc)

    rows = [[judge, *(cell(own.get(name)) for name in names)] for judge, own in slices.items()]
    figures = "steps right / first errors right" if every_step else "first errors right"
    return Table(f"{title}: {figures}", ["Judge", *names], rows)


def _fall_off(judges: Sequence[JudgeEntry]) -> Table:
    rows = [
        [
            judge.name,
            *(percent(judge.subsets[subset].rate("f1")) for subset in ("gsm8k", "omnimath")),
            with_interval(judge.fall_off.value, judge.fall_off.interval, sign="+"),
        ]
        for judge in judges
        if judge.fall_off
    ]
    return Table(
        "F1 from easy problems to hard",
        ["Judge", "gsm8k", "omnimath", "Change"],
        rows,
        note=F1_NOTE,
    )


def _correlation(card: Scorecard) -> Table:
    found = card.outcome_correlation
    rows = []
    if found:
        both = (coefficient(r.value, r.interval) for r in (found.pearson, found.spearman))
        rows.append([str(found.n), *both])
    title = "Outcome accuracy against step accuracy, across judges"
    return Table(title, ["Judges", "Pearson", "Spearman"], rows, text_columns=0)


def _thinking(card: Scorecard) -> Table:
    metrics = PROTOCOLS[card.protocol].headline
    rows = [
        [effect.thinking, effect.plain, *(starred(effect.differences[each]) for each in metrics)]
        for effect in card.thinking
    ]
    header = ["Thinking", "Plain", *(METRIC_TITLES[metric] for metric in metrics)]
    note = _explained(card, "Paired differences in points. A star marks a clear one.")
    return Table("What thinking adds", header, rows, text_columns=2, note=note)


def _policies(policies: Sequence[Policy]) -> Table:
    rows = [
        [
            policy.subset or "all",
            policy.name,
            f"beside {policy.flattered_beside}" if policy.flattered_beside else "",
            f"{policy.runs:,}",
            percent(policy.success),
            f"{policy.mean_steps:.1f}",
            percent(policy.good_steps),
        ]
        for policy in policies
    ]
    header = ["Subset", "Policy", "Flattered", "Runs", "Success", "Mean steps", "Good steps"]
    warning = (
        "Warning: stopping early flatters some policies. Each one marked shows more good steps "
        "than another that works longer and succeeds more often."
    )
    note = warning if any(policy.flattered_beside for policy in policies) else ""
    return Table("The agents, by the true labels", header, rows, text_columns=3, note=note)


def _right_answers(card: Scorecard) -> Table:
    rows = [
        [subset, f"{each.right_answers:,}", f"{each.with_flawed_steps:,}", percent(each.share)]
        for subset, each in card.right_answers.items()
    ]
    header = ["Subset", "Right answers", "With a wrong step", "Share"]
    return Table("Right answers reached by flawed steps, by the true labels", header, rows)
