"""Fitting the chain model's weights."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from threadpoolctl import ThreadpoolController

from misstep.core.trajectory import Trajectory
from misstep.panels.ballot import Ballot
from misstep.panels.chain import (
    CLEAN,
    ChainModel,
    Linear,
    outcome_design,
    state_after,
    step_design,
)
from misstep.panels.features import LABELS, Evidence, Floats, Ints
from misstep.panels.words import Words

_MOST_TERMS = 3000
# A term that many tasks share is about judging, not about one task or one customer.
_FEWEST_TASKS_FOR_A_TERM = 8
# Against a penalty of 1. Versions of scikit-learn disagree on what that setting is called.
_ROW_WEIGHT = 0.3
_THREADS = ThreadpoolController()


def fit_chain(
    evidence: Evidence, ballots: Sequence[Ballot], truths: Sequence[Trajectory]
) -> ChainModel:
    labels: list[float] = []
    states_before, end_states = [], []
    for ballot, truth in zip(ballots, truths, strict=True):
        state = CLEAN
        for step in ballot.steps:
            label = (truth.step_labels or {}).get(step)
            labels.append(np.nan if label is None else label)
            states_before.append(state)
            state = state if label is None else state_after(state, label)
        end_states.append(state)
    tasks = np.unique([truth.task_id for truth in truths], return_inverse=True)[1]

    vocabulary = _vocabulary(evidence.step_words, tasks[evidence.run_of_step])
    design = step_design(evidence, evidence.step_words.among(vocabulary), np.array(states_before))
    steps = Linear(vocabulary, _weights(design, np.array(labels)))

    outcomes = np.array([truth.final_label for truth in truths], dtype=float)
    if np.isnan(outcomes).all():
        return ChainModel(steps, None)
    vocabulary = _vocabulary(evidence.outcome_words, tasks)
    design = outcome_design(
        evidence, evidence.outcome_words.among(vocabulary), np.array(end_states)
    )
    return ChainModel(steps, Linear(vocabulary, _weights(design, outcomes)))


def _vocabulary(words: Words, task_of_row: Ints) -> list[str]:
    rows = np.arange(len(task_of_row))
    by_task = sparse.csr_array((np.ones(len(rows)), (task_of_row, rows))) @ words.counts
    tasks_using = np.bincount(by_task.indices, minlength=len(words.terms))
    common = np.flatnonzero(tasks_using >= _FEWEST_TASKS_FOR_A_TERM).tolist()
    ranked = sorted((-tasks_using[column], words.terms[column]) for column in common)
    return sorted(term for _, term in ranked[:_MOST_TERMS])


def _weights(design: sparse.csr_array, labels: Floats) -> list[list[float]]:
    """Multinomial logistic regression on the rows whose label is not NaN."""
    known = np.flatnonzero(~np.isnan(labels))
    # An empty row for each label keeps a label that was never seen possible, if unlikely.
    rows = sparse.vstack([design[known], sparse.csr_array((len(LABELS), design.shape[1]))], "csr")
    # Half the bytes, half the time: the fit is bound by memory.
    rows = rows.astype(np.float32)
    rows.indices, rows.indptr = sparse.safely_cast_index_arrays(rows)
    # The columns for the states stand in for an intercept.
    model = LogisticRegression(fit_intercept=False, max_iter=500, tol=2e-3)
    # The vectors are short, so threads would spend far longer waiting than adding.
    with _THREADS.limit(limits=1):
        model.fit(rows, np.append(labels[known], LABELS), np.full(rows.shape[0], _ROW_WEIGHT))
    return list(model.coef_.astype(float).round(5).tolist())
