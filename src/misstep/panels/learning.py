"""From labelled runs to a panel's rule. Every choice is made on held-out parts of those runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from threadpoolctl import ThreadpoolController

from misstep.core.errors import MisstepError
from misstep.core.trajectory import Trajectory
from misstep.core.verdict import Verdict
from misstep.evaluation.inputs import AnswerKey
from misstep.evaluation.published import task_family
from misstep.metrics.error_analysis import analyse_errors
from misstep.metrics.protocols import Pair
from misstep.panels.chain import (
    CLEAN,
    STATES,
    ChainModel,
    Forecast,
    Linear,
    outcome_design,
    run_chain,
    state_after,
    step_design,
)
from misstep.panels.features import COLUMN_LABELS, Ballot, Evidence, Floats, Ints, Words, gather
from misstep.panels.panel import BestMember, Learned
from misstep.readers.predictions import Recorded

_MOST_TERMS = 3000
# A term that many tasks share is about judging, not about one task or one customer.
_FEWEST_TASKS_FOR_A_TERM = 8
# Sets the regularisation, whose own argument differs between versions of scikit-learn.
_ROW_WEIGHT = 0.3
_THREADS = ThreadpoolController()

Mask = NDArray[np.bool_]

Objective = Literal["accuracy", "macro-f1"]

_FEWEST_RUNS = 20
_FEWEST_TASKS = 6

_INNER_FOLDS = 3
# Enough to tune the logit scale and the neutral weight.
_ENOUGH_HELD_OUT = 250
_LOGIT_SCALES = (0.5, 0.7, 0.85, 0.95, 1.05, 1.2, 1.4)
_NEUTRAL_WEIGHTS = (1.0, 1.5, 2.0, 3.0, 4.0, 6.0)


@dataclass(frozen=True)
class Examples:
    """Runs that at least one of `members` has a verdict on."""

    members: list[str]
    truths: list[Trajectory]
    ballots: list[Ballot]
    evidence: Evidence = field(repr=False)

    @classmethod
    def of(cls, judges: Sequence[Recorded], key: AnswerKey) -> Self:
        for judge in judges:
            _refuse_leak(judge, key.pairs(judge, only_predicted=True))
        ballots = [
            Ballot.of({j.name: j.verdicts.get(run.record_id) for j in judges}, run.steps)
            for run in key.runs
        ]
        return cls._scored_by(sorted(judge.name for judge in judges), key.runs, ballots)

    @classmethod
    def _scored_by(
        cls, members: Sequence[str], truths: Sequence[Trajectory], ballots: Sequence[Ballot]
    ) -> Self:
        scored = [bool(ballot.among(members)) for ballot in ballots]
        if not any(scored):
            raise MisstepError(f"every labelled run is unscored by {', '.join(members)}")
        members, ballots = sorted(set(members)), list(compress(ballots, scored))
        return cls(members, list(compress(truths, scored)), ballots, gather(ballots, members))

    def __len__(self) -> int:
        return len(self.truths)

    @property
    def families(self) -> list[str]:
        return [task_family(run) for run in self.truths]

    def take(self, chosen: Mask) -> Self:
        truths, ballots = list(compress(self.truths, chosen)), list(compress(self.ballots, chosen))
        return type(self)(self.members, truths, ballots, self.evidence.take(chosen))

    def with_members(self, members: Sequence[str]) -> Self:
        """The runs that these members have a verdict on, with their evidence alone."""
        return self._scored_by(members, self.truths, self.ballots)

    def folds(self, count: int, seed: int) -> Iterator[Mask]:
        """The runs held out in each fold. A task stays whole, and subsets are split evenly."""
        subset_of = {task_family(run): run.dataset or "" for run in self.truths}
        tasks = sorted(subset_of)
        np.random.default_rng(seed).shuffle(tasks)
        tasks.sort(key=subset_of.__getitem__)
        fold_of = {task: position % count for position, task in enumerate(tasks)}
        assigned = np.array([fold_of[task] for task in self.families])
        return (assigned == fold for fold in range(min(count, len(tasks))))

    def pairs(self, verdicts: Sequence[Verdict | None]) -> list[Pair]:
        return list(map(Pair, self.truths, verdicts))


class Fitted(NamedTuple):
    best_member: BestMember
    learned: dict[Objective, Learned]
    """Empty if there were too few labels, or learning did worse."""
    doubts: list[float]
    """The learned rule's doubt about each run, when that run was held out."""
    note: str

    def rule(self, objective: Objective) -> Learned | BestMember:
        return self.learned.get(objective, self.best_member)


