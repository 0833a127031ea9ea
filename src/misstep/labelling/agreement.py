"""Agreement between raters on steps, first errors and outcomes."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from misstep.core.errors import MisstepError
from misstep.core.labels import SIGNS, first_error
from misstep.labelling.raters import Rated, Rater, read_raters
from misstep.labelling.records import Maker
from misstep.metrics.agreement import (
    Figure,
    Matching,
    PairReliability,
    Ratings,
    Reliability,
    matching,
    pair_reliability,
    reliability,
)
from misstep.pages.tables import Table, coefficient, with_interval
from misstep.readers.predictions import Recorded
from misstep.readers.scan import OnSkip

AGREEMENT_FORMAT = 1

_CLEAN = -1

_KAPPA, _ALPHA = "\N{GREEK SMALL LETTER KAPPA}", "\N{GREEK SMALL LETTER ALPHA}"
_MATRICES_UP_TO = 3


class RaterEntry(Struct, kw_only=True):
    name: str
    labelled_by: Maker | None
    runs: int
    left_out: int
    """Runs that are unfinished, unscored or without labels."""


class Overall(Struct, kw_only=True):
    steps: Reliability
    first_errors: Matching
    outcomes: Reliability


class RaterPair(Struct, kw_only=True):
    first: str
    second: str
    steps: PairReliability
    first_errors: Matching
    outcomes: PairReliability


class Unaided(Struct, kw_only=True):
    overall: Overall
    pairs: list[RaterPair]


class Agreement(Struct, kw_only=True):
    """As JSON, it is what `misstep agree --json` prints."""

    format: int = AGREEMENT_FORMAT
    seed: int
    level: str = "nominal"
    raters: list[RaterEntry]
    overall: Overall
    pairs: list[RaterPair]
    without_suggestions: Unaided | None
    """None if no label is recorded as made with a judge's in view."""
    notes: list[str]


class _Items(NamedTuple):
    ratings: Ratings
    tasks: list[str]

    def of(self, raters: Sequence[int]) -> "_Items":
        return _Items(self.ratings[list(raters)], self.tasks)


class _Run(NamedTuple):
    task: str
    said: list[Rated | None]


def agree(sources: Iterable[str | Recorded], seed: int, on_skip: OnSkip) -> Agreement:
    raters = read_raters(sources, on_skip)
    if len(raters) < 2:
        raise MisstepError(
            f"agreement needs two raters, and there is only {raters[0].name}: add another SOURCE, "
            "such as a judge's verdicts.jsonl, or have a second person label the same runs"
        )
    runs, changed = _shared_runs(raters)
    names = [rater.name for rater in raters]
    overall, pairs = _measure(runs, names, seed)
    plain = [_Run(task, [each and _unaided(each) for each in said]) for task, said in runs]
    unaided = None
    if plain != runs:
        plain_overall, plain_pairs = _measure(plain, names, seed)
        unaided = Unaided(overall=plain_overall, pairs=plain_pairs)
    return Agreement(
        seed=seed,
        raters=[
            RaterEntry(name=r.name, labelled_by=r.by, runs=len(r.runs), left_out=r.left_out)
            for r in raters
        ],
        overall=overall,
        pairs=pairs,
        without_suggestions=unaided,
        notes=list(_notes(raters, overall, changed)),
    )


def _shared_runs(raters: Sequence[Rater]) -> tuple[list[_Run], int]:
    """The runs that two raters have, and how many more share only an id."""
    runs, changed = [], 0
    for id in sorted({id for rater in raters for id in rater.runs}):
        said = [rater.runs.get(id) for rater in raters]
        given = [each for each in said if each]
        if len({each.digest for each in given} - {None}) > 1:
            changed += 1
        elif len(given) > 1:
            # A file that names no task has the run's id in its place.
            runs.append(_Run(min({each.task_id for each in given} - {id}, default=id), said))
    return runs, changed


def _unaided(rated: Rated) -> Rated:
    """A run is kept whole or not at all: people ask for suggestions where they are unsure."""
    if not rated.suggested:
        return rated
    return rated._replace(labels={}, outcome=None, steps=rated.steps.union(rated.labels))


def _measure(
    runs: Sequence[_Run], names: Sequence[str], seed: int
) -> tuple[Overall, list[RaterPair]]:
    step_rows, error_rows, outcome_rows = [], [], []
    for task, said in runs:
        known = sorted({step for each in said if each for step in (*each.steps, *each.labels)})
        step_rows += [(task, [each and each.labels.get(step) for each in said]) for step in known]
        error_rows.append((task, [each and _first_error(each, known) for each in said]))
        outcome_rows.append((task, [each and each.outcome for each in said]))
    steps, errors, outcomes = (
        _items(rows, len(names)) for rows in (step_rows, error_rows, outcome_rows)
    )
    overall = Overall(
        steps=reliability(*steps, seed),
        first_errors=matching(*errors, seed),
        outcomes=reliability(*outcomes, seed),
    )
    pairs = [
        RaterPair(
            first=names[two[0]],
            second=names[two[1]],
            steps=pair_reliability(*steps.of(two), seed),
            first_errors=matching(*errors.of(two), seed),
            outcomes=pair_reliability(*outcomes.of(two), seed),
        )
        for two in combinations(range(len(names)), 2)
    ]
    return overall, pairs


