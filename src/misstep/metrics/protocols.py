"""The two ways to score a judge: on every step, or on the first error alone."""

import operator
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from msgspec import UNSET, Struct, UnsetType

from misstep.core.labels import first_error
from misstep.core.trajectory import FIRST_ERROR_ONLY, Trajectory
from misstep.core.verdict import Verdict
from misstep.metrics.bootstrap import (
    Difference,
    Draws,
    Interval,
    difference,
    estimate,
    ratio,
    resample,
    task_totals,
)

NO_SUBSET = "other"

RIGHT_CALLS = ("exact", "rightly_none")
FIRST_ERROR_CALLS = (*RIGHT_CALLS, "early", "late", "missed", "invented", "unscored")

Rate = float | None | UnsetType
"""Unset if the protocol has no such figure, and None if these runs leave it undefined."""

STRICT = "first_error_acc_strict"
"""Tables show it only where a prediction is missing or failed: elsewhere it is FirstErrAcc."""

METRIC_TITLES = {
    "step_acc": "StepAcc",
    "first_error_acc": "FirstErrAcc",
    STRICT: "First error, failures as misses",
    "outcome_acc": "OutcomeAcc",
    "error_acc": "Error acc",
    "correct_acc": "Correct acc",
    "f1": "F1",
}

F1_NOTE = "F1 is the harmonic mean of the accuracies on faulty runs and on clean ones."


class Pair:
    """A run's true labels beside a judge's verdict on it."""

    def __init__(self, truth: Trajectory, verdict: Verdict | None) -> None:
        self.truth = truth
        self.verdict = verdict
        self.true_labels = truth.step_labels or {}
        self.given_labels = verdict.step_labels if verdict else {}
        self.subset = truth.dataset or NO_SUBSET
        self.length = len(truth.steps or self.true_labels)
        self.true_error = first_error(self.true_labels)
        self.given_error = verdict.first_error if verdict else None
        self.given_in_order = list(map(self.given_labels.get, self.true_labels))
        """The judge's label, or None, for each step that has a true one."""
        self.hits = list(map(operator.eq, self.true_labels.values(), self.given_in_order))
        self.matches = sum(self.hits)
        self.unlabelled = self.given_in_order.count(None)
        self.missing = verdict is None
        self.failed = verdict is not None and verdict.status == "unscored"
        if verdict and truth.meta.get(FIRST_ERROR_ONLY):
            # A judge that stops early with no error has not said that the run is clean.
            self.failed |= self.given_error is None and self.unlabelled > 0

    @property
    def first_error_is_right(self) -> bool:
        return self.first_error_call in RIGHT_CALLS

    @property
    def first_error_call(self) -> str:
        """One of `FIRST_ERROR_CALLS`."""
        if self.missing or self.failed:
            return "unscored"
        if self.true_error is None:
            return "rightly_none" if self.given_error is None else "invented"
        if self.given_error is None:
            return "missed"
        if self.given_error == self.true_error:
            return "exact"
        return "early" if self.given_error < self.true_error else "late"


class Scores(Struct, kw_only=True):
    step_acc: Rate = UNSET
    first_error_acc: Rate = UNSET
    first_error_acc_strict: Rate = UNSET
    outcome_acc: Rate = UNSET
    error_acc: Rate = UNSET
    correct_acc: Rate = UNSET
    f1: Rate = UNSET
    intervals: dict[str, Interval | None] = {}
    runs: int | UnsetType = UNSET
    steps: int | UnsetType = UNSET
    missing: int | UnsetType = UNSET
    """Labelled runs with no prediction."""
    failed: int | UnsetType = UNSET
    """Labelled runs whose prediction is unscored."""

    def rate(self, metric: str) -> float | None:
        value = getattr(self, metric)
        return None if value is UNSET else value


class Measured(NamedTuple):
    overall: dict[str, Draws]
    subsets: dict[str, dict[str, Draws]]