def fit_rule(examples: Examples, seed: int, *, fall_back: bool = True) -> Fitted:
    """With `fall_back`, the panel stays with its best member if learning does worse than that."""
    ranked = sorted(examples.members, key=lambda name: -_member_scores(examples, name).sum())
    best = BestMember(members=ranked)
    runs, tasks = len(examples), len(set(examples.families))
    stays = f"so the panel stays with its best member, {ranked[0]}."
    if runs < _FEWEST_RUNS or tasks < _FEWEST_TASKS:
        needed = f"{_FEWEST_RUNS} runs of {_FEWEST_TASKS} tasks"
        return Fitted(
            best, {}, [], f"Learning needs {needed}, and these are {runs} of {tasks}, {stays}"
        )

    held_out, logits = _held_out_logits(examples, seed)
    by_scale = {each: run_chain(held_out.evidence, each * logits) for each in _LOGIT_SCALES}
    scale = min(by_scale, key=lambda each: _log_loss(held_out, by_scale[each]))
    forecasts = by_scale[scale]
    # StepAcc and FirstErrAcc count alike when a first error is worth a run's steps.
    worth = float(examples.evidence.lengths.mean())
    verdicts = {each: _verdicts(held_out, forecasts, worth, each) for each in _NEUTRAL_WEIGHTS}
    if fall_back and _is_beaten(held_out, verdicts[1.0], ranked[0]):
        return Fitted(best, {}, [], f"Learning from {runs:,} labelled runs did worse, {stays}")

    model = fit_chain(examples)
    model.steps.weights = (scale * np.array(model.steps.weights)).round(5).tolist()
    for_f1 = max(
        verdicts, key=lambda each: analyse_errors(held_out.pairs(verdicts[each])).macro_f1 or 0
    )
    weights: dict[Objective, float] = {"accuracy": 1.0, "macro-f1": for_f1}
    learned = {
        objective: Learned(
            members=ranked,
            columns=examples.members,
            model=model,
            first_error_worth=worth,
            neutral_weight=weight,
        )
        for objective, weight in weights.items()
    }
    doubts = [
        float((1 - each.steps[np.arange(len(each.steps)), np.add(each.labels(worth), 1)]).sum())
        for each in forecasts
    ]
    tasks = len({run.task_id for run in examples.truths})
    return Fitted(best, learned, doubts, f"Learned from {runs:,} labelled runs of {tasks:,} tasks.")


def fit_chain(examples: Examples) -> ChainModel:
    evidence, truths = examples.evidence, examples.truths
    labels: list[float] = []
    states_before, end_states = [], []
    for ballot, truth in zip(examples.ballots, truths, strict=True):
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
    rows = sparse.vstack(
        [design[known], sparse.csr_array((len(COLUMN_LABELS), design.shape[1]))], "csr"
    )
    # The fit is bound by memory bandwidth, so float32 halves its time.
    rows = rows.astype(np.float32)
    rows.indices, rows.indptr = sparse.safely_cast_index_arrays(rows)
    # The columns for the states stand in for an intercept.
    model = LogisticRegression(fit_intercept=False, max_iter=500, tol=2e-3)
    # The vectors are short, so threads would spend far longer waiting than adding.
    with _THREADS.limit(limits=1):
        model.fit(
            rows, np.append(labels[known], COLUMN_LABELS), np.full(rows.shape[0], _ROW_WEIGHT)
        )
    return list(model.coef_.astype(float).round(5).tolist())


def _refuse_leak(judge: Recorded, pairs: Sequence[Pair]) -> None:
    """Some published step scores end at the true first error, whatever the judge made of it."""
    missed = [
        pair
        for pair in pairs
        if pair.first_error_call == "missed"
        and pair.true_error != max(pair.truth.steps, default=pair.true_error)
    ]
    cut_there = sum(max(pair.given_labels, default=None) == pair.true_error for pair in missed)
    if cut_there >= 5 and 2 * cut_there > len(missed):
        raise MisstepError(
            f"the predictions of {judge.name} stop at the true first error, so their length gives "
            "the label away and a panel must not learn from them"
        )


def _held_out_logits(examples: Examples, seed: int) -> tuple[Examples, Floats]:
    """Some runs, and their logits from models that did not see their tasks."""
    evidence = examples.evidence
    logits = np.zeros((len(evidence.common), len(STATES), len(COLUMN_LABELS)))
    done = np.zeros(len(examples), dtype=bool)
    for fold in examples.folds(_INNER_FOLDS, seed):
        model = fit_chain(examples.take(~fold))
        logits[fold[evidence.run_of_step]] = model.step_logits(evidence.take(fold))
        done |= fold
        if done.sum() >= _ENOUGH_HELD_OUT:
            break
    return examples.take(done), logits[done[evidence.run_of_step]]


def _log_loss(examples: Examples, forecasts: Sequence[Forecast]) -> float:
    """The mean for a step plus the mean for a first error."""
    steps, first_errors = [], []
    for forecast, ballot, truth in zip(forecasts, examples.ballots, examples.truths, strict=True):
        labels = [(truth.step_labels or {}).get(step) for step in ballot.steps]
        known = [(order, label) for order, label in enumerate(labels) if label is not None]
        steps += [forecast.steps[order, COLUMN_LABELS.index(label)] for order, label in known]
        first_errors.append(forecast.first_error[[*labels, -1].index(-1)])
    return float(
        sum(-np.log(np.maximum(each or 1, 1e-12)).mean() for each in (steps, first_errors))
    )


def _verdicts(
    examples: Examples, forecasts: Sequence[Forecast], worth: float, neutral_weight: float
) -> list[Verdict]:
    return [
        Verdict(
            step_labels=dict(zip(ballot.steps, each.labels(worth, neutral_weight), strict=True))
        )
        for ballot, each in zip(examples.ballots, forecasts, strict=True)
    ]


def _is_beaten(examples: Examples, verdicts: Sequence[Verdict], member: str) -> bool:
    """The member was picked for doing well on these runs, so it must lead by more than luck."""
    leads = _member_scores(examples, member) - _run_scores(examples, verdicts)
    return bool(leads.mean() >= 2 * leads.std() / np.sqrt(len(leads)))


def _member_scores(examples: Examples, name: str) -> Floats:
    return _run_scores(examples, [ballot.verdicts.get(name) for ballot in examples.ballots])


def _run_scores(examples: Examples, verdicts: Sequence[Verdict | None]) -> Floats:
    """A score for each run, whose mean is StepAcc plus FirstErrAcc."""
    pairs = examples.pairs(verdicts)
    steps = max(sum(len(pair.true_labels) for pair in pairs) / len(pairs), 1)
    return np.array([pair.matches / steps + pair.first_error_is_right for pair in pairs])
