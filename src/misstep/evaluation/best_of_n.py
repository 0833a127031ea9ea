"""Pick one rollout for each task, and measure the ways of picking against labels."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import groupby

from msgspec import Struct

from misstep.core import jsonio
from misstep.core.errors import MisstepError
from misstep.core.trajectory import Trajectory
from misstep.core.verdict import Verdict
from misstep.evaluation.inputs import Inputs
from misstep.metrics.bootstrap import Interval, estimate, ratio, resample
from misstep.pages.plots import Axis, Plot, Point, Series
from misstep.pages.tables import Table, percent, with_interval
from misstep.pages.wording import count
from misstep.readers.predictions import Recorded, only_one

Rank = tuple[float, ...]
"""Higher is better."""

_UNRANKED: Rank = (-math.inf,)

SELECTION_FORMAT = 1
_ORACLE = "oracle"

_EVERY_N_UP_TO = 8

_PICKS_SHOWN = 10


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
    """Those with no scored rollout, whose pick is random."""
    unknown_outcomes: int
    """Scored rollouts to which the judge gave no outcome."""


def select(inputs: Inputs, strategy: str | None, seed: int) -> Selection:
    judges, labels = inputs.read("outcome")
    judge = only_one(judges)
    verdicts = list(judge.verdicts.values())
    succeeded = _outcomes(judge, labels) if labels is not None else {}
    tasks: dict[str, list[Verdict]] = {}
    for verdict in verdicts:
        tasks.setdefault(_task_of(verdict, labels or {}), []).append(verdict)
    ranks: dict[str, Callable[[Verdict], Rank]] = {
        name: partial(_rank, name)
        for name, ranker in _STRATEGIES.items()
        if any(map(ranker, verdicts))
    }
    if strategy != "outcome" and all(verdict.final_label is None for verdict in verdicts):
        del ranks["outcome"]  # It would only repeat `random`.
    if succeeded:
        ranks[_ORACLE] = lambda verdict: (succeeded.get(verdict.record_id, 0.5),)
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
        unknown_outcomes=sum(v.status == "done" and v.final_label is None for v in verdicts),
    )


def chosen_runs(
    result: Selection, runs: Iterable[Trajectory], where: str
) -> tuple[list[Trajectory], str | None]:
    """The picks that are among `runs`, and a warning if some are not."""
    chosen = set(result.picks.values())
    found = {run.record_id: run for run in runs if run.record_id in chosen}
    warning = None
    if lost := sorted(chosen - found.keys()):
        warning = f"{len(lost):,} chosen runs, such as {lost[0]!r}, are not in {where}"
        if not found:
            raise MisstepError(warning)
    return list(found.values()), warning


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


def chance_of_success(rollouts: Sequence[tuple[Rank, bool]], drawn: int) -> float:
    """The chance that the best of `drawn` random rollouts succeeds, over all draws and ties."""
    drawn = min(drawn, len(rollouts))
    chance, below = 0.0, 0
    for _, group in groupby(sorted(rollouts), key=lambda rollout: rollout[0]):
        successes = [success for _, success in group]
        draws_it_tops = math.comb(below + len(successes), drawn) - math.comb(below, drawn)
        chance += draws_it_tops / math.comb(len(rollouts), drawn) * sum(successes) / len(successes)
        below += len(successes)
    return chance


def _rank(strategy: str, verdict: Verdict) -> Rank:
    """An unscored rollout comes last, except at random, which uses no judge."""
    if verdict.status != "done" and strategy != "random":
        return _UNRANKED
    return _STRATEGIES[strategy](verdict) or _UNRANKED


def _good_steps(verdict: Verdict) -> int:
    return sum(label == 1 for label in verdict.step_labels.values())


def _good_share(verdict: Verdict) -> float:
    return _good_steps(verdict) / max(len(verdict.step_labels), 1)


def _outcome(verdict: Verdict) -> Rank:
    """An unknown outcome lies between a failure and a success."""
    return (verdict.final_label or 0,)


def _chances_of_no_error(verdict: Verdict) -> list[float]:
    given = (finding.probabilities for finding in verdict.steps.values())
    return [1 - chances.get(-1, 0.0) for chances in given if chances]


def _weakest_step(verdict: Verdict) -> Rank | None:
    chances = _chances_of_no_error(verdict)
    return (min(chances),) if chances else None


def _all_steps(verdict: Verdict) -> Rank | None:
    # In logarithms, since a long run's product is too small for a float.
    chances = _chances_of_no_error(verdict)
    return (math.fsum(math.log(max(each, 1e-12)) for each in chances),) if chances else None


def _success(verdict: Verdict) -> Rank | None:
    return (verdict.final_probabilities.get(1, 0.0),) if verdict.final_probabilities else None


# Each gives None for a verdict that lacks what it needs.
_STRATEGIES: dict[str, Callable[[Verdict], Rank | None]] = {
    "random": lambda verdict: (0,),
    "outcome": _outcome,
    "positive-count": lambda verdict: (_good_steps(verdict),),
    "positive-ratio": lambda verdict: (_good_share(verdict),),
    "two-stage": lambda verdict: (*_outcome(verdict), _good_share(verdict)),
    "min-probability": _weakest_step,
    "product-probability": _all_steps,
    "success-probability": _success,
}


def selection_tables(result: Selection) -> list[Table]:
    picks = [list(pick) for pick in result.picks.items()]
    rest = len(picks) - _PICKS_SHOWN
    note = f"And {rest:,} more; --json lists all." if rest > 0 else ""
    title = f"Picks for {count(result.tasks, 'task')}, by {result.strategy}"
    tables = [Table(title, ["Task", "Rollout"], picks[:_PICKS_SHOWN], text_columns=2, note=note)]
    if result.labelled_tasks:
        sizes = list(result.strategies["random"].by_n)
        rows = [
            [name, with_interval(each.accuracy, each.interval), *map(percent, each.by_n.values())]
            for name, each in result.strategies.items()
        ]
        header = ["Strategy", "Accuracy", *(f"N={size}" for size in sizes)]
        note = "In per cent, with ties averaged, and 95% intervals by a bootstrap over tasks."
        tables.append(Table("How often the pick is a success", header, rows, note=note))
    return tables


def selection_notes(result: Selection) -> list[str]:
    unlabelled = result.tasks - result.labelled_tasks if _ORACLE in result.strategies else 0
    unknown = result.unknown_outcomes if result.strategy in ("outcome", "two-stage") else 0
    counts = {
        "Tasks with one rollout, and so no choice": result.single_rollout_tasks,
        "Rollouts with no judged outcome, which rank between failures and successes": unknown,
        "Unscored rollouts, which rank last": result.unscored_rollouts,
        "Tasks with no scored rollout, picked at random": result.unscored_tasks,
        "Tasks left out of the accuracy, for a rollout with no labelled outcome": unlabelled,
    }
    return [f"{what}: {number:,}." for what, number in counts.items() if number]


def selection_plots(result: Selection) -> list[Plot]:
    series = [
        Series(name, [Point(size, accuracy) for size, accuracy in each.by_n.items()], line=True)
        for name, each in result.strategies.items()
    ]
    sizes = {float(size): str(size) for size in result.strategies["random"].by_n}
    plot = Plot("Best of N", Axis("Rollouts", ticks=sizes), Axis("Accuracy", percent=True), series)
    return [plot] if result.labelled_tasks else []
