"""From labelled runs to a panel. Every choice is made on held-out parts of those runs alone."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from misstep.core.verdict import Verdict
from misstep.metrics.error_analysis import diagnose
from misstep.panels.chain import STATES, Forecast, run_chain
from misstep.panels.chain_fit import fit_chain
from misstep.panels.examples import Examples
from misstep.panels.features import LABELS, Floats
from misstep.panels.rules import BestMember, Learned

Objective = Literal["accuracy", "macro-f1"]

FEWEST_RUNS = 20
FEWEST_TASKS = 6

_INNER_FOLDS = 3
# Two numbers are tuned, which this many runs settle.
_ENOUGH_HELD_OUT = 250
_SHARPNESSES = (0.5, 0.7, 0.85, 0.95, 1.05, 1.2, 1.4)
_NEUTRAL_WEIGHTS = (1.0, 1.5, 2.0, 3.0, 4.0, 6.0)


class Fitted(NamedTuple):
    best_member: BestMember
    learned: dict[Objective, Learned]
    """Empty if learning did not pay."""
    doubts: list[float]
    """The learned rule's doubt about each run, when that run was held out."""
    note: str

    def rule(self, objective: Objective = "accuracy") -> Learned | BestMember:
        return self.learned.get(objective, self.best_member)


def fit_rule(examples: Examples, seed: int, *, must_pay: bool = True) -> Fitted:
    """With `must_pay`, the panel stays with its best member if learning does worse than that."""
    ranked = sorted(examples.members, key=lambda name: -_member_merits(examples, name).sum())
    best = BestMember(members=ranked)
    runs, tasks = len(examples), len(set(examples.families))
    stays = f"so the panel stays with its best member, {ranked[0]}."
    if runs < FEWEST_RUNS or tasks < FEWEST_TASKS:
        needed = f"{FEWEST_RUNS} runs of {FEWEST_TASKS} tasks"
        return Fitted(
            best, {}, [], f"Learning needs {needed}, and these are {runs} of {tasks}, {stays}"
        )

    held_out, logits = _held_out_logits(examples, seed)
    by_sharpness = {each: run_chain(held_out.evidence, each * logits) for each in _SHARPNESSES}
    sharpness = min(by_sharpness, key=lambda each: _log_loss(held_out, by_sharpness[each]))
    forecasts = by_sharpness[sharpness]
    # StepAcc and FirstErrAcc count alike when a first error is worth a run's steps.
    worth = float(examples.evidence.lengths.mean())
    verdicts = {each: _verdicts(held_out, forecasts, worth, each) for each in _NEUTRAL_WEIGHTS}
    if must_pay and _is_beaten(held_out, verdicts[1.0], ranked[0]):
        return Fitted(best, {}, [], f"Learning from {runs:,} labelled runs did worse, {stays}")

    model = fit_chain(examples.evidence, examples.ballots, examples.truths)
    model.steps.weights = (sharpness * np.array(model.steps.weights)).round(5).tolist()
    for_f1 = max(verdicts, key=lambda each: diagnose(held_out.pairs(verdicts[each])).macro_f1 or 0)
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
    return Fitted(best, learned, doubts, f"Learned from {runs:,} labelled runs of {tasks:,} tasks.")


def _held_out_logits(examples: Examples, seed: int) -> tuple[Examples, Floats]:
    """Some runs, and their logits from models that did not see their tasks."""
    evidence = examples.evidence
    logits = np.zeros((len(evidence.common), len(STATES), len(LABELS)))
    done = np.zeros(len(examples), dtype=bool)
    for fold in examples.folds(_INNER_FOLDS, seed):
        rest = examples.take(~fold)
        model = fit_chain(rest.evidence, rest.ballots, rest.truths)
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
        steps += [forecast.steps[order, LABELS.index(label)] for order, label in known]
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
    leads = _member_merits(examples, member) - _merits(examples, verdicts)
    return bool(leads.mean() >= 2 * leads.std() / np.sqrt(len(leads)))


def _member_merits(examples: Examples, name: str) -> Floats:
    return _merits(examples, [ballot.verdicts.get(name) for ballot in examples.ballots])


def _merits(examples: Examples, verdicts: Sequence[Verdict | None]) -> Floats:
    """For each run, such that the mean is StepAcc plus FirstErrAcc."""
    pairs = examples.pairs(verdicts)
    steps = max(sum(len(pair.true_labels) for pair in pairs) / len(pairs), 1)
    return np.array([pair.matches / steps + pair.first_error_is_right for pair in pairs])
