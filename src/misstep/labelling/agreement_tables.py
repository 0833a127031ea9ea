"""Agreement between raters, as tables."""

from collections.abc import Iterable, Sequence

from misstep.core.labels import SIGNS
from misstep.labelling.agreement import Agreement, Overall, RaterPair
from misstep.metrics.agreement import Figure
from misstep.pages.tables import Table, coefficient, with_interval

_KAPPA, _ALPHA = "\N{GREEK SMALL LETTER KAPPA}", "\N{GREEK SMALL LETTER ALPHA}"
_MATRICES_UP_TO = 3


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
