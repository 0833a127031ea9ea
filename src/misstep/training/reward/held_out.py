"""How a trained model does on the tasks that it never saw, beside always +1."""

import math
from collections.abc import Sequence

from sklearn.metrics import roc_auc_score

from misstep.core.errors import MisstepError
from misstep.core.step_scores import DEFAULT_THRESHOLD
from misstep.judges.prm.trained import Classifier, label_of
from misstep.metrics.bootstrap import difference, estimate, ratio, resample, task_totals
from misstep.training.reward.examples import Example
from misstep.training.reward.record import HeldOut, Settings


def measure(classifier: Classifier, examples: Sequence[Example], settings: Settings) -> HeldOut:
    chances = classifier.probabilities([each.encoded for each in examples], settings.batch_size)
    if any(math.isnan(each[-1]) for each in chances):
        raise MisstepError("the model's scores are not numbers: lower --learning-rate, add --fresh")
    said = [label_of(each, DEFAULT_THRESHOLD) for each in chances]
    rows = [
        (task, (1, guess == label, label == 1, guess == -1, label == -1, guess == label == -1))
        for (_, label, task, _), guess in zip(examples, said, strict=True)
    ]
    steps, right, good, alarms, errors, caught = resample(rows, settings.seed)
    changed_tasks = sum(totals[1] != totals[2] for totals in task_totals(rows))
    is_error = [each.label == -1 for each in examples]
    has_both = len(set(is_error)) == 2
    return HeldOut(
        step_acc=estimate(ratio(right, steps)),
        always_good=estimate(ratio(good, steps)),
        gain=difference(ratio(good, steps), ratio(right, steps), int(changed_tasks)),
        auroc=float(roc_auc_score(is_error, [each[-1] for each in chances])) if has_both else None,
        error_precision=estimate(ratio(caught, alarms)),
        error_recall=estimate(ratio(caught, errors)),
    )
