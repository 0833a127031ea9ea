"""How often runs achieved their task, by their own outcomes. No judge has a say in it."""

import json
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from math import comb
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

from msgspec import UNSET, Struct, UnsetType

from misstep.core import jsonio
from misstep.core.trajectory import Trajectory
from misstep.metrics.proportions import clustered_wilson

USUAL_FIELDS = ("model", "dataset")
"""Broken down by, where the user names no field and the runs differ in them."""

_LARGEST_K = 8
_LONGEST_VALUE = 500
_TRIALS = attrgetter("task_id", "dataset", "model")
"""What the trials of a task have in common."""

K = TypeVar("K", bound=Hashable)


class PassHatK(Struct):
    """The chance that k trials of a task all pass."""

    k: int
    rate: float
    tasks: int
    """Those with at least k known outcomes. A task counts once for each model that tried it."""


class Rate(Struct, kw_only=True):
    passed: int
    failed: int
    unknown: int
    pass_rate: float | None
    """Of the runs whose outcome is known."""
    interval: tuple[float, float] | None
    pass_hat_k: list[PassHatK]
    """Empty unless a model tried a task more than once."""

    @property
    def known(self) -> int:
        return self.passed + self.failed


class Group(Rate, kw_only=True):
    value: str | None
    """None for the runs that lack the field."""
    with_errors: int | UnsetType = UNSET
    """Where a judge has graded the runs."""


class Breakdown(Struct):
    field: str
    groups: list[Group]
    """The lowest pass rate first."""


class FlakyTask(Struct):
    """One model both passed and failed it."""

    task_id: str
    model: str | None
    passed: int
    failed: int


class PassRateSummary(Rate, kw_only=True):
    flaky_tasks: list[FlakyTask]
    """The most evenly split first."""
    breakdowns: list[Breakdown]
    missing_fields: list[str]
    """Named by the user, but in no run."""


class _Kind(NamedTuple):
    """Runs that no figure tells apart."""

    outcome: int | None
    has_error: bool | None
    task_id: str
    dataset: str | None
    model: str | None
    values: tuple[str | None, ...]


_Counted = list[tuple[_Kind, int]]


class PassRates:
    """Names and values come out as they went in, so mask the runs first if they will be shown."""

    def __init__(self, by: Sequence[str] = ()) -> None:
        self.by = tuple(dict.fromkeys(by))
        self._runs: Counter[_Kind] = Counter()

    def add(self, run: Trajectory, has_error: bool | None = None) -> None:
        # A neutral outcome says neither passed nor failed.
        outcome = run.final_label or None
        if run.parent_id and not outcome:
            return  # A sub-agent's run is part of its parent's attempt.
        task_id = (run.task_id or run.record_id) if outcome else ""
        dataset, model = _kept(run, "dataset"), _kept(run, "model")
        values = tuple(_kept(run, field) for field in self.by)
        self._runs[_Kind(outcome, has_error, task_id, dataset, model, values)] += 1

    def result(self) -> PassRateSummary:
        runs = list(self._runs.items())
        figures = _figures(runs)
        named = [
            _breakdown(field, runs, lambda kind, at=at: kind.values[at])  # type: ignore[misc]
            for at, field in enumerate(self.by)
        ]
        missing = [each.field for each in named if all(g.value is None for g in each.groups)]
        breakdowns = [each for each in named if each.field not in missing]
        if not self.by and figures["pass_rate"] is not None:
            breakdowns = [
                _breakdown(field, runs, attrgetter(field))
                for field in USUAL_FIELDS
                if len({getattr(kind, field) for kind, _ in runs} - {None}) > 1
            ]
        return PassRateSummary(
            **figures, flaky_tasks=_flaky(runs), breakdowns=breakdowns, missing_fields=missing
        )


def value_of(run: Trajectory, field: str) -> str | None:
    """`dataset`, `task`, or a field of `meta`, with dots for a nested one."""
    value = {"dataset": run.dataset, "task": run.task_id}.get(field, run.meta.get(field))
    if value is None and "." in field:
        value = jsonio.dig(run.meta, *field.removeprefix("meta.").split("."))
    if value is None or isinstance(value, str):
        return value or None
    # Runs that were made in Python may hold anything.
    return json.dumps(value, ensure_ascii=False, skipkeys=True, default=str)


def _kept(run: Trajectory, field: str) -> str | None:
    """Short, yet distinct, and stored once however many runs have it."""
    value = value_of(run, field)
    if value and len(value) > _LONGEST_VALUE:
        value = f"{value[:_LONGEST_VALUE]}…{jsonio.digest(value)[:8]}"
    return value and sys.intern(str(value))


def _figures(runs: _Counted) -> dict[str, Any]:
    """The fields of a `Rate`."""
    tasks = list(_scores(runs, attrgetter("task_id", "dataset")).values())
    passed, known = sum(passed for passed, _ in tasks), sum(trials for _, trials in tasks)
    return {
        "passed": passed,
        "failed": known - passed,
        "unknown": sum(count for _, count in runs) - known,
        "pass_rate": passed / known if known else None,
        # Models too find the same tasks hard, so a task is one cluster whoever tried it.
        "interval": clustered_wilson(tasks) if known else None,
        "pass_hat_k": _pass_hat_k(_scores(runs, _TRIALS).values()),
    }


def _scores(runs: _Counted, key: Callable[[_Kind], K]) -> dict[K, tuple[int, int]]:
    """How many runs passed, and how many have an outcome."""
    scores: dict[K, tuple[int, int]] = {}
    for kind, count in runs:
        if kind.outcome:
            passed, trials = scores.get(name := key(kind), (0, 0))
            scores[name] = passed + count * (kind.outcome == 1), trials + count
    return scores


def _pass_hat_k(scores: Iterable[tuple[int, int]]) -> list[PassHatK]:
    """tau-bench's unbiased estimator: the share of a task's sets of k trials that all passed."""
    tasks = Counter(scores)
    most = max((trials for _, trials in tasks), default=0)
    figures = []
    for k in range(1, min(most, _LARGEST_K) + 1 if most > 1 else 0):
        enough = [(*score, count) for score, count in tasks.items() if score[1] >= k]
        total = sum(count for _, _, count in enough)
        chances = sum(count * comb(passed, k) / comb(trials, k) for passed, trials, count in enough)
        figures.append(PassHatK(k, chances / total, total))
    return figures


def _flaky(runs: _Counted) -> list[FlakyTask]:
    flaky = [
        FlakyTask(task_id, model, passed, trials - passed)
        for (task_id, _, model), (passed, trials) in _scores(runs, _TRIALS).items()
        if 0 < passed < trials
    ]
    return sorted(flaky, key=lambda task: (-min(task.passed, task.failed), -task.failed))


def _breakdown(field: str, runs: _Counted, value: Callable[[_Kind], str | None]) -> Breakdown:
    by_value: dict[str | None, _Counted] = defaultdict(list)
    for each in runs:
        by_value[value(each[0])].append(each)
    is_graded = any(kind.has_error is not None for kind, _ in runs)
    groups = [
        Group(
            **_figures(own),
            value=name,
            with_errors=sum(count for kind, count in own if kind.has_error) if is_graded else UNSET,
        )
        for name, own in by_value.items()
    ]
    groups.sort(
        key=lambda group: (
            not group.known,
            group.pass_rate or 0,
            -group.failed,
            -(group.with_errors or 0),
        )
    )
    return Breakdown(field, groups)
