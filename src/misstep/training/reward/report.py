"""How a trained model does on held-out tasks, beside always +1, and the tables that say so."""

import math
from collections.abc import Iterator, Sequence

from sklearn.metrics import roc_auc_score

from misstep.core.errors import MisstepError
from misstep.core.labels import LABELS, SIGNS
from misstep.core.step_scores import DEFAULT_THRESHOLD
from misstep.judges.prm.trained import Classifier, label_of
from misstep.metrics.bootstrap import Estimate, difference, estimate, ratio, resample, task_totals
from misstep.pages.tables import NOTHING, Table, coefficient, with_interval
from misstep.training.reward.examples import Example
from misstep.training.reward.record import HeldOut, Part, Record, Settings

_RARE = 0.1


def measure(classifier: Classifier, examples: Sequence[Example], settings: Settings) -> HeldOut:
    probabilities = classifier.probabilities(
        [each.encoded for each in examples], settings.batch_size
    )
    if any(math.isnan(each[-1]) for each in probabilities):
        raise MisstepError("the model's scores are not numbers: lower --learning-rate, add --fresh")
    predicted = [label_of(each, DEFAULT_THRESHOLD) for each in probabilities]
    rows = [
        (task, (1, guess == label, label == 1, guess == -1, label == -1, guess == label == -1))
        for (_, label, task, _), guess in zip(examples, predicted, strict=True)
    ]
    steps, right, good, alarms, errors, caught = resample(rows, settings.seed)
    changed_tasks = sum(totals[1] != totals[2] for totals in task_totals(rows))
    is_error = [each.label == -1 for each in examples]
    has_both = len(set(is_error)) == 2
    return HeldOut(
        step_acc=estimate(ratio(right, steps)),
        always_good=estimate(ratio(good, steps)),
        gain=difference(ratio(good, steps), ratio(right, steps), int(changed_tasks)),
        auroc=float(roc_auc_score(is_error, [each[-1] for each in probabilities]))
        if has_both
        else None,
        error_precision=estimate(ratio(caught, alarms)),
        error_recall=estimate(ratio(caught, errors)),
    )


def training_tables(record: Record) -> Iterator[Table]:
    sides = {"Training": record.data.train, "Held out": record.data.test}
    header = ["", "Labelled by", "Tasks", "Runs", *SIGNS.values()]
    rows = [[name, *_counts(part)] for name, part in sides.items()]
    yield Table("Data", header, rows, 2, f"--neutral {record.settings.neutral}")
    if result := record.held_out:
        rows = [
            [
                "Trained model",
                _shown(result.step_acc),
                _shown(result.error_recall),
                _shown(result.error_precision),
                coefficient(result.auroc, None, 3),
            ],
            ["Always +1", _shown(result.always_good), NOTHING, NOTHING, NOTHING],
        ]
        header = ["", "StepAcc", "Errors found", "Alarms right", "AUROC"]
        yield Table("Held-out tasks", header, rows, note="Percentages, with 95% intervals.")


def training_notes(record: Record) -> Iterator[str]:
    if not (result := record.held_out):
        yield "No task was held out, so the model is unmeasured."
        return
    gain = with_interval(result.gain.difference, result.gain.interval, sign="+")
    verdict = "better" if (result.gain.difference or 0) > 0 else "worse"
    verdict = f"{verdict} than" if result.gain.clear else "not clearly different from"
    yield f"The model is {verdict} always +1: {gain} points."
    if "model" in record.data.test.labelled_by:
        yield "Some held-out labels are a model's, and agreeing with it is not being right."
    steps = record.data.train.steps
    if steps[-1] < _RARE * sum(steps.values()) and not record.settings.balance:
        yield "Errors are rare: to find more, use --balance, or grade with a higher --threshold."


def _counts(part: Part) -> list[str]:
    makers = ", ".join(f"{maker} {count:,}" for maker, count in part.labelled_by.items())
    counts = [len(part.tasks), part.runs, *(part.steps.get(label, 0) for label in LABELS)]
    return [makers or NOTHING, *(f"{count:,}" for count in counts)]


def _shown(figure: Estimate) -> str:
    return with_interval(figure.value, figure.interval)
