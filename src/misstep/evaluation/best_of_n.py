"""Pick one rollout for each task, and measure the ways of picking against labels."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from msgspec import Struct

from misstep.core import jsonio
from misstep.core.errors import MisstepError
from misstep.core.trajectory import Trajectory
from misstep.core.verdict import Verdict
from misstep.metrics.bootstrap import Interval, estimate, ratio, resample
from misstep.metrics.selection import STRATEGIES, Rank, applies, chance_of_success, rank
from misstep.readers.predictions import Recorded

SELECTION_FORMAT = 1
ORACLE = "oracle"

_EVERY_N_UP_TO = 8


class Accuracy(Struct):
    """The share of tasks whose pick is a success, with ties averaged. None without labels."""

    accuracy: float | None = None
    interval: Interval | None = None
    by_n: dict[int, float] = {}
    """The same when only N of a task's rollouts are drawn."""


class Selection(Struct, kw_only=True):
    """As JSON, it is what `misstep select --json` prints."""

    format: int = SELECTION_FORMAT
    strategy: str
    picks: dict[str, str]
    strategies: dict[str, Accuracy]
    tasks: int
    labelled_tasks: int
    """Those with a labelled outcome for every rollout, on which accuracy is measured."""
    single_rollout_tasks: int
    unscored_rollouts: int
    unscored_tasks: int
    """Those with no scored rollout, whose pick is a blind one."""


def select(
    judge: Recorded, strategy: str | None, labels: Mapping[str, Trajectory] | None, seed: int
) -> Selection:
    verdicts = list(judge.verdicts.values())
    succeeded = _outcomes(judge, labels) if labels is not None else {}
    tasks: dict[str, list[Verdict]] = {}
    for verdict in verdicts:
        tasks.setdefault(_task_of(verdict, labels or {}), []).append(verdict)
    ranks: dict[str, Callable[[Verdict], Rank]] = {
        name: partial(rank, name) for name in STRATEGIES if applies(name, verdicts)
    }
    if succeeded:
        ranks[ORACLE] = lambda verdict: (succeeded.get(verdict.record_id, False),)
    strategy = strategy or (
        "success-probability" if "success-probability" in ranks else "two-stage"
    )
    if strategy not in ranks:
        raise MisstepError(
            f"the strategy {strategy!r} is unknown, or needs labels or probabilities that are not "
            f"here; {judge.name} allows: {', '.join(ranks)}"
        )

    def pick(rollouts: list[Verdict]) -> str:
        # A digest breaks ties, so that the order of the input never does.
        by = ranks[strategy]
        return max(rollouts, key=lambda v: (by(v), jsonio.digest([seed, v.record_id]))).record_id

    labelled = {
        task: rollouts
        for task, rollouts in tasks.items()
        if all(verdict.record_id in succeeded for verdict in rollouts)
    }
    return Selection(
        strategy=strategy,
        picks={task: pick(rollouts) for task, rollouts in tasks.items()},
        strategies={name: _accuracy(by, labelled, succeeded, seed) for name, by in ranks.items()},
        tasks=len(tasks),
        labelled_tasks=len(labelled),
        single_rollout_tasks=sum(len(rollouts) == 1 for rollouts in tasks.values()),
        unscored_rollouts=sum(verdict.status != "done" for verdict in verdicts),
        unscored_tasks=sum(all(v.status != "done" for v in each) for each in tasks.values()),
    )


def _task_of(verdict: Verdict, labels: Mapping[str, Trajectory]) -> str:
    """A bare line of step scores names no task, but its label may."""
    named_by_label = verdict.task_id == verdict.record_id and verdict.record_id in labels
    return labels[verdict.record_id].task_id if named_by_label else verdict.task_id


def _outcomes(judge: Recorded, labels: Mapping[str, Trajectory]) -> dict[str, bool]:
    succeeded = {
        record_id: run.final_label == 1
        for record_id, run in labels.items()
        if run.final_label is not None and record_id in judge.verdicts
    }
    if not succeeded:
        raise MisstepError(
            f"no verdict of {judge.name} has a label with a `final_label`: its ids look like "
            f"{next(iter(judge.verdicts))!r}, and the labels' like {next(iter(labels))!r}"
        )
    return succeeded


def _accuracy(
    by: Callable[[Verdict], Rank],
    tasks: Mapping[str, Sequence[Verdict]],
    succeeded: Mapping[str, bool],
    seed: int,
) -> Accuracy:
    if not tasks:
        return Accuracy()
    ranked = {task: [(by(v), succeeded[v.record_id]) for v in own] for task, own in tasks.items()}
    most = max(map(len, ranked.values()))
    sizes = (
        n for n in range(1, most + 1) if n <= _EVERY_N_UP_TO or n.bit_count() == 1 or n == most
    )
    by_n = {
        n: sum(chance_of_success(own, n) for own in ranked.values()) / len(ranked) for n in sizes
    }
    rows = ((task, (chance_of_success(own, most), 1)) for task, own in ranked.items())
    found = estimate(ratio(*resample(rows, seed)))
    return Accuracy(found.value, found.interval, by_n)