def _items(rows: Sequence[tuple[str, Sequence[object]]], raters: int) -> _Items:
    ratings = np.array([row for _, row in rows], dtype=np.float64).reshape(-1, raters)
    return _Items(ratings.T, [task for task, _ in rows])


def _first_error(rated: Rated, steps: Sequence[int]) -> int | None:
    """None if a step that the rater passed over could have been it."""
    error = first_error(rated.labels)
    before = [step for step in steps if error is None or step < error]
    if not rated.labels or any(step not in rated.labels for step in before):
        return None
    return _CLEAN if error is None else error


def _notes(raters: Sequence[Rater], overall: Overall, changed: int) -> Iterator[str]:
    if changed:
        yield f"Runs left out because the raters saw different messages under one id: {changed:,}."
    if not overall.steps.n:
        ids = (f"{r.name}'s look like {next(iter(r.runs))!r}" for r in raters[:2] if r.runs)
        yield f"No step has two raters' labels. Runs are joined by id: {'; '.join(ids) or 'none'}."
    parts = overall.steps, overall.first_errors, overall.outcomes
    if any((ends := part.agreement.interval) and ends[0] == ends[1] for part in parts):
        yield "An interval with no width shows that these tasks came out alike, not that all would."
    if overall.steps.n and overall.steps.agreement.interval is None:
        yield "There are no intervals, since the shared runs are all of one task."


def agreement_tables(result: Agreement) -> list[Table]:
    raters = [
        [each.name, each.labelled_by or "not said", f"{each.runs:,}", f"{each.left_out:,}"]
        for each in result.raters
    ]
    header = ["Rater", "Labelled by", "Runs", "Unfinished or unscored"]
    method = (
        f"Agreement is in per cent. {_ALPHA} is Krippendorff's and {_KAPPA} is Cohen's; both are "
        "nominal, so every disagreement counts alike. With 95% intervals by a bootstrap over tasks."
    )
    tables = [
        Table("Raters", header, raters, text_columns=2),
        _overall("All raters", result.overall, method),
        _pairs("Each pair", result.pairs),
    ]
    if unaided := result.without_suggestions:
        note = "Only the runs that a rater labelled with no judge's labels in view."
        tables.append(_overall("All raters, without suggestions", unaided.overall, note))
        tables.append(_pairs("Each pair, without suggestions", unaided.pairs))
    if len(result.pairs) <= _MATRICES_UP_TO:
        tables += (_confusion(pair) for pair in result.pairs if pair.steps.n)
    return tables


def _share(figure: Figure) -> str:
    return with_interval(figure.value, figure.interval)


def _coefficient(figure: Figure) -> str:
    return coefficient(figure.value, figure.interval, 3)


def _reasons(figures: Iterable[Figure]) -> str:
    reasons = dict.fromkeys(figure.reason for figure in figures if figure.reason)
    return f"A dash is undefined: {'; or '.join(reasons)}." if reasons else ""


def _overall(title: str, overall: Overall, note: str) -> Table:
    steps, errors, outcomes = overall.steps, overall.first_errors, overall.outcomes
    rows = [
        ["Steps", f"{steps.n:,}", _share(steps.agreement), _coefficient(steps.alpha)],
        ["First errors", f"{errors.n:,}", _share(errors.agreement), ""],
        ["Outcomes", f"{outcomes.n:,}", _share(outcomes.agreement), _coefficient(outcomes.alpha)],
    ]
    reasons = _reasons([steps.alpha, errors.agreement, outcomes.alpha])
    return Table(title, ["", "Count", "Agreement", _ALPHA], rows, note=f"{note} {reasons}".strip())


def _pairs(title: str, pairs: Sequence[RaterPair]) -> Table:
    rows = [
        [
            *(pair.first, pair.second, f"{pair.steps.n:,}"),
            *(_share(pair.steps.agreement), _coefficient(pair.steps.kappa)),
            *(_share(pair.first_errors.agreement), _share(pair.outcomes.agreement)),
        ]
        for pair in pairs
    ]
    header = ["Rater", "Rater", "Steps", "Agreement", _KAPPA, "First errors", "Outcomes"]
    shown = (
        figure
        for pair in pairs
        for figure in (pair.steps.kappa, pair.first_errors.agreement, pair.outcomes.agreement)
    )
    more = "--json has each pair's confusion matrix." if len(pairs) > _MATRICES_UP_TO else ""
    return Table(title, header, rows, text_columns=2, note=f"{_reasons(shown)} {more}".strip())


def _confusion(pair: RaterPair) -> Table:
    rows = [
        [SIGNS[label], *(f"{count:,}" for count in row.values())]
        for label, row in pair.steps.confusion.items()
    ]
    title = f"Steps: {pair.first} in rows, {pair.second} in columns"
    return Table(title, ["", *SIGNS.values()], rows)
