"""An agent's share of runs with an error, corrected for its judge's bias by a labelled sample.

This is prediction-powered inference with a tuned weight (Angelopoulos and others, arXiv
2311.01453), with the variance summed over tasks, since a task's rollouts are not independent.
"""

import math

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray
from scipy.special import stdtrit

from misstep.core.verdict import NO_ERROR, Verdict
from misstep.evaluation.inputs import AnswerKey, Inputs
from misstep.metrics.bootstrap import Estimate, estimate, ratio, resample
from misstep.pages.tables import Table, with_interval
from misstep.readers.predictions import only_one

Floats = NDArray[np.float64]

ERROR_RATE_FORMAT = 1


class ErrorRate(Struct, kw_only=True):
    """As JSON, it is what `misstep estimate --json` prints."""

    format: int = ERROR_RATE_FORMAT
    runs: int
    unscored: int
    labelled: int
    corrected: Estimate
    labels_alone: Estimate
    judge_alone: Estimate
    """On the scored runs. Its interval does not allow for the judge's bias."""


def error_rate(inputs: Inputs, seed: int) -> ErrorRate:
    judges, truth = inputs.read_labelled("any_error")
    judge, key = only_one(judges), AnswerKey(truth.runs.values())
    pairs = key.pairs(judge, only_predicted=True)
    has_error = {pair.truth.record_id: pair.true_error is not None for pair in pairs}
    verdicts = list(judge.verdicts.values())
    guesses = np.array([_guess(verdict) for verdict in verdicts])
    truths = np.array([has_error.get(verdict.record_id, np.nan) for verdict in verdicts], float)
    tasks = np.unique([verdict.task_id for verdict in verdicts], return_inverse=True)[1]
    counts = ((v.task_id, (v.first_error is not None, v.status == "done")) for v in verdicts)
    return ErrorRate(
        runs=len(verdicts),
        unscored=sum(verdict.status != "done" for verdict in verdicts),
        labelled=len(pairs),
        corrected=corrected_rate(guesses, truths, tasks),
        labels_alone=corrected_rate(np.zeros_like(guesses), truths, tasks),
        judge_alone=estimate(ratio(*resample(counts, seed))),
    )


def _guess(verdict: Verdict) -> float:
    """The labels correct any guess, so unscored runs can stay in."""
    if verdict.status != "done":
        return 0.5
    if verdict.first_error_probabilities:
        return 1 - verdict.first_error_probabilities.get(NO_ERROR, 0.0)
    return float(verdict.first_error is not None)


def corrected_rate(guesses: Floats, truths: Floats, tasks: NDArray[np.int64]) -> Estimate:
    """`truths` is 1, 0, or NaN where unknown. The interval is for the rate over all like tasks."""
    known = ~np.isnan(truths)
    sample, answers = guesses[known], truths[known]
    sample_var = np.var(sample)
    slope = np.mean((sample - sample.mean()) * answers) / sample_var if sample_var > 1e-12 else 0.0
    # A judge that tells nothing gets no weight, which leaves the labels' own mean.
    weight = float(np.clip(slope, 0, 1))
    residuals = answers - weight * sample
    rate = float(weight * guesses.mean() + residuals.mean())
    labelled_tasks = len(np.unique(tasks[known]))
    if labelled_tasks < 3:
        return Estimate(min(max(rate, 0), 1), None)

    influence = weight * (guesses - guesses.mean()) / len(guesses)
    influence[known] += (residuals - residuals.mean()) / len(residuals)
    variance = (np.bincount(tasks, influence) ** 2).sum() * labelled_tasks / (labelled_tasks - 2)
    # Allow for one more miss in each direction among the unlabelled runs, so that a small
    # sample in which the judge is never wrong still has an interval of some width.
    variance += 2 * (1 - known.mean()) / (len(residuals) + 2) ** 2
    margin = float(stdtrit(labelled_tasks - 2, 0.975)) * math.sqrt(variance)
    low, middle, high = np.clip([rate - margin, rate, rate + margin], 0, 1).tolist()
    return Estimate(middle, (low, high))


def error_rate_table(result: ErrorRate) -> Table:
    rates = {
        "Corrected": result.corrected,
        f"The {result.labelled:,} labelled runs alone": result.labels_alone,
        "The judge alone, with its bias": result.judge_alone,
    }
    rows = [[name, with_interval(rate.value, rate.interval)] for name, rate in rates.items()]
    note = (
        f"Of {result.runs:,} runs, {result.unscored:,} unscored, with 95% intervals. The "
        "correction holds only if the labelled runs were chosen at random."
    )
    return Table("Runs with an error", ["", "Per cent"], rows, note=note)
