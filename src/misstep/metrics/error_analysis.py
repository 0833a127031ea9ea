"""How one judge goes wrong, and whether its probabilities mean what they say."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain, compress

import numpy as np
from msgspec import Struct

from misstep.core.labels import LABELS
from misstep.core.verdict import NO_ERROR
from misstep.metrics.protocols import FIRST_ERROR_CALLS, Pair

NO_LABEL = "none"

_LENGTHS = {"1 to 2": 2, "3 to 5": 5, "6 to 10": 10, "11 to 20": 20, "21 or more": float("inf")}
_FIFTHS = ("first fifth", "second fifth", "middle fifth", "fourth fifth", "last fifth")

_BINS = 15

_Predictions = list[tuple[float, bool]]
"""The probability that a judge gave each of its answers, and whether the answer was right."""


class LabelScores(Struct):
    precision: float | None
    recall: float | None
    f1: float | None
    support: int


class Slice(Struct):
    """Accuracy on some of the runs or steps."""

    count: int
    step_acc: float | None = None
    first_error_acc: float | None = None


class ErrorAnalysis(Struct, kw_only=True):
    confusion: dict[int, dict[str, int]]
    """Steps by their true label, then by the label given."""
    labels: dict[int, LabelScores]
    macro_f1: float | None
    lean: float | None
    """The judge's share of +1 minus the true share, on the steps that it labelled."""
    error_called_good: float | None
    error_called_neutral: float | None
    neutral_called_error: float | None
    first_errors: dict[str, int]
    """Runs by `Pair.first_error_call`."""
    by_length: dict[str, Slice]
    """By the number of steps in the run."""
    by_position: dict[str, Slice]
    """Steps by where they stand in their run. First errors by where the true one does."""


class Calibration(Struct):
    """Expected calibration error: how far confidence is from accuracy, over 15 equal bins."""

    steps: float | None
    first_error: float | None
    outcome: float | None


class Coverage(Struct):
    share: float
    """Of the steps, the most confident first."""
    accuracy: float


def analyse_errors(pairs: Sequence[Pair]) -> ErrorAnalysis:
    """Here a run with no usable prediction is never a hit, whatever the protocol allows."""
    counts = confusion_counts(pairs)
    true = {label: sum(counts[label, given] for given in (*LABELS, None)) for label in LABELS}
    given = {label: sum(counts[truth, label] for truth in LABELS) for label in LABELS}
    labels = {
        label: LabelScores(
            share(counts[label, label], given[label]),
            share(counts[label, label], true[label]),
            share(2 * counts[label, label], given[label] + true[label]),
            true[label],
        )
        for label in LABELS
    }
    f1s = [scores.f1 or 0.0 for scores in labels.values() if scores.support]
    calls = Counter(pair.first_error_call for pair in pairs)
    return ErrorAnalysis(
        confusion={
            truth: {str(label): counts[truth, label] for label in LABELS}
            | {NO_LABEL: counts[truth, None]}
            for truth in LABELS
        },
        labels=labels,
        macro_f1=share(sum(f1s), len(f1s)),
        lean=share(given[1] - (true[1] - counts[1, None]), sum(given.values())),
        error_called_good=share(counts[-1, 1], true[-1]),
        error_called_neutral=share(counts[-1, 0], true[-1]),
        neutral_called_error=share(counts[0, -1], true[0]),
        first_errors={call: calls[call] for call in FIRST_ERROR_CALLS},
        by_length=_by_length(pairs),
        by_position=_by_position(pairs),
    )


def confusion_counts(pairs: Sequence[Pair]) -> Counter[tuple[int, int | None]]:
    truths = chain.from_iterable(pair.true_labels.values() for pair in pairs)
    given = chain.from_iterable(pair.given_in_order for pair in pairs)
    return Counter(zip(truths, given, strict=True))


def share(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def _by_length(pairs: Sequence[Pair]) -> dict[str, Slice]:
    groups: dict[str, list[Pair]] = {name: [] for name in _LENGTHS}
    for pair in pairs:
        groups[next(name for name, most in _LENGTHS.items() if pair.length <= most)].append(pair)
    return {
        name: Slice(
            len(group),
            share(
                sum(pair.matches for pair in group), sum(len(pair.true_labels) for pair in group)
            ),
            sum(pair.first_error_is_right for pair in group) / len(group),
        )
        for name, group in groups.items()
        if group
    }


def _by_position(pairs: Sequence[Pair]) -> dict[str, Slice]:
    places = [_fifths(len(pair.hits), max(pair.length, len(pair.hits))) for pair in pairs]
    hits = chain.from_iterable(pair.hits for pair in pairs)
    steps = Counter(chain.from_iterable(places))
    matches = Counter(compress(chain.from_iterable(places), hits))
    errors: Counter[str] = Counter()
    found: Counter[str] = Counter()
    for pair, fifths in zip(pairs, places, strict=True):
        if pair.true_error is not None:
            fifth = fifths[list(pair.true_labels).index(pair.true_error)]
            errors[fifth] += 1
            found[fifth] += pair.true_error == pair.given_error
    return {
        name: Slice(steps[name], matches[name] / steps[name], share(found[name], errors[name]))
        for name in _FIFTHS
        if steps[name]
    }


@lru_cache(maxsize=1024)
def _fifths(steps: int, length: int) -> tuple[str, ...]:
    """Where each of a run's first `steps` steps stands in it."""
    return tuple(_FIFTHS[int((order + 0.5) / length * len(_FIFTHS))] for order in range(steps))


def calibration(pairs: Sequence[Pair]) -> Calibration:
    first_errors: _Predictions = []
    outcomes: _Predictions = []
    for pair in pairs:
        verdict, truth = pair.verdict, pair.truth.final_label
        if verdict and verdict.first_error_probabilities:
            place = NO_ERROR if pair.given_error is None else str(pair.given_error)
            chance = verdict.first_error_probabilities[place]
            first_errors.append((chance, pair.given_error == pair.true_error))
        if verdict and verdict.final_probabilities and None not in (truth, verdict.final_label):
            chance = verdict.final_probabilities[verdict.final_label or 0]
            outcomes.append((chance, verdict.final_label == truth))
    return Calibration(*map(_expected_error, (_step_predictions(pairs), first_errors, outcomes)))


def coverage(pairs: Sequence[Pair]) -> list[Coverage]:
    """Accuracy on the most confident tenth of the steps that have probabilities, two tenths, …"""
    right = [hit for _, hit in sorted(_step_predictions(pairs), key=lambda each: -each[0])]
    kept = {tenths / 10: right[: round(len(right) * tenths / 10)] for tenths in range(1, 11)}
    return [Coverage(share, sum(hits) / len(hits)) for share, hits in kept.items() if hits]


def _step_predictions(pairs: Sequence[Pair]) -> _Predictions:
    return [
        (chance, pair.given_labels[step] == pair.true_labels[step])
        for pair in pairs
        if pair.verdict
        for step, chance in pair.verdict.confidences().items()
        if step in pair.true_labels
    ]


def _expected_error(predictions: _Predictions) -> float | None:
    if not predictions:
        return None
    chances, hits = np.array(predictions).T
    bins = np.minimum(chances * _BINS, _BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, chances - hits)).sum() / len(predictions))
