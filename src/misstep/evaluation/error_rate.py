"""An agent's share of runs with an error, corrected for its judge's bias."""

import math

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray
from scipy.special import stdtrit

from misstep.core.verdict import NO_ERROR, Verdict
from misstep.evaluation.inputs import AnswerKey
from misstep.metrics.bootstrap import Estimate, estimate, ratio, resample
from misstep.readers.predictions import Recorded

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


def error_rate(judge: Recorded, key: AnswerKey, seed: int) -> ErrorRate:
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
    """Any guess is sound, since the labels correct it. So unscored runs can stay in."""
    if verdict.status != "done":
        return 0.5
    if verdict.first_error_probabilities:
        return 1 - verdict.first_error_probabilities.get(NO_ERROR, 0.0)
    return float(verdict.first_error is not None)


def corrected_rate(guesses: Floats, truths: Floats, tasks: NDArray[np.int64]) -> Estimate:
    """`truths` is 1, 0, or NaN where unknown. The interval is for the rate over all like tasks."""
    known = ~np.isnan(truths)
    sample, answers = guesses[known], truths[known]
    spread = np.var(sample)
    slope = np.mean((sample - sample.mean()) * answers) / spread if spread > 1e-12 else 0.0
    # A judge that tells nothing gets no weight, which leaves the labels' own mean.
    weight = float(np.clip(slope, 0, 1))
    misses = answers - weight * sample
    rate = float(weight * guesses.mean() + misses.mean())
    labelled_tasks = len(np.unique(tasks[known]))
    if labelled_tasks < 3:
        return Estimate(min(max(rate, 0), 1), None)

    pulls = weight * (guesses - guesses.mean()) / len(guesses)
    pulls[known] += (misses - misses.mean()) / len(misses)
    variance = (np.bincount(tasks, pulls) ** 2).sum() * labelled_tasks / (labelled_tasks - 2)
    # A small sample in which the judge is never wrong must not pass for certainty, so the
    # variance allows for one more miss in each direction among the runs that have no label.
    variance += 2 * (1 - known.mean()) / (len(misses) + 2) ** 2
    reach = float(stdtrit(labelled_tasks - 2, 0.975)) * math.sqrt(variance)
    low, middle, high = np.clip([rate - reach, rate, rate + reach], 0, 1).tolist()
    return Estimate(middle, (low, high))
