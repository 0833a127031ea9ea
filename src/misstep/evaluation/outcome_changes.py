"""How the real outcomes of two versions of an agent differ, task by task."""

import math
from collections.abc import Collection, Iterable, Mapping

from msgspec import Struct

from misstep.core.trajectory import Trajectory
from misstep.masking import Masker
from misstep.metrics.bootstrap import Difference, difference, ratio, resample

# With a handful of tasks no test can pass, yet a fall of more than this must fail the gate.
_COLLAPSE = 0.5


class Outcomes(Struct):
    """Counts of runs."""

    passed: int = 0
    failed: int = 0
    unknown: int = 0

    @property
    def known(self) -> int:
        return self.passed + self.failed

    @property
    def rate(self) -> float:
        return self.passed / self.known


ByTask = Mapping[str, Outcomes]


class TaskChange(Struct):
    name: str
    first: float
    second: float
    outcomes: tuple[Outcomes, Outcomes]


def by_task(runs: Iterable[Trajectory]) -> ByTask:
    tasks: dict[str, Outcomes] = {}
    for run in runs:
        counts = tasks.setdefault(run.task_id, Outcomes())
        counts.passed += run.final_label == 1
        counts.failed += run.final_label == -1
        counts.unknown += run.final_label not in (1, -1)
    return tasks


def total(tasks: Collection[Outcomes]) -> Outcomes:
    return Outcomes(
        sum(each.passed for each in tasks),
        sum(each.failed for each in tasks),
        sum(each.unknown for each in tasks),
    )


def known_tasks(tasks: ByTask) -> set[str]:
    return {task for task, counts in tasks.items() if counts.known}


def pass_rates(before: ByTask, after: ByTask, seed: int) -> Difference:
    """Each task with an outcome on both sides counts once. There must be such a task."""
    pairs = {task: (before[task], after[task]) for task in known_tasks(before) & known_tasks(after)}
    one, other, count = resample(
        ((task, (a.rate, b.rate, 1)) for task, (a, b) in pairs.items()), seed
    )
    changed = sum(a.rate != b.rate for a, b in pairs.values())
    return difference(
        ratio(one, count),
        ratio(other, count),
        changed,
        trials_differ=_trials_differ(pairs.values()),
    )


def _trials_differ(pairs: Iterable[tuple[Outcomes, Outcomes]]) -> bool:
    """The Cochran-Mantel-Haenszel test at 5%. With one trial a task it too needs six to change."""
    excess = variance = 0.0
    for a, b in pairs:
        runs, passed = a.known + b.known, a.passed + b.passed
        excess += b.passed - b.known * passed / runs
        variance += a.known * b.known * passed * (runs - passed) / (runs**2 * (runs - 1))
    return abs(excess) - 0.5 > 1.96 * math.sqrt(variance)


def has_fallen(change: Difference) -> bool:
    return (change.difference or 0) < (0 if change.clear else -_COLLAPSE)


def at_worst(before: ByTask, after: ByTask) -> ByTask:
    """`after`, if it had failed wherever it lacks an outcome that `before` has."""
    worst = {}
    for task in known_tasks(before):
        counts = after.get(task, Outcomes())
        lost = max(counts.unknown - before[task].unknown, 0 if counts.known else before[task].known)
        worst[task] = Outcomes(counts.passed, counts.failed + lost)
    return worst


def changed_tasks(before: ByTask, after: ByTask) -> tuple[list[TaskChange], list[TaskChange]]:
    """Those that pass less often and those that pass more often, the greatest change first."""
    mask = Masker().text
    changes = [
        TaskChange(mask(task), a.rate, b.rate, (a, b))
        for task in sorted(known_tasks(before) & known_tasks(after))
        if (a := before[task]).rate != (b := after[task]).rate
    ]
    changes.sort(key=lambda each: -abs(each.second - each.first))
    broken = [each for each in changes if each.second < each.first]
    return broken, [each for each in changes if each.second > each.first]
