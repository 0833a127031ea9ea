"""A run as a chain of states: clean until its first error, then erring or recovered.

One linear model gives the chance of each label at a step, given the state before it. Running the
chain forward makes the chances for steps, the first error and the outcome agree with each other.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from scipy import sparse
from scipy.special import softmax

from misstep.core.labels import Label
from misstep.panels.features import (
    COLUMN_LABELS,
    SHAPE_COLUMNS,
    VOTE_COLUMNS,
    Evidence,
    Floats,
    Ints,
)

CLEAN, ERRING, RECOVERED = STATES = (0, 1, 2)


class Forecast(NamedTuple):
    """Chances for one run."""

    steps: Floats
    """By step and label."""
    first_error: Floats
    """By step, and last for none."""
    outcome: Floats | None

    def labels(self, first_error_worth: float, neutral_weight: float = 1) -> list[Label]:
        """The labels with the most steps expected right, a right first error counting extra."""
        gains = self.steps * (1, neutral_weight, 1)
        best, best_if_no_error = gains.max(axis=1), gains[:, 1:].max(axis=1)
        before = np.append(0, best_if_no_error.cumsum())
        from_here_on = np.append(gains[:, 0] + best.sum() - best.cumsum(), 0)
        first = int(np.argmax(before + from_here_on + first_error_worth * self.first_error))
        chosen = gains.argmax(axis=1)
        chosen[:first] = gains[:first, 1:].argmax(axis=1) + 1
        chosen[first : first + 1] = 0
        return [COLUMN_LABELS[column] for column in chosen]


class Linear(Struct):
    vocabulary: list[str]
    weights: list[list[float]]
    """For each label, a weight for each column of the design."""

    def logits(self, designs: Iterable[sparse.csr_array]) -> Floats:
        """By row, design and label."""
        weights = np.array(self.weights).T
        return np.stack([design @ weights for design in designs], axis=1)


class ChainModel(Struct):
    steps: Linear
    outcome: Linear | None
    """None if no outcome was labelled."""

    def forecast(self, evidence: Evidence) -> list[Forecast]:
        return run_chain(evidence, self.step_logits(evidence), self._outcome_logits(evidence))

    def step_logits(self, evidence: Evidence) -> Floats:
        """By step, the state before it, and label."""
        words, rows = evidence.step_words.among(self.steps.vocabulary), len(evidence.common)
        return self.steps.logits(step_design(evidence, words, np.full(rows, s)) for s in STATES)

    def _outcome_logits(self, evidence: Evidence) -> Floats | None:
        if self.outcome is None:
            return None
        words, rows = evidence.outcome_words.among(self.outcome.vocabulary), len(evidence.lengths)
        return self.outcome.logits(
            outcome_design(evidence, words, np.full(rows, s)) for s in STATES
        )


def step_design(evidence: Evidence, words: sparse.csr_array, states: Ints) -> sparse.csr_array:
    """All weights share one L2 penalty, so a block with a larger scale is regularised less."""
    in_state = np.eye(len(STATES))[states]
    by_state = [0.6 * evidence.common * in_state[:, [state]] for state in STATES]
    # With few labels, the votes on the step itself are what to lean on.
    votes = evidence.common[:, SHAPE_COLUMNS : SHAPE_COLUMNS + len(COLUMN_LABELS)]
    dense = np.hstack(
        [3 * in_state, 3 * votes, evidence.common, *by_state, 0.4 * evidence.individual]
    )
    same_run = np.diff(evidence.run_of_step) == 0
    following = sparse.diags_array(0.7 * same_run, offsets=1, shape=(len(states),) * 2)
    while_clean = sparse.diags_array(1.4 * in_state[:, CLEAN])
    blocks = [dense, 1.4 * words, while_clean @ words, following @ words, following.T @ words]
    return sparse.hstack([sparse.csr_array(block) for block in blocks], format="csr")


def outcome_design(evidence: Evidence, words: sparse.csr_array, states: Ints) -> sparse.csr_array:
    """A row for each run: the state that it ends in, and above all the votes on its outcome."""
    last = evidence.starts + evidence.lengths - 1
    common, each_member = evidence.common[last], evidence.individual[last]
    outcome_votes = (3 * common[:, -1:], 0.7 * each_member[:, VOTE_COLUMNS - 1 :: VOTE_COLUMNS])
    dense = np.hstack([3 * np.eye(len(STATES))[states], 0.5 * common, *outcome_votes])
    return sparse.hstack([sparse.csr_array(dense), 1.5 * words], format="csr")


def state_after(state: int, label: int) -> int:
    if label == -1:
        return ERRING
    return CLEAN if state == CLEAN else RECOVERED


def run_chain(
    evidence: Evidence, logits: Floats, outcome_logits: Floats | None = None
) -> list[Forecast]:
    chances = softmax(logits, axis=2)
    starts, lengths = evidence.starts, evidence.lengths
    states = np.tile([1.0, 0, 0], (len(lengths), 1))
    steps, first_error = np.zeros((len(logits), len(COLUMN_LABELS))), np.zeros(len(logits))
    for order in range(lengths.max()):
        going = lengths > order
        rows = starts[going] + order
        joint = states[going, :, None] * chances[rows]
        steps[rows], first_error[rows] = joint.sum(axis=1), joint[:, CLEAN, 0]
        no_error = joint[:, :, 1:].sum(axis=2)
        after = (no_error[:, CLEAN], steps[rows, 0], no_error[:, ERRING] + no_error[:, RECOVERED])
        states[going] = np.column_stack(after)
    outcomes = None
    if outcome_logits is not None:
        outcomes = (states[:, :, None] * softmax(outcome_logits, axis=2)).sum(axis=1)
    return [
        Forecast(
            steps[start : start + length],
            np.append(first_error[start : start + length], states[run, CLEAN]),
            None if outcomes is None else outcomes[run],
        )
        for run, (start, length) in enumerate(zip(starts, lengths, strict=True))
    ]
