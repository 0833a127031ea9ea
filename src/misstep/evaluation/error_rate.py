"""An agent's share of runs with an error, corrected for its judge's bias."""

import numpy as np
from msgspec import Struct

from misstep.core.verdict import NO_ERROR, Verdict
from misstep.evaluation.answer_key import AnswerKey
from misstep.metrics.bootstrap import Estimate, estimate, ratio, resample
from misstep.metrics.corrected_rate import corrected_rate
from misstep.readers.predictions import Recorded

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