@dataclass(frozen=True)
class Protocol:
    name: str
    headline: tuple[str, ...]
    """The metrics that rank judges, the main one first."""
    tally: Callable[[Pair], Sequence[float]]
    rates: Callable[..., dict[str, Draws]]
    """From the totals of the tallies to each metric."""
    pooled: bool
    """Whether the overall figure pools all runs, or is the mean of the subsets' figures."""
    note: str = ""
    """For every table and plot that shows a headline figure."""

    def measure(self, pairs: Sequence[Pair], seed: int) -> Measured:
        def rates(group: Sequence[Pair], name: str) -> dict[str, Draws]:
            rows = ((pair.truth.task_id, self.tally(pair)) for pair in group)
            # Each subset has its own seed, so that their errors are independent.
            return self.rates(*resample(rows, seed, zlib.crc32(ascii(name).encode())))

        subsets = {name: rates(group, name) for name, group in _by_subset(pairs).items()}
        if self.pooled and len(subsets) > 1:
            return Measured(rates(pairs, ""), subsets)
        each = list(subsets.values())
        return Measured({m: np.mean([one[m] for one in each], axis=0) for m in each[0]}, subsets)

    def score(self, pairs: Sequence[Pair], seed: int) -> tuple[Scores, dict[str, Scores]]:
        measured = self.measure(pairs, seed)
        groups = _by_subset(pairs)
        subsets = {name: _scores(rates, groups[name]) for name, rates in measured.subsets.items()}
        return _scores(measured.overall, pairs), subsets

    def compare(
        self, first: Sequence[Pair], second: Sequence[Pair], seed: int
    ) -> dict[str, Difference]:
        """Two judges on the same runs."""
        before, after = (
            task_totals((pair.truth.task_id, self.tally(pair)) for pair in pairs)
            for pairs in (first, second)
        )
        changed = int((before != after).any(axis=1).sum())
        one, other = self.measure(first, seed).overall, self.measure(second, seed).overall
        return {metric: difference(one[metric], other[metric], changed) for metric in one}


def _by_subset(pairs: Iterable[Pair]) -> dict[str, list[Pair]]:
    groups: dict[str, list[Pair]] = {}
    for pair in pairs:
        groups.setdefault(pair.subset, []).append(pair)
    return groups


def _scores(rates: Mapping[str, Draws], pairs: Sequence[Pair]) -> Scores:
    estimates = {metric: estimate(draws) for metric, draws in rates.items()}
    return Scores(
        **{metric: each.value for metric, each in estimates.items()},
        intervals={metric: each.interval for metric, each in estimates.items()},
        runs=len(pairs),
        steps=sum(len(pair.true_labels) for pair in pairs),
        missing=sum(pair.missing for pair in pairs),
        failed=sum(pair.failed for pair in pairs),
    )


def _tally_steps(pair: Pair) -> Sequence[float]:
    outcome, given = pair.truth.final_label, pair.verdict.final_label if pair.verdict else None
    return (
        pair.matches,
        len(pair.true_labels),
        # As in the official scorer, no prediction reads as "no error", which can be a hit.
        pair.given_error == pair.true_error,
        pair.first_error_is_right,
        1,
        outcome is not None and given == outcome,
        outcome is not None,
        given is not None,
    )


def _step_rates(*totals: Draws) -> dict[str, Draws]:
    matches, steps, first_errors, strict, runs, outcomes_right, outcomes, outcomes_given = totals
    return {
        "step_acc": ratio(matches, steps),
        "first_error_acc": ratio(first_errors, runs),
        STRICT: ratio(strict, runs),
        # A judge that never gives an outcome has no accuracy on it, rather than one of zero.
        "outcome_acc": ratio(outcomes_right, outcomes * (outcomes_given[0] > 0)),
    }


def _tally_first_error(pair: Pair) -> Sequence[float]:
    call, faulty = pair.first_error_call, pair.true_error is not None
    return call == "exact", faulty, call == "rightly_none", not faulty


def _first_error_rates(
    found: Draws, faulty: Draws, passed: Draws, clean: Draws
) -> dict[str, Draws]:
    error_acc, correct_acc = ratio(found, faulty), ratio(passed, clean)
    both = error_acc + correct_acc
    f1 = np.where(both == 0, 0.0, ratio(2 * error_acc * correct_acc, both))
    return {"error_acc": error_acc, "correct_acc": correct_acc, "f1": f1}


EVERY_STEP = Protocol(
    "agentprocessbench", ("step_acc", "first_error_acc"), _tally_steps, _step_rates, pooled=True
)
FIRST_ERROR = Protocol(
    "processbench", ("f1",), _tally_first_error, _first_error_rates, pooled=False, note=F1_NOTE
)
PROTOCOLS = {protocol.name: protocol for protocol in (EVERY_STEP, FIRST_ERROR)}
